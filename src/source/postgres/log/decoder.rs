//! From `pgoutput`'s messages about tables and rows to the intake.

use std::collections::HashMap;
use std::sync::Arc;

use pg_walstream::{ColumnData, ColumnInfo, LogicalReplicationMessage as Message, TupleData};

use crate::error::Result;
use crate::model::inbox::LoggedColumn;
use crate::source::log::{Intake, Value};
use crate::source::postgres::rows::{FIRST_WITH_INFINITE_INTERVALS, Leniency};
use crate::source::session::unexpected;

/// The type, and its array.
const INTERVALS: [u32; 2] = [1186, 1187];

pub struct Decoder {
    tables: HashMap<u32, Table>,
    /// Since the last change. A partition's first is sent as its root's, after a description of both.
    described: Vec<u32>,
    any_bytes: bool,
    lacks_infinite_intervals: bool,
}

struct Table {
    relation: String,
    columns: Arc<[LoggedColumn]>,
    details: Vec<ColumnInfo>,
}

impl Decoder {
    pub fn new(source: Leniency, warehouse_version: u32) -> Self {
        let lacks_infinite_intervals = warehouse_version < FIRST_WITH_INFINITE_INTERVALS;
        Self { tables: HashMap::new(), described: Vec::new(), any_bytes: source.any_bytes, lacks_infinite_intervals }
    }

    /// Says whether the message is a change. The intake drops one outside its transactions.
    pub fn pass(&mut self, message: Message, intake: &mut Intake) -> Result<bool> {
        let (id, old, new) = match &message {
            Message::Relation { relation_id, columns: details, .. } => {
                let logged = |column: &ColumnInfo| LoggedColumn {
                    name: column.name.to_string(),
                    ty: format!("{}/{}", column.type_id, column.type_modifier),
                };
                let (relation, columns) = (relation_id.to_string(), details.iter().map(logged).collect());
                self.tables.insert(*relation_id, Table { relation, columns, details: details.clone() });
                self.described.push(*relation_id);
                return Ok(false);
            }
            Message::Truncate { relation_ids, .. } => {
                self.described.clear();
                relation_ids.iter().for_each(|id| intake.truncate(&id.to_string()));
                return Ok(true);
            }
            Message::Insert { relation_id, tuple } => (relation_id, None, Some(tuple)),
            // With no old row, the identity is as it was.
            Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                (relation_id, old_tuple.as_ref().or(Some(new_tuple)), Some(new_tuple))
            }
            Message::Delete { relation_id, old_tuple, .. } => (relation_id, Some(old_tuple), None),
            _ => return Ok(false),
        };
        let table = self.tables.get(id).ok_or_else(|| unexpected("a change came before its table"))?;
        if old.iter().chain(&new).any(|row| row.column_count() != table.details.len()) {
            return Err(unexpected("a change does not fit its table"));
        }
        for partition in self.described.drain(..).filter(|described| described != id) {
            intake.enter_partition(&table.relation, &partition.to_string());
        }
        let (old, new) = (old.map(|row| self.values(table, row, true)), new.map(|row| self.values(table, row, false)));
        intake.change(&table.relation, &table.columns, old.as_deref(), new.as_deref());
        Ok(true)
    }

    fn values<'a>(&self, table: &Table, row: &'a TupleData, is_old: bool) -> Vec<Value<'a>> {
        let value = |(data, column): (&'a ColumnData, &ColumnInfo)| match data.as_bytes() {
            _ if data.is_unchanged() || (is_old && !column.is_key()) => Value::Unsent,
            _ if data.is_null() => Value::Null,
            text if self.is_flawed(text, column) => Value::Flawed(text),
            text => Value::Text(text),
        };
        row.columns.iter().zip(&table.details).map(value).collect()
    }

    fn is_flawed(&self, text: &[u8], column: &ColumnInfo) -> bool {
        let may_be_infinite = self.lacks_infinite_intervals && INTERVALS.contains(&column.type_id);
        (self.any_bytes && str::from_utf8(text).is_err())
            || (may_be_infinite && text.windows(8).any(|word| word == b"infinity"))
    }
}
