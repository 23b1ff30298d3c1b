//! Generated stars: a dimension from three tables, a second one, a fact that looks both up, and a summary of it.
//!
//! Their jobs are run, reverted and rebuilt in any order. Once all have run, each must be what a rebuild makes.

mod design;
mod history;
mod play;
mod truth;

use proptest::prelude::*;
use proptest::sample::select;

pub use self::history::Star;
use self::history::step;
use super::campaign::Game;
use super::play::Outcome;
use super::stage::Stage;

impl Game for Star {
    const NAME: &str = "stars";

    fn strategy(_seed: u64) -> BoxedStrategy<Self> {
        let short_cuts = select(vec!["usual", "usual", "eager", "none"]);
        (design::strategy(), short_cuts, prop::collection::vec(step(), 2..14))
            .prop_map(|(design, short_cuts, steps)| Self { design, short_cuts, steps: steps.concat() })
            .boxed()
    }

    fn play(&self, stage: &mut Stage) -> Outcome {
        play::play(stage, self)
    }
}
