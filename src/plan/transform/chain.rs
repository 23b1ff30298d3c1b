//! The query that steps add to, and where each of its columns came from.

use itertools::Itertools;

use super::{Context, Retry};
use crate::error::{Error, Result};
use crate::model::batch::{GONE, Marks, SEQUENCE, VERDICT};
use crate::plan::Run;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::{filter, named, quoted};
use crate::plan::workspace::{Workspace, analyze};
use crate::spec::{Job, Rows, Step};
use crate::sql::{any_of, find_name, ident, literal, render, wrapped};

/// A column keeps its origin for as long as its values pass unchanged.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Source(String),
    Step(usize, String),
}

#[derive(Clone)]
pub struct Strand {
    pub name: String,
    pub origin: Origin,
}

impl Strand {
    pub fn input(&self) -> String {
        format!("input.{}", ident(&self.name))
    }
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// To learn the columns' names and types, with no rows.
    Describe,
    /// To learn which keys the staged rows stand for, whether or not they are loaded. No row is dropped.
    Keys,
    Load {
        run: &'a Run<'a>,
        retry: Retry<'a>,
    },
}

/// Rows that have been written down, perhaps with verdicts.
#[derive(Clone)]
pub struct Settled {
    pub table: String,
    /// What gives the same rows without writing them down.
    pub query: String,
    pub columns: Vec<Strand>,
    pub marks: Marks,
    /// The place of the first step that they have not been through.
    pub next_step: usize,
}

/// A verdict that fails the run, and the columns that say which row it was.
pub(super) struct Failure {
    pub verdict: String,
    pub error: Error,
    pub culprits: Vec<Origin>,
}

pub struct Chain<'a> {
    pub(super) job: &'a Job,
    pub(super) context: &'a Context,
    pub(super) purpose: Purpose<'a>,
    /// The step being added: its place, its path in the job and its CTE's name.
    pub(super) at: usize,
    pub(super) field: String,
    pub(super) name: String,
    ctes: Vec<String>,
    /// The relation that holds the rows so far, with `columns` and `marks`.
    pub(super) rows: String,
    pub columns: Vec<Strand>,
    pub(super) marks: Marks,
    pub(super) failures: Vec<Failure>,
    /// Whether a verdict that does not fail the run may be among the rows.
    pub(super) sets_aside: bool,
    pub actions: Vec<Action>,
    /// Set if joined rows are to lie where parallel workers can read them: the tables for that, and what makes them.
    pub shared: Option<(Vec<String>, Vec<Action>)>,
    /// Where rows that were set aside lie.
    pub held: Vec<Settled>,
    /// For each step, a query that fails if the step does.
    pub trials: Vec<(String, String)>,
}

impl<'a> Chain<'a> {
    pub fn new(job: &'a Job, context: &'a Context, purpose: Purpose<'a>, stage: &str, marks: Marks) -> Self {
        let strand = |name: &String| Strand { name: name.clone(), origin: Origin::Source(name.clone()) };
        let mut chain = Self {
            job,
            context,
            purpose,
            at: 0,
            field: "source".to_owned(),
            name: "dw_read".to_owned(),
            ctes: Vec::new(),
            rows: stage.to_owned(),
            columns: context.read.iter().map(|(column, _)| strand(&column.name)).collect(),
            marks,
            failures: Vec::new(),
            sets_aside: marks.verdict,
            actions: Vec::new(),
            shared: None,
            held: Vec::new(),
            trials: Vec::new(),
        };
        chain.read();
        chain
    }

    /// The rows that were set aside in `settled`, to be taken through the later steps for their keys.
    pub fn of_rejects(job: &'a Job, context: &'a Context, settled: &Settled) -> Self {
        Self {
            ctes: Vec::new(),
            rows: format!("(SELECT * FROM {} WHERE {VERDICT} IS NOT NULL)", settled.table),
            columns: settled.columns.clone(),
            at: settled.next_step,
            ..Self::new(job, context, Purpose::Keys, "", Marks::default())
        }
    }

