//! Scenarios from seeds. A choice that is listed twice is drawn twice as often, and shrinks towards the first.

use std::fmt::Debug;

use proptest::bool::weighted as chance;
use proptest::collection::vec;
use proptest::option::weighted as sometimes;
use proptest::prelude::{Just, Strategy as Generator, any, prop_compose, prop_oneof};
use proptest::strategy::BoxedStrategy;

use super::campaign::Game;
use super::people::{Person, Reach};
use super::play::{Outcome, play, play_dumps};
use super::recipe::*;
use super::scenario::*;
use super::stage::Stage;
use itertools::Itertools;

/// Past the size from which the usual short cuts apply.
const LARGE_TABLE: u32 = 10_100;

const KEYS: [Key; 9] =
    [Key::Id, Key::Id, Key::Id, Key::IdAndSite, Key::Composite, Key::Code, Key::Code, Key::Lowered, Key::Cast];
const TRACKS: [&[&str]; 5] = [&[], &[], &["city"], &["city", "amount"], &["amount"]];
const OVERWRITES: [&[&str]; 4] = [&[], &[], &["email"], &["email", "amount"]];
const HISTORIES: [&[&str]; 9] = [
    &[],
    &[],
    &[],
    &["dates"],
    &["flag"],
    &["version"],
    &["dates", "flag"],
    &["dates", "version"],
    &["flag", "version"],
];

impl Game for Scenario {
    const NAME: &str = "jobs";

    fn strategy(seed: u64) -> BoxedStrategy<Self> {
        // Large tables are too slow to leave to chance how many there are.
        scenario(seed % 500 == 100).boxed()
    }

    fn play(&self, stage: &mut Stage) -> Outcome {
        play(stage, self)
    }
}

/// A scenario whose job reads the table's states from files.
#[derive(Debug)]
pub struct Dumped(Scenario);

impl Game for Dumped {
    const NAME: &str = "dumps";

    fn strategy(seed: u64) -> BoxedStrategy<Self> {
        let dumped = |(mut scenario, dumps): (Scenario, Dumps)| {
            scenario.recipe = Recipe { method: Method::Files(dumps), ..scenario.recipe }.legal();
            Self(scenario)
        };
        (Scenario::strategy(seed), one_of(&[Dumps::Snapshots, Dumps::Changes])).prop_map(dumped).boxed()
    }

    fn play(&self, stage: &mut Stage) -> Outcome {
        play_dumps(stage, &self.0)
    }
}

fn one_of<T: Clone + Debug + 'static>(choices: &[T]) -> impl Generator<Value = T> + use<T> {
    proptest::sample::select(choices.to_vec())
}

prop_compose! {
    // Shrinking goes in this order, so what makes a replay slow comes first.
    fn scenario(is_large: bool)(
        padding in prop_oneof![14 => Just(0), 1 => Just(150)],
        rounds in vec(round(), 0..=2),
        last_rounds in vec(round(), 1..=2),
        first_probes in probes(),
        recipe in recipe(),
        rows in prop_oneof![1 => vec(values(), 0..=7), 5 => vec(values(), 5..=7)],
        eager in chance(0.5),
    ) -> Scenario {
        let (padding, eager) = if is_large { (LARGE_TABLE, false) } else { (padding, eager) };
        Scenario { recipe, eager, padding, rows, first_probes, rounds: [rounds, last_rounds].concat() }
    }
}

prop_compose! {
    fn recipe()(
        steps in steps(), target in target(), source in source(),
        check in one_of(&[Check::None, Check::None, Check::None, Check::Warn, Check::Reject, Check::Reject]),
        key in one_of(&KEYS),
        filters_rivals in chance(0.6),
        strategy in strategy(), method in method(),
    ) -> Recipe {
        // The source cannot tell which of the rows that share a key a step will drop.
        let steps = Steps { filter: steps.filter || (key == Key::Code && filters_rivals), ..steps };
        let is_only = std::env::var_os("ORACLE_METHOD").is_some();
        let captures = matches!(method, Method::Trigger | Method::Replication);
        let strategy = if is_only && captures && strategy == Strategy::Events { Strategy::Scd2 } else { strategy };
        Recipe { method, strategy, key, check, source, steps, target }.legal()
    }
}

