//! What the steps do with a column, told from the job alone. So it holds while the job's source is out of reach.

use super::job::Job;
use super::step::{Aggregate, Bucket, RunningTotal, Step};
use crate::sql::fragment::mentions;

fn is_same(left: &str, right: &str) -> bool {
    left.to_lowercase() == right.to_lowercase()
}

impl Step {
    /// The name under which the input's column `name` comes out with its values. A `sql` step is taken to pass it on.
    fn carries(&self, name: &str) -> Option<String> {
        let has = |names: Vec<&String>| names.into_iter().any(|own| is_same(own, name));
        let stays = match self {
            Self::Rename(names) => {
                return Some(names.iter().find(|(old, _)| is_same(old, name)).map_or(name, |(_, new)| new).to_owned());
            }
            Self::Select(names) => has(names.iter().collect()),
            Self::Derive(columns) => !has(columns.keys().collect()),
            Self::Bucket(bucket) => !is_same(&bucket.output, name),
            Self::Join(join) => !has(join.take.values().collect()),
            Self::Lookup(lookup) => !has(lookup.take.values().chain([&lookup.output]).collect()),
            Self::Aggregate(sums) => has(sums.by.iter().chain(sums.hierarchies().iter().flatten()).collect()),
            Self::Pivot(pivot) => has(pivot.by.iter().collect()),
            Self::RunningTotal(total) => !is_same(&total.output, name),
            Self::Filter(_) | Self::Defaults(_) | Self::Latest(_) | Self::Sql(_) => true,
        };
        stays.then(|| name.to_owned())
    }

    fn computes_from(&self, name: &str) -> bool {
        match self {
            Self::Derive(_) | Self::Bucket(_) | Self::Sql(_) => self.uses(name),
            Self::Aggregate(sums) => sums.measures.values().any(|sql| mentions(sql, name)),
            Self::Pivot(pivot) => is_same(&pivot.value, name),
            Self::RunningTotal(total) => is_same(&total.value, name),
            _ => false,
        }
    }
}

/// What the last of `steps` calls the columns that they work out from the source's columns `names`. A `sql` step tells nothing.
pub fn made_from(steps: &[Step], names: &[String]) -> Vec<String> {
    let (mut copies, mut made) = (names.to_vec(), Vec::new());
    for step in steps {
        let inputs = || copies.iter().chain(&made);
        let outputs = match step {
            Step::Derive(columns) | Step::Aggregate(Aggregate { measures: columns, .. }) => {
                let uses_one = |(_, sql): &(&String, &String)| inputs().any(|name| mentions(sql, name));
                columns.iter().filter(uses_one).map(|(name, _)| name.clone()).collect()
            }
            Step::Bucket(Bucket { output, .. }) | Step::RunningTotal(RunningTotal { output, .. })
                if inputs().any(|name| step.computes_from(name)) =>
            {
                vec![output.clone()]
            }
            _ => Vec::new(),
        };
        copies = copies.iter().filter_map(|name| step.carries(name)).collect();
        made = made.iter().filter_map(|name| step.carries(name)).chain(outputs).collect();
    }
    made
}

impl Job {
    /// What the last step calls the column that goes into the step `at` as `name`.
    pub fn carried(&self, at: usize, name: &str) -> Option<String> {
        self.transform[at..].iter().try_fold(name.to_owned(), |name, step| step.carries(&name))
    }

    /// The first step from `at` on that works something out from that column.
    pub fn computes_from(&self, at: usize, name: &str) -> Option<String> {
        let mut name = name.to_owned();
        for (at, step) in self.transform.iter().enumerate().skip(at) {
            if step.computes_from(&name) {
                return Some(step.field(at));
            }
            name = step.carries(&name)?;
        }
        None
    }

    /// Whether the source's column `name` bears on more than its own value in the target.
    pub fn judges_by(&self, name: &str) -> bool {
        let is_checked = |last: String| self.checks.iter().any(|check| mentions(&check.sql, &last));
        let uses = |(at, step): (usize, &Step)| {
            let name = self.transform[..at].iter().try_fold(name.to_owned(), |name, step| step.carries(&name));
            name.is_some_and(|name| match step {
                Step::Defaults(_) => false,
                // Any of the rows that tie will do.
                Step::Latest(latest) => latest.by.iter().chain(&latest.order_by).any(|text| mentions(text, &name)),
                _ => step.uses(&name),
            })
        };
        self.source_sql().any(|(_, sql)| mentions(sql, name))
            || self.transform.iter().enumerate().any(uses)
            || self.carried(0, name).is_some_and(is_checked)
    }

    /// Whether the last step's column `name` is a masked one of the source.
    pub fn masks(&self, name: &str) -> bool {
        self.source.mask.keys().filter_map(|masked| self.carried(0, masked)).any(|last| is_same(&last, name))
    }

    /// Whether the last step's column `name` comes from a join or a lookup.
    pub fn takes(&self, name: &str) -> bool {
        self.transform.iter().enumerate().any(|(at, step)| {
            let made: Vec<_> = match step {
                Step::Join(join) => join.take.values().collect(),
                Step::Lookup(lookup) => lookup.take.values().chain([&lookup.output]).collect(),
                _ => Vec::new(),
            };
            made.into_iter().filter_map(|made| self.carried(at + 1, made)).any(|last| is_same(&last, name))
        })
    }
}
