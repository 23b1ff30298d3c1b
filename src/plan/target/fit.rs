//! Fitting a job's output to its target: the table that results, and the DDL that it takes.

use itertools::{Itertools, izip};

use super::convert::Conversion;
use super::create;
use super::evolve::Evolution;
use super::field::{Field, Fill};
use super::found::Found;
use super::origin::Origin;
use super::placer::Placer;
use super::rewrite::Rewrite;
use super::roles;
use super::table::Table;
use crate::error::{Code, Error, Result};
use crate::model::layout::{Dating, KnownColumn, Layout, Role};
use crate::model::mask::Masks;
use crate::model::shape::{Column, Kind};
use crate::plan::action::Action;
use crate::plan::columns::named;
use crate::plan::output::Output;
use crate::plan::workspace::view;
use crate::spec::{Job, OnDelete, OnSchemaChange, Rows, Strategy};
use crate::sql::{lines, render};

#[derive(Clone)]
pub struct Fit {
    pub table: Table,
    pub exists: bool,
    /// To commit before the load, because they block readers.
    pub alterations: Vec<String>,
    /// What commits with those: the indexes that go and come, above all.
    pub reindexing: Vec<Action>,
    /// The old and new names of the loaded columns that those rename, in order.
    pub renames: Vec<(String, String)>,
    /// The columns whose stored values are masked along with those.
    pub rewrites: Vec<Rewrite>,
    pub notes: Vec<String>,
    /// The key that the table goes by, if the job now names another.
    pub edited_key: Option<Vec<Column>>,
    /// A column that the source has swapped for a twin, whose values may differ in rows that show no change.
    pub swapped: Option<String>,
    /// True once the alterations are done.
    pub layout: Layout,
    values_now: Vec<String>,
}

