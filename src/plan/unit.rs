//! The one place that decides which of a source's rows belong together.

use super::design::Design;
use super::log_key;
use super::output::Lineage;
use super::transform::{self, Chain, Purpose};
use crate::error::{Error, Result};
use crate::model::batch::Marks;
use crate::model::unit::{ReadUnit, UnitKind};
use crate::spec::{MethodName, OnDelete, Rows, Step, Strategy};

/// Refuses a job whose steps would see only a part of the rows that they look across.
pub fn read_unit(design: &Design) -> Result<ReadUnit> {
    let (job, (kind, by)) = (&design.job, kind(design)?);
    refuse_partial_groups(design, kind, &by)?;
    let logged = design.log.as_ref().map_or(Ok(Vec::new()), |log| log_key::logged(design, log, kind, &by))?;
    // Of a deleted row, only what the log names is left to know it by.
    let named: Vec<_> = logged.iter().map(|logged| logged.in_source.clone()).collect();
    let is_by_log = !named.is_empty() && !by.iter().all(|name| named.contains(name));
    let identity = if is_by_log { &named } else { design.source.keys().next().unwrap_or_default() };
    let is_identity = by.len() == identity.len() && identity.iter().all(|name| by.contains(name));
    let can_move = kind == UnitKind::ComputedKey || !is_identity;
    let deletes = job.target.on_delete != OnDelete::Ignore && job.source.rows == Rows::State;
    let is_followed = match (kind, job.extract.method) {
        (_, MethodName::Full) | (UnitKind::Window, _) => false,
        (UnitKind::ComputedKey, _) => deletes,
        // A captured image, like a journal, shows where its row was.
        (_, MethodName::Trigger | MethodName::Upstream) => false,
        (UnitKind::Group, _) => true,
        // The application logs both keys when one changes, and so does the database.
        (_, MethodName::LogTable | MethodName::Replication) => false,
        (UnitKind::Row | UnitKind::Key, _) => deletes,
    };
    let followed_by = if is_followed && can_move { identity.to_vec() } else { Vec::new() };
    // The key that a row has left is read again, in case another row now yields it.
    let kind = if kind == UnitKind::Row && !followed_by.is_empty() { UnitKind::Key } else { kind };
    Ok(ReadUnit { kind, by, followed_by, logged })
}

fn kind(design: &Design) -> Result<(UnitKind, Vec<String>)> {
    let (job, table, source) = (&design.job, &design.fit.table, &design.source);
    let name = |name: &String, field| Ok(source.column(name, field)?.name.clone());
    let reaching = |given: &String, field| design.copy_of(given, field).and_then(|_| name(given, field));
    if !job.extract.regroup.is_empty() {
        let by = job.extract.regroup.iter().map(|given| reaching(given, "extract.regroup"));
        return Ok((UnitKind::Group, by.collect::<Result<_>>()?));
    }
    match job.extract.column.as_ref().filter(|_| job.extract.method == MethodName::Window) {
        Some(column) if job.target.strategy == Strategy::Replace => {
            return Ok((UnitKind::Window, vec![reaching(column, "extract.column")?]));
        }
        Some(column) if job.transform.iter().any(Step::looks_across_rows) => {
            return Ok((UnitKind::Window, vec![name(column, "extract.column")?]));
        }
        _ => {}
    }
    let key = design.source_key();
    if key.is_empty() {
        return Ok((UnitKind::ComputedKey, source.keys().next().unwrap_or_default().to_vec()));
    }
    if job.source.rows == Rows::Events {
        // Events for one key and instant are judged together.
        return Ok(match design.sources_of(table.key.iter().chain(&table.effective)) {
            Some(by) if !source.is_unique_by(&by) => (UnitKind::Key, by),
            _ => (UnitKind::Row, key),
        });
    }
    // Otherwise a second row of a key can only be a mistake, and looking for one would cost each run a join.
    let may_share = job.drops_rows() || job.extract.method.captures() || job.extract.method == MethodName::LogTable;
    Ok((if may_share && !source.is_unique_by(&key) { UnitKind::Key } else { UnitKind::Row }, key))
}

fn refuse_partial_groups(design: &Design, kind: UnitKind, by: &[String]) -> Result<()> {
    if !matches!(kind, UnitKind::Group | UnitKind::Window) {
        return Ok(());
    }
    let chain = Chain::new(&design.job, &design.context, Purpose::Describe, "", Marks::default());
    for (field, grouped) in transform::steps(chain, design.job.transform.len())?.groupings {
        if let Some(name) = by.iter().find(|name| !grouped.contains(&Lineage::Source((*name).clone()))) {
            let partial =
                format!("looks across rows that differ in `{name}`, but an incremental run reads only some of them");
            return Err(Error::invalid_job(field, partial).hint(
                "Group or partition by the column as the source has it, or set `extract.regroup` to columns that the step groups by.",
            ));
        }
    }
    Ok(())
}
