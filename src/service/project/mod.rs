//! Saving many connections and jobs at once: whole, or not at all.

mod apply;
mod checks;
mod commit;
mod difference;
mod edit;
mod terms;

pub use terms::{Applied, AppliedEntry, Change, Difference, EntryKind, Mistake, ProjectRequest, Refusal};
