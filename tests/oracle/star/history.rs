//! What happens to a star.

use proptest::prelude::*;
use proptest::sample::select;

use super::design::{Design, Table};

#[derive(Debug)]
pub struct Star {
    pub design: Design,
    pub short_cuts: &'static str,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Inserts or updates the source's row. Values are few, so that rows meet.
    Write {
        table: Table,
        id: u8,
        value: u8,
        day: u8,
    },
    Delete {
        table: Table,
        id: u8,
    },
    Run {
        job: Table,
        is_foretold: bool,
    },
    /// The job's newest run that can be.
    Revert(Table),
    Empty {
        job: Table,
        drops: bool,
    },
}

pub fn step() -> impl Strategy<Value = Vec<Step>> {
    let (source, job) = (|| select(&Table::ALL[..5]), || select(&Table::ALL[..]));
    let write = (source(), 1..6_u8, 0..6_u8, 0..12_u8).prop_map(|(table, id, value, day)| Step::Write {
        table,
        id,
        value,
        day,
    });
    let change = prop_oneof![3 => write, 1 => (source(), 1..6_u8).prop_map(|(table, id)| Step::Delete { table, id })];
    // Most changes are loaded at once, so that there is something to follow and to revert.
    let loaded = (change, prop::bool::weighted(0.8)).prop_map(|(change, is_loaded)| match change {
        Step::Write { table, .. } | Step::Delete { table, .. } if is_loaded => {
            vec![change, Step::Run { job: table, is_foretold: false }]
        }
        _ => vec![change],
    });
    let follower = select(vec![Table::Customer, Table::Sale, Table::Sale, Table::Summary]);
    prop_oneof![
        12 => loaded,
        8 => (follower, prop::bool::weighted(0.3)).prop_map(|(job, is_foretold)| vec![Step::Run { job, is_foretold }]),
        6 => job().prop_map(|job| vec![Step::Revert(job)]),
        1 => (job(), any::<bool>()).prop_map(|(job, drops)| vec![Step::Empty { job, drops }]),
    ]
}
