//! Short cut for a run of several dumps: only the keys in which one differs from the dump before are compared with the
//! target. Nothing vacuums within a transaction, so each pass over the whole target would cost more than the last.

use std::hash::{DefaultHasher, Hash, Hasher};

use itertools::Itertools;

use crate::model::batch::{Marks, Scope};
use crate::plan::columns::{equal, exists, names, qualified};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::phases::{Kept, Plan};
use crate::plan::route::Route;
use crate::plan::target::Fill;
use crate::plan::workspace::{Workspace, temporary};
use crate::spec::Bookkeeping::Inferred;
use crate::spec::Strategy;
use crate::sql::{Predicate, render};

/// The keys that this dump, or the one before, has alone or with other values.
pub struct Unsettled(());

impl Unsettled {
    /// Also has the dump kept for the next.
    pub fn find(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Option<Self> {
        let (series, table) = (load.run.series.filter(|_| mirrors_dump(load, incoming))?, load.table);
        let mut hasher = DefaultHasher::new();
        table.columns().map(|column| column.definition()).collect_vec().hash(&mut hasher);
        let (layout, rows) = (hasher.finish(), format!("SELECT {} FROM {}", names(table.columns()), incoming.now));
        let is_kept = series.kept == Some(layout);
        let sql = match is_kept {
            true => format!("TRUNCATE dw_previous;\nINSERT INTO dw_previous {rows}"),
            false => format!(
                "DROP TABLE IF EXISTS pg_temp.dw_previous;\nCREATE TEMPORARY TABLE dw_previous ON COMMIT DROP AS {rows}"
            ),
        };
        plan.kept = (!series.is_last).then_some(Kept { layout, sql });
        let query = render!(
            "
            SELECT {key}
              FROM {incoming} AS incoming
              FULL JOIN dw_previous AS previous USING ({key})
             WHERE NOT record_image_eq(ROW({new}),
                                       ROW({old}))",
            key = names(&table.key),
            incoming = incoming.now,
            new = qualified(table.columns(), "incoming"),
            old = qualified(table.columns(), "previous"),
        );
        let purpose = "Find the keys in which this dump differs from the one before, which `dw_previous` holds.";
        is_kept.then(|| plan.compare.extend(temporary("unsettled", purpose, &query))).map(Self)
    }

    pub fn has_key(&self, load: &Load, alias: &str) -> Predicate {
        exists("dw_unsettled", "unsettled", equal(&load.table.key, "unsettled", alias))
    }
}

/// Whether the load leaves the target so that the same dump would change nothing in it.
fn mirrors_dump(load: &Load, incoming: &Incoming) -> bool {
    let (design, table, batch) = (load.design, load.table, load.run.batch);
    design.short_cuts.allowed()
        && load.route == Route::Compare { sifted: false }
        && *load.workspace == Workspace::Session
        && batch.scope == Scope::Everything
        && batch.marks == Marks::default()
        && incoming.rejected.is_none()
        && design.is_straight_copy()
        && !design.fit.is_rekeying()
        && table.spec.strategy != Strategy::Append
        && table.effective.is_none()
        && table.book(Inferred).is_none()
        && table.fields.iter().all(|field| field.fill == Fill::Done && !field.is_unfilled())
}
