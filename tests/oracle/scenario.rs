//! A job and what happens to it.

use super::people::{Person, Reach};
use super::recipe::{Key, Recipe, Strategy};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub recipe: Recipe,
    /// Whether the daemon takes the short cuts for large tables from the first row on.
    pub eager: bool,
    /// How many rows the source holds beside those in slots.
    pub padding: u32,
    /// The first slots' rows.
    pub rows: Vec<Values>,
    pub first_probes: Probes,
    pub rounds: Vec<Round>,
}

/// Changes name a row by one of a few slots, so that they often meet.
pub type Slot = u8;
pub const SLOTS: Slot = 8;

/// For each of [`FIELDS`], which of its values a row has.
pub type Values = [u8; FIELDS.len()];

/// The source columns that the application writes.
pub const FIELDS: [&str; 14] = [
    "city", "amount", "email", "origin", "digits", "kind", "shown", "inside", "gone", "code", "team", "site", "day",
    "spare",
];

/// What happens between one load and the next, and what is tried after it.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub transactions: Vec<Transaction>,
    pub upheaval: Option<Upheaval>,
    /// How many of the transactions come before the upheaval.
    pub upheaval_after: usize,
    /// They come after the transactions that are before the upheaval.
    pub erasures: Vec<(Person, Reach)>,
    pub mishap: Option<Mishap>,
    pub probes: Probes,
}

#[derive(Clone, Debug)]
pub enum Transaction {
    /// Unless `careless`, it ends by mending the NULL and repeated keys that would fail a load.
    Changes { changes: Vec<Change>, careless: bool },
    /// Commits a value on which a step fails, and then a good one.
    Glitch(Slot),
}

#[derive(Clone, Debug)]
pub enum Change {
    Set {
        slot: Slot,
        field: &'static str,
        value: u8,
        dating: Dating,
    },
    Insert(Slot, Values),
    Delete(Slot),
    /// Changes the primary key.
    Move(Slot, Slot),
    /// Writes a row as it is.
    Touch(Slot),
    ThereAndBack(Slot),
    /// Updates a third of all rows.
    Sweep,
    /// Writes each row that the job may drop, and no other, so that its key is read without the row that holds it.
    TouchDropped,
    /// Gives a person another address, and this one of the amounts.
    Person(Person, u8),
}

/// What a change does to the `effective` column.
#[derive(Clone, Copy, Debug)]
pub enum Dating {
    Later,
    Same,
    Earlier,
}

#[derive(Clone, Copy, Debug)]
pub enum Upheaval {
    Alter(Alteration),
    Edit(Edit),
    /// The joined table gains or loses this row, and the others get new labels.
    Joined(u8),
    /// The job gets another name.
    Rename,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alteration {
    Add,
    Drop,
    Rename,
    RenameExcluded,
    Widen,
    Narrow,
    Rebuild,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Track(&'static [&'static str]),
    Overwrite(&'static [&'static str]),
    Filter,
    Defaults,
    Derive,
    Key,
    /// Of a job that keeps less than this one would.
    Strategy {
        strategy: Strategy,
        history: &'static [&'static str],
        effective: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// Kills the daemon once the load has been asked this many times how it is doing.
    Kill(u8),
    DumpAndRestore,
}

/// The checks that cost a run, and so are not made in every round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Probes {
    pub dry_run: bool,
    pub reverts: usize,
    pub rerun: bool,
    pub verify: bool,
}

impl Edit {
    pub fn apply(self, recipe: &Recipe) -> Recipe {
        let mut edited = recipe.clone();
        match self {
            Self::Track(columns) => edited.target.track = columns,
            Self::Overwrite(columns) => edited.target.overwrite = columns,
            Self::Filter => edited.steps.filter ^= true,
            Self::Defaults => edited.steps.defaults ^= true,
            Self::Derive => edited.steps.factor += 1,
            Self::Key if recipe.key == Key::Id => edited.key = Key::IdAndSite,
            Self::Strategy { strategy, history, effective }
                if [Strategy::Append, Strategy::Scd1].contains(&recipe.strategy) =>
            {
                (edited.strategy, edited.target.history, edited.target.effective) = (strategy, history, effective);
            }
            Self::Key | Self::Strategy { .. } => {}
        }
        edited.legal()
    }
}
