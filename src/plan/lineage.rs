//! Following each column through a job's steps. A user's SQL is not parsed: it depends on every column that it names.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::design::Design;
use crate::model::lineage::{Dependencies, Dependency, Input, Trace, Typed, Usage};
use crate::model::shape::{Column, Shape};
use crate::spec::{Aggregate, Bookkeeping, Join, Lookup, OnFail, Step, WAREHOUSE};
use crate::sql::fragment::{may_take_row, names_in, takes_rows};
use crate::sql::{cut_name, find_name};

/// Wide tables and wide expressions multiply, and an event must stay small.
const MOST_DEPENDENCIES: usize = 5000;

type Origins = Rc<BTreeSet<Dependency>>;

struct Tracer<'a> {
    design: &'a Design,
    inputs: Vec<Input>,
    /// The columns that go into the step at hand.
    columns: Vec<(String, Origins)>,
    of_rows: BTreeSet<Dependency>,
}

pub fn trace(design: &Design) -> Trace {
    let mut tracer = Tracer { design, inputs: Vec::new(), columns: Vec::new(), of_rows: BTreeSet::new() };
    tracer.read();
    let is_small = design.job.transform.iter().enumerate().fold(true, |is_small, (at, step)| {
        tracer.step(at, step);
        // The later steps still have tables to name.
        let is_large = tracer.columns.iter().map(|(_, origins)| origins.len()).sum::<usize>() > MOST_DEPENDENCIES;
        if is_large {
            tracer.columns.iter_mut().for_each(|(_, origins)| *origins = Origins::default());
        }
        is_small && !is_large
    });
    for check in design.job.checks.iter().filter(|check| check.on_fail == OnFail::Reject) {
        tracer.choose_rows(&tracer.mentioned(&check.sql, Usage::Filter));
    }
    let table = &design.fit.table;
    Trace {
        dependencies: is_small.then(|| tracer.dependencies()),
        inputs: tracer.inputs,
        target: table.name.clone(),
        target_columns: typed(&table.shape, true),
    }
}

fn typed(shape: &Shape, is_in_warehouse: bool) -> Vec<Typed> {
    let ty = |column: &Column| if is_in_warehouse { column.ty.to_string() } else { column.declared.clone() };
    shape.columns.iter().map(|column| Typed { name: column.name.clone(), ty: ty(column) }).collect()
}

fn words(sql: &str) -> HashSet<String> {
    names_in(sql).map(|name| name.to_lowercase()).collect()
}

fn used_as<'o>(origins: impl IntoIterator<Item = &'o Origins>, usage: Usage) -> Origins {
    let all = origins.into_iter().flat_map(|origins| origins.iter());
    Rc::new(all.map(|origin| Dependency { usage: origin.usage.max(usage), ..*origin }).collect())
}

fn merged(origins: &[Origins]) -> Origins {
    used_as(origins, Usage::Identity)
}

