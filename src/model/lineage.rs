//! Which tables a load reads, and which of their columns each of the target's comes from. It holds names, and no values.

use crate::sql::TableName;

#[derive(Debug)]
pub struct Trace {
    /// The source comes first.
    pub inputs: Vec<Input>,
    pub target: TableName,
    pub target_columns: Vec<Typed>,
    /// `None` if there are too many to list.
    pub dependencies: Option<Dependencies>,
}

#[derive(Debug)]
pub struct Input {
    pub is_in_warehouse: bool,
    /// `None` for a query, or for files.
    pub table: Option<TableName>,
    pub columns: Vec<Typed>,
}

#[derive(Debug)]
pub struct Typed {
    pub name: String,
    pub ty: String,
}

#[derive(Debug)]
pub struct Dependencies {
    /// By the target's column.
    pub of_columns: Vec<(String, Vec<Dependency>)>,
    /// What decides which rows there are.
    pub of_rows: Vec<Dependency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    /// Places in `Trace::inputs`, and in that one's `columns`.
    pub input: usize,
    pub column: usize,
    pub usage: Usage,
    pub is_masked: bool,
}

/// From the most direct to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Identity,
    Transformation,
    Aggregation,
    Conditional,
    Window,
    Sort,
    GroupBy,
    Join,
    Filter,
}

impl Usage {
    /// Whether the value goes into the result, rather than choosing it.
    pub fn is_direct(self) -> bool {
        self <= Self::Aggregation
    }
}
