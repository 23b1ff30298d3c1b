//! A loaded column whose stored values are to be masked.
//!
//! The key stays in the daemon, which fills a table with each distinct value's hash. Statements look values up there.

use crate::model::shape::Column;
use crate::sql::render;

/// That table.
pub const HASHES: &str = "dw_hashes";

#[derive(Clone)]
pub struct Rewrite {
    /// As the table has it before its alterations, and after.
    pub was: Column,
    pub now: Column,
    /// Nothing tells how its values came to be there, so those that look masked are taken to be.
    pub may_hold_hashes: bool,
}

impl Rewrite {
    pub fn masked(&self, text: &str) -> String {
        masked(text, self.may_hold_hashes)
    }
}

/// What `text`, an expression, becomes.
pub fn masked(text: &str, spares_hashes: bool) -> String {
    render!(
        "coalesce((SELECT dw_hash FROM {HASHES} WHERE dw_clear = {text} COLLATE \"C\"{guard}), {text})",
        HASHES,
        text,
        guard = if spares_hashes { " AND dw_clear !~ '^[0-9a-f]{64}$'" } else { "" },
    )
}
