//! Which of a source's columns a job masks, and whether that fits what its target holds.

use itertools::Itertools;
use sqlx::PgConnection;

use super::loader::Loader;
use crate::catalog;
use crate::error::{Error, Result};
use crate::model::layout::{Exclusion, Layout};
use crate::model::mask::{Masks, Spelling, is_hash};
use crate::model::shape::{Column, Kind, Shape};
use crate::plan::target::Found;
use crate::plan::{Design, masking};
use crate::spec::{Job, MASK_KEY};

const START_AFRESH: &str = "empty or drop the target, which loses its history";

pub struct Resolved {
    pub masks: Masks,
    /// For the layout.
    pub traced: Vec<Exclusion>,
    /// The source's columns that the last run did not mask.
    pub new: Vec<String>,
    /// Those that it did, and the job no longer names.
    lifted: Vec<String>,
}

/// `holds_rows` says that the target, or its undo, has what earlier runs wrote.
pub fn resolve(
    job: &Job,
    (source, fingerprint): (&Shape, Option<String>),
    layout: Option<&Layout>,
    holds_rows: bool,
) -> Result<Resolved> {
    let given = job.source.mask.keys().cloned().collect_vec();
    let mut traced = Layout::masks(layout, &given, source);
    let present = |traced: &[Exclusion]| {
        traced.iter().filter(|mask| !mask.is_absent).map(|mask| mask.name.clone()).unique().collect_vec()
    };
    if let Some(name) = given.iter().find(|name| !traced.iter().any(|mask| mask.given == **name && !mask.is_absent)) {
        return Err(missing(name, source));
    }
    let names = present(&traced);
    names.iter().try_for_each(|name| job.validate_mask(name))?;
    let columns = source.columns.iter().filter(|column| names.contains(&column.name)).cloned();
    let masks = Masks::new(columns, fingerprint)?;

    let earlier = layout.iter().flat_map(|layout| &layout.masks).map(|mask| mask.given.clone()).collect_vec();
    let mut earlier = Layout::masks(layout, &earlier, source);
    let was_masked = present(&earlier);
    let new = names.iter().filter(|name| !was_masked.contains(name)).cloned().collect();
    // The target keeps the hashes of a column that is no longer read.
    earlier.retain(|mask| holds_rows && !names.contains(&mask.name) && !given.contains(&mask.given));
    let lifted = present(&earlier);
    traced.extend(earlier);

    refuse_another_key(layout.filter(|_| holds_rows), masks.fingerprint.as_ref())?;
    Ok(Resolved { masks, traced, new, lifted })
}

impl Loader {
    /// What the target may hold for keys that a user gives. A value that looks like a hash may be one, or be hashed in turn.
    pub async fn stored_keys(&self, name: &str, job: &Job, keys: Vec<Vec<String>>) -> Result<Vec<Vec<String>>> {
        if job.source.mask.is_empty() {
            return Ok(keys);
        }
        let layout = catalog::masking::last_layout(&mut *self.pool.acquire().await?, name).await?;
        let spelling = |column: &String| match &layout {
            Some(layout) => layout.mask(column),
            None => job.masks(column).then_some(Spelling::Text),
        };
        let spellings = job.target.key.iter().map(spelling).collect_vec();
        if spellings.iter().all(Option::is_none) {
            return Ok(keys);
        }
        let secret = self.mask_key()?;
        refuse_another_key(layout.as_ref(), Some(&secret.fingerprint()))?;
        let forms = |(value, spelling): (String, &Option<Spelling>)| {
            let Some(spelling) = spelling else { return vec![value] };
            let hash = secret.hash(&spelling.canonical(value.as_bytes()));
            [hash].into_iter().chain(is_hash(&value).then_some(value)).collect()
        };
        Ok(keys
            .into_iter()
            .flat_map(|key| key.into_iter().zip(&spellings).map(forms).multi_cartesian_product())
            .collect())
    }
}

fn refuse_another_key(layout: Option<&Layout>, fingerprint: Option<&String>) -> Result<()> {
    if layout.and_then(|layout| layout.mask_key.as_ref()).zip(fingerprint).is_some_and(|(last, now)| last != now) {
        let message = format!("{MASK_KEY} is not the key under which the target was masked");
        return Err(Error::invalid_job("source.mask", message)
            .hint(format!("Give every daemon that key again. To change it, {START_AFRESH}.")));
    }
    Ok(())
}

fn missing(name: &str, source: &Shape) -> Error {
    let error = Error::invalid_job("source.mask", format!("{} has no column `{name}`", source.title()))
        .hint("If it was renamed, mask it under its new name. If it is gone, take it out of `source.mask`.");
    match source.kind {
        // In a file that lacks its header, the names are a row's values.
        Kind::File => error,
        _ => error.suggest(name, source.columns.iter().map(|column| &*column.name)),
    }
}

impl Resolved {
    /// Clear values beside hashes would each pass for a change, or for another key.
    pub fn refuse_lifted(&self, read: &[Column]) -> Result<()> {
        let Some(column) = read.iter().find(|column| self.lifted.contains(&column.name)) else { return Ok(()) };
        let message = format!("`{}` was loaded masked, and hashes cannot be turned back", column.name);
        Err(Error::invalid_job("source.mask", message)
            .hint(format!("Keep the mask, exclude the column, or {START_AFRESH}.")))
    }
}

/// Refuses what masking the columns `new`, or taking a mask off, would lose track of.
pub async fn check(conn: &mut PgConnection, name: &str, design: &Design, found: &Found, new: &[String]) -> Result<()> {
    let (fit, table) = (&design.fit, &design.fit.table);
    if table.has_erasures() {
        let last = catalog::masking::last_layout(conn, name).await?.or_else(|| found.layout.clone());
        if last.is_some_and(|last| last.masked_key() != fit.layout.masked_key()) {
            let message = "keys have been erased, and would not be known again with their mask changed";
            return Err(Error::invalid_job("source.mask", message).hint(
                "Keep the key's columns as they were, or `unerase` those keys first and erase them afterwards.",
            ));
        }
    }
    if let Some(rewrite) = fit.rewrites.first().filter(|_| table.spec.distribute_by.is_some()) {
        let message = format!("`{}` is loaded already, and a table of Citus is not rewritten", rewrite.now.name);
        return Err(Error::invalid_job("source.mask", message).hint("Load into a new table."));
    }
    let derived = if new.is_empty() || found.rows == 0 { Vec::new() } else { masking::derived_from(design, new)? };
    match derived.into_iter().map(|at| &table.fields[at].column).find(|column| table.key.contains(column)) {
        Some(key) => {
            let message = format!("the key's `{}` was computed from clear values, so every key would change", key.name);
            Err(Error::invalid_job("source.mask", message).hint("Load into a new table."))
        }
        None => Ok(()),
    }
}
