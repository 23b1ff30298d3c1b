//! The SQL of typical jobs, kept as text so that any change to it shows in review.

use std::collections::HashMap;

use chrono::DateTime;
use itertools::Itertools;

use super::build::build;
use super::design::Design;
use super::output::Output;
use super::run::Run;
use super::target::{Fit, Found};
use super::transform::{self, Chain, ChainColumn, Context, Purpose};
use super::unit::read_unit;
use crate::model::batch::{Batch, Marks, Scope};
use crate::model::shape::{Column, IndexShape, Kind, Shape, Storage};
use crate::model::short_cuts::ShortCuts;
use crate::model::task::RunRequest;
use crate::model::unit::UnitKind;
use crate::spec::Job;
use crate::sql::{ColumnType, TableName};

fn column(name: &str) -> Column {
    let ty = match name {
        "id" | "customers" => "bigint",
        "changed" => "timestamp with time zone",
        _ => "text",
    };
    Column { not_null: name == "id", ..Column::new(name, ColumnType::new(ty)) }
}

fn table(name: &str, columns: &[&str]) -> Shape {
    let key = vec![columns[0].to_owned()];
    Shape {
        name: Some(TableName::new("public", name)),
        server: String::new(),
        kind: Kind::Table,
        columns: columns.iter().copied().map(column).collect(),
        indexes: vec![IndexShape {
            name: format!("{name}_pkey"),
            columns: key.clone(),
            over: key,
            unique: true,
            equates_nulls: false,
            is_constraint: true,
        }],
        storage: Storage::default(),
    }
}

/// `job` is all but the source's connection and table. A target with `rows` has been loaded by it before.
fn design(source: &str, job: &str, rows: i64) -> Design {
    let job: Job =
        serde_saphyr::from_str(&format!("{{source: {{connection: shop, table: customers, {source}}}, {job}}}"))
            .unwrap();
    let is_dated = job.target.effective.is_some() || job.extract.column.is_some();
    let source = table("customers", &["id", "city", "email", "changed"][..if is_dated { 4 } else { 3 }]);
    let context = Context {
        read: source.columns.iter().map(|column| (column.clone(), column.ty.clone())).collect(),
        joined: (0..job.transform.len()).map(|at| (at, table("cities", &["name", "region"]))).collect(),
        ..Context::default()
    };
    let chain =
        transform::steps(Chain::new(&job, &context, Purpose::Describe, "", Marks::default()), job.transform.len());
    let output = |ChainColumn { name, lineage }| Output {
        column: Column { not_null: false, ..column(&name) },
        lineage,
        keys_of: None,
    };
    let outputs = chain.unwrap().columns.into_iter().map(output).collect_vec();
    let found = Found {
        id: 7,
        name: job.target.table.clone(),
        has_moved: false,
        occupancy: Default::default(),
        schema_exists: true,
        shape: None,
        rows,
        layout: None,
        unfinished_fills: Vec::new(),
        highest_key: 0,
        journal: Default::default(),
        sequence: None,
        has_negative_keys: false,
        spellings: HashMap::new(),
    };
    let fit = Fit::new(&job, &outputs, &found, &Default::default(), false).unwrap();
    Design {
        log: None,
        masks: Default::default(),
        fit: if rows > 0 { fit.created() } else { fit },
        job,
        source,
        context,
        outputs,
        short_cuts: ShortCuts::Usual,
        target_rows: rows,
        sequence: None,
        is_new_to_target: false,
        events: None,
        indexed_by: None,
        may_be_replicated: false,
        unidentified: Vec::new(),
    }
}

