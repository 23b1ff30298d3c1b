//! The query that steps add to, and where each of its columns came from.

use std::collections::HashSet;

use itertools::Itertools;

use super::context::Context;
use super::rejects::Trace;
use crate::error::{Error, Result};
use crate::model::batch::{GONE, Marks, VERDICT};
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{choice, named};
use crate::plan::output::Lineage;
use crate::plan::run::Run;
use crate::plan::workspace::{Disguise, Workspace, analyze, temporary};
use crate::spec::{Constant, Job, Rows, Step};
use crate::sql::fragment::names_in;
use crate::sql::{ColumnType, Predicate, any, cut_name, find_name, ident, literal, render, wrapped};

/// Keeps the planner from merging a query into the one that reads it.
pub(super) const FENCE: &str = "OFFSET 0";
/// Steps that each use a column several times would otherwise grow exponentially, in memory and in work for each row.
const MOST_COPIES: usize = 30;

#[derive(Clone)]
pub struct ChainColumn {
    pub name: String,
    pub lineage: Lineage,
}

impl ChainColumn {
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
    /// To learn what a load would make of the rows. Nothing is written, and no verdict is acted on.
    Trial(&'a Run<'a>),
    Load {
        run: &'a Run<'a>,
        trace: &'a Trace<'a>,
    },
}

/// Rows that have been written down, perhaps with verdicts.
#[derive(Clone)]
pub struct Settled {
    pub table: String,
    /// What gives the same rows without writing them down.
    pub query: String,
    pub columns: Vec<ChainColumn>,
    pub marks: Marks,
    /// The place of the first step that they have not been through.
    pub next_step: usize,
}

/// A verdict that fails the run, and the columns that say which row it was.
pub(super) struct Failure {
    pub verdict: String,
    pub error: Error,
    pub culprits: Vec<Lineage>,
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
    /// How many copies of one expression the planner may make as it inlines the CTEs since the last fence.
    copies: usize,
    /// The relation that holds the rows so far, with `columns` and `marks`.
    pub(super) rows: String,
    pub columns: Vec<ChainColumn>,
    pub(super) marks: Marks,
    pub(super) failures: Vec<Failure>,
    /// Whether a verdict that does not fail the run may be among the rows.
    pub(super) may_reject: bool,
    pub actions: Vec<Action>,
    /// Set if joined rows are to lie where parallel workers can read them: the tables for that, and what makes them.
    pub shared: Option<(Vec<String>, Vec<Action>)>,
    /// Where rejected rows lie.
    pub rejected: Vec<Settled>,
    /// For each way in which a step looks across rows: its path in the job, and the columns that it groups them by.
    pub groupings: Vec<(String, Vec<Lineage>)>,
    /// For each step, a query that fails if the step does.
    pub trials: Vec<(String, String)>,
}

impl<'a> Chain<'a> {
    pub fn new(job: &'a Job, context: &'a Context, purpose: Purpose<'a>, stage: &str, marks: Marks) -> Self {
        let as_read =
            |name: &String| ChainColumn { name: cut_name(name).to_owned(), lineage: Lineage::Source(name.clone()) };
        let mut chain = Self {
            job,
            context,
            purpose,
            at: 0,
            field: "source".to_owned(),
            name: "dw_read".to_owned(),
            ctes: Vec::new(),
            copies: 1,
            rows: stage.to_owned(),
            columns: context.read.iter().map(|(column, _)| as_read(&column.name)).collect(),
            marks,
            failures: Vec::new(),
            may_reject: marks.verdict,
            actions: Vec::new(),
            shared: None,
            rejected: Vec::new(),
            groupings: Vec::new(),
            trials: Vec::new(),
        };
        chain.read();
        chain
    }

