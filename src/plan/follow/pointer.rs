//! What a target keeps of each lookup, and so what can be re-pointed where it lies.

use super::flow::{Flow, Link};
use itertools::Itertools;

use crate::error::Result;
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::design::Design;
use crate::plan::target::{Field, Table};
use crate::plan::transform::Dimension;
use crate::spec::Bookkeeping::{Key, ValidFrom, Version};
use crate::spec::{Lookup, Rows, Step, Strategy};
use crate::sql::find_name;

pub struct Pointer<'a> {
    /// The step's place.
    pub at: usize,
    pub lookup: &'a Lookup,
    pub dimension: &'a Dimension,
    /// The dimension's columns whose changes matter.
    pub telling: Vec<Column>,
    /// Where the target holds the surrogate key.
    pub key: Option<&'a Field>,
    /// The columns to rewrite, each with the dimension's that it takes.
    pub written: Vec<(&'a Field, &'a Column)>,
    /// If the target holds all that the lookup goes by. Otherwise only a row that is read again can be re-pointed.
    pub own: Option<OwnColumns<'a>>,
    /// A row keeps its key for as long as that is a member's.
    pub is_sticky: bool,
    /// Re-pointing does all that reading the rows again would.
    pub suffices: bool,
}

pub struct OwnColumns<'a> {
    pub matched: Vec<(&'a Field, &'a Column)>,
    pub date: Option<&'a Field>,
}

impl<'a> OwnColumns<'a> {
    pub fn fields(&self) -> impl Iterator<Item = &'a Field> {
        self.matched.iter().map(|(field, _)| *field).chain(self.date)
    }
}

/// What tells the versions of a key apart.
pub fn version_column(table: &Table) -> Option<&Column> {
    [Key, ValidFrom, Version].into_iter().find_map(|book| table.book(book)).filter(|_| table.is_versioned())
}

pub fn pointers(design: &Design) -> Result<Vec<Pointer<'_>>> {
    if design.context.dimensions.is_empty() {
        return Ok(Vec::new());
    }
    let flow = Flow::of(design)?;
    Ok((0..design.job.transform.len()).filter_map(|at| Pointer::new(&flow, at)).collect())
}

impl<'a> Pointer<'a> {
    pub(super) fn new(flow: &Flow<'a>, at: usize) -> Option<Self> {
        let (design, strategy) = (flow.design, flow.design.job.target.strategy);
        let Step::Lookup(lookup) = &design.job.transform[at] else { return None };
        let (dimension, link) = (&design.context.dimensions[&at], flow.link(at)?);
        let key = flow.field(&link.made[0].0);
        let stored: Vec<_> = link.made.iter().filter_map(|(ours, theirs)| Some((flow.field(ours)?, *theirs))).collect();
        let own = own_columns(flow, &link, &stored);

        let is_key = |field: &Field| key.is_some_and(|key| key.column == field.column);
        let is_sticky =
            (strategy == Strategy::Append && link.date.is_none()) || key.is_some_and(|key| key.role == Role::Fixed);
        // What an undated lookup took is history there, which only a new version may change.
        let takes_history = matches!(strategy, Strategy::Scd2 | Strategy::Scd3) && link.date.is_none();
        let is_written = |(field, _): &(&Field, _)| match field.role {
            _ if is_sticky && key.is_none() => false,
            Role::Key => own.is_some(),
            Role::Fixed if !is_key(field) => false,
            _ if own.is_some() => is_key(field) || !takes_history,
            // The comparison with what was read sees to the others.
            role if strategy == Strategy::Scd2 => {
                role == Role::Carried && can_write(design) && (is_key(field) || !takes_history)
            }
            role => matches!(role, Role::Carried | Role::Fixed) && strategy != Strategy::Replace,
        };
        let written: Vec<_> = stored.iter().copied().filter(is_written).collect();

        // A carried column may be behind the source's.
        let is_exact = |own: &OwnColumns| {
            matches!(strategy, Strategy::Append | Strategy::Replace)
                || own.fields().all(|field| field.role != Role::Carried)
        };
        let is_left = |stored: &(&Field, _)| is_written(stored) || is_sticky || stored.0.role == Role::Fixed;
        let is_moot = stored.is_empty() || (is_sticky && key.is_none());
        let suffices =
            !flow.is_used(at) && (is_moot || own.as_ref().is_some_and(is_exact) && stored.iter().all(is_left));
        Some(Self {
            at,
            lookup,
            dimension,
            telling: flow.telling_columns(at, &link),
            key,
            written,
            own,
            is_sticky,
            suffices,
        })
    }

    /// Whether re-pointing a row may change its key.
    pub fn is_in_key(&self) -> bool {
        self.written.iter().any(|(field, _)| field.role == Role::Key)
    }
}

fn own_columns<'a>(flow: &Flow<'a>, link: &Link<'a>, stored: &[(&Field, &Column)]) -> Option<OwnColumns<'a>> {
    let (table, matched) = (&flow.design.fit.table, link.matched.iter());
    let own = OwnColumns {
        matched: matched.map(|(ours, theirs)| Some((flow.field(ours)?, *theirs))).collect::<Option<_>>()?,
        date: match &link.date {
            Some(date) => Some(flow.field(date)?),
            None => None,
        },
    };
    let is_faithful = |field: &Field| {
        field.role != Role::Fixed && (field.given.ty == field.column.ty || field.given.ty.widens_to(&field.column.ty))
    };
    // All versions of a key must agree in an overwritten column, and partitions are made only for rows that are read.
    let cut =
        table.spec.partition.as_ref().and_then(|by| find_name(&by.column, &table.fields, |field| &field.column.name));
    let is_bound = |(field, _): &(&Field, _)| match field.role {
        Role::Key if table.spec.strategy != Strategy::Append => true,
        Role::Overwritten if table.is_versioned() => true,
        role => role != Role::Fixed && cut.is_some_and(|cut| cut.column == field.column),
    };
    // An erased column no longer says what was matched, and must not be taken again.
    let erased = table.own_erasures().filter_map(|erasure| erasure.extent.places(&flow.design.fit.layout)).flatten();
    let erased = erased.map(|at| &table.fields[at].column).collect_vec();
    let is_erased =
        own.fields().chain(stored.iter().map(|(field, _)| *field)).any(|field| erased.contains(&&field.column));
    (can_write(flow.design) && !stored.iter().any(is_bound) && own.fields().all(is_faithful) && !is_erased)
        .then_some(own)
}

/// Events are remembered with their values, and a version must be told from its key's others.
fn can_write(design: &Design) -> bool {
    let table = &design.fit.table;
    design.job.source.rows == Rows::State && (!table.is_versioned() || version_column(table).is_some())
}
