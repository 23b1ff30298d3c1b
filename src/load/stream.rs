//! Holding a connection's stream: committed changes go into the inbox, and only then may the source forget them.

use std::time::Duration;

use itertools::Itertools;
use sqlx::{Connection as _, PgConnection};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::loader::Loader;
use crate::catalog::streams::{self, Stream as Record};
use crate::catalog::{News, captures, inbox};
use crate::error::{Code, Error, Result};
use crate::source::{Database, Intake, Resumption, Stream};
use crate::spec::Connection;
use crate::warehouse;

/// Between two commits of changes, unless a run waits for one.
const GATHER: Duration = Duration::from_millis(25);
/// Both ends hang up on a holder that is silent for 15 s.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// It doubles each time in a row, since a source may work through a huge transaction without a word.
const SILENCE: Duration = Duration::from_secs(30);
/// A transaction of more than this goes to the warehouse in pieces.
const MOST_BUFFERED: usize = 2 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const WAREHOUSE_PATIENCE: Duration = Duration::from_secs(75);
/// After this long, a source whose connection was deleted is given up.
const PURSUIT: chrono::TimeDelta = chrono::TimeDelta::days(30);

struct Holder<'a> {
    loader: &'a Loader,
    /// It holds the stream's lock, so nothing is written once that is lost.
    conn: PgConnection,
    id: i32,
    news: Receiver<News>,
    silence: Duration,
    pause: Duration,
    /// A piece of a transaction has been written.
    is_writing: bool,
    /// The connection as it was spelt out when the stream was last opened, and the server that it led to.
    reached: Option<(Option<Connection>, String)>,
}

impl Loader {
    /// Returns at once if another daemon holds the stream, and otherwise when it has no reader left.
    pub async fn hold_stream(&self, id: i32, news: Receiver<News>) -> Result<()> {
        let mut conn = self.connect().await?;
        if !patiently(streams::hold(&mut conn, id)).await? {
            return Ok(conn.close().await?);
        }
        let mut holder =
            Holder { loader: self, conn, id, news, silence: SILENCE, pause: GATHER, is_writing: false, reached: None };
        let mut last_fault = None;
        loop {
            let fault = match holder.serve().await {
                Ok(true) => continue,
                Ok(false) => return Ok(holder.conn.close().await?),
                Err(error) if matches!(error.code, Code::WarehouseError | Code::WarehouseUnavailable) => {
                    holder.fail(&error).await.ok();
                    return Err(error);
                }
                Err(error) => error,
            };
            holder.fail(&fault).await?;
            if last_fault.as_ref() != Some(&fault) && holder.pause > GATHER {
                tracing::warn!(error = %fault, "the stream is down");
                last_fault = Some(fault);
            }
            holder.rest().await;
        }
    }
}

/// The driver by itself never gives up on a silent warehouse.
async fn patiently<T>(talk: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(WAREHOUSE_PATIENCE, talk).await.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))?
}

/// The next place that someone wants this stream to reach.
async fn wanted(news: &mut Receiver<News>, id: i32) -> u64 {
    loop {
        match news.recv().await {
            Ok(News::Wanted { stream_id, place }) if stream_id == id => return place,
            Ok(_) => {}
            Err(_) => sleep(GATHER).await,
        }
    }
}

