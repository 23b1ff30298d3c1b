//! A run's inputs and outputs, as its events give them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::facet::facet;
use super::naming::Site;
use crate::model::lineage::{Dependencies, Dependency, Input, Trace, Typed, Usage};
use crate::model::task::Task;
use crate::sql::TableName;

/// Stored as JSON: a new field needs a default.
#[derive(Default, Serialize, Deserialize)]
pub struct Datasets {
    /// The source comes first, and so does the job's own target.
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// How many files were read, and their bytes.
    pub files: Option<(usize, i64)>,
}

impl Datasets {
    pub fn of_load(trace: &Trace, task: &Task, source: &Site, warehouse: &Site) -> Self {
        let name = |input: &Input| {
            let site = if input.is_in_warehouse { warehouse } else { source };
            let nameless = || site.nameless(&task.job.source, &task.job_name);
            (site, input.table.as_ref().map_or_else(nameless, |table| site.table(table)))
        };
        let names = trace.inputs.iter().map(name).collect_vec();
        let inputs = names.iter().zip(&trace.inputs).map(|((site, name), input)| described(site, name, &input.columns));
        let mut output = described(warehouse, &warehouse.table(&trace.target), &trace.target_columns);
        if let Some(dependencies) = &trace.dependencies {
            output["facets"]["columnLineage"] = column_lineage(dependencies, &trace.inputs, &names);
        }
        Self { inputs: inputs.collect(), outputs: vec![output], files: None }
    }

    pub fn add_input(&mut self, site: &Site, table: &TableName) {
        let input = bare(site, &site.table(table));
        if self
            .inputs
            .iter()
            .all(|known| (&known["namespace"], &known["name"]) != (&input["namespace"], &input["name"]))
        {
            self.inputs.push(input);
        }
    }

    pub fn of_targets(site: &Site, tables: &[TableName]) -> Self {
        Self { outputs: tables.iter().map(|table| bare(site, &site.table(table))).collect(), ..Self::default() }
    }
}

fn bare(site: &Site, name: &str) -> Value {
    json!({"namespace": site.namespace, "name": name})
}

fn described(site: &Site, name: &str, columns: &[Typed]) -> Value {
    let fields = columns.iter().map(|column| json!({"name": column.name, "type": column.ty})).collect_vec();
    let mut dataset = bare(site, name);
    dataset["facets"] = json!({"schema": facet("SchemaDatasetFacet", "1-2-0", json!({"fields": fields}))});
    dataset
}

fn column_lineage(dependencies: &Dependencies, inputs: &[Input], names: &[(&Site, String)]) -> Value {
    let input_fields = |dependencies: &[Dependency]| {
        let by_column = dependencies.chunk_by(|left, right| (left.input, left.column) == (right.input, right.column));
        let field = |uses: &[Dependency]| {
            let Dependency { input, column, .. } = uses[0];
            let mut field = bare(names[input].0, &names[input].1);
            field["field"] = json!(inputs[input].columns[column].name);
            field["transformations"] = uses.iter().map(transformation).collect();
            field
        };
        by_column.map(field).collect_vec()
    };
    let fields = dependencies.of_columns.iter().filter(|(_, origins)| !origins.is_empty());
    let fields: Map<_, _> =
        fields.map(|(name, origins)| (name.clone(), json!({"inputFields": input_fields(origins)}))).collect();
    facet(
        "ColumnLineageDatasetFacet",
        "1-2-0",
        json!({"fields": fields, "dataset": input_fields(&dependencies.of_rows)}),
    )
}

fn transformation(dependency: &Dependency) -> Value {
    let subtype = match dependency.usage {
        Usage::Identity => "IDENTITY",
        Usage::Transformation => "TRANSFORMATION",
        Usage::Aggregation => "AGGREGATION",
        Usage::Conditional => "CONDITIONAL",
        Usage::Window => "WINDOW",
        Usage::Sort => "SORT",
        Usage::GroupBy => "GROUP_BY",
        Usage::Join => "JOIN",
        Usage::Filter => "FILTER",
    };
    let kind = if dependency.usage.is_direct() { "DIRECT" } else { "INDIRECT" };
    json!({"type": kind, "subtype": subtype, "masking": dependency.is_masked})
}
