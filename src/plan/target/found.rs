//! What the warehouse and the catalog know of a target before a run.

use std::collections::HashMap;

use crate::model::journal::Journal;
use crate::model::layout::Layout;
use crate::model::occupancy::Occupancy;
use crate::model::shape::Shape;
use crate::spec::Slice;
use crate::sql::{TableName, find_name};

#[derive(Clone)]
pub struct Found {
    /// Its id in the catalog, which outlives the table and its oid. 0 until a run writes it.
    pub id: i64,
    /// As the warehouse spells it, with its schema.
    pub name: TableName,
    /// The catalog still has it under an earlier name.
    pub has_moved: bool,
    pub occupancy: Occupancy,
    pub schema_exists: bool,
    pub shape: Option<Shape>,
    /// Of the job's slice. Counted only as far as `ShortCuts::MANY_ROWS`, and without unknown members.
    pub rows: i64,
    pub layout: Option<Layout>,
    /// The runs that filled a column, but not for some keys that they had rejected.
    pub unfinished_fills: Vec<i64>,
    /// The highest surrogate key that was ever issued. Its row, or its table, may be gone.
    pub highest_key: i64,
    pub journal: Journal,
    /// What issues the surrogate keys, if the role may advance it.
    pub sequence: Option<Sequence>,
    /// False only if it is certain to have no such surrogate key.
    pub has_negative_keys: bool,
    /// One value of each flag that is kept as text, which shows how it is spelt.
    pub spellings: HashMap<String, String>,
}

impl Found {
    pub fn lacks_columns_of(&self, slice: &Slice) -> bool {
        let lacks = |shape: &Shape, name| find_name(name, &shape.columns, |column| &column.name).is_none();
        self.shape.as_ref().is_some_and(|shape| slice.constants().any(|constant| lacks(shape, constant.name)))
    }
}

#[derive(Clone)]
pub struct Sequence {
    pub name: String,
    pub last_value: i64,
}
