//! What a change in each column means.

use crate::error::{Error, Result};
use crate::model::layout::Role;
use crate::model::shape::{Column, find_column};
use crate::plan::output::Output;
use crate::spec::{Bookkeeping, Job, MethodName, Strategy};
use crate::sql::{MAX_NAME_BYTES, find_name};

/// The working columns of generated statements.
const RESERVED: [&str; 27] = [
    "dw_gone",
    "dw_seen_at",
    "dw_sequence",
    "dw_verdict",
    "dw_change",
    "dw_changed_at",
    "dw_ends_at",
    "dw_last_key",
    "dw_last_version",
    "dw_old_row",
    "dw_turn",
    "dw_step",
    "dw_place",
    "dw_is_turn",
    "dw_sign",
    "dw_row_id",
    "dw_fills",
    "dw_removed",
    "dw_added_in",
    "dw_replaced_in",
    "dw_placeholder",
    "dw_was_from",
    "dw_spell",
    "dw_number",
    "dw_read_in",
    "dw_row",
    "dw_moved",
];

/// Types with no `=` that an index could use.
const UNKEYABLE: [&str; 9] = ["json", "xml", "point", "line", "lseg", "box", "path", "polygon", "circle"];

pub struct Roles {
    /// One for each output column.
    pub each: Vec<Role>,
    /// Places among the output columns.
    pub key: Vec<usize>,
    pub effective: Option<usize>,
}

pub fn assign(job: &Job, outputs: &[Output], dropped: &[String]) -> Result<Roles> {
    let target = &job.target;
    let columns: Vec<Column> = outputs.iter().map(|output| output.column.clone()).collect();
    let owner = if job.transform.is_empty() { "what the job reads" } else { "the transform's output" };
    let place = |name: &String, field: &str| {
        let column = find_column(&columns, name, field, owner)?;
        Ok(columns.iter().position(|other| other.name == column.name).expect("it was found among them"))
    };
    let places = |names: &[String], field: &str, may_drop: bool| -> Result<Vec<usize>> {
        let found = names.iter().enumerate().map(|(at, name)| (name, place(name, &format!("target.{field}[{at}]"))));
        let is_dropped = |name: &str| may_drop && find_name(name, dropped, |name| name).is_some();
        found.filter(|(name, place)| place.is_ok() || !is_dropped(name)).map(|(_, place)| place).collect()
    };
    refuse_collisions(job, &columns)?;
    let key = places(&target.key, "key", false)?;
    if let Some(column) = key.iter().map(|at| &columns[*at]).find(|column| UNKEYABLE.iter().any(|ty| column.ty.is(ty)))
    {
        return Err(Error::invalid_job(
            "target.key",
            format!("`{}` is {}, which cannot be a key", column.name, column.ty),
        ));
    }
    let effective = target.effective.as_ref().map(|name| place(name, "target.effective")).transpose()?;
    if let Some(column) = effective.map(|at| &columns[at]).filter(|column| !column.ty.is_time()) {
        return Err(Error::invalid_job(
            "target.effective",
            format!("`{}` is {}, not a date or time", column.name, column.ty),
        ));
    }

    let watermark = job.extract.column.as_ref().filter(|_| job.extract.method == MethodName::Watermark);
    // A file's name changes from one dump to the next, as a stamp does.
    let watermark = watermark.or(job.source.file_column.as_ref());
    let is_watermark = |output: &Output| {
        output.source().zip(watermark).is_some_and(|(source, named)| source.to_lowercase() == named.to_lowercase())
    };
    let by_default = |(at, output): (usize, &Output)| match target.strategy {
        _ if target.track.is_some() => Role::Carried,
        Strategy::Scd1 => Role::Tracked,
        Strategy::Scd2 | Strategy::Scd3 if effective != Some(at) && !is_watermark(output) => Role::Tracked,
        _ => Role::Carried,
    };
    let mut each: Vec<Role> = outputs.iter().enumerate().map(by_default).collect();
    let listed = [
        (Role::Key, key.clone()),
        (Role::Tracked, places(target.track.as_deref().unwrap_or_default(), "track", true)?),
        (Role::Overwritten, places(&target.overwrite, "overwrite", true)?),
        (Role::Fixed, places(&target.fixed, "fixed", true)?),
    ];
    let mut taken = vec![false; each.len()];
    for (role, at) in listed.into_iter().flat_map(|(role, places)| places.into_iter().map(move |at| (role, at))) {
        if std::mem::replace(&mut taken[at], true) {
            let twice = format!("`{}` is listed twice in `key`, `track`, `overwrite` and `fixed`", columns[at].name);
            return Err(Error::invalid_job("target", twice));
        }
        each[at] = role;
    }
    Ok(Roles { each, key, effective })
}

/// The name of the column that keeps an `scd3` column's old value.
pub fn previous_name(name: &str, outputs: &[Output]) -> Result<String> {
    let previous = format!("previous_{name}");
    let hint = "Rename the column with a `rename` step, or leave it out of `track`.";
    if previous.len() > MAX_NAME_BYTES {
        return Err(
            Error::invalid_job("target.track", format!("`{previous}` would be longer than 63 bytes")).hint(hint)
        );
    }
    if outputs.iter().any(|output| output.column.name == previous) {
        let taken = format!("the column `{previous}` collides with the one that keeps the old value of `{name}`");
        return Err(Error::invalid_job("target.track", taken).hint(hint));
    }
    Ok(previous)
}

fn refuse_collisions(job: &Job, columns: &[Column]) -> Result<()> {
    let books: Vec<String> = Bookkeeping::ALL.into_iter().filter_map(|book| job.target.name_of(book)).collect();
    let dimension = job.target.calls_for(Bookkeeping::Key);
    let collides = |name: &String| {
        books.contains(name)
            || RESERVED.contains(&name.as_str())
            || (dimension && (name == "dw_deleted" || name == "dw_inferred"))
    };
    match columns.iter().find(|column| collides(&column.name)) {
        Some(column) => Err(Error::invalid_job(
            "target",
            format!("the column `{}` collides with a bookkeeping column", column.name),
        )
        .hint("Leave it out with `source.exclude`, or give it another name with a `rename` step.")),
        None => Ok(()),
    }
}
