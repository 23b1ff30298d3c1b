//! The stream from a dump: which groups of events count, and how far it has come.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::catalog::{Catalog, Question};
use super::event::{Event, HEADER, Kind};
use super::group::{End, Group};
use super::place;
use super::reader::Reader;
use super::replay::Replay;
use super::resume::{self, Bookmark, Start};
use crate::error::{Error, Result};
use crate::source::log::{Intake, Resumption, Site, Stream};
use crate::source::mysql::link::Link;
use crate::source::mysql::server::Identity;
use crate::source::session::passing;
use crate::wire::dump::Fault;
use crate::wire::mysql::Endpoint;

const CRASHED: &str = "the source crashed, and without `sync_binlog = 1` and `innodb_flush_log_at_trx_commit = 1` \
                       its binary log and its tables may have lost different commits";
const PREPARED_EARLIER: &str = "an XA transaction was prepared before the table's changes were being followed";

/// Of events, in one call.
const BATCH_BYTES: usize = 256 * 1024;
const BETWEEN_PULSES: Duration = Duration::from_secs(1);

pub struct DumpStream {
    reader: Reader,
    /// `None` while it is away on an errand. That is kept here, so a call that is dropped does not cut it short.
    catalog: Option<Box<Catalog>>,
    errand: Option<BoxFuture<'static, Result<Box<Catalog>>>>,
    replay: Replay,
    place: u64,
    bookmark: Bookmark,
    /// Until the intake has been told: the server's life, and why there is a gap.
    joining: Option<(String, Option<&'static str>)>,
    /// The group that is being read.
    open: Option<Group>,
    /// One that has committed and is being passed on, with its event that waits for an answer.
    committed: Option<(Group, Option<Event>)>,
    /// XA transactions, each with the revision of the readers for whom it was kept.
    prepared: HashMap<String, (Group, i64)>,
    /// The revision of the readers that the replay and the catalog are ready for.
    heeded: Option<i64>,
    is_pulse_due: bool,
    next_pulse: Instant,
    /// What has ended the stream, once all that came before it is passed on.
    fault: Option<Error>,
}

enum Step {
    /// So many bytes were dealt with.
    Made(usize),
    Ask(Question),
    Wait,
}

pub async fn open(endpoint: &Endpoint, server: &Identity, site: &Site, from: Resumption) -> Result<DumpStream> {
    let mut catalog = Box::new(Catalog::new(Link::connect(endpoint.clone()).await?, server).await?);
    let Start { reader, place, bookmark, lost } =
        resume::start(&mut catalog.link, (server, &catalog.head), site, from).await?;
    Ok(DumpStream {
        reader,
        joining: Some((catalog.head.life.clone(), lost)),
        catalog: Some(catalog),
        errand: None,
        replay: Replay::default(),
        place,
        bookmark,
        open: None,
        committed: None,
        prepared: HashMap::new(),
        heeded: None,
        is_pulse_due: false,
        next_pulse: Instant::now(),
        fault: None,
    })
}

impl DumpStream {
    fn step(&mut self, catalog: &mut Catalog, intake: &mut Intake) -> Result<Step, Fault> {
        if let Some((group, held)) = &mut self.committed {
            let next = held.take().map_or_else(|| group.spool.pull(), |event| Ok(Some(event)));
            let Some(event) = next.map_err(Fault::Other)? else {
                let at = group.at;
                self.reach(intake, at);
                return Ok(Step::Made(HEADER));
            };
            let passed = self.replay.pass(&event, catalog, intake);
            let bytes = HEADER + event.body.len();
            *held = passed.is_err().then_some(event);
            return Ok(passed.map_or_else(Step::Ask, |()| Step::Made(bytes)));
        }
        if std::mem::take(&mut self.is_pulse_due) {
            return Ok(Step::Ask(Question::Pulse(self.place)));
        }
        let served = Some(intake.headway.served);
        if std::mem::take(&mut self.replay.has_redefined) || self.heeded != served {
            if std::mem::replace(&mut self.heeded, served) != served {
                self.replay.forget_tables();
            }
            if let Some(question) = catalog.untraced(intake.relations()) {
                return Ok(Step::Ask(question));
            }
        }
        let Some(event) = self.reader.event()? else { return Ok(Step::Wait) };
        self.read(&event, catalog, intake).map_err(Fault::Other)?;
        Ok(Step::Made(HEADER + event.body.len()))
    }