impl Tracer<'_> {
    fn read(&mut self) {
        let Design { job, source, masks, log, context, .. } = self.design;
        let is_in_warehouse = job.source.connection == WAREHOUSE;
        for shape in [&masks.unmasked_shape(source)].into_iter().chain(log) {
            let table = shape.name.clone().filter(|_| job.source.files.is_none());
            self.inputs.push(Input { is_in_warehouse, table, columns: typed(shape, is_in_warehouse) });
        }
        for sql in job.source.filter.iter().chain(&job.source.deleted_when) {
            self.choose_rows(&self.mentioned_of(0, &words(sql), Usage::Filter));
        }
        for (column, _) in &context.read {
            let mut origins = self.column_of(0, &column.name);
            if masks.covers(&column.name) {
                let hashed =
                    |clear: &Dependency| Dependency { usage: Usage::Transformation, is_masked: true, ..*clear };
                origins = Rc::new(origins.iter().map(hashed).collect());
            }
            self.columns.push((cut_name(&column.name).to_owned(), origins));
        }
        self.columns
            .extend(job.target.slice.constants().map(|constant| (constant.name.to_owned(), Origins::default())));
    }

    fn step(&mut self, at: usize, step: &Step) {
        let consulted = self.design.context.consulted.iter().filter(|(first, _)| *first <= at);
        let consulted = consulted.map(|(_, shape)| (shape, self.table(shape))).collect_vec();
        let written = |tracer: &Self, sql: &str, usage| {
            let names = words(sql);
            let tables = consulted.iter().filter(|(shape, _)| {
                shape.name.as_ref().is_some_and(|table| names.contains(&table.name.to_lowercase()))
            });
            let whole = if matches!(step, Step::Sql(_)) { takes_rows(sql) } else { may_take_row(sql, "input") };
            let theirs = tables.map(|(shape, input)| {
                let unnamed = shape.columns.iter().filter(|_| takes_rows(sql)).map(|column| column.name.to_lowercase());
                tracer.mentioned_of(*input, &names.iter().cloned().chain(unnamed).collect(), usage)
            });
            let ours = match whole {
                true => used_as(tracer.columns.iter().map(|(_, origins)| origins), usage),
                false => tracer.mentioned(sql, usage),
            };
            merged(&theirs.chain([ours]).collect_vec())
        };
        match step {
            Step::Derive(columns) => {
                let made = columns.iter().map(|(name, sql)| (name, written(self, sql, Usage::Transformation)));
                self.extend(made.collect_vec());
            }
            Step::Filter(sql) => self.choose_rows(&written(self, sql, Usage::Filter)),
            Step::Select(names) => self.columns = self.kept(names),
            Step::Rename(names) => {
                let place =
                    |old: &String| find_name(old, &self.columns, |column| &column.0).map(|(name, _)| name.clone());
                let names = names.iter().filter_map(|(old, new)| Some((place(old)?, new))).collect_vec();
                for (name, _) in &mut self.columns {
                    if let Some((_, new)) = names.iter().find(|(old, _)| old == name) {
                        name.clone_from(new);
                    }
                }
            }
            Step::Defaults(values) => {
                self.extend(values.keys().map(|name| (name, self.named([name], Usage::Transformation))).collect_vec());
            }
            Step::Bucket(bucket) => {
                self.extend([(&bucket.output, self.named([&bucket.column], Usage::Transformation))])
            }
            Step::Join(join) => self.join(at, join),
            Step::Lookup(lookup) => self.lookup(at, lookup),
            Step::Latest(latest) => {
                self.choose_rows(&self.named(&latest.by, Usage::GroupBy));
                self.choose_rows(&self.named(&latest.order_by, Usage::Sort));
            }
            Step::Aggregate(sums @ Aggregate { by, measures, .. }) => {
                let rolled = sums.hierarchies().iter().flatten();
                let level =
                    sums.rollup.as_ref().map(|_| ("dw_level".to_owned(), self.named(rolled.clone(), Usage::GroupBy)));
                let made = measures.iter().map(|(name, sql)| (name.clone(), written(self, sql, Usage::Aggregation)));
                let made = level.into_iter().chain(made).collect_vec();
                self.group(&by.iter().chain(rolled).cloned().collect_vec(), made);
            }
            Step::Pivot(pivot) => {
                let cell =
                    [self.named([&pivot.value], Usage::Aggregation), self.named([&pivot.column], Usage::Conditional)];
                self.group(&pivot.by, pivot.into.values().map(|name| (name.clone(), merged(&cell))).collect());
            }
            Step::RunningTotal(total) => {
                let window = self.named(total.by.iter().chain(&total.order_by), Usage::Window);
                self.extend([(&total.output, merged(&[self.named([&total.value], Usage::Aggregation), window]))]);
            }
            Step::Sql(sql) => {
                let any = written(self, sql.query(), Usage::Transformation);
                let answer = |(name, passed): &(String, Option<usize>)| {
                    (name.clone(), passed.and_then(|at| self.columns.get(at)).map_or(&any, |column| &column.1).clone())
                };
                self.columns = self.design.context.answers[&at].iter().map(answer).collect();
            }
        }
    }

    fn join(&mut self, at: usize, join: &Join) {
        let input = self.table(&self.design.context.joined[&at]);
        self.pair(input, join.on.iter());
        self.choose_rows(&self.mentioned_of(input, &words(join.filter.as_deref().unwrap_or_default()), Usage::Filter));
        for name in &join.pick {
            self.choose_rows(&used_as([&self.column_of(input, name)], Usage::Sort));
        }
        self.extend(join.take.iter().map(|(theirs, ours)| (ours, self.column_of(input, theirs))).collect_vec());
    }

    fn lookup(&mut self, at: usize, lookup: &Lookup) {
        let dimension = &self.design.context.dimensions[&at];
        let input = self.table(&dimension.table.shape);
        self.pair(input, lookup.on.iter());
        let start = dimension.table.book(Bookkeeping::ValidFrom).filter(|_| dimension.table.is_versioned());
        self.pair(input, lookup.at.iter().zip(start.map(|column| &column.name)));
        let made = [(&dimension.surrogate().name, &lookup.output)].into_iter().chain(&lookup.take);
        self.extend(made.map(|(theirs, ours)| (ours, self.column_of(input, theirs))).collect_vec());
    }

    fn pair<'n>(&mut self, input: usize, matched: impl Iterator<Item = (&'n String, &'n String)>) {
        for (ours, theirs) in matched {
            self.choose_rows(&used_as([&self.named([ours], Usage::Join), &self.column_of(input, theirs)], Usage::Join));
        }
    }

    fn group(&mut self, by: &[String], made: Vec<(String, Origins)>) {
        self.choose_rows(&self.named(by, Usage::GroupBy));
        self.columns = [self.kept(by), made].concat();
    }

    fn choose_rows(&mut self, origins: &Origins) {
        self.of_rows.extend(origins.iter());
    }

    /// Each takes the place of its namesake, or comes at the end, as in the chain.
    fn extend<'n>(&mut self, made: impl IntoIterator<Item = (&'n String, Origins)>) {
        for (name, origins) in made {
            let namesake = find_name(name, &self.columns, |column| &column.0).map(|(name, _)| name.clone());
            match self.columns.iter_mut().find(|(own, _)| Some(own) == namesake.as_ref()) {
                Some(column) => column.1 = origins,
                None => self.columns.push((name.clone(), origins)),
            }
        }
    }

    fn kept(&self, names: &[String]) -> Vec<(String, Origins)> {
        names.iter().filter_map(|name| find_name(name, &self.columns, |column| &column.0)).cloned().collect()
    }

    fn named<'n>(&self, names: impl IntoIterator<Item = &'n String>, usage: Usage) -> Origins {
        let columns = names.into_iter().filter_map(|name| find_name(name, &self.columns, |column| &column.0));
        used_as(columns.map(|(_, origins)| origins), usage)
    }

    fn mentioned(&self, sql: &str, usage: Usage) -> Origins {
        let names = words(sql);
        let columns = self.columns.iter().filter(|(name, _)| names.contains(&name.to_lowercase()));
        used_as(columns.map(|(_, origins)| origins), usage)
    }

    fn mentioned_of(&self, input: usize, names: &HashSet<String>, usage: Usage) -> Origins {
        let places = self.inputs[input].columns.iter().positions(|column| names.contains(&column.name.to_lowercase()));
        Rc::new(places.map(|column| Dependency { input, column, usage, is_masked: false }).collect())
    }

    fn column_of(&self, input: usize, name: &str) -> Origins {
        let columns = &self.inputs[input].columns;
        let found = find_name(name, columns, |column| &column.name);
        let place = found.and_then(|found| columns.iter().position(|column| column.name == found.name));
        Rc::new(
            place
                .map(|column| Dependency { input, column, usage: Usage::Identity, is_masked: false })
                .into_iter()
                .collect(),
        )
    }

    /// The place of a warehouse table among the inputs.
    fn table(&mut self, shape: &Shape) -> usize {
        let known = self.inputs.iter().position(|input| input.is_in_warehouse && input.table == shape.name);
        known.unwrap_or_else(|| {
            self.inputs.push(Input { is_in_warehouse: true, table: shape.name.clone(), columns: typed(shape, true) });
            self.inputs.len() - 1
        })
    }

    fn dependencies(&self) -> Dependencies {
        let table = &self.design.fit.table;
        let mut of_columns = Vec::new();
        for field in &table.fields {
            let origins = self.named([&field.given.name], Usage::Identity);
            let dated = table.book(Bookkeeping::ValidFrom).filter(|_| table.effective.as_ref() == Some(&field.column));
            let kept =
                field.previous.iter().chain(dated).map(|column| (column, used_as([&origins], Usage::Transformation)));
            for (column, origins) in [(&field.column, origins.clone())].into_iter().chain(kept) {
                of_columns.push((column.name.clone(), origins.iter().copied().collect()));
            }
        }
        Dependencies { of_columns, of_rows: self.of_rows.iter().copied().collect() }
    }
}
