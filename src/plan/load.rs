//! What every part of a plan works with.

use super::design::Design;
use super::follow::pointer::Pointer;
use super::route::Route;
use super::run::Run;
use super::target::Table;
use super::workspace::Workspace;
use crate::model::unit::{ReadUnit, UnitKind};

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub design: &'a Design,
    pub unit: &'a ReadUnit,
    pub route: Route,
    pub run: &'a Run<'a>,
    /// The target as it is to be compared with. That is a view while DDL or a new key has yet to be applied.
    pub table: &'a Table,
    pub workspace: &'a Workspace,
    pub pointers: &'a [Pointer<'a>],
    /// The changes are applied: to the target, or in a dry run to a copy for its assertions.
    pub applies: bool,
}

impl Load<'_> {
    /// The table of the differences between what was read and the target.
    pub fn changes(&self) -> String {
        self.workspace.name("changes")
    }

    /// Short cut: the stage holds nothing but a log's images, one for each transaction and key, which are loaded as they
    /// are. So each point of a key's history is a row of it, and staging notes in `HAS_PAST` which keys have several.
    pub fn stages_moments(&self) -> bool {
        let (design, batch) = (self.design, self.run.batch);
        let is_only_images = batch.images.as_ref().is_some_and(|images| !images.meets_rows) && !batch.complete;
        let is_netted = self.route == Route::Replay && !batch.signed && batch.truncations.is_empty();
        let is_plain = design.is_straight_copy() && design.key_is_proven() && self.unit.kind == UnitKind::Row;
        is_only_images && is_netted && is_plain && !batch.marks.verdict && *self.workspace == Workspace::Session
    }

    /// The time of the read as the table dates changes: a plain constant, since Citus takes no conversion in an `UPDATE`.
    pub fn read_date(&self) -> String {
        let local = self.run.batch.read_at.with_timezone(&self.design.job.extract.zone()).fixed_offset();
        format!("'{}'::{}", local.format("%F %T%.6f%:z"), self.table.date_type())
    }
}