impl Fit {
    /// `edited` says that the job has changed since its last run, so that a column may have left on purpose.
    pub fn new(job: &Job, outputs: &[Output], found: &Found, origin: &Origin, edited: bool) -> Result<Self> {
        let (spec, source) = (&job.target, &origin.source);
        let layout = found.layout.as_ref().filter(|_| found.shape.is_some());
        let ever_had =
            found.layout.iter().flat_map(|was| was.columns.iter().map(|known| &known.name).chain(&was.dropped));
        let ever_had = ever_had.cloned().collect_vec();
        let roles = roles::assign(job, outputs, &ever_had)?;
        let created = create::shape(spec, &found.name, outputs, &roles.each)?;
        let mut evolution = Evolution::of(found.shape.as_ref().unwrap_or(&created));
        refuse_other_use(job, found, layout)?;
        let known = match layout {
            Some(layout) => evolution.follow(layout, outputs, &roles.key, source)?,
            None => vec![None; outputs.len()],
        };
        let placer = Placer { job, found, layout, origin, edited };
        let fields = izip!(outputs, &roles.each, &known)
            .map(|(output, role, known)| placer.field(output, outputs, *role, *known, &mut evolution));
        let fields: Vec<Field> = fields.try_collect()?;

        let left = layout.iter().flat_map(|layout| &layout.columns).filter(|was| !known.contains(&Some(was)));
        let drops = left
            .filter(|was| evolution.place(&was.name).is_some())
            .map(|was| format!("column `{}` is no longer read, and keeps the values that it has", was.name))
            .collect_vec();
        if spec.on_schema_change == OnSchemaChange::Fail
            && let Some(note) = evolution.notes.iter().chain(drops.iter().filter(|_| !edited)).next()
        {
            return Err(Error::new(Code::SchemaChange, format!("{note}, and `on_schema_change` is `fail`"))
                .hint("Alter the target to match, edit the job, or set `on_schema_change: evolve`."));
        }
        if let Some((old, new)) = evolution.renames.first().filter(|_| found.occupancy.is_shared) {
            let shared = format!("column `{old}` was renamed to `{new}`, but other jobs load {} too", found.name);
            return Err(Error::new(Code::SchemaChange, shared).hint(
                "Keep its name with a `rename` step, or rename it in the target once all of their sources have.",
            ));
        }
        let effective = roles.effective.map(|at| fields[at].column.name.as_str());
        let conversion = Conversion::new(job, found, effective, &mut evolution)?;
        let was_unread = |(field, known): &(&Field, &Option<&KnownColumn>)| {
            let is_stored = found.shape.as_ref().is_some_and(|shape| shape.columns.contains(&field.column));
            field.stored_as.is_none() && is_stored && known.is_none_or(|known| known.number != field.given.number)
        };
        let refills = fields.iter().zip(&known).filter(was_unread);
        let refills = refills.map(|(field, _)| format!("column `{}` is read anew, and is filled", field.column.name));
        let notes = evolution.notes.iter().cloned().chain(drops).chain(refills).collect();

        let mut table = Table::bare(spec, found, &evolution.shape)?;
        table.key = roles.key.iter().map(|at| fields[*at].column.clone()).collect();
        table.effective = roles.effective.map(|at| fields[at].column.clone());
        table.fields = fields;
        refuse_unmergeable(&table)?;
        let columns_once_named = |names: &Vec<String>| -> Option<Vec<Column>> {
            names.iter().map(|name| evolution.column_once_named(name).cloned()).collect()
        };
        let last_key = layout.and_then(|layout| layout.key.as_ref()).and_then(columns_once_named);
        let former_key = layout.and_then(|layout| columns_once_named(&layout.former_key)).unwrap_or_default();
        let is_other =
            |last: &Vec<Column>| last.len() != table.key.len() || last.iter().any(|was| !table.key.contains(was));
        let edited_key = last_key.clone().filter(is_other).or(Some(former_key.clone()).filter(|key| !key.is_empty()));
        if edited_key.is_some() && found.occupancy.is_shared {
            let shared = format!("other jobs load {} too, and their rows go by the old key", found.name);
            return Err(Error::invalid_job("target.key", shared).hint("Keep the key, or load into a new table."));
        }
        let mut as_keyed = table.clone();
        as_keyed.key = last_key.clone().unwrap_or(as_keyed.key);
        let reindexing = conversion.sequel(&as_keyed, found.occupancy.is_loaded)?;
        table.former_key = edited_key.as_ref().map_or(Ok(Vec::new()), |last| fills_key_by(job, found, &table, last))?;
        let unsettled_key = layout.and_then(|layout| columns_once_named(&layout.unsettled_key));
        let unsettled_key = unsettled_key.filter(|key| key.iter().all(|was| table.columns().contains(was)));
        let unsettled_key = unsettled_key.unwrap_or_default();
        if edited_key.is_none() && spec.on_delete != OnDelete::Ignore {
            table.former_key.clone_from(&unsettled_key);
        }
        let swapped = izip!(outputs, &known)
            .find(|(now, was)| {
                layout.zip(**was).is_some_and(|(layout, was)| layout.is_swapped(was, &now.column, source))
            })
            .map(|(now, _)| now.column.name.clone());

        let last_dating = layout.and_then(|layout| layout.dating.clone()).filter(|_| found.rows > 0).map(|dating| {
            let effective = evolution.column_once_named(&dating.effective).map(|column| column.name.clone());
            Dating { effective: effective.unwrap_or(dating.effective), ..dating }
        });
        let last_mask_key = layout.and_then(|layout| layout.mask_key.clone());
        let is_gone = |name: &String| outputs.iter().all(|output| output.column.name != *name);
        let layout = Layout {
            source: source.clone(),
            versioned: table.is_versioned(),
            key: Some(names_of(last_key.as_ref().unwrap_or(&table.key))),
            former_key: names_of(&former_key),
            unsettled_key: names_of(&unsettled_key),
            columns: izip!(outputs, &table.fields, &known)
                .map(|(output, field, was)| remember(output, field, *was, &origin.masks))
                .collect(),
            dropped: ever_had.into_iter().filter(is_gone).unique().collect(),
            excluded: origin.excluded.clone(),
            masks: origin.traced_masks.clone(),
            mask_key: origin.masks.fingerprint.clone().or(last_mask_key.filter(|_| !origin.traced_masks.is_empty())),
            dating: dating(job, &table).map(|now| last_dating.unwrap_or(now)),
        };
        let Evolution { alterations, renames, rewrites, values_now, .. } = evolution;
        let exists = found.shape.is_some();
        Ok(Self {
            table,
            exists,
            alterations,
            reindexing,
            renames,
            rewrites,
            notes,
            edited_key,
            swapped,
            layout,
            values_now,
        })
    }

    /// Whether an edit of the key has yet to be carried through, which takes a read of everything.
    pub fn is_rekeying(&self) -> bool {
        self.edited_key.is_some() || !self.table.former_key.is_empty()
    }

    /// The layout that a revert of the run leaves. It does not take a new key back.
    pub fn reverted_layout(&self) -> Layout {
        Layout {
            key: Some(names_of(&self.table.key)),
            former_key: self.edited_key.as_ref().map(|_| names_of(&self.table.former_key)).unwrap_or_default(),
            ..self.layout.clone()
        }
    }

    /// The layout once the run `run_id` has read everything.
    pub fn filled_layout(&self, job: &Job, run_id: i64) -> Layout {
        let mut layout = Layout { dating: dating(job, &self.table), former_key: Vec::new(), ..self.reverted_layout() };
        if !self.table.former_key.is_empty() {
            let leaves_rows = job.target.on_delete == OnDelete::Ignore;
            layout.unsettled_key = if leaves_rows { names_of(&self.table.former_key) } else { Vec::new() };
        }
        for (known, field) in layout.columns.iter_mut().zip(&self.table.fields) {
            known.role = Some(field.role);
            known.filled_by = if field.fill == Fill::Due { Some(run_id) } else { field.filled_by };
        }
        layout
    }

