//! The one place that decides which of a source's rows belong together.

use super::Design;
use crate::error::Result;
use crate::model::shape::Column;
use crate::model::unit::{ReadUnit, UnitKind};
use crate::spec::{MethodName, OnDelete, Rows, Step, Strategy};

impl Design {
    pub fn read_unit(&self) -> Result<ReadUnit> {
        let (kind, by) = self.unit_kind()?;
        let (extract, target) = (&self.job.extract, &self.job.target);
        let identity = self.source.keys().next().unwrap_or_default();
        let can_move = kind == UnitKind::ComputedKey || !identity.iter().all(|name| by.contains(name));
        let deletes = target.on_delete != OnDelete::Ignore && self.job.source.rows == Rows::State;
        let is_followed = match (kind, extract.method) {
            (_, MethodName::Full) | (UnitKind::Window, _) => false,
            (UnitKind::ComputedKey, _) => deletes,
            // A captured image shows where its row was.
            (_, MethodName::Trigger) => false,
            (UnitKind::Group, _) => true,
            (UnitKind::Row | UnitKind::Key, _) => deletes,
        };
        let followed_by = if is_followed && can_move { identity.to_vec() } else { Vec::new() };
        // The key that a row has left is read again, in case another row now yields it.
        let kind = if kind == UnitKind::Row && !followed_by.is_empty() { UnitKind::Key } else { kind };
        Ok(ReadUnit { kind, by, followed_by })
    }

    fn unit_kind(&self) -> Result<(UnitKind, Vec<String>)> {
        let (job, table) = (&self.job, &self.fit.table);
        let (extract, replaces) = (&job.extract, job.target.strategy == Strategy::Replace);
        let name = |name: &String, field| Ok(self.source.column(name, field)?.name.clone());
        let reaching = |given: &String, field| self.copy_of(given, field).and_then(|_| name(given, field));
        if !extract.regroup.is_empty() {
            let by = extract.regroup.iter().map(|given| reaching(given, "extract.regroup"));
            return Ok((UnitKind::Group, by.collect::<Result<_>>()?));
        }
        match extract.column.as_ref().filter(|_| extract.method == MethodName::Window) {
            Some(column) if replaces => return Ok((UnitKind::Window, vec![reaching(column, "extract.column")?])),
            Some(column) if job.transform.iter().any(Step::looks_across_rows) => {
                return Ok((UnitKind::Window, vec![name(column, "extract.column")?]));
            }
            _ => {}
        }
        let Some(key) = self.sources_of(&table.key).filter(|key| !key.is_empty()) else {
            return Ok((UnitKind::ComputedKey, self.source.keys().next().unwrap_or_default().to_vec()));
        };
        if job.source.rows == Rows::Events {
            // Events for one key and instant are judged together.
            return Ok(match self.sources_of(table.key.iter().chain(&table.effective)) {
                Some(by) if !self.source.is_unique_by(&by) => (UnitKind::Key, by),
                _ => (UnitKind::Row, key),
            });
        }
        // Otherwise a second row of a key can only be a mistake, and looking for one would cost each run a join.
        let may_share = job.drops_rows() || matches!(extract.method, MethodName::Trigger | MethodName::LogTable);
        let shares_keys = may_share && !self.source.is_unique_by(&key);
        Ok((if shares_keys { UnitKind::Key } else { UnitKind::Row }, key))
    }

    /// The source columns that become these unchanged, unless a step computes one of them.
    pub(super) fn sources_of<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Option<Vec<String>> {
        columns.into_iter().map(|column| self.output(column).source().map(str::to_owned)).collect()
    }
}