    /// Gives the staged values their types, and leaves out the rows that only say that a key is gone.
    fn read(&mut self) {
        let described = matches!(self.purpose, Purpose::Describe);
        let lands = self.context.read.iter().any(|(column, ty)| column.wire_type() != *ty);
        let shaped = lands || !self.job.transform.is_empty() || !self.job.checks.is_empty();
        let drops_gone = shaped && self.marks.gone && self.run().is_some() && self.job.source.rows == Rows::State;
        if !(described || lands || drops_gone) {
            return;
        }
        let value = |(column, ty): &(crate::model::shape::Column, crate::sql::ColumnType)| match described {
            true => format!("NULL::{ty}"),
            false if column.wire_type() == *ty => column.of("input"),
            false => format!("{}::{ty}", column.of("input")),
        };
        self.marks.gone &= !drops_gone;
        let list = self.context.read.iter().map(value).zip(self.columns.clone()).collect_vec();
        let from = match (described, drops_gone) {
            (true, _) => " WHERE false".to_owned(),
            (_, true) => format!("{}\n WHERE NOT {GONE}", self.from()),
            _ => self.from(),
        };
        self.add(list, &from).expect("a source's columns have different names");
    }

    pub(super) fn enter(&mut self, at: usize, step: &Step) {
        (self.at, self.field, self.name) = (at, step.field(at), format!("step_{at}_{}", step.kind()));
    }

    pub(super) fn run(&self) -> Option<&'a Run<'a>> {
        match self.purpose {
            Purpose::Load { run, .. } => Some(run),
            _ => None,
        }
    }

    pub(super) fn keeps_every_row(&self) -> bool {
        matches!(self.purpose, Purpose::Keys)
    }

    pub(super) fn find(&self, name: &str) -> Result<Strand> {
        let names = || self.columns.iter().map(|strand| strand.name.as_str());
        find_name(name, &self.columns, |strand| &strand.name).cloned().ok_or_else(|| {
            Error::invalid_job(&self.field, format!("its input has no column `{name}`"))
                .hint(format!("Its columns are {}.", names().take(50).join(", ")))
                .suggest(name, names())
        })
    }

    /// A column that this step computes.
    pub(super) fn made(&self, name: &str) -> Strand {
        Strand { name: name.to_owned(), origin: Origin::Step(self.at, name.to_owned()) }
    }

