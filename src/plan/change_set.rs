//! What a run would do to its target. Every route yields one of these, and only `apply` acts on it.
//!
//! Where rows have keys, the differences lie in the table `changes`, each with a label in `dw_change`: `new`,
//! `returning`, `changed`, `corrected` (mended in place), `aligned` (the same, for a key that was not read), `completed`
//! (a placeholder's first values), `deleted`, or `missing` (deleted, under `on_delete: ignore`). A row that is
//! re-pointed has one of `REPOINTED`, beside any other that its key has, and a key that it has left has `vacated`.

use itertools::Itertools;

use super::action::Action;
use super::columns::Values;
use crate::sql::{Predicate, literal};

/// For a key that was read, and for one that was not.
pub const REPOINTED: [&str; 2] = ["repointed", "realigned"];

pub struct ChangeSet {
    /// `None` if the target is empty: every row is then new, and is counted as it is added.
    pub census: Option<Census>,
    /// What happens to the rows that the target has, in order.
    pub edits: Vec<Edit>,
    /// What adds rows, after that.
    pub additions: Vec<Action>,
    /// Each row `target` that is written meets one of these, before and after. `None` if too many others do too.
    pub touched: Option<Vec<Predicate>>,
}

/// Queries that say what would change.
pub struct Census {
    /// Returns a `Tally`.
    pub counts: String,
    /// Returns the number of rows that the delete guard compares the deleted ones with.
    pub live: String,
    /// Returns a label, a row and its differing columns.
    pub samples: String,
}

/// One statement on the rows `target`.
pub struct Edit {
    pub name: &'static str,
    pub purpose: &'static str,
    /// The rows of `changes` that are joined to `target` by key. `None` if there is no such table.
    pub changes: Option<Predicate>,
    /// Which rows, of those keys, it is about.
    pub rows: Predicate,
    /// No row meets the conditions of two.
    pub clauses: Vec<Clause>,
}

pub struct Clause {
    pub when: Predicate,
    /// `None` deletes the row.
    pub set: Option<Values>,
}

impl Clause {
    pub fn update(when: Predicate, set: Values) -> Self {
        Self { when, set: Some(set) }
    }

    pub fn delete() -> Self {
        Self { when: Predicate::TRUE, set: None }
    }
}

impl Edit {
    /// `None` if it could do nothing.
    pub fn new(
        (name, purpose): (&'static str, &'static str),
        changes: Predicate,
        rows: Predicate,
        clauses: impl IntoIterator<Item = Clause>,
    ) -> Option<Self> {
        let has_effect =
            |clause: &Clause| clause.when.can_hold() && clause.set.as_ref().is_none_or(|set| !set.is_empty());
        let clauses = clauses.into_iter().filter(has_effect).collect_vec();
        let can_match = changes.can_hold() && rows.can_hold() && !clauses.is_empty();
        can_match.then_some(Self { name, purpose, changes: Some(changes), rows, clauses })
    }
}

pub fn is_labelled(labels: &[&str]) -> Predicate {
    Predicate::from(match labels {
        [only] => format!("changes.dw_change = {}", literal(only)),
        _ => format!("changes.dw_change IN ({})", labels.iter().map(|label| literal(label)).join(", ")),
    })
}
