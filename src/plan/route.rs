//! The way by which a run gets from the rows that it reads to the changes that they make. It is chosen once.

use super::design::Design;
use super::run::{Earlier, Run};
use crate::model::batch::{Marks, Scope};
use crate::model::unit::{ReadUnit, UnitKind};
use crate::spec::{Rows, Strategy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Short cut: a new table takes the `COPY` itself.
    Stream,
    /// Short cut: an empty table takes every row, with no comparison.
    OnePass {
        /// The table is new, so the steps run as it is filled, and building its index finds a repeated key.
        fused: bool,
    },
    /// Each key's row is compared with the target's.
    Compare {
        /// Short cut: the daemon has dropped the rows that the target holds byte for byte.
        sifted: bool,
    },
    /// As `Compare`, after each key's captured states have been.
    Replay,
    /// Each key's versions are worked out from all of its events.
    Events,
    /// The rows that the read speaks for are swapped for the rows read.
    Replace,
}

impl Route {
    pub fn choose(design: &Design, unit: &ReadUnit, run: &Run) -> Self {
        let (target, marks) = (&design.job.target, run.batch.marks);
        let is_untouched = design.target_rows == 0 && run.earlier() == Earlier::Nothing;
        let is_first = design.short_cuts.allowed() && run.request.writes() && !run.is_trial() && is_untouched;
        let is_plain = !design.fit.exists
            && target.partition.is_none()
            && target.distribute_by.is_none()
            && !design.fit.table.has_erasures();
        let is_unmarked = marks == Marks::default() && run.batch.landing.is_none();
        // A row's computed key is indexed from the shaped rows, which a fused load does not keep.
        let may_fuse =
            Marks { row_id: marks.row_id && unit.kind == UnitKind::ComputedKey, ..marks } == Marks::default();
        let computes = target.effective.is_some() || target.key_step.is_some();
        match () {
            () if design.job.source.rows == Rows::Events => Self::Events,
            () if marks.sequence => Self::Replay,
            () if is_first && is_plain && is_unmarked && design.is_straight_copy() && !computes => Self::Stream,
            () if is_first => Self::OnePass { fused: is_plain && may_fuse },
            () if target.strategy == Strategy::Replace => Self::Replace,
            () => Self::Compare {
                sifted: run.binary && run.batch.scope == Scope::Everything && is_unmarked && design.may_sift(),
            },
        }
    }

    /// Whether the steps' joins are likely to be worth a stage that parallel workers can read.
    pub fn joins_in_parallel(self, design: &Design) -> bool {
        let joins = !(design.context.joined.is_empty() && design.context.dimensions.is_empty());
        joins && matches!(self, Self::OnePass { .. }) && design.job.target.distribute_by.is_none()
    }
}
