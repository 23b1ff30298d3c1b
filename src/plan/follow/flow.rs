//! Which values flow into a job's joins and lookups, and where their results go.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::error::Result;
use crate::model::batch::Marks;
use crate::model::shape::{Column, Shape};
use crate::plan::design::Design;
use crate::plan::output::Lineage;
use crate::plan::target::Field;
use crate::plan::transform::{self, Chain, ChainColumn, Purpose};
use crate::spec::Bookkeeping::{Current, Deleted, ValidFrom, Version};
use crate::spec::Step;
use crate::sql::{find_name, fragment};

pub struct Flow<'a> {
    pub design: &'a Design,
    /// The columns that go into each step, and then those that come out of the last.
    columns: Vec<Vec<ChainColumn>>,
}

/// How a join or a lookup ties the job's rows to another table's. Each pair is a value of ours and a column of theirs.
pub struct Link<'a> {
    pub shape: &'a Shape,
    /// The rows of it that count, as a relation.
    pub rows: String,
    pub matched: Vec<(Lineage, &'a Column)>,
    /// In a lookup, the surrogate key comes first.
    pub made: Vec<(Lineage, &'a Column)>,
    /// What picks among a dimension's versions.
    pub date: Option<Lineage>,
}

impl<'a> Flow<'a> {
    pub fn of(design: &'a Design) -> Result<Self> {
        let mut chain = Chain::new(&design.job, &design.context, Purpose::Describe, "", Marks::default());
        let mut columns = vec![chain.columns.clone()];
        for count in 1..=design.job.transform.len() {
            chain = transform::steps(chain, count)?;
            columns.push(chain.columns.clone());
        }
        Ok(Self { design, columns })
    }

    fn lineage(&self, before: usize, name: &str) -> Option<Lineage> {
        Some(find_name(name, &self.columns[before], |column| &column.name)?.lineage.clone())
    }

    pub fn link(&self, at: usize) -> Option<Link<'a>> {
        let context = &self.design.context;
        let (shape, on, take, key, date) = match &self.design.job.transform[at] {
            Step::Join(join) => (&context.joined[&at], &join.on, &join.take, None, None),
            Step::Lookup(lookup) => {
                let dimension = &context.dimensions[&at];
                let key = (&dimension.surrogate().name, &lookup.output);
                let date = lookup.at.as_ref().filter(|_| dimension.table.is_versioned());
                (&dimension.table.shape, &lookup.on, &lookup.take, Some(key), date)
            }
            _ => return None,
        };
        let pair = |before, ours: &String, theirs: &String| {
            self.lineage(before, ours).zip(find_name(theirs, &shape.columns, |column| &column.name))
        };
        let dimension = context.dimensions.get(&at).map(|dimension| dimension.table.sql.clone());
        Some(Link {
            shape,
            rows: dimension.or_else(|| Some(shape.name.as_ref()?.sql()))?,
            matched: on.iter().filter_map(|(ours, theirs)| pair(at, ours, theirs)).collect(),
            made: key.into_iter().chain(take).filter_map(|(theirs, ours)| pair(at + 1, ours, theirs)).collect(),
            date: date.and_then(|name| self.lineage(at, name)),
        })
    }

    /// The other table's columns whose changes matter to the step `at`.
    pub fn telling_columns(&self, at: usize, link: &Link) -> Vec<Column> {
        let design = self.design;
        let (step, all) = (&design.job.transform[at], &link.shape.columns);
        let choosers = match step {
            Step::Join(join) => {
                let picks = join.pick.iter().filter_map(|name| find_name(name, all, |column| &column.name));
                let is_tested = |column: &&Column| {
                    let whole = link.shape.name.as_ref().map_or("", |table| &table.name);
                    let tests = |sql: &str| fragment::mentions(sql, &column.name) || fragment::may_take_row(sql, whole);
                    join.filter.as_deref().is_some_and(tests)
                };
                picks.chain(all.iter().filter(is_tested)).collect_vec()
            }
            _ => {
                let table = &design.context.dimensions[&at].table;
                let order = [ValidFrom, Version, Current].into_iter().find_map(|book| table.book(book));
                order.into_iter().chain(table.book(Deleted)).filter(|_| table.is_versioned()).collect()
            }
        };
        let paired = link.matched.iter().chain(&link.made).map(|(_, theirs)| *theirs);
        paired.chain(choosers).unique_by(|column| &column.name).cloned().collect()
    }

    /// The target's column that takes a value unchanged.
    pub fn field(&self, lineage: &Lineage) -> Option<&'a Field> {
        let at = self.design.outputs.iter().position(|output| output.lineage == *lineage)?;
        Some(&self.design.fit.table.fields[at])
    }

    /// The step `at`, and the later ones that may depend on what it makes.
    fn downstream(&self, at: usize) -> BTreeSet<usize> {
        let mut steps = BTreeSet::from([at]);
        for (later, step) in self.design.job.transform.iter().enumerate().skip(at + 1) {
            if self.made_by(&steps, later).any(|column| step.uses(&column.name)) {
                steps.insert(later);
            }
        }
        steps
    }

    fn made_by(&self, steps: &BTreeSet<usize>, before: usize) -> impl Iterator<Item = &ChainColumn> {
        let is_made = |column: &&ChainColumn| matches!(column.lineage, Lineage::Step(at, _) if steps.contains(&at));
        self.columns[before].iter().filter(is_made).collect_vec().into_iter()
    }

    /// Whether a later step or a check depends on what the step `at` makes.
    pub fn is_used(&self, at: usize) -> bool {
        let (job, steps) = (&self.design.job, self.downstream(at));
        let is_checked = |column: &ChainColumn| {
            let uses = |sql: &str| fragment::mentions(sql, &column.name) || fragment::may_take_row(sql, "input");
            job.checks.iter().any(|check| uses(&check.sql))
        };
        steps.len() > 1 || self.made_by(&steps, job.transform.len()).any(is_checked)
    }

    /// The columns of the target's key that may depend on it.
    pub fn keyed_by(&self, at: usize) -> Vec<&'a Column> {
        let (design, steps) = (self.design, self.downstream(at));
        let is_made =
            |column: &&Column| matches!(design.output(column).lineage, Lineage::Step(at, _) if steps.contains(&at));
        design.fit.table.key.iter().filter(is_made).collect()
    }
}
