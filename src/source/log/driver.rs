//! What each kind of database implements.
//!
//! A *place* is a number that rises along the log. A transaction lies before a place if the place that it began with does.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::intake::Intake;
use crate::error::Result;
use crate::model::answers::Need;
use crate::model::inbox::LoggedColumn;
use crate::model::shape::Shape;
use crate::spec::Connection;
use crate::sql::Predicate;

/// One connection of one warehouse, as its source knows it.
#[derive(Clone)]
pub struct Site {
    /// Of the slot and the publication. It needs no quotes.
    pub name: String,
    pub unbounded_wal: bool,
}

impl Site {
    /// `identity` tells the connection from every other, in any warehouse.
    pub fn new(identity: &str, connection: Option<&Connection>) -> Self {
        let name = format!("siltline_{}", hex::encode(&Sha256::digest(identity)[..8]));
        Self { name, unbounded_wal: connection.is_some_and(|connection| connection.unbounded_wal) }
    }
}

#[async_trait]
pub trait Log {
    /// What the server or the login lacks.
    async fn needs(&mut self, site: &Site) -> Result<Vec<Need>>;

    /// How the log sees a table. One that it cannot follow is `invalid_job`. It is asked within a snapshot.
    async fn survey(&mut self, site: &Site, table: &Shape) -> Result<Survey>;

    /// Does what the survey's `script` would.
    async fn publish(&mut self, site: &Site, table: &Shape) -> Result<()>;

    /// Undoes that for these relations. If the stream has no other, and is closed, all that it had in the source goes.
    async fn withdraw(&mut self, site: &Site, relations: &[&str], is_last: bool) -> Result<()>;

    /// Takes out of the stream any table whose being there now fails the application's writes.
    async fn relieve(&mut self, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// A place such that a snapshot taken from now on shows every transaction before it, but for those of
    /// [`Horizon::is_unseen`].
    async fn settled(&mut self) -> Result<u64>;

    /// It is asked within a snapshot.
    async fn horizon(&mut self) -> Result<Horizon>;

    /// How much log the source must keep for a stream that has come to `place`.
    async fn retained_bytes(&mut self, site: &Site, place: u64) -> Result<Option<i64>>;

    /// Opens the stream, on a connection of its own. It calls [`Intake::join`] before it passes on any change.
    async fn stream(&mut self, site: &Site, resumption: Resumption) -> Result<Box<dyn Stream>>;
}

#[derive(Default)]
pub struct Survey {
    /// What the stream calls the table.
    pub relation: String,
    /// The columns that the log has, in order, as the stream would describe them.
    pub columns: Vec<LoggedColumn>,
    /// The columns that it gives of a row before a change. `None` is all.
    pub identity: Option<Vec<String>>,
    /// The unique keys that may be broken for a moment within a transaction.
    pub deferrable: Vec<String>,
    /// Generated columns that the log lacks, each with an expression that any PostgreSQL server takes, if there is one.
    pub computed: BTreeMap<String, Option<String>>,
    /// How many decimals the server's `money` has.
    pub money_scale: u32,
    /// What would bring the table into the log, if that is still to be done.
    pub script: Option<String>,
    /// Whether the login could run that.
    pub may_publish: bool,
    /// See `InboxMark`.
    pub stamp: String,
    pub parts: BTreeMap<String, String>,
    /// The table may change with no trace in the log.
    pub is_blind: bool,
}

pub struct Horizon {
    /// As the stream gives it to [`Intake::join`].
    pub life: String,
    /// The snapshot shows no transaction from here on. A stream gets here even if the source stays idle.
    pub end: u64,
    /// That the snapshot does not show the transaction `xid` of the inbox, where those have ids.
    pub is_unseen: Predicate,
}

/// Where a stream left off.
pub struct Resumption {
    pub place: u64,
    /// `None` if it has never been open.
    pub bookmark: Option<Value>,
    /// As `server_version_num` gives it. An older server cannot hold every value of a newer one.
    pub warehouse_version: u32,
}

#[async_trait]
pub trait Stream: Send {
    /// Waits until the source says something, and passes on what has arrived, in a bounded amount. A source that is alive
    /// says something soon after each `confirm`. Dropping the future loses nothing.
    async fn receive(&mut self, intake: &mut Intake) -> Result<()>;

    /// What it takes, beside its place, to resume after the last commit that was passed on.
    fn bookmark(&self) -> Value;

    /// Lets the source forget its log before `place`, if there is one. `asks` for a sign of life.
    async fn confirm(&mut self, place: Option<u64>, asks: bool) -> Result<()>;

    async fn close(self: Box<Self>);
}
