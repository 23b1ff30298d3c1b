//! Questions that a target's undo answers: what a run changed, and which run made a version.

use std::collections::HashMap;

use itertools::Itertools;
use sqlx::{FromRow, PgConnection, Row};

use super::loader::Loader;
use super::prepare::starts_afresh;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::answers::Version;
use crate::model::changes::{Cells, Changes, Mark, Places, Undone};
use crate::model::recipe::{Recipe, Written};
use crate::plan::changes::{MOST_ROWS, Past};
use crate::plan::target::Table;
use crate::spec::{Bookkeeping, Job, Rows, Strategy};
use crate::warehouse::{self, survey};

/// The target, and the runs since which its undo tells of every write.
struct Record {
    table: Table,
    runs: Vec<(i64, Recipe)>,
}

impl Loader {
    /// Of `limit` keys, past the first `skip`. `Code::Conflict`, with the reason, if the run's changes are not known.
    pub async fn changes(&self, name: &str, job: &Job, run_id: i64, skip: usize, limit: usize) -> Result<Changes> {
        let unknown = |why: &str| Error::new(Code::Conflict, format!("what run {run_id} changed is not known: {why}"));
        let mut conn = self.connect().await?;
        let record = Record::read(&mut conn, name, job).await?;
        if !catalog::undo::exists(&mut conn, run_id).await? {
            return Err(unknown("it is reverted, too old for its undo to be kept, or of a job that was deleted"));
        }
        let Some(Record { table, runs }) = record else {
            return Err(unknown("the job has another table now, or that was dropped or emptied"));
        };
        let Some(first) = runs.iter().position(|(id, _)| *id == run_id) else {
            return Err(unknown(match job.target.keeps_undo() {
                true => "the job's table, its columns or its key have changed since, or a run has kept no undo",
                false => "the job keeps no undo, which `target.undo` would turn on",
            }));
        };
        let (runs, past) = (&runs[first..], Past::new(&table, &runs[first..]));
        define(&mut conn, &past).await?;
        let keys = warehouse::fetch(&mut conn, &past.keys(skip, limit + 1)).await?;
        let mut keys: Vec<Vec<String>> = keys.iter().map(|row| row.try_get(0)).try_collect()?;
        let has_more = !keys.split_off(limit.min(keys.len())).is_empty();
        let mut found = HashMap::<(i32, Option<i64>), Vec<Cells>>::new();
        for sql in if keys.is_empty() { Vec::new() } else { past.rows(&keys) } {
            let rows = warehouse::fetch(&mut conn, &sql).await?;
            if rows.len() == MOST_ROWS {
                return Err(unknown(&format!("this page's keys have {MOST_ROWS} rows or more")));
            }
            for row in &rows {
                let (place, undone_by, cells) = FromRow::from_row(row)?;
                found.entry((place, undone_by)).or_default().push(cells);
            }
        }
        warehouse::end(conn).await?;

        let [own, books] = past.columns();
        let columns = own.iter().chain(&books).map(|column| column.name.clone()).collect_vec();
        let place = |name: &String| columns.iter().position(|column| column == name);
        let book = |book| place(&table.book(book)?.name);
        let order = [Bookkeeping::Version, Bookkeeping::ValidFrom, Bookkeeping::Key].into_iter();
        let order = order.filter(|_| table.is_versioned()).filter_map(book).collect();
        let places = Places { width: columns.len(), surrogate: book(Bookkeeping::Key), order };
        let kept = runs.iter().map(|(_, recipe)| recipe.kept.iter().filter_map(place).collect_vec()).collect_vec();
        let changes_of = |key: i32| {
            let (mut rows, mut after) = (found.remove(&(key, None)).unwrap_or_default(), Vec::new());
            for ((id, recipe), kept) in runs.iter().zip(&kept).rev() {
                let (notes, images): (Vec<_>, _) =
                    found.remove(&(key, Some(*id))).into_iter().flatten().partition(Vec::is_empty);
                let mark = match &recipe.written {
                    Written::Stamped(stamp) if let Some(at) = place(stamp) => Mark::Stamp(at, id.to_string()),
                    written => Mark::Key(*written == Written::Everything || !notes.is_empty()),
                };
                if *id == run_id {
                    after.clone_from(&rows);
                }
                rows = places.take_back(rows, Undone { mark, kept, images });
            }
            places.compare(rows, after)
        };
        let keys = (0..keys.len() as i32).map(changes_of).collect();
        let key = table.key.iter().filter_map(|column| place(&column.name)).collect();
        Ok(Changes { own: own.len(), key, columns, keys, has_more })
    }

