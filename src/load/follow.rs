//! Finding out what has changed in the tables that a job depends on, and what that asks of a run.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::prepare::Prepared;
use super::record::record;
use super::verdict::counted;
use crate::catalog::journal::{self, Head};
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::journal::{Revisit, Seen, Sighting, Turns};
use crate::model::report::Progress;
use crate::model::shape::Column;
use crate::model::unit::MOST_UNITS;
use crate::plan::{self, Action, Members, Reaction, Reference};
use crate::spec::Bookkeeping;
use crate::sql::find_name;
use crate::warehouse::{self, lock, number};

#[derive(Clone, Copy, PartialEq)]
pub enum Stance {
    /// The run takes up from its checkpoint.
    Resumes,
    /// It works out every row again, whatever has changed.
    StartsOver,
    /// It shows its statements, and looks at no row.
    Previews,
}

#[derive(Default)]
pub struct News {
    /// What the run will have followed, once it commits.
    pub seen: Seen,
    /// The columns that it wants in the journal of each target.
    pub watched: BTreeMap<i64, Vec<String>>,
    pub revisits: Vec<Revisit>,
    /// See `Request::written`.
    pub written: Option<String>,
    pub members: BTreeMap<usize, Members>,
    /// Why everything must be read.
    pub doubt: Option<String>,
    pub warnings: Vec<String>,
    /// By their names in `seen`.
    digests: Vec<(String, Action)>,
}

enum Change {
    None,
    In(Turns),
    /// Which rows changed is not known. This follows the table's name.
    Untold(&'static str),
}

pub async fn gather(conn: &mut PgConnection, prepared: &Prepared, stance: Stance, progress: &Progress) -> Result<News> {
    let mut news = News::default();
    for head in &prepared.heads {
        // Citus commits on the workers after the coordinator, so the last turn's rows may not show yet.
        let table = &head.definition.target;
        let is_unsure = table.distribute_by.is_some() && lock::is_being_written(conn, &table.table).await?;
        news.seen.turns.insert(head.id, (head.turn - i64::from(is_unsure)).max(0));
    }
    if stance != Stance::Previews && prepared.heads.iter().any(|head| head.definition.target.distribute_by.is_some()) {
        warehouse::citus::await_commits(conn).await?;
    }
    let last = prepared.state.checkpoint.as_ref().map(|last| &last.seen);
    for mut reference in plan::references(&prepared.design, &prepared.unit)? {
        // The journal is the source's own, and has its values as they are.
        if let Reaction::Upstream(by) = &mut reference.reaction {
            by.iter_mut().for_each(|column| *column = prepared.design.masks.unmasked(column));
        }
        let head = prepared.heads.iter().find(|head| head.is(reference.table()));
        let (name, compared) = (format!("{} {}", reference.field, reference.table()), compared(&reference, head));
        let mut sighting = Sighting { storage: reference.shape.storage.clone(), digest: None };
        let columns = compared.as_ref().unwrap_or(&reference.columns);
        let has_use =
            reference.pointer.is_some() || matches!(reference.reaction, Reaction::Revisit(_) | Reaction::Upstream(_));
        match head {
            Some(head) if has_use => {
                news.watched.entry(head.id).or_default().extend(columns.iter().map(|column| column.name.clone()));
            }
            None if stance != Stance::Previews => {
                sighting.digest = Some(digest(conn, &reference.digest(), progress).await?);
                news.digests.push((name.clone(), reference.digest()));
            }
            _ => {}
        }
        let seen = head.map(|head| (head, last.and_then(|last| last.turns.get(&head.id).copied())));
        let change = match (stance, last.and_then(|last| last.tables.get(&name)), seen) {
            (Stance::Previews, _, seen) => {
                let (target_id, last) = seen.map_or((0, 0), |(head, _)| (head.id, head.turn));
                Change::In(Turns { target_id, seen: seen.and_then(|(_, seen)| seen).unwrap_or(last), last })
            }
            (Stance::StartsOver, ..) | (_, None, _) => Change::Untold("was not followed before"),
            (_, Some(was), _) if !sighting.storage.continues(&was.storage) => {
                Change::Untold("was replaced, truncated or rewritten")
            }
            (_, Some(was), _) if was.digest != sighting.digest => Change::Untold("has changed, and no job tells how"),
            (_, _, None) => Change::None,
            (_, _, Some((head, seen))) if seen == Some(head.turn) => Change::None,
            (_, _, Some((head, seen))) => {
                let turns = Turns { target_id: head.id, seen: seen.unwrap_or(-1), last: head.turn };
                match !has_use || journal::hold(conn, turns, columns).await? {
                    true => Change::In(turns),
                    false => Change::Untold("has changed more than is kept track of"),
                }
            }
        };
        news.seen.tables.insert(name, sighting);
        news.heed(conn, &reference, (change, compared), stance, progress).await?;
    }
    Ok(news)
}

/// The columns in which a row must differ to have changed. A row that `upstream` reads has, if it was written at all.
fn compared(reference: &Reference, head: Option<&Head>) -> Option<Vec<Column>> {
    let Reaction::Upstream(by) = &reference.reaction else { return Some(reference.columns.clone()) };
    let stamp = head?.definition.target.name_of(Bookkeeping::RunId)?;
    let stamp = find_name(&stamp, &reference.shape.columns, |column| &column.name)?;
    Some(by.iter().chain([stamp]).cloned().collect())
}

impl News {
    /// Whether no table has changed since `last`.
    pub fn is_quiet(&self, last: Option<&Checkpoint>) -> bool {
        last.is_some_and(|last| last.seen == self.seen)
    }

