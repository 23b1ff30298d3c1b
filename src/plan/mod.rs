//! From a job, its source's shape and its target's shape to named SQL statements. No I/O.
//!
//! A preview, a dry run and a real run all use the same plan, so what a DBA reads is what runs.

mod action;
pub mod audit;
mod changes;
mod columns;
mod design;
pub mod history;
mod incoming;
mod partitions;
mod scope;
mod stage;
mod strategy;
pub mod target;
#[cfg(test)]
mod tests;
pub mod transform;
pub mod undo;
mod unfilled;
mod unit;
mod workspace;

pub use action::{Action, Effect};
pub use design::Design;
pub use partitions::Partitions;
pub use strategy::events::memory;

use incoming::Incoming;
use target::{Table, create};
use workspace::Workspace;

use crate::error::Result;
use crate::model::batch::{Batch, instant};
use crate::model::task::RunRequest;

/// The particulars of one run.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub id: i64,
    pub request: &'a RunRequest,
    pub batch: &'a Batch,
    /// The rows come in `COPY`'s binary format, not as text.
    pub binary: bool,
}

#[derive(Default)]
pub struct Plan {
    /// Ends with the rows in the warehouse.
    pub stage: Vec<Action>,
    /// Works out what changes. A read of some keys or groups that found none skips it.
    pub compare: Vec<Action>,
    /// Skipped if nothing changes.
    pub apply: Vec<Action>,
    pub finish: Vec<Action>,
    /// Checks that are left out for speed. They run if a statement fails, to say why.
    pub diagnoses: Vec<Action>,
    /// When a statement fails on a value: parts of the job, each with a query that fails or finds a row if it is to blame.
    pub suspects: Vec<(String, String)>,
    /// How to revert what `apply` does.
    pub undo: Option<undo::Recipe>,
}

/// What a strategy works with.
struct Load<'a> {
    design: &'a Design,
    run: Run<'a>,
    table: &'a Table,
    workspace: &'a Workspace,
    incoming: Incoming,
}

impl Load<'_> {
    fn read_at(&self) -> String {
        instant(self.run.batch.read_at)
    }

    /// The same as the table dates changes: a plain constant, since Citus takes no conversion in an `UPDATE`.
    fn read_date(&self) -> String {
        let (ty, local) =
            (self.table.date_type(), self.run.batch.read_at.with_timezone(&self.design.job.extract.zone()));
        format!("'{}'::{ty}", local.format("%F %T%.6f%:z"))
    }
}

impl Plan {
    pub fn new(design: &Design, run: Run) -> Result<Self> {
        let mut plan = Self::default();
        let writes = run.request.writes();
        audit::refuse_past_end(&design.fit.table, run.batch.read_at)?;
        let stand_in = design.fit.stand_in().filter(|_| !writes);
        let table = stand_in.as_ref().map_or(&design.fit.table, |(_, table)| table);
        plan.stage.extend(stand_in.iter().map(|(view, _)| view.clone()));
        let creates = writes && !design.fit.exists;
        let workspace = Workspace::of(&table.spec, &table.shape, writes || design.fit.exists, run.id)?;
        let member = create::unknown_member(table, run.id)?.filter(|_| writes);

        if design.streams(&run) {
            strategy::first_load::stream(&mut plan, design, &run)?;
        } else {
            plan.stage.extend(audit::open_end(table).filter(|_| design.is_new_to_target && design.target_rows > 0));
            let sifted = design.sifts(&run).then(|| stage::sifted(run.batch));
            let run = Run { batch: sifted.as_ref().unwrap_or(run.batch), ..run };
            let stage = stage::stage(&mut plan, design, &run, table, &workspace, sifted.is_some());
            let incoming = Incoming::shape(&mut plan, design, &run, table, &workspace, &stage)?;
            let partitions = Partitions::of(&design.fit.table)?.filter(|_| writes);
            plan.compare.extend(partitions.map(|partitions| partitions.find_missing(&incoming.states)));
            let load = Load { design, run, table, workspace: &workspace, incoming };
            if creates && !load.creates_by_query() {
                plan.stage.splice(0..0, design.creation()?);
            }
            strategy::load(&mut plan, &load)?;
            plan.finish.extend(if creates { create::own_indexes(table)? } else { Vec::new() });
        }

        plan.finish.extend(member);
        plan.finish.extend(create::listed_indexes(&design.fit.table)?.into_iter().filter(|_| writes));
        if writes && design.target_rows == 0 && run.batch.complete {
            plan.finish.extend(workspace.analyze(&format!("(SKIP_LOCKED) {}", table.sql)));
        }
        plan.finish.extend(workspace.clear());
        plan.finish.extend(
            stand_in.map(|_| Action::define("drop_stand_in", "Drop the stand-in.", "DROP VIEW dw_target".to_owned())),
        );
        Ok(plan)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        [&self.stage, &self.compare, &self.apply, &self.finish].into_iter().flatten()
    }
}
