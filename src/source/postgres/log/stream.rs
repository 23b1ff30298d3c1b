//! The stream from a slot: where it may take up, and how far it has come.

use std::time::Duration;

use async_trait::async_trait;
use bytes::{BufMut, Bytes};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use pg_walstream::{LogicalReplicationMessage as Message, LogicalReplicationParser, parse_keepalive_message};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::decoder::Decoder;
use super::slot;
use crate::error::{Error, Result};
use crate::source::log::{Intake, Resumption, Site, Stream};
use crate::source::postgres::link::{APPLICATION, Link, SETTINGS};
use crate::source::postgres::server::Identity;
use crate::source::postgres::snapshot::is_true;
use crate::source::session::{connected, field, only, passing, unexpected};
use crate::sql::literal;
use crate::sql::uptime::STARTED;
use crate::wire::postgres::Endpoint;
use crate::wire::walsender::{Fault, Walsender};

const SLOT_LOST: &str = "the replication slot was lost";
const RESTORED: &str = "the source database was restored, replaced or failed over";
const OVERTAKEN: &str = "the replication slot is past what the warehouse holds, which may have been restored";

/// After these the slot can never go on: its log or its publication is gone, or a value has no UTF-8.
const DEAD_ENDS: [&str; 4] = ["42704", "58P01", "22P05", "22021"];
/// Between two reads that bring little. Waking for each message would cost both ends more than the message does.
const BREATH: Duration = Duration::from_millis(1);
const MICROS_TO_2000: i64 = 946_684_800_000_000;
/// Before a message of `pgoutput`: a letter, two places and a time.
const PREAMBLE: usize = 25;

/// Stored as JSON: a new field needs a default.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bookmark {
    server: String,
    life: String,
    /// The place and the time of the last transaction that changed a published table.
    witness: Option<(u64, i64)>,
}

enum Standing {
    /// It is about to join the log, perhaps after a gap.
    Joining(Option<&'static str>),
    /// The server has been restarted, and may have been restored. So what the slot still has is read again, and must
    /// end with the witness, if that is among it.
    Proving {
        expected: Option<(u64, i64)>,
        seen: Option<(u64, i64)>,
    },
    Following,
}

pub struct SlotStream {
    sender: Walsender,
    parser: LogicalReplicationParser,
    decoder: Decoder,
    standing: Standing,
    start: u64,
    bookmark: Bookmark,
    /// The open transaction, and whether it has changed anything.
    open: Option<((u64, i64), bool)>,
    next_read: Instant,
    /// The stream's first data may come with the reply that starts it.
    has_unread: bool,
    /// What has ended the stream, once all that came before it is passed on.
    fault: Option<Fault>,
    endpoint: Endpoint,
    site: Site,
}

pub fn life(identity: &Identity, started: &str) -> String {
    format!("{} {started}", identity.name)
}

pub async fn open(link: &mut Link, identity: &Identity, site: &Site, resumption: Resumption) -> Result<SlotStream> {
    let name = &site.name;
    let sql = format!(
        "SELECT {STARTED}, pg_current_wal_flush_lsn() - '0/0', EXISTS (SELECT FROM pg_publication WHERE pubname = '{name}')"
    );
    let row = only(link.run(&sql).await?)?;
    let (life, flushed, is_published) =
        (life(identity, &field::<String>(&row, 0)?), field::<u64>(&row, 1)?, is_true(&row, 2));
    let found = slot::find(link, site).await?;
    if found.as_ref().is_some_and(|slot| slot.is_active) {
        return Err(passing(format!("the replication slot {name} is in use"))
            .hint("A daemon that has frozen lets go within 15 s. A copy of this warehouse must not run beside it."));
    }
    let confirmed = found.filter(|slot| !slot.is_lost && is_published).and_then(|slot| slot.confirmed);
    if confirmed.is_none() {
        slot::drop(link, site).await?;
    }
    if !is_published {
        return Err(passing(format!("the publication {name} does not exist")).hint("Run one of the connection's jobs."));
    }

    let mut sender = connected(async { Ok(Walsender::connect(&link.endpoint, APPLICATION).await?) }).await?;
    let own = [("TimeZone", "UTC"), ("lc_monetary", "C"), ("wal_sender_timeout", "15s")];
    let as_stored = identity.leniency.any_bytes.then_some(("client_encoding", "SQL_ASCII"));
    let settings = SETTINGS.into_iter().chain(own).chain(as_stored);
    sender.command(&settings.map(|(name, value)| format!("SET {name} = {}", literal(value))).join("; ")).await?;

    let earlier: Bookmark = resumption.bookmark.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default();
    let (place, is_same) = (resumption.place, earlier.server == identity.name && resumption.place <= flushed);
    let (start, standing) = match confirmed {
        None => (create(&mut sender, name).await?, Standing::Joining(Some(if is_same { SLOT_LOST } else { RESTORED }))),
        Some(confirmed) if !is_same => (confirmed, Standing::Joining(Some(RESTORED))),
        Some(confirmed) if confirmed > place => (confirmed, Standing::Joining(Some(OVERTAKEN))),
        Some(confirmed) if earlier.life != life && confirmed < place => {
            let expected = earlier.witness.filter(|(place, _)| *place >= confirmed);
            (place, Standing::Proving { expected, seen: None })
        }
        Some(_) => (place, Standing::Joining(None)),
    };
    let from = if matches!(standing, Standing::Proving { .. }) { 0 } else { start };
    let (high, low) = (from >> 32, from as u32);
    let options = format!("proto_version '1', publication_names '{name}'");
    sender.command(&format!("START_REPLICATION SLOT {name} LOGICAL {high:X}/{low:X} ({options})")).await?;
    let witness = earlier.witness.filter(|_| !matches!(standing, Standing::Joining(Some(_))));
    Ok(SlotStream {
        sender,
        parser: LogicalReplicationParser::with_protocol_version(1),
        decoder: Decoder::new(identity.leniency, resumption.warehouse_version),
        standing,
        start,
        bookmark: Bookmark { server: identity.name.clone(), life, witness },
        open: None,
        next_read: Instant::now(),
        has_unread: true,
        fault: None,
        endpoint: link.endpoint.clone(),
        site: site.clone(),
    })
}

/// It waits for the server's open transactions, and holds none of them up.
async fn create(sender: &mut Walsender, name: &str) -> Result<u64> {
    let fields = sender.command(&format!("CREATE_REPLICATION_SLOT {name} LOGICAL pgoutput NOEXPORT_SNAPSHOT")).await?;
    fields.get(1).and_then(|place| pg_walstream::parse_lsn(place).ok()).ok_or_else(|| unexpected("the slot's position"))
}

fn instant(micros: i64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_micros(micros + MICROS_TO_2000).ok_or_else(|| unexpected("a time is out of range"))
}

impl SlotStream {
    /// Whether the stream follows the log, once it has come to `place`.
    fn follows_at(&mut self, place: u64, intake: &mut Intake) -> bool {
        let lost = match self.standing {
            Standing::Following => return true,
            Standing::Proving { .. } if place < self.start => return false,
            Standing::Proving { expected, seen } => (expected != seen).then_some(RESTORED),
            Standing::Joining(lost) => lost,
        };
        intake.join(&self.bookmark.life, self.start, lost);
        self.standing = Standing::Following;
        true
    }

