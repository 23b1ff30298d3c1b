//! Which of a source's rows must be read together. Incremental reads, deletes and retries all go by this.

/// Derived once for a run, from the job's steps and the source's unique keys.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadUnit {
    pub kind: UnitKind,
    /// The source columns whose values name a unit. Empty if nothing does.
    pub by: Vec<String>,
    /// The columns by which rows are followed as they move from one unit or key to another, if they are: a unique key
    /// of the source, or those that a log names.
    /// The job need not read these columns: only their digest travels, in the mark `ROW_ID`.
    pub followed_by: Vec<String>,
    /// Under `log_table`, what the log's entries name.
    pub logged: Vec<Logged>,
}

/// A column of a log, and the source's column whose values it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    pub in_log: String,
    pub in_source: String,
}

impl ReadUnit {
    pub fn follows_rows(&self) -> bool {
        !self.followed_by.is_empty()
    }

    /// All that the meaning of a row index depends on, but for the job's definition.
    pub fn columns(&self) -> Vec<String> {
        [&self.followed_by[..], &self.by].concat()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnitKind {
    /// One row. `by` becomes the target's key, and no other row that matters has those values.
    Row,
    /// One row, whose key the steps compute. `by` is a unique key of the source, if it has one.
    ComputedKey,
    /// The rows that share `by`, which becomes the target's key. Any one of them may be the one that yields it.
    Key,
    /// The rows that share the `regroup` columns. They speak for all of the target's rows with those values.
    Group,
    /// The rows that share a value of the window's column.
    Window,
}

/// Beyond this many, reading everything is the simpler way to read some units again.
pub const MOST_UNITS: usize = 10_000;

/// A unit to read again, whatever the position says. Values are as PostgreSQL prints them.
#[derive(Clone, Debug, PartialEq)]
pub enum Pending {
    /// Its values in the columns `by`.
    Unit(Vec<Option<String>>),
    /// For a row that those cannot name: its value in the watermark or window column.
    Position(String),
}
