//! Passing the events of a committed group on to the intake.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::catalog::{Catalog, Question};
use super::cursor::Cursor;
use super::event::{Change, Event, Kind, THREAD_SPECIFIC};
use super::image::{Cell, Decoder, Field, Scratch, cut, fields};
use super::statement::Statement;
use crate::source::log::Intake;

const REDEFINED: &str = "the table, or one that cascades to it, was altered, renamed or replaced";
const BY_STATEMENT: &str = "a change was logged as a statement, not as rows";
const NAMELESS: &str = "a change was logged without `binlog_row_metadata = FULL`";
const INCOMPLETE: &str = "a change was logged without `binlog_row_image = FULL`";
const PARTIAL: &str = "a change was logged with `binlog_row_value_options = PARTIAL_JSON`";
const CASCADED: &str = "a foreign key may have cascaded to the table, which the binary log does not show";
const UNREADABLE: &str = "the binary log has rows of the table that siltline cannot read";

/// A table as a table map describes it.
struct Table {
    relation: String,
    description: Vec<u8>,
    fields: Option<Vec<Field>>,
    /// If a job reads it. Otherwise it is an ancestor of such a table.
    decoder: Option<Result<Decoder, &'static str>>,
}

#[derive(Default)]
pub struct Replay {
    by_relation: HashMap<String, Arc<Table>>,
    /// Of the present group, as are the relations that have been interrupted.
    by_id: HashMap<u64, Arc<Table>>,
    interrupted: HashSet<String>,
    scratch: [Scratch; 2],
    /// The catalog has forgotten the ancestors of some relation.
    pub has_redefined: bool,
}

impl Replay {
    pub fn begin(&mut self) {
        self.by_id.clear();
        self.interrupted.clear();
    }

    /// Other tables are read now, or other columns.
    pub fn forget_tables(&mut self) {
        self.by_relation.clear();
    }

    fn interrupt(&mut self, intake: &mut Intake, relation: &str, why: &str) {
        if !self.interrupted.contains(relation) {
            self.interrupted.insert(relation.to_owned());
            intake.interrupt(relation, why);
        }
    }

    pub fn interrupt_all(&mut self, intake: &mut Intake, why: &str) {
        for relation in intake.relations().map(str::to_owned).collect_vec() {
            self.interrupt(intake, &relation, why);
        }
    }

    /// With a question, the event is to be passed again once that is answered.
    pub fn pass(&mut self, event: &Event, catalog: &mut Catalog, intake: &mut Intake) -> Result<(), Question> {
        match event.kind() {
            Kind::TableMap => return self.map(event, catalog, intake),
            Kind::Rows(change) => match event.table_id().and_then(|id| self.by_id.get(&id)).cloned() {
                Some(table) => self.rows((event, change), &table, catalog, intake),
                None => self.interrupt_all(intake, UNREADABLE),
            },
            Kind::Query => self.statement(event, catalog, intake),
            _ => self.interrupt_all(intake, BY_STATEMENT),
        }
        Ok(())
    }

    fn statement(&mut self, event: &Event, catalog: &mut Catalog, intake: &mut Intake) {
        let Some((database, sql)) = event.query() else { return };
        let (naming, text) = (catalog.naming, String::from_utf8_lossy(&sql));
        let known = || intake.relations().chain(catalog.ancestors());
        let mut touched = match Statement::parse(&database, &text) {
            // A temporary table may hide the one of its name.
            Statement::Truncate(table) if event.flags & THREAD_SPECIFIC != 0 => vec![naming.relation(&table)],
            Statement::Truncate(table) if str::from_utf8(&sql).is_ok() => {
                return intake.truncate(&naming.relation(&table));
            }
            Statement::Truncate(table) | Statement::BeginWith(table) => vec![naming.relation(&table)],
            Statement::Define(tables) => tables.iter().map(|table| naming.relation(table)).collect(),
            Statement::DropDatabase(name) => known().filter(|it| naming.is_in(it, &name)).map(str::to_owned).collect(),
            _ => return self.interrupt_all(intake, BY_STATEMENT),
        };
        // It is in its client's character set, so any name beyond ASCII may be among its words.
        if str::from_utf8(&sql).is_err() {
            touched.extend(known().filter(|relation| !relation.is_ascii()).map(str::to_owned));
        }
        let descendants = touched.iter().flat_map(|relation| catalog.descendants(relation));
        for relation in descendants.map(|(descendant, _)| descendant).chain(&touched).cloned().collect_vec() {
            self.interrupt(intake, &relation, REDEFINED);
            self.by_relation.remove(&relation);
            catalog.forget(&relation);
            self.has_redefined = true;
        }
    }