impl Holder<'_> {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        patiently(async { Ok(warehouse::execute(&mut self.conn, sql).await.map(drop)?) }).await
    }

    async fn fail(&mut self, fault: &Error) -> Result<()> {
        self.is_writing = false;
        self.execute("BEGIN; ROLLBACK").await?;
        patiently(streams::interrupt(&mut self.conn, self.id, Some(fault))).await
    }

    async fn rest(&mut self) {
        self.pause = LONGEST_PAUSE.min(self.pause * 3);
        sleep(GATHER * 2).await;
        self.news = self.news.resubscribe();
        timeout(self.pause, wanted(&mut self.news, self.id)).await.ok();
    }

    /// Says whether the stream is to be opened again.
    async fn serve(&mut self) -> Result<bool> {
        patiently(streams::interrupt(&mut self.conn, self.id, None)).await?;
        let Some(record) = patiently(streams::lock(&mut self.conn, self.id)).await? else { return Ok(false) };
        let subjects = patiently(captures::of_stream(&mut self.conn, self.id)).await?;
        let has_readers = subjects.iter().any(|subject| !subject.wants.is_empty());
        if self.has_moved(&record) {
            self.leave_former_server(&record, has_readers).await?;
        }
        if !has_readers {
            return Ok(!self.retire(&record).await?);
        }
        let Some(mut stream) = self.open(&record).await? else { return Ok(true) };
        let mut intake = Intake::new(&record, self.loader.sources.mask_key.clone());
        intake.serve(record.revision, subjects);
        let followed = self.follow(&mut *stream, &mut intake, record).await;
        timeout(HEARTBEAT, stream.close()).await.ok();
        followed.map(|()| true)
    }

    /// Does `work` while keeping the lock. `None` if the last reader goes meanwhile.
    async fn meanwhile<T>(&mut self, work: impl Future<Output = Result<T>>, needs_readers: bool) -> Result<Option<T>> {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(outcome) = timeout(HEARTBEAT, &mut work).await {
                return outcome.map(Some);
            }
            let subjects = patiently(captures::of_stream(&mut self.conn, self.id)).await?;
            if needs_readers && subjects.iter().all(|subject| subject.wants.is_empty()) {
                return Ok(None);
            }
        }
    }

    async fn source(&mut self, record: &Record) -> Result<Database> {
        let opening = self.loader.sources.for_stream(&record.connection, record.way());
        Ok(self.meanwhile(opening, false).await?.expect("it needs no readers"))
    }

    async fn open(&mut self, record: &Record) -> Result<Option<Box<dyn Stream>>> {
        let way = self.loader.sources.spelt_out(record.way())?;
        let (mut source, warehouse_version) =
            (self.source(record).await?, self.conn.server_version_num().unwrap_or_default());
        self.reached = Some((way, source.server_name().to_owned()));
        let resumption = Resumption { place: record.place(), bookmark: record.bookmark.clone(), warehouse_version };
        let stream = self.meanwhile(source.stream(resumption), true).await?;
        source.close().await;
        Ok(stream)
    }

    /// Whether the connection has been edited, or its file holds another URL.
    fn has_moved(&self, record: &Record) -> bool {
        let is_elsewhere = |(way, _): &(_, _)| self.loader.sources.spelt_out(record.way()).is_ok_and(|now| now != *way);
        record.way() != record.definition.as_ref() || self.reached.as_ref().is_some_and(is_elsewhere)
    }

    /// A slot that is left on a server would hold its log for nothing. With no reader, it goes wherever the connection leads.
    async fn leave_former_server(&mut self, record: &Record, has_readers: bool) -> Result<()> {
        let mut server = None;
        if has_readers {
            let present = self.source(record).await?;
            server = Some(present.server_name().to_owned());
            present.close().await;
        }
        let (way, known) = self.reached.take().unzip();
        let (loader, way) = (self.loader, way.unwrap_or_else(|| record.definition.clone()));
        let leaving = async {
            // A former password may no longer work.
            if has_readers && known == server {
                return Ok(());
            }
            let mut former = loader.sources.for_stream(&record.connection, way.as_ref()).await?;
            if Some(former.server_name()) != server.as_deref() {
                former.withdraw(&[], true).await?;
            }
            Ok(())
        };
        if let Err(error) = self.meanwhile(leaving, false).await {
            tracing::warn!(%error, "if the connection now names another server, a slot may be left on the former one");
        }
        patiently(streams::redefine(&mut self.conn, self.id, record.way())).await
    }

    /// Gives up the tables that no job reads any more. Says whether that has ended the stream, which must then be closed.
    async fn retire(&mut self, record: &Record) -> Result<bool> {
        let is_hopeless = record.saved.is_none() && record.now - record.current_at > PURSUIT;
        let source = match self.source(record).await {
            Err(_) if is_hopeless => None,
            source => Some(source?),
        };
        self.execute("BEGIN").await?;
        let now = patiently(streams::lock(&mut self.conn, self.id)).await?;
        // Readers that have come or gone since are for another time.
        if now.is_none_or(|now| now.revision != record.revision) {
            return self.execute("ROLLBACK").await.map(|()| false);
        }
        let subjects = patiently(captures::of_stream(&mut self.conn, self.id)).await?;
        let unread = subjects.iter().filter(|subject| subject.wants.is_empty()).collect_vec();
        let is_last = unread.len() == subjects.len();
        if let Some(mut source) = source {
            let relations = unread.iter().map(|subject| &*subject.relation).collect_vec();
            self.meanwhile(source.withdraw(&relations, is_last), false).await?;
            source.close().await;
        }
        patiently(captures::retire(&mut self.conn, &unread.iter().map(|subject| subject.id).collect_vec())).await?;
        if is_last {
            patiently(streams::delete(&mut self.conn, self.id)).await?;
        }
        self.execute("COMMIT").await.map(|()| is_last)
    }

    /// Returns when the stream has to be opened anew, or ended.
    async fn follow(&mut self, stream: &mut dyn Stream, intake: &mut Intake, mut record: Record) -> Result<()> {
        let (mut heard, mut committed, mut beat) = (Instant::now(), Instant::now() - GATHER, Instant::now());
        let (mut place_wanted, mut is_asked, mut heeded, mut tidy_at) =
            (0, false, record.revision, Some(Instant::now()));
        let mut has_moved = false;
        loop {
            let is_gathering = intake.has_whole_rows() && intake.can_commit();
            let alarm = if is_gathering { beat.min(committed + GATHER) } else { beat };
            tokio::select! {
                received = stream.receive(intake) => {
                    received?;
                    heard = Instant::now();
                }
                place = wanted(&mut self.news, self.id) => {
                    (place_wanted, is_asked) = (place_wanted.max(place), is_asked || place == 0);
                    if place > intake.place() {
                        stream.confirm(record.life.as_ref().map(|_| record.place()), true).await?;
                    }
                }
                () = sleep_until(alarm) => {}
            }
            let (now, is_full) = (Instant::now(), intake.buffered_bytes() >= MOST_BUFFERED);
            let is_due = now >= beat
                || is_asked
                || intake.is_awaited
                || (record.life.is_none() || record.served != intake.headway.served)
                || (record.place() < place_wanted && place_wanted <= intake.place())
                || (intake.has_whole_rows() && (is_full || now >= committed + GATHER));
            let commits = is_due && intake.can_commit();
            if commits {
                let earlier = record.position;
                record = patiently(self.commit(stream, intake)).await?;
                (committed, is_asked, self.pause) = (Instant::now(), false, GATHER);
                if record.position > earlier {
                    self.silence = SILENCE;
                }
            }
            if intake.buffered_bytes() >= MOST_BUFFERED {
                let rows = intake.spill();
                patiently(self.write(intake, &rows)).await?;
            }
            if commits || now >= beat || intake.is_awaited {
                intake.is_awaited = false;
                stream.confirm(record.life.as_ref().map(|_| record.place()), now >= beat).await?;
            }
            if now >= beat {
                (beat, has_moved) = (now + HEARTBEAT, self.has_moved(&record));
                self.execute("SELECT").await?;
                if heard + self.silence < now {
                    self.silence *= 2;
                    return Err(Error::new(Code::SourceUnavailable, "the stream of the source's log has gone silent"));
                }
            }
            if self.is_writing {
                continue;
            }
            if (has_moved || record.way() != record.definition.as_ref()) && record.life.is_some() {
                return Ok(());
            }
            if record.revision != heeded {
                let subjects = patiently(captures::of_stream(&mut self.conn, self.id)).await?;
                if subjects.iter().all(|subject| subject.wants.is_empty()) {
                    return Ok(());
                }
                tidy_at = subjects.iter().any(|subject| subject.wants.is_empty()).then_some(now);
                intake.serve(record.revision, subjects);
                (heeded, beat) = (record.revision, now);
            }
            // By then no image of such a table is on its way.
            if commits && record.served == record.revision && tidy_at.take_if(|at| *at <= now).is_some() {
                tidy_at = self.tidy(&record).await?.then_some(now + LONGEST_PAUSE);
            }
        }
    }

    /// Says whether that has to be tried again.
    async fn tidy(&mut self, record: &Record) -> Result<bool> {
        let subjects = patiently(captures::of_stream(&mut self.conn, self.id)).await?;
        if subjects.iter().map(|subject| subject.wants.is_empty()).all_equal() {
            return Ok(false);
        }
        let Err(error) = self.retire(record).await else { return Ok(false) };
        tracing::warn!(%error, "a table that no job reads is still published");
        self.execute("BEGIN; ROLLBACK").await.map(|()| true)
    }

    async fn write(&mut self, intake: &mut Intake, rows: &[u8]) -> Result<()> {
        if !std::mem::replace(&mut self.is_writing, true) {
            self.execute("BEGIN").await?;
        }
        for (capture_id, id, layout) in std::mem::take(&mut intake.layouts) {
            inbox::add_layout(&mut self.conn, capture_id, id, &layout).await?;
        }
        inbox::append(&mut self.conn, rows).await
    }

    async fn commit(&mut self, stream: &mut dyn Stream, intake: &mut Intake) -> Result<Record> {
        let (rows, lost) = (intake.take_whole(), intake.lost.take());
        if !rows.is_empty() || lost.is_some() {
            self.write(intake, &rows).await?;
        }
        intake.headway.bookmark = Some(stream.bookmark());
        let record = streams::advance(&mut self.conn, self.id, &intake.headway, self.is_writing).await?;
        if let Some((position, why)) = lost {
            captures::lose(&mut self.conn, self.id, position, why).await?;
        }
        if std::mem::take(&mut self.is_writing) {
            self.execute("COMMIT").await?;
        }
        Ok(record)
    }
}
