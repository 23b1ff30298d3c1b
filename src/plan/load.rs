//! What every part of a plan works with.

use super::design::Design;
use super::follow::pointer::Pointer;
use super::route::Route;
use super::run::Run;
use super::target::Table;
use super::workspace::Workspace;
use crate::model::unit::ReadUnit;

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

    /// The time of the read as the table dates changes: a plain constant, since Citus takes no conversion in an `UPDATE`.
    pub fn read_date(&self) -> String {
        let local = self.run.batch.read_at.with_timezone(&self.design.job.extract.zone()).fixed_offset();
        format!("'{}'::{}", local.format("%F %T%.6f%:z"), self.table.date_type())
    }
}
