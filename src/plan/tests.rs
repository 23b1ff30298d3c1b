//! The SQL of typical jobs, kept as text so that any change to it shows in review.

use std::collections::HashMap;

use chrono::DateTime;
use itertools::Itertools;

use super::target::{Fit, Found};
use super::transform::{Context, Origin, Output};
use super::{Design, Plan, Run};
use crate::model::batch::{Batch, Marks, Scope};
use crate::model::shape::{Column, IndexShape, Kind, Shape, Storage};
use crate::model::task::RunRequest;
use crate::spec::Job;
use crate::sql::{ColumnType, TableName};

fn customers() -> Shape {
    let column = |(name, ty): (&str, &str)| Column { not_null: name == "id", ..Column::new(name, ColumnType::new(ty)) };
    Shape {
        name: Some(TableName::new("public", "customers")),
        kind: Kind::Table,
        columns: [("id", "bigint"), ("city", "text"), ("email", "text")].map(column).into(),
        indexes: vec![IndexShape { name: "customers_pkey".into(), columns: vec!["id".into()], unique: true }],
        storage: Storage::default(),
    }
}

fn design(target: &str, rows: i64) -> Design {
    let job = format!(
        "{{source: {{connection: shop, table: customers}}, target: {{table: dw.customers, key: [id], {target}}}}}"
    );
    let (job, source): (Job, _) = (serde_saphyr::from_str(&job).unwrap(), customers());
    let output =
        |column: &Column| Output { column: column.clone(), origin: Origin::Source(column.name.clone()), keys_of: None };
    let outputs = source.columns.iter().map(output).collect_vec();
    let name = job.target.table.clone();
    let found = Found {
        name,
        schema_exists: true,
        shape: None,
        rows,
        layout: None,
        unfinished_fills: Vec::new(),
        highest_key: 0,
        spellings: HashMap::new(),
    };
    let fit = Fit::new(&job, &outputs, &found, "", false).unwrap();
    let fit = if rows > 0 { fit.created() } else { fit };
    let read = source.columns.iter().map(|column| (column.clone(), column.ty.clone())).collect();
    let context = Context { read, ..Context::default() };
    Design {
        job,
        source,
        context,
        outputs,
        fit,
        target_rows: rows,
        is_new_to_target: false,
        memory: None,
        may_be_replicated: false,
    }
}

fn script(target: &str, rows: i64, scope: Scope, marks: Marks) -> String {
    let read_at = DateTime::from_timestamp(1_700_000_000, 0).unwrap();
    let batch = Batch { complete: scope == Scope::Everything, scope, marks, read_at, truncations: Vec::new() };
    let run = Run { id: 41, request: &RunRequest::default(), batch: &batch, binary: true };
    Plan::new(&design(target, rows), run).unwrap().actions().map(|action| format!("{};", action.sql)).join("\n\n")
}

fn full(target: &str, rows: i64) -> String {
    script(target, rows, Scope::Everything, Marks::default())
}

const SCD2: &str = "strategy: scd2, overwrite: [email], on_delete: close";

#[test]
fn on_one_server() {
    insta::assert_snapshot!("scd2_first_load", full(SCD2, 0));
    insta::assert_snapshot!("scd2_full_compare", full(SCD2, Found::MANY));
    let captured = Marks { gone: true, seen_at: true, sequence: true, verdict: false };
    insta::assert_snapshot!("scd2_captured", script(SCD2, 1, Scope::Keys, captured));
    insta::assert_snapshot!("scd2_watermark", script("strategy: scd2", 1, Scope::Keys, Marks::default()));
    insta::assert_snapshot!("scd3_watermark", script("strategy: scd3", 1, Scope::Keys, Marks::default()));
}

#[test]
fn on_citus() {
    let distributed = format!("{SCD2}, distribute_by: id");
    insta::assert_snapshot!("distributed_first_load", full(&distributed, 0));
    insta::assert_snapshot!("distributed_full_compare", full(&distributed, Found::MANY));
    insta::assert_snapshot!("reference_scd1", full("strategy: scd1, on_delete: delete, distribute_by: reference", 1));
}