/// `ORACLE_METHOD` names the only one to play.
fn method() -> impl Generator<Value = Method> {
    let only = std::env::var("ORACLE_METHOD").unwrap_or_default().replace('_', "");
    let all = prop_oneof![
        2 => Just(Method::Full),
        4 => one_of(&[Method::IntegerWatermark, Method::TimeWatermark]),
        4 => Just(Method::Trigger),
        4 => Just(Method::Replication),
        2 => one_of(&["keep", "mark", "delete"]).prop_map(Method::LogTable),
        2 => Just(Method::Window),
    ];
    all.prop_filter("no such method", move |method| format!("{method:?}").to_lowercase().contains(&only))
}

fn strategy() -> impl Generator<Value = Strategy> {
    use Strategy::*;
    one_of(&[
        Scd1,
        Scd1,
        Scd1,
        Scd2,
        Scd2,
        Scd2,
        Scd2,
        Scd2,
        Scd2,
        Scd3,
        Append,
        Replace,
        KeylessReplace,
        Events,
        Events,
    ])
}

prop_compose! {
    fn source()(
        has_where in chance(0.2), soft_deletes in chance(0.35),
        lacks_primary_key in chance(0.1), regroups in chance(0.08), masks_email in chance(0.2),
        projection in one_of(&[Projection::All, Projection::All, Projection::Exclude, Projection::Columns]),
    ) -> Source {
        Source { has_where, soft_deletes, projection, lacks_primary_key, regroups, masks_email }
    }
}

/// Some jobs have no steps at all, since the fastest routes take only those.
fn steps() -> impl Generator<Value = Steps> {
    prop_oneof![1 => steps_as_likely_as(0.0), 5 => steps_as_likely_as(0.25)]
}

prop_compose! {
    fn steps_as_likely_as(odds: f64)(
        defaults in chance(odds), filter in chance(odds), derives in chance(odds),
        join in (chance(odds), one_of(&["left", "inner"])),
        lookup in (chance(odds / 2.0), one_of(&["unknown", "reject"])),
        grouping in (chance(odds * 1.4), one_of(&[Grouping::Latest, Grouping::Aggregate, Grouping::RunningTotal])),
        per_row_sql in chance(odds / 2.0), rename in chance(odds / 2.0), select in chance(odds / 2.0),
        by_window in chance(0.5), filters_late in chance(0.5),
    ) -> Steps {
        let (join, lookup) = (join.0.then_some(join.1), lookup.0.then_some(lookup.1));
        let (factor, grouping) = (derives.into(), if grouping.0 { grouping.1 } else { Grouping::None });
        Steps { defaults, filter, factor, join, per_row_sql, grouping, by_window, filters_late, lookup, rename, select }
    }
}

prop_compose! {
    fn target()(
        on_delete in prop_oneof![3 => Just(OnDelete::End), 2 => Just(OnDelete::Mark), 1 => Just(OnDelete::Ignore)],
        track in one_of(&TRACKS), overwrite in one_of(&OVERWRITES), fixed in chance(0.2), effective in chance(0.35),
        history in one_of(&HISTORIES),
        names in one_of(&[Names::Default, Names::Default, Names::Default, Names::Own, Names::Bare]),
        open_end in sometimes(0.3, one_of(&["9999-12-31", "infinity"])),
        key_step in chance(0.15), unknown_member in chance(0.15), partition in chance(0.1),
        existing in prop_oneof![3 => Just(Existing::None), 1 => one_of(&[Existing::WithMembers, Existing::WithDates])],
        neighbour in prop_oneof![4 => Just(Neighbour::Never), 1 => one_of(&[Neighbour::After, Neighbour::Before])],
    ) -> Target {
        Target {
            on_delete, track, overwrite, fixed, effective, history, names, open_end, key_step, unknown_member,
            partition, existing, neighbour,
        }
    }
}