fn script(design: Design, scope: Scope, marks: Marks) -> String {
    let unit = read_unit(&design).unwrap();
    let design = Design { indexed_by: Some(unit.columns()), ..design };
    let batch = Batch {
        images: None,
        landing: None,
        may_predate: false,
        has_gap: false,
        complete: scope == Scope::Everything,
        scope,
        marks: Marks { row_id: unit.follows_rows(), ..marks },
        read_at: DateTime::from_timestamp(1_700_000_000, 0).unwrap(),
        truncations: Vec::new(),
        signed: marks.sequence && unit.kind != UnitKind::Row,
    };
    let lists_changes = unit.follows_rows() && unit.kind != UnitKind::ComputedKey;
    let members = &Default::default();
    let run = Run {
        id: 41,
        request: &RunRequest::default(),
        batch: &batch,
        binary: true,
        lists_changes,
        members,
        series: None,
    };
    build(&design, &unit, run).unwrap().actions().map(|action| format!("{};", action.sql)).join("\n\n")
}

fn plain(target: &str, rows: i64) -> Design {
    design("", &format!("target: {{table: dw.customers, key: [id], {target}}}"), rows)
}

fn full(target: &str, rows: i64) -> String {
    script(plain(target, rows), Scope::Everything, Marks::default())
}

const SCD2: &str = "strategy: scd2, overwrite: [email], on_delete: close";
const GONE: Marks = Marks { gone: true, seen_at: false, sequence: false, row_id: false, verdict: false };
const CAPTURED: Marks = Marks { seen_at: true, sequence: true, ..GONE };

#[test]
fn on_one_server() {
    insta::assert_snapshot!("scd2_first_load", full(SCD2, 0));
    insta::assert_snapshot!("scd2_full_compare", full(SCD2, ShortCuts::MANY_ROWS));
    insta::assert_snapshot!("scd2_captured", script(plain(SCD2, 1), Scope::Keys, CAPTURED));
    insta::assert_snapshot!("scd2_watermark", script(plain("strategy: scd2", 1), Scope::Keys, Marks::default()));
    insta::assert_snapshot!("scd3_watermark", script(plain("strategy: scd3", 1), Scope::Keys, Marks::default()));
}

#[test]
fn with_steps() {
    let computed = "extract: {method: trigger}, checks: [{name: placed, sql: region IS NOT NULL}],
         transform: [{filter: \"email <> ''\"}, {derive: {email: lower(email)}},
                     {join: {table: cities, match: {city: name}, take: {region: region}}}],
         target: {table: dw.customers, strategy: scd2, key: [email], on_delete: close}";
    insta::assert_snapshot!("steps_computed_key", script(design("", computed, 1), Scope::Keys, CAPTURED));
    let summary = "extract: {method: watermark, column: changed, regroup: [city]},
         transform: [{aggregate: {by: [city], measures: {customers: count(*)}}}],
         target: {table: dw.cities, strategy: scd1, key: [city], on_delete: delete}";
    insta::assert_snapshot!("steps_summary", script(design("", summary, 1), Scope::Groups(vec!["city".into()]), GONE));
}

#[test]
fn of_events() {
    let job = "target: {table: dw.customers, strategy: scd2, key: [id], effective: changed, on_delete: close}";
    let design = design("rows: events, deleted_when: city IS NULL", job, 1);
    let events = Some(design.fit.table.shape.clone());
    insta::assert_snapshot!("events", script(Design { events, ..design }, Scope::Keys, GONE));
}

#[test]
fn of_replace() {
    let job = "extract: {method: window, column: changed, every: 1d},
         target: {table: dw.customers, strategy: replace, key: [id], undo: true, partition: {column: changed, every: 1mo}}";
    let (from, to) = (Some("2023-11-13 00:00:00+00".into()), "2023-11-14 00:00:00+00".into());
    let scope = Scope::Range { column: "changed".into(), from, to, revisits: false };
    insta::assert_snapshot!("replace_window", script(design("", job, 1), scope, Marks::default()));
}

#[test]
fn on_citus() {
    let distributed = format!("{SCD2}, distribute_by: id");
    insta::assert_snapshot!("distributed_first_load", full(&distributed, 0));
    insta::assert_snapshot!("distributed_full_compare", full(&distributed, ShortCuts::MANY_ROWS));
    insta::assert_snapshot!("reference_scd1", full("strategy: scd1, on_delete: delete, distribute_by: reference", 1));
}
