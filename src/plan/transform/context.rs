//! What compiling a job's steps needs to know of the warehouse.

use std::collections::HashMap;

use crate::model::shape::{Column, Shape};
use crate::plan::target::Table;
use crate::sql::{ColumnType, Zone};

/// Maps are by the step's place.
#[derive(Clone, Default)]
pub struct Context {
    /// The source's columns, each with the type that it lands in.
    pub read: Vec<(Column, ColumnType)>,
    pub joined: HashMap<usize, Shape>,
    pub dimensions: HashMap<usize, Dimension>,
    /// The columns of each `sql` step, with the place of the input column that each passes on unchanged.
    pub answers: HashMap<usize, Vec<(String, Option<usize>)>>,
}

#[derive(Clone)]
pub struct Dimension {
    pub table: Table,
    /// The zone of its dates, if they have none of their own.
    pub zone: Zone,
}