prop_compose! {
    fn round()(
        mishap in sometimes(0.015, prop_oneof![(0..12_u8).prop_map(Mishap::Kill), Just(Mishap::DumpAndRestore)]),
        probes in probes(),
        upheaval in sometimes(0.33, upheaval()),
        transactions in vec(transaction(), 0..=4),
        upheaval_after in 0..=4_usize,
        people in vec(persons_change(), 0..=3),
        erasures in vec((person(), one_of(&[Reach::Email, Reach::Rows])), 1..=2),
        erases in chance(0.25),
    ) -> Round {
        let people = people.into_iter().map(|change| Transaction::Changes { changes: vec![change], careless: false });
        let transactions = people.interleave(transactions).collect();
        let erasures = if erases { erasures } else { Vec::new() };
        Round { transactions, upheaval, upheaval_after, erasures, mishap, probes }
    }
}

prop_compose! {
    fn probes()(
        dry_run in chance(0.3), rerun in chance(0.3), verify in chance(0.25),
        reverts in one_of(&[0, 0, 0, 0, 0, 0, 0, 1, 2]),
    ) -> Probes {
        Probes { dry_run, reverts, rerun, verify }
    }
}

fn upheaval() -> impl Generator<Value = Upheaval> {
    use Alteration::*;
    let edit = prop_oneof![
        2 => one_of(&TRACKS).prop_map(Edit::Track),
        2 => one_of(&OVERWRITES).prop_map(Edit::Overwrite),
        5 => one_of(&[Edit::Filter, Edit::Defaults, Edit::Derive, Edit::Key, Edit::Key]),
        4 => (one_of(&[Strategy::Scd1, Strategy::Scd2, Strategy::Scd2, Strategy::Scd3]), one_of(&HISTORIES), chance(0.4))
            .prop_map(|(strategy, history, effective)| Edit::Strategy { strategy, history, effective }),
    ];
    prop_oneof![
        3 => one_of(&[Add, Drop, Rename, RenameExcluded, Widen, Narrow, Rebuild, Rebuild]).prop_map(Upheaval::Alter),
        4 => edit.prop_map(Upheaval::Edit),
        1 => (1..=3_u8).prop_map(Upheaval::Joined),
        1 => Just(Upheaval::Rename),
    ]
}

fn transaction() -> impl Generator<Value = Transaction> {
    let changes = (vec(change(), 1..=4), chance(0.08));
    prop_oneof![
        9 => changes.prop_map(|(changes, careless)| Transaction::Changes { changes, careless }),
        1 => slot().prop_map(Transaction::Glitch),
    ]
}

fn change() -> impl Generator<Value = Change> {
    // Most faults lie where a row changes its key, its group or whether it counts.
    let field = prop_oneof![one_of(&FIELDS), one_of(&["city", "amount", "code", "team", "shown", "gone"])].no_shrink();
    let dating = one_of(&[Dating::Later, Dating::Later, Dating::Later, Dating::Same, Dating::Earlier]);
    let set = (slot(), field, any::<u8>().no_shrink(), dating);
    // Hard deletes are few, because each costs a watermark its incremental run.
    prop_oneof![
        26 => set.prop_map(|(slot, field, value, dating)| Change::Set { slot, field, value, dating }),
        7 => (slot(), values()).prop_map(|(slot, values)| Change::Insert(slot, values)),
        3 => slot().prop_map(Change::Delete),
        2 => (slot(), slot()).prop_map(|(from, to)| Change::Move(from, to)),
        2 => slot().prop_map(Change::Touch),
        1 => slot().prop_map(Change::ThereAndBack),
        1 => Just(Change::Sweep),
        3 => Just(Change::TouchDropped),
    ]
}

fn person() -> impl Generator<Value = Person> {
    one_of(&[0, 0, 0, 1, 1, 2]).prop_map(Person).no_shrink()
}

fn persons_change() -> impl Generator<Value = Change> {
    prop_oneof![
        9 => (person(), any::<u8>().no_shrink()).prop_map(|(person, amount)| Change::Person(person, amount)),
        1 => person().prop_map(|person| Change::Delete(person.slot())),
    ]
}

fn slot() -> impl Generator<Value = Slot> {
    (0..SLOTS).no_shrink()
}

fn values() -> impl Generator<Value = Values> {
    any::<Values>().no_shrink()
}
