//! What the warehouse and the catalog know of a target before a run.

use std::collections::HashMap;

use crate::model::journal::Journal;
use crate::model::layout::Layout;
use crate::model::shape::Shape;
use crate::sql::TableName;

#[derive(Clone)]
pub struct Found {
    /// Its id in the catalog, which outlives the table and its oid. 0 until a run writes it.
    pub id: i64,
    /// As the warehouse spells it, with its schema.
    pub name: TableName,
    /// The catalog still has it under an earlier name.
    pub has_moved: bool,
    pub schema_exists: bool,
    pub shape: Option<Shape>,
    /// Counted only as far as `ShortCuts::MANY_ROWS`, and without unknown members.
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

#[derive(Clone)]
pub struct Sequence {
    pub name: String,
    pub last_value: i64,
}
