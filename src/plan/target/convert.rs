//! Giving a table that is loaded already what its job's new strategy or slice calls for. Its rows and keys stay.

use itertools::Itertools;

use super::create::{BEGINNING, book_column};
use super::evolve::Evolution;
use super::found::Found;
use super::indexes;
use super::table::Table;
use crate::error::{Error, Result};
use crate::model::batch::instant;
use crate::model::shape::{Column, IndexShape};
use crate::plan::action::Action;
use crate::plan::columns::choice;
use crate::spec::Bookkeeping::{self, Current, Deleted, Inferred, Key, RunId, ValidFrom, ValidTo, Version};
use crate::spec::{Job, Strategy, Target};
use crate::sql::{Axis, Predicate, all, literal};

const FIELD: &str = "target.strategy";

/// What a table has gained.
#[derive(Clone, Copy, Default)]
pub struct Conversion {
    surrogate: bool,
    versions: bool,
    slice: bool,
}

impl Conversion {
    /// `effective` names the column that dates a change.
    pub fn new(job: &Job, found: &Found, effective: Option<&str>, evolution: &mut Evolution) -> Result<Self> {
        let (spec, occupancy, mut gained) = (&job.target, &found.occupancy, Self::default());
        if found.shape.is_none() || !occupancy.is_loaded {
            return Ok(gained);
        }
        for constant in occupancy.heir.iter().flat_map(|heir| heir.constants()) {
            if evolution.place(constant.name).is_none() {
                evolution.add_with(Column::new(constant.name, constant.ty), &literal(&constant.text));
                gained.slice = true;
            }
        }
        let (last, is_empty) = (occupancy.last_spec.as_ref(), found.rows == 0 && spec.slice.is_empty());
        let is_converted = last.map_or(is_empty, |last| last.strategy != spec.strategy);
        if is_converted && !is_empty && last.is_some_and(|last| last.strategy == Strategy::Scd2) {
            return Ok(gained);
        }
        for book in Bookkeeping::ALL {
            let was = last.and_then(|last| last.name_of(book));
            let Some(name) = spec.name_of(book) else {
                // No load gives it a value any more.
                let left = was.filter(|_| is_converted).or_else(|| abandoned(spec, found, book));
                let place = left.and_then(|name| evolution.place(&name));
                place.into_iter().for_each(|at| evolution.allow_null(at));
                continue;
            };
            let is_flag = matches!(book, Deleted | Inferred);
            let (place, is_gained) = (evolution.place(&name), is_converted && was.is_none());
            if let Some(at) = place.filter(|_| is_gained && book == ValidFrom && last.is_some()) {
                // The rows that were added since the job last kept it have none.
                evolution.forbid_null(at, &last_read_at(found));
            }
            if place.is_some() || !(is_flag || is_gained) {
                continue;
            }
            let column = book_column(spec, book, name);
            match book {
                Key => number_rows(job, found, column, evolution)?,
                ValidFrom => date_rows(job, found, (column, effective), evolution),
                ValidTo => match spec.open_end_in_utc() {
                    Some(end) => evolution.add_with(column, &literal(&end)),
                    None => evolution.add(column),
                },
                Current => evolution.add_with(column, "true"),
                Version => evolution.add_with(column, "0"),
                Deleted | Inferred | RunId => evolution.add(column),
            }
            gained.surrogate |= book == Key;
            gained.versions |= spec.strategy == Strategy::Scd2 && !is_flag;
        }
        if gained.versions && spec.key_step.is_some() && !gained.surrogate && !is_empty {
            let crowded = format!("the surrogate keys of {} stay, and leave no room for versions", found.name);
            return Err(Error::invalid_job("target.key_step", crowded).hint("Leave `key_step` out."));
        }
        Ok(gained)
    }

    /// What follows the alterations. `table` has the key that its rows go by.
    pub fn sequel(self, table: &Table, is_loaded: bool) -> Result<Vec<Action>> {
        let mut outgrown = indexes::outgrown(table, self.versions);
        // A slice's column may have been added by hand. Once the key has its index, any other is the user's.
        let is_behind = is_loaded && indexes::made_on_key(table, &table.key).is_empty();
        outgrown.retain(|index| self.versions || self.slice || (index.unique && is_behind));
        let is_book =
            |name: &String| Bookkeeping::ALL.iter().filter_map(|book| table.book(*book)).any(|book| book.name == *name);
        let forbids_versions = |index: &&IndexShape| {
            index.unique
                && !index.columns.is_empty()
                && !index.columns.iter().any(is_book)
                && !outgrown.iter().any(|own| own.name == index.name)
        };
        if let Some(index) = table.shape.indexes.iter().find(forbids_versions).filter(|_| self.versions) {
            let unique = format!("`{}` allows {} no second version of a row", index.name, table.name);
            return Err(Error::invalid_job(FIELD, unique).hint("Drop it, and take it out of `target.indexes`."));
        }
        let mut actions: Vec<_> = outgrown.iter().map(|index| indexes::drop(table, index)).collect();
        actions.extend(if outgrown.is_empty() { Vec::new() } else { indexes::on_key(table) });
        let has_primary_key = table.shape.indexes.iter().any(|index| index.is_constraint);
        actions.extend(indexes::on_surrogate(table, has_primary_key).filter(|_| self.surrogate));
        actions.extend(share_unknown_member(table).filter(|_| self.slice));
        Ok(actions)
    }
}