    /// The input's columns, with each of `new` in place of its namesake or at the end.
    pub(super) fn extended<'n>(&self, new: impl IntoIterator<Item = (&'n str, String)>) -> Vec<(String, Strand)> {
        let mut list = self.columns.iter().map(|strand| (strand.input(), strand.clone())).collect_vec();
        for (name, value) in new {
            let namesake = find_name(name, &self.columns, |strand| &strand.name);
            match namesake.and_then(|old| list.iter().position(|(_, strand)| strand.origin == old.origin)) {
                Some(at) => list[at] = (value, self.made(&self.columns[at].name)),
                None => list.push((value, self.made(name))),
            }
        }
        list
    }

    pub(super) fn from(&self) -> String {
        format!("  FROM {} AS input", self.rows)
    }

    /// Rows that no later rule judges: those set aside, and events that end a key.
    pub(super) fn is_exempt(&self) -> String {
        let verdict = self.marks.verdict.then(|| format!("input.{VERDICT} IS NOT NULL"));
        any_of(verdict.into_iter().chain(self.marks.gone.then(|| format!("input.{GONE}"))))
    }

    /// Adds a CTE that selects `list`, and the marks, with `rest`: its FROM clause and what follows.
    pub(super) fn add(&mut self, list: Vec<(String, Strand)>, rest: &str) -> Result<()> {
        self.add_judged("SELECT", list, &[], rest)
    }

    /// The same, giving each row that has none the first of `verdicts` whose condition holds.
    pub(super) fn add_judged(
        &mut self,
        select: &str,
        list: Vec<(String, Strand)>,
        verdicts: &[(String, String)],
        rest: &str,
    ) -> Result<()> {
        if let Some(twice) =
            list.iter().map(|(_, strand)| strand.name.as_str()).chain(self.marks.names()).duplicates().next()
        {
            return Err(Error::invalid_job(&self.field, format!("two columns would be named `{twice}`")));
        }
        let mut values = list.iter().map(|(value, strand)| named(value.clone(), &ident(&strand.name))).collect_vec();
        values.extend(
            self.marks
                .names()
                .iter()
                .filter(|mark| verdicts.is_empty() || **mark != VERDICT)
                .map(|mark| format!("input.{mark}")),
        );
        if !verdicts.is_empty() {
            let earlier = if self.marks.verdict { format!("input.{VERDICT}") } else { "NULL".to_owned() };
            let arms = verdicts.iter().map(|(condition, verdict)| (condition.clone(), literal(verdict)));
            let verdict = crate::plan::columns::choice([(self.is_exempt(), earlier)].into_iter().chain(arms), "NULL");
            values.push(format!("{verdict} AS {VERDICT}"));
            self.marks.verdict = true;
        }
        let query = render!("{select} {values}\n{rest}", select, values = wrapped(values), rest);
        self.ctes.push(render!("{name} AS (\n    {query}\n)", name = self.name, query));
        self.rows = self.name.clone();
        self.columns = list.into_iter().map(|(_, strand)| strand).collect();
        let trial = self.query_of(&format!("SELECT count((input.*)::text) FROM {} AS input", self.rows));
        self.trials.push((self.field.clone(), trial));
        Ok(())
    }

    /// `subquery`, or a table of its rows: a window function keeps any join with it from running in parallel.
    pub(super) fn share(&mut self, subquery: String) -> String {
        let (Some(run), Some((tables, actions))) = (self.run(), &mut self.shared) else { return subquery };
        let table = Workspace::Shared { run_id: run.id }.name(&format!("versions_{}", self.at));
        let sql = render!("CREATE UNLOGGED TABLE {table} AS\n{subquery}", table, subquery);
        actions
            .extend([Action::new("versions", "The dimension's versions.", sql).with(Effect::Settle), analyze(&table)]);
        tables.push(table.clone());
        table
    }

    pub fn query(&self) -> String {
        self.query_of(&format!("SELECT * FROM {}", self.rows))
    }

    /// `last`, a SELECT, under the CTEs so far.
    pub fn query_of(&self, last: &str) -> String {
        if self.ctes.is_empty() { last.to_owned() } else { format!("WITH {}\n{last}", self.ctes.join(", ")) }
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    pub fn rows(&self) -> &str {
        &self.rows
    }

    /// Writes the rows so far to `dw_<stem>`, unless they lie in a table already.
    pub(super) fn write_down(&mut self, stem: &str) {
        if self.ctes.is_empty() {
            return;
        }
        let (table, query) = (format!("dw_{stem}"), self.query());
        let sql = render!("CREATE TEMPORARY TABLE {table} ON COMMIT DROP AS\n{query}", table, query);
        self.actions.extend([Action::new(stem, "Apply the job's rules.", sql).with(Effect::Settle), analyze(&table)]);
        self.ctes.clear();
        self.rows = table;
    }

    /// Writes the rows down, and acts on their verdicts.
    pub fn settle(&mut self, stem: &str) -> Settled {
        let query = self.query();
        let Purpose::Load { run, retry } = self.purpose else { return self.settled(&query) };
        self.write_down(stem);
        // An earlier state cannot be mended, so it is set aside rather than left to fail every run.
        let is_now = if self.marks.sequence { format!("{SEQUENCE} IS NULL") } else { "true".to_owned() };
        self.sets_aside |= self.marks.sequence && !self.failures.is_empty();
        for Failure { verdict, error, culprits } in std::mem::take(&mut self.failures) {
            let culprits = self.columns.iter().filter(|strand| culprits.contains(&strand.origin)).collect_vec();
            let shown = if culprits.is_empty() { self.columns.iter().take(SHOWN_KEYS).collect() } else { culprits };
            let sql = render!(
                "SELECT DISTINCT {values}\n  FROM {rows}\n {filter}\n LIMIT {SHOWN_KEYS}",
                values = quoted(&shown.iter().map(|strand| strand.name.as_str()).collect_vec()),
                rows = self.rows,
                filter = filter([format!("{VERDICT} = {}", literal(&verdict)), is_now.clone()]),
                SHOWN_KEYS,
            );
            self.actions
                .push(Action::new("enforce", &format!("Stop if {}.", error.message), sql).with(Effect::Refuse(error)));
        }
        if std::mem::take(&mut self.sets_aside) {
            self.actions.push(self.record_rejects(run, retry, &is_now));
            self.held.push(self.settled(&query));
        }
        self.settled(&query)
    }

    fn settled(&self, query: &str) -> Settled {
        Settled {
            table: self.rows.clone(),
            query: query.to_owned(),
            columns: self.columns.clone(),
            marks: self.marks,
            next_step: self.at,
        }
    }

    /// Before a step that looks across rows, which must not see those set aside. Only an event's end stays marked.
    pub(super) fn gather(&mut self) -> Result<()> {
        if self.marks.verdict && self.run().is_some() {
            self.settle(&format!("before_step_{}", self.at));
            self.marks.verdict = false;
            let name = std::mem::replace(&mut self.name, format!("step_{}_accepted", self.at));
            self.add(self.extended([]), &format!("{}\n WHERE {VERDICT} IS NULL", self.from()))?;
            self.name = name;
        }
        self.marks = Marks { gone: self.marks.gone && self.job.source.rows == Rows::Events, ..Marks::default() };
        Ok(())
    }
}
