//! The tables that a job's rows depend on, and which of the source's rows a change in each one affects.

use itertools::Itertools;

use super::flow::{Flow, Link};
use super::pointer::Pointer;
use crate::error::Result;
use crate::model::journal::Turns;
use crate::model::shape::{Column, Shape};
use crate::model::unit::{MOST_UNITS, ReadUnit};
use crate::plan::action::Action;
use crate::plan::columns::{names, none_null, qualified};
use crate::plan::design::Design;
use crate::plan::journal;
use crate::plan::output::Lineage;
use crate::spec::{MethodName, Missing, Step, Strategy};
use crate::sql::{ColumnType, TableName, find_name, fragment, render, wrapped};

pub struct Reference<'a> {
    /// Its path in the job.
    pub field: String,
    pub shape: &'a Shape,
    /// The columns whose changes matter.
    pub columns: Vec<Column>,
    /// A join's `where`.
    filter: Option<&'a str>,
    pub reaction: Reaction<'a>,
    /// The place of the step, if the run must know of a change to re-point rows, or to keep from doubling them.
    pub pointer: Option<usize>,
    /// The dimension's rows and key, if a lookup has nothing to give a row whose member is gone.
    members: Option<(String, Vec<Column>)>,
}

/// What a change in a table asks of the source.
pub enum Reaction<'a> {
    Nothing,
    Revisit(Trail<'a>),
    /// It is the source, and these columns name the units to read.
    Upstream(Vec<Column>),
    /// For this reason, which follows the table's name.
    ReadEverything(&'static str),
}

/// The way back from a table's changed rows to values of the source's columns.
pub struct Trail<'a> {
    start: Vec<Column>,
    /// Each table on the way: the columns that have the values so far, and those that have the next.
    hops: Vec<(String, Vec<Column>, Vec<Column>)>,
    /// With the types that they land in.
    end: Vec<&'a (Column, ColumnType)>,
}

pub fn references<'a>(design: &'a Design, unit: &ReadUnit) -> Result<Vec<Reference<'a>>> {
    let (job, context) = (&design.job, &design.context);
    let mut references = Vec::from_iter(job.upstream().map(|_| upstream(design, unit)));
    if context.joined.is_empty() && context.dimensions.is_empty() && context.consulted.is_empty() {
        return Ok(references);
    }
    let flow = Flow::of(design)?;
    let pointers = (0..job.transform.len()).map(|at| Pointer::new(&flow, at)).collect_vec();
    let is_stranded = |at: usize| {
        let is_repointed = pointers[at].as_ref().is_some_and(|pointer| pointer.suffices);
        job.target.strategy == Strategy::Append && !flow.keyed_by(at).is_empty() && !is_repointed
    };
    let reaction = |at: usize, reaction: Reaction<'a>| {
        // Under `append`, reading a row again can only let it in, or re-point it.
        let is_of_use = job.drops_rows() || pointers[at..].iter().flatten().any(|later| later.own.is_none());
        match job.target.strategy {
            _ if job.extract.method == MethodName::Full => Reaction::Nothing,
            _ if is_stranded(at) => Reaction::ReadEverything("the key of appended rows depends on it"),
            Strategy::Append if !is_of_use => Reaction::Nothing,
            _ => reaction,
        }
    };
    for (at, (step, pointer)) in job.transform.iter().zip(&pointers).enumerate() {
        let Some(link) = flow.link(at) else { continue };
        let missing =
            pointer.as_ref().map(|pointer| (pointer.lookup.missing, pointer.dimension.missing(pointer.lookup)));
        let insists =
            matches!(missing, Some((given, Missing::Fail | Missing::Reject)) if given != Some(Missing::Infer));
        let revisit = match trail(&flow, &link) {
            _ if pointer.as_ref().is_some_and(|pointer| pointer.suffices) => Reaction::Nothing,
            _ if unit.by.is_empty() => Reaction::ReadEverything("the source has no unique key to pick its rows by"),
            // Rows that were sound when they were loaded must not stop the job for good when their member is deleted.
            Some(mut trail) if insists => {
                trail.hops.insert(0, (link.rows.clone(), trail.start.clone(), trail.start.clone()));
                Reaction::Revisit(trail)
            }
            Some(trail) => Reaction::Revisit(trail),
            None => Reaction::ReadEverything("its `match` cannot be traced to the source's columns"),
        };
        references.push(Reference {
            field: step.field(at),
            shape: link.shape,
            columns: flow.telling_columns(at, &link),
            filter: step.fragments().pop(),
            reaction: reaction(at, revisit),
            members: insists
                .then(|| (link.rows.clone(), link.matched.iter().map(|(_, theirs)| (*theirs).clone()).collect())),
            pointer: (is_stranded(at) || pointer.as_ref().is_some_and(|pointer| !pointer.written.is_empty()))
                .then_some(at),
        });
    }
    references.extend(context.consulted.iter().map(|(at, shape)| Reference {
        field: format!("{}.sql", job.transform[*at].field(*at)),
        shape,
        columns: shape.columns.clone(),
        filter: None,
        reaction: reaction(*at, Reaction::ReadEverything("a step's own SQL reads it")),
        pointer: is_stranded(*at).then_some(*at),
        members: None,
    }));
    references.retain(|reference| reference.pointer.is_some() || !matches!(reference.reaction, Reaction::Nothing));
    Ok(references)
}

fn upstream<'a>(design: &'a Design, unit: &ReadUnit) -> Reference<'a> {
    let shape = &design.source;
    let by = unit.by.iter().filter_map(|name| shape.columns.iter().find(|column| column.name == *name));
    let by = by.cloned().collect_vec();
    let (columns, reaction) = match by.is_empty() {
        true => (shape.columns.clone(), Reaction::ReadEverything("it has no unique key to pick its rows by")),
        false => (by.clone(), Reaction::Upstream(by)),
    };
    Reference { field: "source.table".to_owned(), shape, columns, filter: None, reaction, pointer: None, members: None }
}