/// The column that a change to `scd3` leaves behind, if its load has failed and the edit is taken back.
fn abandoned(spec: &Target, found: &Found, book: Bookkeeping) -> Option<String> {
    let name = Target { strategy: Strategy::Scd3, ..spec.clone() }.name_of(book)?;
    let is_read = found.layout.as_ref()?.column(&name).is_some();
    (book == ValidFrom && spec.strategy != Strategy::Scd2 && !is_read).then_some(name)
}

fn last_read_at(found: &Found) -> String {
    instant(found.occupancy.last_read_at.unwrap_or_default())
}

/// All slices share the unknown member, so it does not go to the job that had the table to itself.
fn share_unknown_member(table: &Table) -> Option<Action> {
    let key = table.book(Key).filter(|key| key.ty.is_number() && table.spec.unknown_member.is_some())?;
    let nulls =
        table.slice_columns().filter(|column| !column.not_null).map(|column| format!("{} = NULL", column.sql()));
    let sql = format!("UPDATE {} SET {} WHERE {} = -1", table.whole, nulls.format(", "), key.sql());
    Some(Action::define("share_unknown_member", "The unknown member is in no slice.", sql))
}

/// By a rewrite, which a partitioned table allows too, and which leaves no dead rows.
fn number_rows(job: &Job, found: &Found, column: Column, evolution: &mut Evolution) -> Result<()> {
    if job.target.distribute_by.is_some() {
        return Err(Error::invalid_job(FIELD, format!("Citus cannot give the rows of {} surrogate keys", found.name))
            .hint("Do without them by `names: {key: null}`, or load into a new table."));
    }
    let (name, step) = (column.sql(), i64::from(job.target.key_step.unwrap_or(1)));
    let (first, is_fed) = (found.highest_key / step + 1, column.has_default);
    evolution.add_with(column, "0");
    evolution
        .alterations
        .push(format!("ALTER COLUMN {name} ADD GENERATED BY DEFAULT AS IDENTITY (START WITH {first})"));
    let at = evolution.shape.columns.len() - 1;
    let [table, column] = [&found.name.sql(), &evolution.shape.columns[at].name].map(|name| literal(name));
    let next = format!("nextval(pg_get_serial_sequence({table}, {column}))");
    evolution.rewrite(at, &if is_fed { next } else { format!("{next} * {step}") });
    evolution.alterations.extend((!is_fed).then(|| format!("ALTER COLUMN {name} DROP IDENTITY")));
    evolution.values_now[at] = format!("(row_number() OVER () + {}) * {step}", first - 1);
    Ok(())
}

/// As a first load would have, at the time of the last one.
fn date_rows(job: &Job, found: &Found, (column, effective): (Column, Option<&str>), evolution: &mut Evolution) {
    let (ty, read_at) = (column.ty.clone(), last_read_at(found));
    evolution.add_with(column, &read_at);
    let at = evolution.shape.columns.len() - 1;
    let surrogate = job.target.name_of(Key).filter(|_| job.target.unknown_member.is_some() && found.has_negative_keys);
    let (surrogate, effective) =
        (surrogate.and_then(|name| evolution.place(&name)), effective.and_then(|name| evolution.place(name)));
    let start = |value: &dyn Fn(usize) -> String| {
        let dated = effective.filter(|at| evolution.shape.columns[*at].ty.is_time()).map(|at| {
            let date = match evolution.shape.columns[at].ty.axis() {
                Some(Axis::Instant) => value(at),
                _ => format!("{}::timestamp AT TIME ZONE {}", value(at), job.extract.zone().sql()),
            };
            let end = job.target.open_end_in_utc().map(|end| format!("{date} < {}", literal(&end)));
            (all![format!("isfinite({})", value(at)), end], date)
        });
        let unknown =
            surrogate.map(|at| (Predicate::from(format!("{} = -1", value(at))), format!("{BEGINNING}::{ty}")));
        choice(unknown.into_iter().chain(dated), &read_at)
    };
    let (then, now) = (start(&|at| evolution.shape.columns[at].sql()), start(&|at| evolution.values_now[at].clone()));
    if then != read_at {
        evolution.rewrite(at, &then);
        evolution.values_now[at] = now;
    }
}