    async fn heed(
        &mut self,
        conn: &mut PgConnection,
        reference: &Reference<'_>,
        (change, compared): (Change, Option<Vec<Column>>),
        stance: Stance,
        progress: &Progress,
    ) -> Result<()> {
        let table = reference.table();
        let members = match change {
            Change::None => None,
            Change::In(turns) => Some(Members::ChangedIn(turns)),
            Change::Untold(_) => Some(Members::All),
        };
        self.members.extend(reference.pointer.zip(members));
        if let (Change::In(turns), Stance::Resumes) = (&change, stance)
            && let Some(action) = reference.count_lost(*turns)
            && let lost @ 1.. = number(&ask(conn, &action, progress).await?)?
        {
            let members = counted(lost, "member");
            self.warnings.push(format!("{table} has lost {members}, whose rows here, if any, keep their keys"));
        }
        let doubt = match (&reference.reaction, change) {
            (Reaction::Upstream(by), Change::None) => {
                let none = Turns { target_id: 0, seen: 0, last: 0 };
                self.written = Some(plan::journal::changes(none, by, None));
                None
            }
            (Reaction::Upstream(by), Change::In(turns)) => {
                self.written = Some(plan::journal::changes(turns, by, compared.as_deref()));
                None
            }
            (_, Change::None) | (Reaction::Nothing, Change::In(_)) => None,
            _ if stance != Stance::Resumes => None,
            (Reaction::Nothing, Change::Untold(how)) => {
                self.warnings.push(format!("{table} {how}, so every row's key in it was looked up again"));
                None
            }
            (_, Change::Untold(how)) => Some(format!("{table} {how}")),
            (Reaction::ReadEverything(why), _) => Some(format!("{table} has changed, and {why}")),
            (Reaction::Revisit(trail), Change::In(turns)) => {
                // The planner knows nothing of the newest turns, and would scan a table once for each of their rows.
                let action = reference.trace(trail, turns);
                warehouse::execute(conn, "SET LOCAL enable_nestloop = off").await?;
                let rows = ask(conn, &action, progress).await?;
                warehouse::execute(conn, "SET LOCAL enable_nestloop TO DEFAULT").await?;
                let mut values: Vec<Vec<Option<String>>> = rows.iter().map(|row| row.try_get(0)).try_collect()?;
                values.retain(|values| values.iter().all(Option::is_some));
                self.revisits.extend((!values.is_empty()).then(|| Revisit { columns: trail.source_columns(), values }));
                (rows.len() > MOST_UNITS)
                    .then(|| format!("the changes in {table} match more than {MOST_UNITS} values of the source"))
            }
        };
        self.doubt = self.doubt.take().or(doubt);
        Ok(())
    }

    /// `seen`, without the digest of a table that changed while the run read it, and so may change back unnoticed.
    pub async fn confirmed(&self, conn: &mut PgConnection, progress: &Progress) -> Result<Seen> {
        let mut seen = self.seen.clone();
        for (name, action) in &self.digests {
            let now = digest(conn, action, progress).await?;
            seen.tables.entry(name.clone()).and_modify(|was| drop(was.digest.take_if(|was| *was != now)));
        }
        Ok(seen)
    }
}

async fn digest(conn: &mut PgConnection, action: &Action, progress: &Progress) -> Result<String> {
    Ok(ask(conn, action, progress).await?.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?)
}

async fn ask(conn: &mut PgConnection, action: &Action, progress: &Progress) -> Result<Vec<PgRow>> {
    let mut rows = Vec::new();
    record(progress, action, async {
        rows = warehouse::glance(conn, &action.sql).await?;
        Ok::<_, sqlx::Error>(Some(rows.len() as i64))
    })
    .await?;
    Ok(rows)
}