    fn read(&mut self, event: &Event, catalog: &Catalog, intake: &mut Intake) -> Result<()> {
        match (event.kind(), self.open.is_some()) {
            (Kind::Heartbeat, false) if !intake.is_in_transaction() => intake.reach(self.place, None),
            (Kind::Heartbeat, _) => {}
            (Kind::Format, _) => {
                // A group that the last file left open never committed. And a reset may have led the dump astray.
                (self.open, self.is_pulse_due) = (None, true);
                if !(self.reader.has_closed_file || catalog.is_durable) {
                    self.begin(intake, place::start_of_file(self.reader.end), event.time());
                    self.replay.interrupt_all(intake, CRASHED);
                }
            }
            (Kind::Rotate | Kind::Stop | Kind::Remark, false) => self.reach(intake, event.time()),
            (kind, is_open) => {
                if kind == Kind::Gtid || !is_open {
                    // A doubt outlasts a group that breaks off.
                    let mut group = Group::new(event);
                    group.doubt = self.open.take().and_then(|group| group.doubt);
                    // From here on the intake keeps to its readers, for whom the events are picked.
                    self.begin(intake, self.reader.start(), group.at);
                    self.open = Some(group);
                }
                let is_wanted = |table: &_| {
                    let relation = catalog.naming.relation(table);
                    intake.reads(&relation) || !catalog.descendants(&relation).is_empty()
                };
                let end = self.open.as_mut().map_or(Ok(None), |group| group.add(event, is_wanted))?;
                if let Some((end, group)) = end.and_then(|end| Some((end, self.open.take()?))) {
                    self.end(group, end, intake);
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, intake: &mut Intake, place: u64, at: DateTime<Utc>) {
        intake.begin(place, None, at);
        self.replay.begin();
    }

    fn end(&mut self, mut group: Group, end: End, intake: &mut Intake) {
        let (at, served) = (group.at, intake.headway.served);
        if let Some(why) = group.doubt.take() {
            self.replay.interrupt_all(intake, why);
        }
        match end {
            End::Committed => return self.committed = Some((group, None)),
            End::RolledBack => {}
            End::Prepared(id) => drop(self.prepared.insert(id, (group, served))),
            End::XaRolledBack(id) => drop(self.prepared.remove(&id)),
            End::XaCommitted(id) => {
                let prepared = self.prepared.remove(&id);
                if prepared.as_ref().is_none_or(|(_, kept_for)| *kept_for != served) {
                    self.replay.interrupt_all(intake, PREPARED_EARLIER);
                }
                if let Some((rows, _)) = prepared {
                    group.spool = rows.spool;
                }
                return self.committed = Some((group, None));
            }
        }
        self.reach(intake, at);
    }

    fn reach(&mut self, intake: &mut Intake, at: DateTime<Utc>) {
        (self.place, self.committed) = (self.reader.end, None);
        self.bookmark.advance(&self.reader);
        intake.reach(self.place, Some(at));
    }

    /// Takes steps until it has made some headway and would have to wait, or has dealt with a batch.
    async fn advance(&mut self, intake: &mut Intake) -> Result<(), Fault> {
        let mut bytes = 0;
        while bytes < BATCH_BYTES {
            if let Some(errand) = &mut self.errand {
                if bytes > 0 {
                    break;
                }
                let answered = errand.await;
                self.errand = None;
                self.catalog = Some(answered.map_err(Fault::Other)?);
            }
            let mut catalog = self.catalog.take().ok_or_else(|| Fault::Other(passing("the stream has ended")))?;
            match self.step(&mut catalog, intake)? {
                Step::Ask(question) => self.errand = Some(Box::pin(catalog.answer(question))),
                Step::Made(more) => (self.catalog, bytes) = (Some(catalog), bytes + more),
                Step::Wait => {
                    self.catalog = Some(catalog);
                    if bytes > 0 {
                        break;
                    }
                    self.reader.fill().await?;
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Stream for DumpStream {
    async fn receive(&mut self, intake: &mut Intake) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if let Some((life, lost)) = self.joining.take() {
            intake.join(&life, self.place, lost);
            return Ok(());
        }
        // Passing on a large transaction waits for nothing else.
        tokio::task::coop::consume_budget().await;
        let Err(fault) = self.advance(intake).await else { return Ok(()) };
        if let Fault::Unreadable(why) = &fault {
            let is_in_same_file = place::start_of_file(self.reader.end) == place::start_of_file(self.place);
            self.bookmark.stumble(is_in_same_file && why.contains("truncated in the middle of event"));
        }
        // The bookmark is put on record first, for the next dump to go by.
        (self.fault, intake.is_awaited) = (Some(fault.into()), true);
        Ok(())
    }

    fn bookmark(&self) -> Value {
        json!(self.bookmark)
    }

    /// The server forgets its log by its own clock, and sends heartbeats unasked.
    async fn confirm(&mut self, _place: Option<u64>, asks: bool) -> Result<()> {
        if asks && Instant::now() >= self.next_pulse {
            (self.is_pulse_due, self.next_pulse) = (true, Instant::now() + BETWEEN_PULSES);
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {
        if let Some(catalog) = self.catalog {
            catalog.link.close().await;
        }
    }
}
