//! A group of events: a transaction, or one statement. The log has some that were rolled back, wholly or in part, some
//! that are only prepared, and after a crash one that never ends. So nothing is passed on before a group's end.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};

use super::event::{Event, Kind};
use super::spool::Spool;
use super::statement::Statement;
use crate::error::Result;
use crate::sql::TableName;

pub const UNTOLD: &str = "the binary log has an incident, or an event that siltline cannot read";

pub struct Group {
    pub at: DateTime<Utc>,
    /// The events that may concern a captured table.
    pub spool: Spool,
    /// Why any table may have changed in a way that those do not tell.
    pub doubt: Option<&'static str>,
    /// It does not end with its first statement.
    is_transaction: bool,
    /// The ids of the tables whose rows are wanted.
    wanted: HashSet<u64>,
    savepoints: HashMap<String, u64>,
    xa_id: String,
}

pub enum End {
    Committed,
    RolledBack,
    /// Each with the id of an XA transaction. Its rows are logged as it is prepared, and its fate in a later group.
    Prepared(String),
    XaCommitted(String),
    XaRolledBack(String),
}

impl Group {
    pub fn new(first: &Event) -> Self {
        Self {
            at: first.time(),
            spool: Spool::new(),
            doubt: None,
            is_transaction: first.begins_transaction(),
            wanted: HashSet::new(),
            savepoints: HashMap::new(),
            xa_id: String::new(),
        }
    }

    /// Says how the group has ended, if it has.
    pub fn add(&mut self, event: &Event, is_wanted: impl Fn(&TableName) -> bool) -> Result<Option<End>> {
        match event.kind() {
            Kind::Xid => return Ok(Some(End::Committed)),
            Kind::XaPrepare if event.body.first() == Some(&1) => return Ok(Some(End::Committed)),
            Kind::XaPrepare => return Ok(Some(End::Prepared(std::mem::take(&mut self.xa_id)))),
            Kind::Query => return self.add_statement(event),
            Kind::Load => self.spool.push(event)?,
            Kind::TableMap => match event.table_id().zip(event.table()) {
                Some((id, (table, _))) if is_wanted(&table) => {
                    self.wanted.insert(id);
                    self.spool.push(event)?;
                }
                Some((id, _)) => drop(self.wanted.remove(&id)),
                None => self.doubt = Some(UNTOLD),
            },
            Kind::Rows(_) if event.table_id().is_some_and(|id| self.wanted.contains(&id)) => self.spool.push(event)?,
            Kind::Unknown => {
                self.doubt = Some(UNTOLD);
                return Ok((!self.is_transaction).then_some(End::Committed));
            }
            _ => {}
        }
        Ok(None)
    }

    fn add_statement(&mut self, event: &Event) -> Result<Option<End>> {
        match event.query().map(|(database, sql)| Statement::parse(&database, &String::from_utf8_lossy(&sql))) {
            None => self.doubt = Some(UNTOLD),
            Some(Statement::Begin) => self.is_transaction = true,
            Some(Statement::Commit) => return Ok(Some(End::Committed)),
            Some(Statement::Rollback) => return Ok(Some(End::RolledBack)),
            Some(Statement::XaCommit(id)) => return Ok(Some(End::XaCommitted(id))),
            Some(Statement::XaRollback(id)) => return Ok(Some(End::XaRolledBack(id))),
            Some(Statement::XaEnd(id)) => self.xa_id = id,
            Some(Statement::Savepoint(name)) => drop(self.savepoints.insert(name, self.spool.length())),
            Some(Statement::RollbackTo(name)) => {
                // A savepoint that was set before the first change may not be logged.
                let length = self.savepoints.get(&name).copied().filter(|length| *length <= self.spool.length());
                if length.is_none() && self.spool.length() > 0 {
                    self.doubt = Some("a transaction went back to a savepoint that the binary log lacks");
                }
                self.spool.truncate(length.unwrap_or(0))?;
            }
            Some(Statement::Harmless) => {}
            Some(statement) => {
                self.is_transaction |= matches!(statement, Statement::BeginWith(_));
                self.spool.push(event)?;
            }
        }
        Ok((!self.is_transaction).then_some(End::Committed))
    }
}
