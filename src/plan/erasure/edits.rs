//! Holding a job that may have been edited to its erasures.

use itertools::Itertools;

use super::filter::ERASE_AGAIN;
use crate::error::{Error, Result};
use crate::model::checkpoint::Definition;
use crate::model::erasure::{Erasure, Remembered};
use crate::plan::design::Design;
use crate::plan::masking::derived_from;
use crate::spec::made_from;
use crate::sql::find_name;

/// `last` is the job as it was last loaded.
pub fn uphold(design: &mut Design, last: Option<&Definition>) -> Result<()> {
    let mut erasures = design.fit.table.erasures.clone();
    for Erasure { extent, .. } in erasures.iter_mut().filter(|erasure| erasure.is_own) {
        let (layout, fields) = (&design.fit.layout, &design.fit.table.fields);
        for (at, form) in
            extent.key.iter().zip(&extent.forms).filter_map(|(key, form)| Some((key.place(layout)?, form)))
        {
            let (known, ty) = (&layout.columns[at], &fields[at].column.ty);
            // Text has many spellings of a value of another type, and only one of them was remembered.
            let change = match () {
                () if form.ty.is_text() && !ty.is_text() && !ty.is("citext") => format!("is now {ty}"),
                () if form.is_copy.is_some_and(|was| was != known.is_copy(&design.job)) => {
                    "is now worked out in another way".to_owned()
                }
                () => continue,
            };
            let message = format!("keys were erased by `{}`, which {change}", known.name);
            return Err(Error::invalid_job("target.key", message).hint(ERASE_AGAIN));
        }
        // What a later step makes of an erased column is erased with it.
        let Some(places) = extent.places(layout).filter(|_| !design.job.transform.is_empty()) else { continue };
        let erased = places.iter().flat_map(|at| layout.columns[*at].source_names.last());
        let erased =
            erased.chain(extent.columns.iter().flatten().flat_map(|column| &column.origin)).cloned().collect_vec();
        let ever_named = places.iter().flat_map(|at| &layout.columns[*at].source_names).chain(&erased).cloned();
        let earlier = last.map(|last| made_from(last.steps(), &ever_named.collect_vec()));
        let made = made_from(&design.job.transform, &erased);
        let is_newly_made = |at: usize| {
            let is_among = |names: &[String]| find_name(&layout.columns[at].name, names, |name| name).is_some();
            is_among(&made) && earlier.as_ref().is_some_and(|earlier| !is_among(earlier))
        };
        let is_new = |at: &usize| {
            let is_among = |columns: &[Remembered]| columns.iter().any(|column| column.place(layout) == Some(*at));
            !places.contains(at) && !is_among(&extent.key) && (!is_among(&extent.spared) || is_newly_made(*at))
        };
        let derived = derived_from(design, &erased)?.into_iter().filter(is_new);
        let derived = derived.filter(|at| !design.fit.table.key.contains(&fields[*at].column));
        let derived = derived.map(|at| Remembered::new(&layout.columns[at].name, Some(layout))).collect_vec();
        extent.columns.iter_mut().for_each(|columns| columns.extend(derived.clone()));
    }
    design.fit.table.erasures = erasures;
    Ok(())
}
