//! What each strategy makes of the differences.

pub mod events;
pub mod first_load;
mod in_place;
mod merge;
mod replace;
mod replay;
mod scd2;

use super::target::{Found, Version};
use super::{Load, Plan, changes, undo};
use crate::error::Result;
use crate::model::shape::Column;
use crate::spec::{Rows, Strategy};
use crate::sql::literal;

pub(super) fn load(plan: &mut Plan, load: &Load) -> Result<()> {
    let writes = load.run.request.writes();
    if load.design.target_rows >= Found::MANY {
        plan.compare.extend(changes::favour_indexes());
    }
    if load.design.job.source.rows == Rows::Events {
        return events::load(plan, load);
    }
    plan.finish.extend(events::forget(load));
    if writes && load.design.target_rows == 0 && !load.replays() {
        return first_load::insert(plan, load);
    }
    if load.table.spec.strategy == Strategy::Replace {
        return replace::load(plan, load);
    }
    let versioned = load.table.is_versioned();
    plan.compare.extend(load.find_unfilled());
    plan.compare.extend(load.create_changes());
    plan.compare.extend(load.replays().then(|| replay::replay(load)));
    plan.compare.push(load.compare());
    plan.compare.extend(load.find_deleted()?);
    plan.compare.extend(load.analyze_changes());
    plan.compare.extend(scd2::find_returning(load));
    plan.compare.extend(load.fill_late());
    plan.compare.push(load.check_current_rows());
    plan.compare.extend(scd2::check_key_step(load));
    plan.compare.extend((!writes).then(|| load.sample(load.table.is_current("target"))));
    plan.compare.extend(load.tally());
    if writes {
        undo::keep_changed(plan, load, if versioned { scd2::is_written(load) } else { "true".to_owned() });
        plan.apply.extend(if versioned { scd2::apply(load) } else { in_place::apply(load) });
    }
    Ok(())
}

/// Pairs of column and SQL.
type Values = Vec<(String, String)>;

impl Load<'_> {
    /// The columns' values in `changes`.
    fn taken<'c>(&self, columns: impl IntoIterator<Item = &'c Column>) -> Values {
        columns.into_iter().map(|column| (column.sql(), column.of("changes"))).collect()
    }

    /// Inserts the rows of `changes` with these labels.
    fn insert_changes(&self, labels: &[&str], version: &Version) -> String {
        let values = [self.taken(self.table.columns()), self.table.stamp(version)].concat();
        self.table.insert(&values, &format!("  FROM {} AS changes\n WHERE {}", self.changes(), is_labelled(labels)))
    }
}

fn is_labelled(labels: &[&str]) -> String {
    match labels {
        [only] => format!("changes.dw_change = {}", literal(only)),
        _ => format!(
            "changes.dw_change IN ({})",
            labels.iter().map(|label| literal(label)).collect::<Vec<_>>().join(", ")
        ),
    }
}
