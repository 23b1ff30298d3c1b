//! What each step of `transform` needs, whatever its input.

use itertools::Itertools;

use super::require::{new_name, require, warehouse_sql};
use super::slice::Slice;
use super::step::Step;
use crate::error::Result;

impl Step {
    pub(super) fn validate(&self, field: &str, slice: &Slice) -> Result<()> {
        let filled = |empty: bool, part: &str| require(!empty, field, format!("{part} is empty"));
        let mut names: Vec<&String> = Vec::new();
        match self {
            Self::Derive(columns) => {
                filled(columns.is_empty(), "the step")?;
                names.extend(columns.keys());
            }
            Self::Filter(_) | Self::Sql(_) => {}
            Self::Select(columns) => filled(columns.is_empty(), "the step")?,
            Self::Rename(columns) => names.extend(columns.values()),
            Self::Defaults(values) => {
                require(!values.values().any(|value| value.is_null()), field, "a default is null")?
            }
            Self::Bucket(bucket) => {
                filled(bucket.edges.is_empty(), "`edges`")?;
                let rising = bucket.edges.iter().tuple_windows().all(|(low, high)| low.as_f64() < high.as_f64());
                require(rising, field, "`edges` must rise")?;
                names.push(&bucket.output);
            }
            Self::Join(join) => {
                filled(join.on.is_empty(), "`match`")?;
                names.extend(join.take.values());
            }
            Self::Latest(latest) => filled(latest.order_by.is_empty(), "`order_by`")?,
            Self::Aggregate(aggregate) => {
                let hierarchies = aggregate.hierarchies();
                filled(aggregate.by.is_empty() && hierarchies.is_empty() && aggregate.measures.is_empty(), "the step")?;
                filled(hierarchies.iter().any(Vec::is_empty), "a `rollup`")?;
                let grouped = aggregate.by.iter().chain(hierarchies.iter().flatten());
                require(grouped.duplicates().next().is_none(), field, "a column is listed twice in `by` and `rollup`")?;
                names.extend(aggregate.measures.keys());
            }
            Self::Pivot(pivot) => {
                filled(pivot.into.is_empty(), "`into`")?;
                names.extend(pivot.into.values());
            }
            Self::RunningTotal(total) => {
                filled(total.order_by.is_empty(), "`order_by`")?;
                names.push(&total.output);
            }
            Self::Lookup(lookup) => {
                filled(lookup.on.is_empty(), "`match`")?;
                names.extend(lookup.take.values().chain([&lookup.output]));
            }
        }
        if let Some(twice) = names.iter().duplicates().next() {
            require(false, field, format!("two columns would be named `{twice}`"))?;
        }
        if let Some(name) = names.iter().find(|name| slice.get(name).is_some()) {
            require(false, field, format!("`{name}` is in the rows already, by `target.slice`"))?;
        }
        names.into_iter().try_for_each(|name| new_name(name, field))?;
        self.fragments().into_iter().try_for_each(|text| warehouse_sql(text, field))
    }
}