    /// The run that made each of one key's `versions`, if that is known. A row itself names only its last writer.
    pub async fn makers(&self, name: &str, job: &Job, versions: &[Version]) -> Result<Vec<Option<i64>>> {
        let mut conn = self.connect().await?;
        let (mut earliest, mut on_record) = (HashMap::<i64, Option<i64>>::new(), Vec::new());
        if let Some((Record { table, runs }, first)) = Record::read(&mut conn, name, job).await?.zip(versions.first()) {
            let past = Past::new(&table, &runs);
            let key = table.key.iter().filter_map(|column| first.row.get(&column.name)?.as_str()).collect_vec();
            if let Some(sql) = past.earliest_writers(&key) {
                define(&mut conn, &past).await?;
                earliest = warehouse::fetch(&mut conn, &sql).await?.iter().map(FromRow::from_row).try_collect()?;
                on_record = runs.iter().map(|(id, _)| *id).collect();
            }
        }
        let revisions = catalog::jobs::revisions(&mut conn, name, None, i64::MAX).await?;
        warehouse::end(conn).await?;
        let rewrites = |job: &Job| !job.target.overwrite.is_empty() || job.source.rows == Rows::Events;
        let rewrites_versions = revisions.iter().any(|saved| rewrites(&saved.definition));
        let maker = |(at, version): (usize, &Version)| {
            let writer = version.key.and_then(|key| earliest.get(&key).copied()).unwrap_or(version.run_id);
            match at.checked_sub(1).map(|before| &versions[before]) {
                // Had it only changed the row, its undo would name an earlier writer.
                _ if writer.is_some_and(|writer| on_record.contains(&writer)) => writer,
                _ if rewrites_versions => None,
                Some(before) if before.valid_to.is_some() && before.valid_to == version.valid_from => before.run_id,
                _ => writer.filter(|_| version.current && job.target.strategy == Strategy::Scd2),
            }
        };
        Ok(versions.iter().enumerate().map(maker).collect())
    }
}

impl Record {
    /// Begins a transaction, in which later loads do not show.
    async fn read(conn: &mut PgConnection, name: &str, job: &Job) -> Result<Option<Self>> {
        warehouse::begin_snapshot(conn, job.extract.zone(), "siltline history").await?;
        let (found, state) = survey::target(conn, name, &job.target).await?;
        let Some(shape) = found.shape.as_ref().filter(|_| !starts_afresh(&found, &state)) else { return Ok(None) };
        let (table, definitions) = (Table::loaded(&job.target, &found, shape)?, Recipe::definitions(shape));
        let fits = |(run_id, recipe): (i64, Option<Recipe>)| {
            let recipe = recipe.filter(|recipe| recipe.table == found.name && recipe.columns == definitions)?;
            recipe.key.iter().eq(table.key_names()).then_some((run_id, recipe))
        };
        let mut runs = catalog::undo::of_writers(conn, found.id).await?.into_iter().rev().map_while(fits).collect_vec();
        runs.reverse();
        Ok(Some(Self { table, runs }))
    }
}

async fn define(conn: &mut PgConnection, past: &Past<'_>) -> Result<()> {
    warehouse::execute(conn, &past.define().iter().map(|action| &action.sql).join(";\n")).await?;
    Ok(())
}