    /// As it will be once the table exists.
    pub fn created(self) -> Self {
        Self {
            exists: true,
            alterations: Vec::new(),
            reindexing: Vec::new(),
            renames: Vec::new(),
            rewrites: Vec::new(),
            edited_key: None,
            ..self
        }
    }

    /// For a run that may not write: the view `dw_target`, which looks as the table would after its DDL, if it needs any.
    pub fn stand_in(&self) -> Option<Action> {
        if self.exists && self.alterations.is_empty() && self.rewrites.is_empty() {
            return None;
        }
        let value = |(column, now): (&Column, &String)| {
            named(if self.exists { now.clone() } else { format!("NULL::{}", column.ty) }, &column.sql())
        };
        let query = render!(
            "SELECT {columns}\n {rows}",
            columns = lines(self.table.shape.columns.iter().zip(&self.values_now).map(value)),
            rows = if self.exists { format!(" FROM {}", self.table.whole) } else { "WHERE false".to_owned() },
        );
        Some(view("target", &format!("Stand in for {} as it would be.", self.table.name), &query))
    }
}

fn names_of(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

fn dating(job: &Job, table: &Table) -> Option<Dating> {
    let effective = table.effective.as_ref().filter(|_| job.source.rows == Rows::Events)?.name.clone();
    Some(Dating::of(job, effective))
}

fn refuse_other_use(job: &Job, found: &Found, layout: Option<&Layout>) -> Result<()> {
    if found.shape.as_ref().is_some_and(|shape| matches!(shape.kind, Kind::View | Kind::Other)) {
        return Err(Error::invalid_job("target.table", format!("{} is not a table", found.name)));
    }
    let is_versioned = layout.is_some_and(|layout| layout.versioned && (found.rows > 0 || found.occupancy.is_shared))
        || (found.shape.is_some() && found.occupancy.others_are_versioned);
    if job.target.strategy != Strategy::Scd2 && is_versioned {
        let loss = format!("{} holds history, which `{}` would destroy", found.name, job.target.strategy);
        return Err(Error::invalid_job("target.strategy", loss).hint("Load into another table, or drop this one."));
    }
    Ok(())
}

/// These columns are compared inside the `MERGE`, where Citus allows only immutable functions.
fn refuse_unmergeable(table: &Table) -> Result<()> {
    let compared = table
        .columns_where(|field| field.previous.is_some() || (table.is_versioned() && field.role == Role::Overwritten));
    let is_unfit = |column: &&Column| !column.ty.compares_exactly() && !column.ty.is("json");
    match compared.into_iter().find(is_unfit).filter(|_| table.spec.distribute_by.is_some()) {
        Some(column) => Err(Error::invalid_job(
            "target.distribute_by",
            format!("`{}` is {}, which Citus cannot compare while it updates a row", column.name, column.ty),
        )
        .hint("Cast the column to text in a `derive` step.")),
        None => Ok(()),
    }
}

/// `last`, the key before its edit, if the new key has columns that are to be filled by it.
fn fills_key_by(job: &Job, found: &Found, table: &Table, last: &[Column]) -> Result<Vec<Column>> {
    if found.rows == 0 || job.target.strategy == Strategy::Replace {
        return Ok(Vec::new());
    }
    let listed = last.iter().map(|column| &column.name).join(", ");
    if job.source.rows == Rows::Events {
        let edit = format!("{} holds the history of events by ({listed}), which another key would not fit", table.name);
        return Err(Error::invalid_job("target.key", edit).hint("Keep the key, or load into a new table."));
    }
    let gained = table.key.iter().filter(|column| !last.contains(column)).collect_vec();
    let is_read = !last.is_empty() && last.iter().all(|was| table.columns().contains(was));
    match gained.iter().find(|column| table.field(column).stored_as.is_none()) {
        _ if is_read && !gained.is_empty() => Ok(last.to_vec()),
        Some(unfilled) => Err(Error::invalid_job(
            "target.key",
            format!(
                "`{}` must first be filled by the old key ({listed}), which the job no longer reads",
                unfilled.name
            ),
        )
        .hint("Run the job once with the old key's columns as well, or load into a new table.")),
        None => Ok(Vec::new()),
    }
}

fn remember(output: &Output, field: &Field, was: Option<&KnownColumn>, masks: &Masks) -> KnownColumn {
    let earlier = was.iter().flat_map(|was| was.source_names.iter().map(String::as_str));
    let earlier = earlier.filter(|name| Some(*name) != output.source());
    KnownColumn {
        name: output.column.name.clone(),
        ty: output.column.ty.clone(),
        number: output.column.number,
        source_names: earlier.chain(output.source()).map(str::to_owned).collect(),
        keys_of: output.keys_of.clone(),
        role: field.stored_as,
        filled_by: field.filled_by,
        // A step that is put in its way leaves the hashes that the column has.
        mask: output.source().map_or(was.and_then(|was| was.mask), |name| masks.spelling(name)),
    }
}