    /// The rows that were rejected in `settled`, to be taken through the later steps for their keys.
    pub fn of_rejects(job: &'a Job, context: &'a Context, settled: &Settled) -> Self {
        Self {
            ctes: Vec::new(),
            rows: format!("(SELECT * FROM {} WHERE {VERDICT} IS NOT NULL)", settled.table),
            columns: settled.columns.clone(),
            at: settled.next_step,
            ..Self::new(job, context, Purpose::Keys, "", Marks::default())
        }
    }

    /// Gives the staged values their types and the slice's constants, and leaves out the rows that only say that a key is gone.
    fn read(&mut self) {
        let described = matches!(self.purpose, Purpose::Describe);
        let lands = self.context.read.iter().any(|(column, ty)| column.wire_type() != *ty);
        let shaped = lands || !self.job.transform.is_empty() || !self.job.checks.is_empty();
        let drops_gone = shaped && self.marks.gone && self.run().is_some() && self.job.source.rows == Rows::State;
        let job = self.job;
        let constants = job.target.slice.constants().filter(|_| shaped).map(|Constant { name, text, ty }| {
            let column = ChainColumn { name: name.to_owned(), lineage: Lineage::Slice(name.to_owned()) };
            (format!("{}::{ty}", literal(&text)), column)
        });
        let constants = constants.collect_vec();
        if !(described || lands || drops_gone) && constants.is_empty() {
            return;
        }
        let value = |(column, ty): &(Column, ColumnType)| match described {
            true => format!("NULL::{ty}"),
            false if column.wire_type() == *ty => column.of("input"),
            false => format!("{}::{ty}", column.of("input")),
        };
        self.marks.gone &= !drops_gone;
        let list = self.context.read.iter().map(value).zip(self.columns.clone()).chain(constants).collect_vec();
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
            Purpose::Load { run, .. } | Purpose::Trial(run) => Some(run),
            _ => None,
        }
    }

    /// The run, if the chain's own statements may write to other tables.
    pub(super) fn writing_run(&self) -> Option<&'a Run<'a>> {
        self.run().filter(|run| matches!(self.purpose, Purpose::Load { .. }) && run.request.writes())
    }

    pub(super) fn note_groupings(&mut self, step: &Step) -> Result<()> {
        step.groups_by().into_iter().flatten().try_for_each(|name| self.find(name).map(drop))?;
        for by in step.groupings() {
            let by = by.iter().filter_map(|name| self.find(name).ok()).map(|column| column.lineage).collect();
            self.groupings.push((self.field.clone(), by));
        }
        Ok(())
    }

    pub(super) fn keeps_every_row(&self) -> bool {
        matches!(self.purpose, Purpose::Keys)
    }

    pub(super) fn find(&self, name: &str) -> Result<ChainColumn> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        find_name(name, &self.columns, |column| &column.name).cloned().ok_or_else(|| {
            Error::invalid_job(&self.field, format!("its input has no column `{name}`"))
                .hint(format!("Its columns are {}.", names().take(50).join(", ")))
                .suggest(name, names())
        })
    }

    /// A column that this step computes.
    pub(super) fn made(&self, name: &str) -> ChainColumn {
        ChainColumn { name: name.to_owned(), lineage: Lineage::Step(self.at, name.to_owned()) }
    }

    /// The input's columns, with each of `new` in place of its namesake or at the end.
    pub(super) fn extended<'n>(&self, new: impl IntoIterator<Item = (&'n str, String)>) -> Vec<(String, ChainColumn)> {
        let mut list = self.columns.iter().map(|column| (column.input(), column.clone())).collect_vec();
        for (name, value) in new {
            let namesake = find_name(name, &self.columns, |column| &column.name);
            match namesake.and_then(|old| list.iter().position(|(_, column)| column.lineage == old.lineage)) {
                Some(at) => list[at] = (value, self.made(&self.columns[at].name)),
                None => list.push((value, self.made(name))),
            }
        }
        list
    }

    pub(super) fn from(&self) -> String {
        format!("  FROM {} AS input", self.rows)
    }

    /// Rows that no later rule judges: those rejected, and events that end a key.
    pub(super) fn is_exempt(&self) -> Predicate {
        let verdict = self.marks.verdict.then(|| format!("input.{VERDICT} IS NOT NULL"));
        any![verdict, self.marks.gone.then(|| format!("input.{GONE}"))]
    }

    /// Adds a CTE that selects `list`, and the marks, with `rest`: its FROM clause and what follows.
    pub(super) fn add(&mut self, list: Vec<(String, ChainColumn)>, rest: &str) -> Result<()> {
        self.add_judged("SELECT", list, &[], rest)
    }

    /// The same, giving each row that has none the first of `verdicts` whose condition holds.
    pub(super) fn add_judged(
        &mut self,
        select: &str,
        list: Vec<(String, ChainColumn)>,
        verdicts: &[(Predicate, String)],
        rest: &str,
    ) -> Result<()> {
        if let Some(twice) =
            list.iter().map(|(_, column)| column.name.as_str()).chain(self.marks.names()).duplicates().next()
        {
            return Err(Error::invalid_job(&self.field, format!("two columns would be named `{twice}`")));
        }
        let mut values = list.iter().map(|(value, column)| named(value.clone(), &ident(&column.name))).collect_vec();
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
            let verdict = choice([(self.is_exempt(), earlier)].into_iter().chain(arms), "NULL");
            values.push(format!("{verdict} AS {VERDICT}"));
            self.marks.verdict = true;
        }
        self.note_uses(&values);
        let is_fenced = rest.ends_with(FENCE);
        let fence = if self.copies > MOST_COPIES && !is_fenced { FENCE } else { "" };
        if is_fenced || !fence.is_empty() {
            self.copies = 1;
        }
        let query = render!("{select} {values}\n{rest}\n{fence}", select, values = wrapped(values), rest, fence);
        self.ctes.push(render!("{name} AS (\n    {query}\n)", name = self.name, query));
        self.rows = self.name.clone();
        self.columns = list.into_iter().map(|(_, column)| column).collect();
        let trial = self.query_of(&format!("SELECT count((input.*)::text) FROM {} AS input", self.rows));
        self.trials.push((self.field.clone(), trial));
        Ok(())
    }

    /// Counts how often a step's `expressions` use what earlier steps have computed.
    pub(super) fn note_uses(&mut self, expressions: &[String]) {
        let computed = self.columns.iter().filter(|column| matches!(column.lineage, Lineage::Step(..)));
        let computed: HashSet<_> = computed.map(|column| column.name.to_lowercase()).chain([VERDICT.into()]).collect();
        let uses = |sql: &String| {
            let names = names_in(sql).collect_vec();
            // The last name is the result's. `BETWEEN` and `IN` copy what they are given.
            let used = names.iter().rev().skip(1).filter(|name| computed.contains(&name.to_lowercase())).count();
            used + 1
        };
        self.copies = self.copies.saturating_mul(expressions.iter().map(uses).max().unwrap_or(1));
    }

    /// `subquery`, or a table of its rows, which each parallel worker would otherwise work out for itself.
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
        let names = self.columns.iter().map(|column| column.name.as_str()).chain(self.marks.names()).collect_vec();
        let (purpose, query) = ("Apply the job's rules.", self.query());
        match Disguise::of(stem, &names) {
            None => self.actions.extend(temporary(stem, purpose, &query)),
            Some(Disguise { stem, names, view }) => {
                let query = render!("SELECT * FROM ({query}) AS shaped ({names})", query, names = wrapped(names));
                self.actions.extend(temporary(&stem, purpose, &query).into_iter().chain([view]));
            }
        }
        self.ctes.clear();
        self.copies = 1;
        self.rows = format!("dw_{stem}");
    }

    pub(super) fn settled(&self, query: &str) -> Settled {
        Settled {
            table: self.rows.clone(),
            query: query.to_owned(),
            columns: self.columns.clone(),
            marks: self.marks,
            next_step: self.at,
        }
    }
}
