//! Fitting a job to a table that exists, by the names that other tools give their bookkeeping columns.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::error::{Code, Error, Result};
use crate::model::shape::{Column, Shape};
use crate::spec::{Bookkeeping, History, Job, OnDelete, Step, Strategy};
use crate::sql::{Axis, find_name};

/// dlt requires a value in these, and only dlt reads them. `row_hash` stands in for `_dlt_id` under its Arrow backends.
const DLT_MARKS: [&str; 3] = ["_dlt_load_id", "_dlt_id", "row_hash"];

/// Besides siltline's own: those of dbt, dlt, SQLMesh and Informatica, then those usual in hand-made tables.
fn usual_names(role: Bookkeeping) -> &'static str {
    match role {
        Bookkeeping::Key => "pm_primarykey surrogate_key",
        Bookkeeping::ValidFrom => {
            "dbt_valid_from _dlt_valid_from valid_from pm_begin_date begin_date start_date effective_from \
             effective_date effective_start_date eff_start_date"
        }
        Bookkeeping::ValidTo => {
            "dbt_valid_to _dlt_valid_to valid_to pm_end_date end_date effective_to expiry_date expiration_date \
             effective_end_date eff_end_date"
        }
        Bookkeeping::Current => "pm_current_flag current_flag is_current current_ind current_indicator active_flag",
        Bookkeeping::Version => "pm_version_number version_number version_no version",
        Bookkeeping::Deleted => "dbt_is_deleted is_deleted deleted_flag",
        Bookkeeping::Inferred | Bookkeeping::RunId => "",
    }
}

pub fn fit(job: &mut Job, source: &Shape, existing: &Shape) -> Result<()> {
    let renames = normalised_names(source, existing);
    let loaded = |name: &String| renames.get(name).unwrap_or(name).clone();
    let theirs =
        |column: &&Column| !source.columns.iter().any(|it| loaded(&it.name).eq_ignore_ascii_case(&column.name));
    let extra = existing.columns.iter().filter(theirs).collect_vec();
    let found: IndexMap<_, _> =
        Bookkeeping::ALL.into_iter().filter_map(|role| Some((role, playing(role, &extra, existing)?))).collect();
    let has = |role| found.contains_key(&role);

    let target = &mut job.target;
    target.table = existing.name.clone().unwrap_or_else(|| target.table.clone());
    target.key = target.key.iter().map(loaded).collect();
    let kinds = [
        (History::Dates, has(Bookkeeping::ValidFrom) && has(Bookkeeping::ValidTo)),
        (History::Flag, has(Bookkeeping::Current)),
        (History::Version, has(Bookkeeping::Version)),
    ];
    let history = kinds.into_iter().filter_map(|(kind, kept)| kept.then_some(kind)).collect_vec();
    let keeps_previous = has(Bookkeeping::ValidFrom) && extra.iter().any(|it| it.name.starts_with("previous_"));
    (target.strategy, target.on_delete) = match &history[..] {
        [] if target.key.is_empty() && !has(Bookkeeping::Key) => (Strategy::Replace, OnDelete::Ignore),
        _ if target.key.is_empty() => {
            return Err(refusal(format!("{} has no key by which to continue {}", source.title(), existing.title()))
                .hint("Write the job by hand, naming the business key in `target.key`."));
        }
        [] if keeps_previous => (Strategy::Scd3, OnDelete::Ignore),
        [] => (Strategy::Scd1, OnDelete::Ignore),
        [History::Version] => (Strategy::Scd2, OnDelete::Ignore),
        _ => (Strategy::Scd2, OnDelete::Close),
    };
    if has(Bookkeeping::Deleted) && target.strategy != Strategy::Replace {
        target.on_delete = OnDelete::Mark;
    }
    target.inferred_members = has(Bookkeeping::Inferred) && has(Bookkeeping::Key);
    target.history = Some(history).filter(|kinds| (1..3).contains(&kinds.len()));
    let roles = Bookkeeping::ALL.into_iter().filter(|role| target.calls_for(*role));
    let names = roles.map(|role| (role, found.get(&role).map(|column| column.name.clone()))).collect_vec();
    target.names = names.iter().filter(|(role, name)| *name != Some(format!("dw_{role}"))).cloned().collect();

    let is_written = |column: &Column| names.iter().any(|(_, name)| name.as_ref() == Some(&column.name));
    let is_required = |column: &Column| column.not_null && !column.has_default && !column.generated;
    let is_dlts = extra.iter().any(|column| column.name.starts_with("_dlt_"));
    let (marks, unknown): (Vec<&Column>, Vec<_>) = (extra.iter().copied())
        .filter(|column| is_required(column) && !is_written(column))
        .partition(|column| is_dlts && DLT_MARKS.contains(&&*column.name));
    if let Some(column) = unknown.first() {
        return Err(refusal(format!(
            "{} needs a value in `{}`, which the source lacks",
            existing.title(),
            column.name
        ))
        .hint("Give the column a default or let it be NULL, or write the job by hand and `derive` it."));
    }
    if !renames.is_empty() {
        job.transform.push(Step::Rename(renames));
    }
    if !marks.is_empty() {
        let filler = |column: &Column| if column.ty.is_number() { "0" } else { "'siltline'::text" }.to_owned();
        job.transform.push(Step::Derive(marks.iter().map(|column| (column.name.clone(), filler(column))).collect()));
        // Or else each row that dlt wrote would count as changed.
        target.fixed = marks.iter().map(|column| column.name.clone()).collect();
    }
    Ok(())
}

fn playing<'a>(role: Bookkeeping, extra: &[&'a Column], table: &Shape) -> Option<&'a Column> {
    let fits = |column: &&Column| match role {
        Bookkeeping::ValidFrom | Bookkeeping::ValidTo => column.ty.is_time(),
        Bookkeeping::Key | Bookkeeping::Version | Bookkeeping::RunId => column.ty.is_number(),
        _ => column.ty.is("boolean") || column.ty.is_number() || column.ty.is_text(),
    };
    // `dw2_` is what an earlier suggestion fell back on, if the source has the `dw_` name itself.
    let names = format!("dw_{role} dw2_{role} {}", usual_names(role));
    let mut named = names.split_whitespace().filter_map(|name| find_name(name, extra, |column| &column.name).copied());
    let is_surrogate = |column: &&Column| {
        role == Bookkeeping::Key
            && column.ty.axis() == Some(Axis::Integer)
            && table.keys().any(|key| key == [column.name.as_str()])
    };
    named.find(fits).or_else(|| extra.iter().copied().find(is_surrogate))
}

/// The source's columns that the table spells with other separators, as dlt makes `order_id` of `OrderId`.
fn normalised_names(source: &Shape, existing: &Shape) -> IndexMap<String, String> {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let lacks = |shape: &Shape, name: &str| find_name(name, &shape.columns, |column| &column.name).is_none();
    let respelled = |ours: &Column| {
        let alike = |theirs: &&Column| letters(&theirs.name) == letters(&ours.name) && lacks(source, &theirs.name);
        Some((ours.name.clone(), existing.columns.iter().filter(alike).exactly_one().ok()?.name.clone()))
    };
    source.columns.iter().filter(|column| lacks(existing, &column.name)).filter_map(respelled).collect()
}

fn refusal(reason: String) -> Error {
    Error::new(Code::InvalidRequest, reason).at("target")
}
