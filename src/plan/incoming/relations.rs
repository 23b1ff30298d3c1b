//! What the routes compare the target with.

use crate::model::batch::{Marks, SEEN_AT, SEQUENCE};
use crate::plan::columns::{equal, exists};
use crate::plan::load::Load;
use crate::sql::{Predicate, all};

/// The names of relations. Each has the target's key.
#[derive(Default)]
pub struct Incoming {
    /// The rows that are true now, and accepted. Events that end a key are among them, with `GONE`.
    pub now: String,
    /// The same with the accepted earlier states, and `SEQUENCE`.
    pub states: String,
    /// The marks of `states`.
    pub marks: Marks,
    /// A SELECT of the rows as the steps leave them: rejected, deleted and past ones too, told apart by `dw_is_now`.
    pub shaped: String,
    /// In the run that fills a new key, a SELECT of the former keys of the rejected rows.
    pub formerly_rejected: Option<String>,
    /// The keys that a read of some keys speaks for, with `SEEN_AT`. `None` if that would tell of no deletion.
    pub read_keys: Option<String>,
    /// That one of `read_keys` has no row, where that shows without looking for it.
    pub lacks_row: Option<Predicate>,
    /// Each captured mention of a key, with `SEQUENCE`, `SEEN_AT` and `dw_sign`: by how much it changes the number of
    /// rows that yield the key, where several may.
    pub history: Option<String>,
    /// The stage, if `Load::stages_moments`.
    pub moments: Option<String>,
    /// The key, and `SEQUENCE`, of the rejected rows.
    pub rejected: Option<String>,
    /// The values that the scope's columns have among the staged rows.
    pub groups: Option<String>,
    /// `now` is a query on the stage, to be read once.
    pub is_fused: bool,
}

impl Incoming {
    /// When the row `alias` was seen to take its state, as the table dates changes.
    pub fn seen_at(&self, load: &Load, alias: &str) -> String {
        let read_at = load.run.read_at();
        load.table.dated(&if self.marks.seen_at { format!("coalesce({alias}.{SEEN_AT}, {read_at})") } else { read_at })
    }

    /// The date of the row `alias` of `states`, before the key's history has its say.
    pub fn date_of(&self, load: &Load, alias: &str) -> String {
        match &load.table.effective {
            Some(column) => load.table.date_type().cast(&column.of(alias), &column.ty),
            None => self.seen_at(load, alias),
        }
    }

    /// That the key of the row `alias` has an accepted row now.
    pub fn has_key(&self, load: &Load, alias: &str) -> Predicate {
        exists(&self.now, "incoming", equal(&load.table.key, "incoming", alias))
    }

    /// That it has a rejected row now.
    pub fn has_rejected(&self, load: &Load, alias: &str) -> Predicate {
        let is_now = self.marks.sequence.then(|| format!("rejected.{SEQUENCE} IS NULL"));
        let same = all![equal(&load.table.key, "rejected", alias), is_now];
        self.rejected.as_ref().map_or(Predicate::FALSE, |rejected| exists(rejected, "rejected", same))
    }
}