    fn pass(&mut self, mut data: Bytes, intake: &mut Intake) -> Result<()> {
        let garbled = |_| unexpected("a message of the replication stream");
        if data.first() != Some(&b'w') || data.len() < PREAMBLE {
            let alive = parse_keepalive_message(&data).map_err(garbled)?;
            intake.is_awaited |= alive.reply_requested;
            if self.open.is_none() && self.follows_at(alive.wal_end, intake) {
                intake.reach(alive.wal_end, None);
            }
            return Ok(());
        }
        match self.parser.parse_wal_message_bytes(data.split_off(PREAMBLE)).map_err(garbled)?.message {
            Message::Begin { final_lsn, timestamp, xid } => {
                self.open = Some(((final_lsn, timestamp), false));
                if self.follows_at(final_lsn, intake) {
                    intake.begin(final_lsn, Some(xid), instant(timestamp)?);
                }
            }
            Message::Commit { end_lsn, timestamp, .. } => {
                let witness = self.open.take().filter(|(_, has_changes)| *has_changes).map(|(witness, _)| witness);
                if let Standing::Proving { seen, .. } = &mut self.standing {
                    *seen = witness.or(*seen);
                } else {
                    self.bookmark.witness = witness.or(self.bookmark.witness);
                    intake.reach(end_lsn, Some(instant(timestamp)?));
                }
            }
            message => {
                let is_change = self.decoder.pass(message, intake)?;
                self.open.iter_mut().for_each(|(_, has_changes)| *has_changes |= is_change);
            }
        }
        Ok(())
    }

    async fn blame(&mut self, fault: Fault) -> Error {
        if !matches!(&fault, Fault::Refused { state, .. } if DEAD_ENDS.contains(&&**state)) {
            return fault.into();
        }
        let dropped = async { slot::drop(&mut Link::connect(&self.endpoint).await?, &self.site).await };
        dropped.await.err().unwrap_or(Error { passing: true, ..fault.into() })
    }
}

#[async_trait]
impl Stream for SlotStream {
    async fn receive(&mut self, intake: &mut Intake) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(self.blame(fault.clone()).await);
        }
        if !std::mem::take(&mut self.has_unread) {
            if Instant::now() < self.next_read {
                sleep_until(self.next_read).await;
            }
            let is_flood = self.sender.fill().await?;
            self.next_read = Instant::now() + if is_flood { Duration::ZERO } else { BREATH };
        }
        self.follows_at(0, intake);
        loop {
            match self.sender.data() {
                Ok(Some(data)) => self.pass(data, intake)?,
                Ok(None) => return Ok(()),
                Err(fault) => {
                    self.fault = Some(fault);
                    return Ok(());
                }
            }
        }
    }

    fn bookmark(&self) -> Value {
        json!(self.bookmark)
    }

    async fn confirm(&mut self, place: Option<u64>, asks: bool) -> Result<()> {
        let mut status = vec![b'r'];
        // Written, flushed and applied. The server passes over a zero.
        (0..3).for_each(|_| status.put_u64(place.unwrap_or(0)));
        status.put_i64(Utc::now().timestamp_micros() - MICROS_TO_2000);
        status.put_u8(asks.into());
        // If the server has hung up, its reason is still to be read.
        self.sender.reply(&status).await.ok();
        Ok(())
    }

    async fn close(self: Box<Self>) {
        self.sender.close().await;
    }
}
