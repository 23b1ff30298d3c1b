//! The source's own witness of each position that it has handed out.
//!
//! A snapshot proves nothing by itself: a server that crashes or is restored issues the same transaction ids again.
//! So a position is written to the source, and flushed, before it can become a checkpoint. That makes all that the
//! snapshot saw durable, and a source that does not know a checkpoint has been restored.

use chrono::{DateTime, Utc};

use super::installation::SCHEMA;
use super::readers::Registration;
use crate::error::Result;
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::Visibility;
use crate::source::session::{field, passing};
use crate::sql::literal;

/// A reader's latest position. It is a second row in `readers`, under `CHANGES@HISTORY`.
pub struct Offer {
    /// Names a line of positions that follow one another. A restore starts another.
    pub history: String,
    pub position: Visibility,
}

impl Offer {
    pub async fn of(link: &mut Link, reader: &Registration<'_>) -> Result<Option<Self>> {
        let sql = format!("SELECT split_part(changes, '@', 2), read_to FROM {SCHEMA}.readers WHERE {}", any_of(reader));
        let offer = |row| Ok(Self { history: field(&row, 0)?, position: field(&row, 1)? });
        link.run(&sql).await?.pop().map(offer).transpose()
    }

    pub fn vouches_for(&self, history: &str, position: &Visibility) -> bool {
        self.history == history && position.precedes(&self.position)
    }

    /// The condition that this is still the reader's latest.
    pub fn stands(&self, reader: &Registration) -> String {
        format!(
            "EXISTS (SELECT FROM {SCHEMA}.readers AS offer WHERE offer.changes = {} AND offer.reader = {} AND offer.read_to::text = '{}')",
            self.key(reader),
            literal(reader.reader),
            self.position
        )
    }

    /// Records this, unless that is done. `last` is the position that it follows in its history, if any.
    /// Behind a pooler, the link may have outlived the server that it read at `read_at`.
    pub async fn make(
        &self,
        link: &mut Link,
        reader: &Registration<'_>,
        last: Option<&str>,
        read_at: DateTime<Utc>,
    ) -> Result<()> {
        let (key, name, position) = (self.key(reader), literal(reader.reader), &self.position);
        let is_same_server = format!(
            "pg_postmaster_start_time() NOT BETWEEN '{}' AND clock_timestamp()
             AND pg_snapshot_xmax('{position}') <= pg_snapshot_xmax(pg_current_snapshot())",
            read_at.to_rfc3339()
        );
        let write = match last {
            Some(last) => format!(
                "UPDATE {SCHEMA}.readers SET read_to = '{position}', seen_at = now()
                  WHERE changes = {key} AND reader = {name} AND read_to::text = {} AND {is_same_server}",
                literal(last)
            ),
            None => format!(
                "DELETE FROM {SCHEMA}.readers WHERE {} AND changes <> {key};
                 INSERT INTO {SCHEMA}.readers (changes, reader, read_to, retain)
                 SELECT {key}, {name}, '{position}', '0' WHERE {is_same_server} ON CONFLICT DO NOTHING",
                any_of(reader)
            ),
        };
        let stands = self.stands(reader);
        let sql =
            format!("BEGIN READ WRITE; SET LOCAL synchronous_commit = local; {write}; SELECT WHERE {stands}; COMMIT");
        match link.run(&sql).await?.is_empty() {
            true => Err(passing("the source's record of the job changed as it was read")),
            false => Ok(()),
        }
    }

    fn key(&self, reader: &Registration) -> String {
        literal(&format!("{}@{}", reader.changes, self.history))
    }
}

fn any_of(reader: &Registration) -> String {
    format!(
        "starts_with(changes, {}) AND reader = {}",
        literal(&format!("{}@", reader.changes)),
        literal(reader.reader)
    )
}
