//! The part of a job's steps that decides one column's values.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::step::Step;
use crate::sql::fragment::names_in;

/// Those of `steps` that `column` depends on, last first, each cut down to what it depends on.
/// Two jobs with equal formulas give the column the same values.
pub fn formula(steps: &[Step], column: &str) -> Vec<Step> {
    let mut needed = HashSet::from([column.to_lowercase()]);
    let mut formula = Vec::new();
    for step in steps.iter().rev() {
        let is_needed = |name: &String| needed.contains(&name.to_lowercase());
        let (kept, inputs): (Option<Step>, Vec<String>) = match step {
            Step::Filter(_) | Step::Select(_) | Step::Latest(_) => (None, Vec::new()),
            Step::Rename(names) => {
                (None, names.iter().filter(|(_, new)| is_needed(new)).map(|(old, _)| old.clone()).collect())
            }
            Step::Derive(columns) => {
                let columns = only(columns, is_needed);
                let inputs = columns.values().flat_map(|sql| names_in(sql)).collect();
                ((!columns.is_empty()).then_some(Step::Derive(columns)), inputs)
            }
            Step::Defaults(values) => {
                (Some(only(values, is_needed)).filter(|values| !values.is_empty()).map(Step::Defaults), Vec::new())
            }
            Step::Bucket(bucket) if is_needed(&bucket.output) => (Some(step.clone()), vec![bucket.column.clone()]),
            Step::Join(join) if join.take.values().any(is_needed) => {
                (Some(step.clone()), join.on.keys().cloned().collect())
            }
            Step::Lookup(lookup) if lookup.take.values().chain([&lookup.output]).any(is_needed) => {
                (Some(step.clone()), lookup.on.keys().chain(&lookup.at).cloned().collect())
            }
            Step::RunningTotal(total) if is_needed(&total.output) => (Some(step.clone()), vec![total.value.clone()]),
            Step::Aggregate(aggregate) if aggregate.measures.keys().any(is_needed) => {
                (Some(step.clone()), aggregate.measures.values().flat_map(|sql| names_in(sql)).collect())
            }
            Step::Pivot(pivot) if pivot.into.values().any(is_needed) => (Some(step.clone()), vec![pivot.value.clone()]),
            Step::Sql(sql) => (Some(step.clone()), names_in(sql.query()).collect()),
            _ => (None, Vec::new()),
        };
        formula.extend(kept);
        needed.extend(inputs.iter().map(|name| name.to_lowercase()));
    }
    formula
}

fn only<T: Clone>(columns: &IndexMap<String, T>, is_needed: impl Fn(&String) -> bool) -> IndexMap<String, T> {
    columns.iter().filter(|(name, _)| is_needed(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_steps_that_feed_a_column_count() {
        let of = |steps: &str| formula(&serde_saphyr::from_str::<Vec<Step>>(steps).unwrap(), "at");
        let plain = of("[{derive: {t: a + 1, x: '1'}}, {derive: {at: t}}]");
        assert_eq!(plain, of("[{filter: a > 0}, {derive: {t: a + 1, x: '2'}}, {derive: {at: t, z: x}}]"));
        assert_ne!(plain, of("[{derive: {t: a + 2, x: '1'}}, {derive: {at: t}}]"));
    }
}