/// Any of a link's matched columns will do: fewer of them only find more rows.
fn trail<'a>(flow: &Flow<'a>, link: &Link<'a>) -> Option<Trail<'a>> {
    let context = &flow.design.context;
    // The source would not take the same values for equal.
    let matched = || link.matched.iter().filter(|(_, theirs)| !theirs.loose);
    let as_read = |(ours, theirs): &(Lineage, &Column)| {
        let read = context.read.iter().find(|(column, _)| *ours == Lineage::Source(column.name.clone()))?;
        // Many exact numbers equal one float.
        let is_rounded = (theirs.ty.is("real") || theirs.ty.is("double precision")) && theirs.ty != read.1;
        (!is_rounded).then(|| ((*theirs).clone(), read))
    };
    let (start, end): (Vec<_>, Vec<_>) = matched().filter_map(as_read).unzip();
    if !start.is_empty() {
        return Some(Trail { start, hops: Vec::new(), end });
    }
    matched().find_map(|(ours, _)| {
        let Lineage::Step(at, _) = ours else { return None };
        let earlier = flow.link(*at)?;
        let as_made = |(ours, theirs): &(Lineage, &Column)| {
            let (_, given) = earlier.made.iter().find(|(made, _)| made == ours)?;
            Some(((*theirs).clone(), (*given).clone()))
        };
        let (start, given): (Vec<_>, Vec<_>) = matched().filter_map(as_made).unzip();
        let rest = trail(flow, &earlier).filter(|_| !may_be_unknown(flow.design, *at, &given))?;
        let hops = [(earlier.rows, given, rest.start)].into_iter().chain(rest.hops).collect();
        Some(Trail { start, hops, end: rest.end })
    })
}

/// Whether a lookup may give values in `columns` to a row that has no member, and so cannot be found by one.
fn may_be_unknown(design: &Design, at: usize, columns: &[Column]) -> bool {
    let Step::Lookup(lookup) = &design.job.transform[at] else { return false };
    let dimension = &design.context.dimensions[&at];
    let named = dimension.table.spec.unknown_member.iter().flat_map(|member| member.keys()).collect_vec();
    let has_value = |column: &Column| {
        column.not_null || column.has_default || find_name(&column.name, &named, |name| name).is_some()
    };
    dimension.missing(lookup) == Missing::Unknown && columns.iter().all(has_value)
}

impl Reference<'_> {
    pub fn table(&self) -> &TableName {
        self.shape.name.as_ref().expect("only tables and views are followed")
    }

    /// Returns a text that changes when the rows do.
    pub fn digest(&self) -> Action {
        let sql = render!(
            "
            SELECT count(*) || ' ' || coalesce(sum(hashtextextended(ROW({columns})::text COLLATE \"C\", 0)), 0)
              FROM {table}
             {filter}",
            columns = names(&self.columns),
            table = self.table().sql(),
            filter = self.filter.map(|filter| format!("WHERE {}", fragment::expression(filter))).unwrap_or_default(),
        );
        Action::new("digest", &format!("No job loads {}, so only its rows show whether it changed.", self.table()), sql)
    }

    /// Returns how many members `turns` have removed, if their rows cannot be re-pointed.
    pub fn count_lost(&self, turns: Turns) -> Option<Action> {
        let (rows, key) = self.members.as_ref()?;
        let sql = render!(
            "
            SELECT count(*)
              FROM (({changes})
                    EXCEPT
                    SELECT {key} FROM {rows} AS member WHERE ({key}) IN ({changes})) AS lost",
            changes = journal::changes(turns, key, Some(key)),
            key = names(key),
            rows,
        );
        Some(Action::new("count_lost", &format!("Count the members that {} has lost.", self.table()), sql))
    }

    /// Returns the values that end `trail`, each row's as an array of text, and one more than may be read again.
    pub fn trace(&self, trail: &Trail, turns: Turns) -> Action {
        let mut query = journal::changes(turns, &trail.start, Some(&self.columns));
        let mut columns = &trail.start;
        for (table, given, next) in &trail.hops {
            query = render!(
                "
                SELECT {next}
                  FROM {table} AS joined
                 WHERE ({given}) IN (SELECT {columns}
                                       FROM ({query}) AS changed)",
                next = qualified(next.iter().unique_by(|column| &column.name), "joined"),
                table,
                given = qualified(given, "joined"),
                columns = qualified(columns, "changed"),
                query,
            );
            columns = next;
        }
        // A value that the source's column cannot hold matches none of its rows.
        let value = |(theirs, (_, ty)): (&Column, &&(Column, ColumnType))| match theirs.ty == *ty {
            true => format!("{}::text", theirs.of("changed")),
            false => format!("siltline.try_cast({}, NULL::{ty})::text", theirs.of("changed")),
        };
        let sql = render!(
            "
            SELECT DISTINCT ARRAY[{values}]
              FROM ({query}) AS changed
             {filter}
             LIMIT {limit}",
            values = wrapped(columns.iter().zip(&trail.end).map(value)),
            query,
            filter = none_null(columns, "changed").clause(),
            limit = MOST_UNITS + 1,
        );
        Action::new(
            "trace_changes",
            &format!("Find which of the source's rows meet what changed in {}.", self.table()),
            sql,
        )
    }
}

impl Trail<'_> {
    pub fn source_columns(&self) -> Vec<Column> {
        self.end.iter().map(|(column, _)| column.clone()).collect()
    }
}
