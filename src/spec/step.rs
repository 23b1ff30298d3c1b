//! The steps of `transform`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use utoipa::ToSchema;

use super::written::is_default;
use crate::sql::{TableName, find_name, fragment};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Adds or replaces columns. Each expression sees the step's input.
    Derive(IndexMap<String, String>),
    /// A row filtered out counts as deleted.
    Filter(String),
    Select(Vec<String>),
    /// `{old: new}`.
    Rename(IndexMap<String, String>),
    /// Fills NULLs, in these columns only.
    Defaults(IndexMap<String, Value>),
    Bucket(Bucket),
    Join(Join),
    Latest(Latest),
    Aggregate(Aggregate),
    Pivot(Pivot),
    RunningTotal(RunningTotal),
    Lookup(Lookup),
    Sql(Sql),
}

impl Step {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Derive(_) => "derive",
            Self::Filter(_) => "filter",
            Self::Select(_) => "select",
            Self::Rename(_) => "rename",
            Self::Defaults(_) => "defaults",
            Self::Bucket(_) => "bucket",
            Self::Join(_) => "join",
            Self::Latest(_) => "latest",
            Self::Aggregate(_) => "aggregate",
            Self::Pivot(_) => "pivot",
            Self::RunningTotal(_) => "running_total",
            Self::Lookup(_) => "lookup",
            Self::Sql(_) => "sql",
        }
    }

    /// The path of the step at `index` in a job.
    pub fn field(&self, index: usize) -> String {
        format!("transform[{index}].{}", self.kind())
    }

    /// For each way in which the step looks across rows, the columns that it groups them by.
    pub fn groupings(&self) -> Vec<Vec<String>> {
        self.groups_by().map(<[String]>::to_vec).into_iter().chain(self.windows()).collect()
    }

    pub fn looks_across_rows(&self) -> bool {
        matches!(self, Self::Sql(sql) if !sql.is_per_row()) || !self.groupings().is_empty()
    }

    /// The SQL that the step's author wrote.
    pub fn fragments(&self) -> Vec<&str> {
        match self {
            Self::Derive(columns) | Self::Aggregate(Aggregate { measures: columns, .. }) => {
                columns.values().map(String::as_str).collect()
            }
            Self::Filter(condition) => vec![condition],
            Self::Join(join) => join.filter.as_deref().into_iter().collect(),
            Self::Sql(sql) => vec![sql.query()],
            _ => Vec::new(),
        }
    }

    /// Whether what the step does may depend on its input's column `name`. Passing a column on is no such use.
    pub fn uses(&self, name: &str) -> bool {
        let named: Vec<&String> = match self {
            // A tie in `latest` is broken by the whole row.
            Self::Sql(_) | Self::Latest(_) => return true,
            Self::Derive(_) | Self::Filter(_) | Self::Select(_) | Self::Rename(_) => Vec::new(),
            Self::Defaults(values) => values.keys().collect(),
            Self::Bucket(bucket) => vec![&bucket.column],
            Self::Join(join) => join.on.keys().collect(),
            Self::Aggregate(sums) => sums.by.iter().chain(sums.hierarchies().iter().flatten()).collect(),
            Self::Pivot(pivot) => pivot.by.iter().chain([&pivot.column, &pivot.value]).collect(),
            Self::RunningTotal(total) => total.by.iter().chain(&total.order_by).chain([&total.value]).collect(),
            Self::Lookup(lookup) => lookup.on.keys().chain(&lookup.at).collect(),
        };
        let is_in_sql = |sql: &&str| fragment::mentions(sql, name) || fragment::may_take_row(sql, "input");
        find_name(name, &named, |named| named).is_some() || self.fragments().iter().any(is_in_sql)
    }

    /// Whether a row can go into the step and not come out.
    pub fn drops_rows(&self) -> bool {
        matches!(self, Self::Filter(_) | Self::Sql(_) | Self::Join(Join { kind: JoinType::Inner, .. }))
    }

    /// The columns that a step which looks across rows groups by.
    pub fn groups_by(&self) -> Option<&[String]> {
        match self {
            Self::Latest(Latest { by, .. })
            | Self::Aggregate(Aggregate { by, .. })
            | Self::Pivot(Pivot { by, .. })
            | Self::RunningTotal(RunningTotal { by, .. }) => Some(by),
            _ => None,
        }
    }

    /// For each window function in the step's expressions, the columns that it is partitioned by.
    pub fn windows(&self) -> Vec<Vec<String>> {
        match self {
            Self::Derive(expressions) | Self::Aggregate(Aggregate { measures: expressions, .. }) => {
                expressions.values().flat_map(|sql| crate::sql::windows::partitions(sql)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Labels a number with its band: `..0`, `0..100`, `100..`. The lower edge is included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub column: String,
    #[serde(rename = "as")]
    pub output: String,
    #[schema(value_type = Vec<f64>)]
    pub edges: Vec<Number>,
}

/// Takes columns from a warehouse table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    pub table: TableName,
    /// `{ours: theirs}`.
    #[serde(rename = "match")]
    pub on: IndexMap<String, String>,
    /// `{theirs: new name}`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub take: IndexMap<String, String>,
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub kind: JoinType,
    /// SQL over the joined table's columns.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Of several matches, keeps the one that is highest in these columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pick: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JoinType {
    #[default]
    Left,
    Inner,
}

/// Keeps the highest row of each group. NULL is lowest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    #[serde(default)]
    pub by: Vec<String>,
    pub order_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Aggregate {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<String>,
    /// Adds subtotal rows, and `dw_level`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollup: Option<Rollup>,
    /// `{name: aggregate expression}`.
    #[serde(default)]
    pub measures: IndexMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "a list of columns, or a list of such lists")]
pub enum Rollup {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

impl Aggregate {
    pub fn hierarchies(&self) -> &[Vec<String>] {
        match &self.rollup {
            None => &[],
            Some(Rollup::One(columns)) => std::slice::from_ref(columns),
            Some(Rollup::Several(hierarchies)) => hierarchies,
        }
    }
}

/// Turns a narrow table wide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pivot {
    #[serde(default)]
    pub by: Vec<String>,
    pub column: String,
    pub value: String,
    /// The name of an aggregate function. Default `sum`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<String>,
    /// `{value of column: new column}`.
    pub into: IndexMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunningTotal {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<String>,
    pub order_by: Vec<String>,
    pub value: String,
    #[serde(rename = "as")]
    pub output: String,
}

/// Finds a dimension's `dw_key`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The job that loads the dimension.
    pub job: String,
    /// `{ours: theirs}`, covering the dimension's business key.
    #[serde(rename = "match")]
    pub on: IndexMap<String, String>,
    /// The column that says which version is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    #[serde(rename = "as")]
    pub output: String,
    /// `{theirs: new name}`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub take: IndexMap<String, String>,
    /// Default: `unknown` where the dimension has an unknown member, else `fail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
}

impl Lookup {
    /// What a row is rejected by if it finds no member.
    pub fn verdict(&self) -> String {
        format!("lookup_missing:{}", self.output)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    Unknown,
    Fail,
    Reject,
    Infer,
}

/// One SELECT that reads from `input`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a SELECT, or {query, per_row}")]
#[schema(as = SqlStep)]
pub enum Sql {
    Query(String),
    Described {
        query: String,
        /// The author's word that each output row depends on one input row.
        #[serde(default)]
        per_row: bool,
    },
}

impl Sql {
    pub fn query(&self) -> &str {
        let (Self::Query(query) | Self::Described { query, .. }) = self;
        query
    }

    pub fn is_per_row(&self) -> bool {
        matches!(self, Self::Described { per_row: true, .. })
    }
}