    fn map(&mut self, event: &Event, catalog: &mut Catalog, intake: &Intake) -> Result<(), Question> {
        let Some((id, (name, description))) = event.table_id().zip(event.table()) else { return Ok(()) };
        let relation = catalog.naming.relation(&name);
        if let Some(table) = self.by_relation.get(&relation).filter(|table| table.description == description) {
            self.by_id.insert(id, table.clone());
            return Ok(());
        }
        let fields = fields(description, catalog.flavour());
        let decoder = match &fields {
            _ if !intake.reads(&relation) => None,
            None => Some(Err(UNREADABLE)),
            Some(fields) if fields.iter().any(|field| field.name.is_none()) => Some(Err(NAMELESS)),
            Some(fields) => {
                if let Some(name) = fields.iter().find_map(|field| catalog.charsets.unlearnt(field.collation?)) {
                    return Err(Question::Charset(name.to_owned()));
                }
                let known = catalog.columns.take().ok_or_else(|| Question::Columns(relation.clone()))?;
                Some(Decoder::new(fields, &known, &catalog.charsets).ok_or(UNREADABLE))
            }
        };
        let table = Arc::new(Table { relation: relation.clone(), description: description.to_vec(), fields, decoder });
        self.by_relation.insert(relation, table.clone());
        self.by_id.insert(id, table);
        Ok(())
    }

    fn rows(&mut self, (event, change): (&Event, Change), table: &Table, catalog: &Catalog, intake: &mut Intake) {
        for (descendant, watch) in catalog.descendants(&table.relation) {
            let may_cascade = match change {
                Change::Insert => false,
                Change::Delete => watch.deletes,
                _ if watch.columns.is_empty() || self.interrupted.contains(descendant) => false,
                _ => change == Change::PartialUpdate || keeps(event, table, &watch.columns).is_none(),
            };
            if may_cascade {
                self.interrupt(intake, descendant, CASCADED);
            }
        }
        let outcome = match &table.decoder {
            None => Ok(()),
            Some(Err(why)) => Err(*why),
            Some(Ok(_)) if change == Change::PartialUpdate => Err(PARTIAL),
            Some(Ok(decoder)) => self.changes((event, change), table, decoder, intake),
        };
        if let Err(why) = outcome {
            self.interrupt(intake, &table.relation, why);
        }
    }

    fn changes(
        &mut self,
        (event, change): (&Event, Change),
        table: &Table,
        decoder: &Decoder,
        intake: &mut Intake,
    ) -> Result<(), &'static str> {
        let (rows, fields) = event.rows().zip(table.fields.as_ref()).ok_or(UNREADABLE)?;
        if !rows.present.iter().all(|present| decoder.is_covered_by(present)) {
            return Err(INCOMPLETE);
        }
        let (mut images, mut cells) = (Cursor(&rows.images), Vec::new());
        let [first, second] = &mut self.scratch;
        while !images.0.is_empty() {
            cut(fields, (rows.width, rows.present[0]), &mut images, &mut cells).ok_or(UNREADABLE)?;
            let image = decoder.decode(&cells, first).ok_or(UNREADABLE)?;
            let (old, new) = match change {
                Change::Insert => (None, Some(image)),
                Change::Delete => (Some(image), None),
                _ => {
                    cut(fields, (rows.width, rows.present[1]), &mut images, &mut cells).ok_or(UNREADABLE)?;
                    (Some(image), Some(decoder.decode(&cells, second).ok_or(UNREADABLE)?))
                }
            };
            intake.change(&table.relation, &decoder.columns, old.as_deref(), new.as_deref());
        }
        Ok(())
    }
}

/// `Some` if these updates are known to leave all of `columns` as they were.
fn keeps(event: &Event, table: &Table, columns: &[String]) -> Option<()> {
    let (rows, fields) = event.rows().zip(table.fields.as_ref())?;
    let place = |column: &String| {
        fields.iter().position(|field| field.name.as_ref().is_some_and(|name| name.to_lowercase() == *column))
    };
    let places: Vec<_> = columns.iter().map(place).collect::<Option<_>>()?;
    let (mut images, mut old, mut new) = (Cursor(&rows.images), Vec::new(), Vec::new());
    while !images.0.is_empty() {
        cut(fields, (rows.width, rows.present[0]), &mut images, &mut old)?;
        cut(fields, (rows.width, rows.present[1]), &mut images, &mut new)?;
        places.iter().all(|place| new[*place] == Cell::Absent || new[*place] == old[*place]).then_some(())?;
    }
    Some(())
}
