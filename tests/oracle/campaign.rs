//! Plays many seeds at once, shrinks what goes wrong, and counts.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;
use proptest::strategy::{BoxedStrategy, Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::fault::Fault;
use super::play::Outcome;
use super::stage::Stage;

const TIME_TO_SHRINK: Duration = Duration::from_secs(120);

/// Unoptimised, proptest's nested value trees outgrow the usual stack.
const STACK_BYTES: usize = 64 << 20;

/// Something to generate, act out and judge.
pub trait Game: fmt::Debug + Sized + 'static {
    /// In the plural. It is also the flag of `scripts/oracle` that says how many to play.
    const NAME: &str;

    fn strategy(seed: u64) -> BoxedStrategy<Self>;

    fn play(&self, stage: &mut Stage) -> Outcome;
}

pub struct Campaign {
    /// One for each game.
    pub seeds: Range<u64>,
    pub players: u64,
    /// How many kinds of failure to shrink an example of.
    pub shrinks: u64,
}

#[derive(Default)]
pub struct Tally {
    name: &'static str,
    games: u64,
    runs: u64,
    /// The seeds that went wrong, by kind of failure.
    failures: BTreeMap<String, Vec<u64>>,
}

impl Campaign {
    pub fn play<G: Game>(&self) -> Tally {
        let (seeds, tally) = (Mutex::new(self.seeds.clone()), Mutex::new(Tally { name: G::NAME, ..Tally::default() }));
        let next_seed = || seeds.lock().unwrap().next();
        let take_turns = || {
            let mut player = Player::default();
            while let Some(seed) = next_seed() {
                self.play_seed::<G>(seed, &mut player, &tally);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..self.players {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_turns).unwrap();
            }
        });
        tally.into_inner().unwrap()
    }

    fn play_seed<G: Game>(&self, seed: u64, player: &mut Player, tally: &Mutex<Tally>) {
        let tree = from_seed::<G>(seed);
        let mut outcome = player.play(&tree.current());
        let new_kind = tally.lock().unwrap().add(seed, &outcome);
        let Some(kind) = outcome.fault.as_ref().map(|fault| fault.kind.clone()) else { return };
        // Only the first of a kind is shown in full.
        let Some(kinds) = new_kind else { return println!("Seed {seed}: {kind}") };
        if kinds <= self.shrinks {
            outcome = player.shrink(tree, &kind).unwrap_or(outcome);
        }
        let (steps, detail) =
            (outcome.transcript.join("\n"), outcome.fault.map(|fault| fault.detail).unwrap_or_default());
        println!(
            "\n==== Seed {seed}: {kind}\n{steps}\n\n{kind}:\n{detail}\nReplay: scripts/oracle --seed {seed} --{} 1\n",
            G::NAME
        );
    }
}

fn from_seed<G: Game>(seed: u64) -> impl ValueTree<Value = G> {
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut runner = TestRunner::new_with_rng(Config { failure_persistence: None, ..Config::default() }, rng);
    G::strategy(seed).new_tree(&mut runner).expect("no generator filters")
}

#[derive(Default)]
struct Player {
    stage: Option<Stage>,
}

impl Player {
    /// A panic, as when a daemon dies or a run hangs, is one more kind of failure, and costs the stage.
    fn play(&mut self, scenario: &impl Game) -> Outcome {
        let mut stage = self.stage.take().filter(|stage| !stage.is_worn()).unwrap_or_else(Stage::new);
        match catch_unwind(AssertUnwindSafe(move || (scenario.play(&mut stage), stage))) {
            Ok((outcome, stage)) => {
                self.stage = Some(stage);
                outcome
            }
            Err(panic) => {
                let fault = Fault::new("the play broke off", panic.downcast_ref::<String>().map_or("", String::as_str));
                Outcome { fault: Some(fault), transcript: vec![format!("{scenario:?}")], runs: 0 }
            }
        }
    }

    /// The outcome of the smallest scenario found that fails in the same way, if there is a smaller one.
    fn shrink(&mut self, mut tree: impl ValueTree<Value: Game>, kind: &str) -> Option<Outcome> {
        let (start, mut smallest) = (Instant::now(), None);
        // Many steps change only a choice that the recipe has given up, and need no replay.
        let mut tried = HashMap::from([(format!("{:?}", tree.current()), true)]);
        let mut goes_on = tree.simplify();
        while goes_on && start.elapsed() < TIME_TO_SHRINK {
            let scenario = tree.current();
            let fails = *tried.entry(format!("{scenario:?}")).or_insert_with(|| {
                let outcome = self.play(&scenario);
                let fails = outcome.fault.as_ref().is_some_and(|fault| fault.kind == kind);
                if fails {
                    smallest = Some(outcome);
                }
                fails
            });
            goes_on = if fails { tree.simplify() } else { tree.complicate() };
        }
        smallest
    }
}

impl Tally {
    pub fn wrong(&self) -> usize {
        self.failures.values().map(Vec::len).sum()
    }

    /// If the outcome is a new kind of failure, gives how many kinds there now are.
    fn add(&mut self, seed: u64, outcome: &Outcome) -> Option<u64> {
        self.games += 1;
        self.runs += outcome.runs;
        if self.games.is_multiple_of(500) {
            println!("{} {} so far, {} wrong", self.games, self.name, self.wrong());
        }
        let seeds = self.failures.entry(outcome.fault.as_ref()?.kind.clone()).or_default();
        seeds.push(seed);
        (seeds.len() == 1).then_some(self.failures.len() as u64)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\n{} {} played in {} runs, {} wrong", self.games, self.name, self.runs, self.wrong())?;
        self.failures.iter().sorted_by_key(|(_, seeds)| std::cmp::Reverse(seeds.len())).try_for_each(|(kind, seeds)| {
            write!(out, "\n{:6}  {kind}: seeds {}", seeds.len(), seeds.iter().sorted().take(8).format(", "))
        })
    }
}
