//! Trigger capture. Each change carries its transaction's id, and a position is a snapshot, so a read takes
//! exactly the changes that have committed since the last one, whatever their order.

mod decoding;
mod functions;
mod images;
mod installation;
mod installed;
mod layout;
mod offers;
mod places;
mod probe;
mod publications;
mod readers;
mod removal;
mod rewriting;
mod scrub;
mod undecodable;
mod upkeep;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde_json::json;

use self::images::{Decoded, Unread};
use self::installation::{Installation, SCHEMA};
use self::installed::Installed;
use self::layout::Layout;
use self::offers::Offer;
use self::readers::Registration;
use self::upkeep::{OUT_OF_DATE, Survey};
use super::session::Postgres;
use super::snapshot::{Visibility, is_true};
use crate::error::{Error, Result, state_of};
use crate::model::answers::Backlog;
use crate::model::position::{CaptureMark, Position, SourceMark};
use crate::model::report::Progress;
use crate::model::shape::{Column, Shape};
use crate::source::capture::{
    Capture, Captured, Keep, NEW_COLUMN, PRUNED, RESTORED, Scrub, Scrubbed, is_in_conditions,
};
use crate::source::scan::Scan;
use crate::source::session::{Session, Snapshot, field, only, passing, unexpected};
use crate::spec::{CaptureSettings, Install};
use crate::sql::literal;

const OLDEST_VERSION: u32 = 140_000;
const UNFIT: &str = "some captured rows were too large, or no longer fit the table";

/// The capture as one snapshot sees it.
struct CaptureState<'a> {
    visibility: Visibility,
    survey: Survey<'a>,
    /// Since when this reader's changes are all still there.
    retained: Option<Visibility>,
    offer: Option<Offer>,
}

/// How a read follows on from the checkpoint.
enum Sequel {
    /// The source does not know the checkpoint.
    Breaks,
    Continues,
    /// Nothing has happened, so the checkpoint stays, and nothing need be flushed.
    Stands(CaptureMark),
}

#[async_trait]
impl Capture for Postgres {
    async fn captured(
        &mut self,
        scan: &Scan<'_>,
        trigger: CaptureSettings,
        writes: bool,
        progress: &Progress,
    ) -> Result<Captured> {
        if self.identity.standby
            || self.link.conn().server_version_num().is_some_and(|version| version < OLDEST_VERSION)
        {
            return Err(Error::invalid_job("extract.method", "`trigger` needs a primary of PostgreSQL 14 or later"));
        }
        let table = scan.request.shape;
        let (mut snapshot, mut state) = self.look(scan, trigger).await?;
        if state.survey.installation.is_subscribed {
            return Err(publications::subscribed(&format!("{SCHEMA}.{}", state.survey.installation.changes(table))));
        }
        if writes && state.survey.needs_attention(state.retained.is_some()) {
            self.finish().await?;
            upkeep::attend(&mut self.link, scan, trigger, (&state.survey, snapshot.read_at), progress).await?;
            let changes = state.survey.installation.changes(table);
            // Nothing can read those of a table that was replaced, and they may hold values that have been erased.
            if let Some(Position::Capture(mark)) = scan.request.previous.map(|previous| &previous.position)
                && let Some((former, _)) = Installed::of(mark).filter(|(former, _)| former.changes != changes)
            {
                removal::prune_former(&mut self.link, &former.changes).await?;
            }
            (snapshot, state) = self.look(scan, trigger).await?;
            if state.retained.is_none() || !state.survey.serves() {
                return Err(passing(format!(
                    "the triggers on {} were changed as soon as they were installed",
                    table.title()
                )));
            }
        }
        let (survey, installation) = (&state.survey, &state.survey.installation);
        let mut captured = Captured { scripts: survey.scripts(), ..Captured::nothing(snapshot) };
        let is_manual = trigger.install == Install::Manual;
        if !installation.sound || (is_manual && !survey.serves()) {
            let gap = Some("the capture triggers are missing, disabled or out of date".to_owned());
            return Ok(Captured { gap, ..captured });
        }
        if is_manual && !captured.scripts.is_empty() {
            progress.warn(format!("{OUT_OF_DATE}; have a DBA run `install_capture` from `siltline sql`"));
        }
        let (changes, layout) = (installation.changes(table), Layout::of(table, installation));
        let read_at = captured.snapshot.read_at;
        let mut now = Installed {
            changes,
            stamp: installation.stamp(),
            layout,
            history: None,
            follows: None,
            has_columns: installation.has_columns,
            read_at: Some(read_at),
        };
        let last = match self.resume(scan, &state, &now, &mut captured, progress).await? {
            Sequel::Stands(mark) => return Ok(Captured { mark: Some(mark), ..captured }),
            Sequel::Continues => state.offer.as_ref(),
            Sequel::Breaks => None,
        };
        now.history = Some(last.map_or_else(|| read_at.timestamp_micros().to_string(), |last| last.history.clone()));
        now.follows = last.map(|last| last.position.to_string());
        Ok(Captured {
            mark: Some(CaptureMark { read: state.visibility.to_string(), installation: json!(now) }),
            ..captured
        })
    }

    async fn is_at_rest(
        &mut self,
        scan: &Scan<'_>,
        trigger: CaptureSettings,
        previous: &SourceMark,
        progress: &Progress,
    ) -> Result<Option<DateTime<Utc>>> {
        match &previous.position {
            Position::Capture(mark) if !self.identity.standby && self.identity.name == previous.server => {
                probe::probe(&mut self.link, scan, trigger, (mark, previous.age), progress).await
            }
            _ => Ok(None),
        }
    }

    async fn vouch(&mut self, reader: &str, trigger: CaptureSettings, read: &CaptureMark) -> Result<()> {
        let (installed, position) = Installed::of(read).ok_or_else(|| unexpected("the capture's position"))?;
        let reader = Registration { changes: &installed.changes, reader, retain: trigger.retain.duration() };
        let offer = Offer { history: installed.history.unwrap_or_default(), position };
        offer.make(&mut self.link, &reader, installed.follows.as_deref(), installed.read_at.unwrap_or_default()).await
    }

    async fn acknowledge(
        &mut self,
        reader: &str,
        trigger: CaptureSettings,
        read: &CaptureMark,
        keep: Option<Keep<'_>>,
    ) -> Result<()> {
        let (installed, read) = Installed::of(read).ok_or_else(|| unexpected("the capture's position"))?;
        let registration = Registration { changes: &installed.changes, reader, retain: trigger.retain.duration() };
        let is_ours = |(earlier, since): &(Installed, Visibility)| {
            (&earlier.changes, &earlier.history) == (&installed.changes, &installed.history) && since.precedes(&read)
        };
        let since = keep.and_then(|keep| Installed::of(keep.since?)).filter(is_ours).map(|(_, since)| since);
        // Behind a pooler, the connection outlives a restore of the source.
        let offer = Offer { history: installed.history.clone().unwrap_or_default(), position: read.clone() };
        let keep = keep.map(|keep| (since, keep.duration));
        registration.advance(&mut self.link, &read, &offer.stands(&registration), keep).await
    }

    async fn may_install(&mut self, table: &Shape) -> Result<bool> {
        let sql = format!(
            "SELECT pg_has_role(relowner, 'USAGE')
                    AND coalesce(has_schema_privilege(to_regnamespace('{SCHEMA}')::oid, 'CREATE'),
                                 has_database_privilege(current_database(), 'CREATE'))
               FROM pg_class WHERE oid = {}::oid",
            literal(&table.storage.id)
        );
        Ok(is_true(&only(self.link.run(&sql).await?)?, 0))
    }

    async fn backlog(&mut self, read: &CaptureMark) -> Result<Option<Backlog>> {
        let Some((installed, read)) = Installed::of(read) else { return Ok(None) };
        let sql = format!(
            "SELECT count(*), extract(epoch FROM clock_timestamp() - min(at)), pg_total_relation_size({})
               FROM {} WHERE {}",
            literal(&installed.table()),
            installed.table(),
            read.unseen()
        );
        let row = match self.link.try_run(&sql).await {
            Err(cause) if matches!(&*state_of(&cause), "42P01" | "3F000") => return Ok(None),
            rows => only(rows.map_err(Error::source)?)?,
        };
        Ok(Some(Backlog { changes: field(&row, 0)?, age_seconds: field(&row, 1).ok(), bytes: field(&row, 2)? }))
    }

    async fn scrub(&mut self, table: &Shape, scrub: &Scrub<'_>) -> Result<Scrubbed> {
        scrub::scrub(&mut self.link, table, scrub).await
    }

    async fn discard(&mut self, table: &Shape, reader: &str, writes: bool) -> Result<Scrubbed> {
        scrub::discard(&mut self.link, table, reader, writes).await
    }

    async fn release(&mut self, reader: &str, table: Option<&Shape>) -> Result<()> {
        if !readers::are_writable(&mut self.link).await? {
            return Ok(());
        }
        let mut condition = format!("reader = {}", literal(reader));
        if let Some(table) = table {
            // The job's successor may already read another table under the same name.
            let changes = Installation::of(&mut self.link, table).await?.changes(table);
            condition += &format!(" AND split_part(changes, '@', 1) = {}", literal(&changes));
        }
        let forgetting = readers::forgetting(&mut self.link, &condition).await?;
        self.link.run(&format!("BEGIN READ WRITE; {forgetting} COMMIT")).await?;
        removal::sweep(&mut self.link).await
    }

    async fn prune(&mut self) -> Result<()> {
        if !readers::are_writable(&mut self.link).await? {
            return Ok(());
        }
        removal::sweep(&mut self.link).await
    }
}

impl Postgres {
    async fn look<'a>(&mut self, scan: &Scan<'a>, trigger: CaptureSettings) -> Result<(Snapshot, CaptureState<'a>)> {
        let (reader, table) = (scan.request.reader, scan.request.shape);
        let snapshot = scan.snapshot(self, None).await?;
        let visibility = self.visibility.clone().ok_or_else(|| unexpected("there is no snapshot"))?;
        let survey = Survey::of(&mut self.link, scan, trigger, snapshot.read_at).await?;
        let (mut retained, mut offer) = (None, None);
        if survey.installation.sound {
            let changes = survey.installation.changes(table);
            let registration = Registration { changes: &changes, reader, retain: trigger.retain.duration() };
            retained = registration.retained(&mut self.link, &visibility).await?;
            offer = Offer::of(&mut self.link, &registration).await?;
        }
        Ok((snapshot, CaptureState { visibility, survey, retained, offer }))
    }

    /// Gives `captured` the images since the checkpoint, and any reason why they do not tell the whole story.
    async fn resume(
        &mut self,
        scan: &Scan<'_>,
        state: &CaptureState<'_>,
        now: &Installed,
        captured: &mut Captured,
        progress: &Progress,
    ) -> Result<Sequel> {
        let (request, table) = (scan.request, scan.request.shape);
        let is_ours = |previous: &&SourceMark| {
            lineage(&previous.server) == lineage(&captured.snapshot.server) && previous.storage.id == table.storage.id
        };
        let Some(previous @ SourceMark { position: Position::Capture(mark), .. }) = request.previous.filter(is_ours)
        else {
            return Ok(Sequel::Breaks);
        };
        let Some((earlier, from)) = Installed::of(mark) else {
            captured.gap = Some(PRUNED.to_owned());
            return Ok(Sequel::Breaks);
        };
        let is_known = match &earlier.history {
            Some(history) => state.offer.as_ref().is_some_and(|offer| offer.vouches_for(history, &from)),
            None => captured.snapshot.follows(previous),
        };
        let is_retained = state.retained.as_ref().is_some_and(|retained| retained.precedes(&from));
        let gained = state.survey.reads.gained_since(table, earlier.read_at);
        let gaps = [
            (!is_known && state.offer.is_some(), RESTORED),
            (!is_known || !is_retained, PRUNED),
            (!now.layout.has_columns_of(&earlier.layout), "the table's columns changed"),
            (now.stamp != earlier.stamp, "the table's triggers or partitions changed"),
            (!gained.is_empty(), NEW_COLUMN),
        ];
        captured.gap = gaps.into_iter().find_map(|(is_so, gap)| is_so.then(|| gap.to_owned()));
        if request.every_state && (!is_retained && is_known || state.offer.is_none() && !is_known) {
            progress.warn("states that came and went since the last run may be missing: the source no longer has them");
        }
        let sequel = if is_known && earlier.history.is_some() { Sequel::Continues } else { Sequel::Breaks };
        if !request.every_state && (request.everything || captured.gap.is_some()) {
            return Ok(sequel);
        }
        let condition = match earlier.read_at {
            _ if is_known => from.unseen(),
            // What was written since a restore may bear an id that the checkpoint has seen, but not such a time.
            Some(read_at) => format!("({} OR at > '{}')", from.unseen(), read_at.to_rfc3339()),
            None => return Ok(sequel),
        };
        let (survey, earlier_storage) = (&state.survey, &previous.storage);
        // A column that was added is NULL in the images from before, which must not decide whether they count.
        let is_unknown = |column: &&Column| {
            let is_added = !earlier.layout.has(column) && (is_in_conditions(scan, column) || scan.by.contains(column));
            gained.contains(column)
                || (survey.reads.includes(table, column) && (is_added || earlier.layout.is_retyped(column)))
        };
        let unknown = table.columns.iter().filter(is_unknown).collect();
        let unread =
            Unread { scan, survey, unknown, now, earlier: &earlier, earlier_storage, condition, allows_nulls: false };
        let Some(Decoded { images, is_whole, is_empty }) = unread.images(&mut self.link).await? else {
            captured.gap.get_or_insert_with(|| UNFIT.to_owned());
            if request.every_state {
                progress.warn(
                    "states that came and went since the last run are not recorded: the source could not decode them",
                );
            }
            return Ok(sequel);
        };
        captured.images = Some(images);
        // There is no telling which key an image had that cannot be read.
        if !is_whole {
            captured.gap.get_or_insert_with(|| UNFIT.to_owned());
        }
        let is_idle = is_empty
            && !request.everything
            && captured.gap.is_none()
            && captured.snapshot.break_with(previous).is_none()
            && state.offer.as_ref().is_some_and(|offer| offer.position == from);
        if !(is_idle && matches!(sequel, Sequel::Continues)) {
            return Ok(sequel);
        }
        // A crash may take the server back to any age since the offer.
        captured.snapshot.age = from.end;
        Ok(Sequel::Stands(mark.clone()))
    }
}

/// A server's name without its timeline. Changes outlive a failover, and so do the ids of their transactions.
fn lineage(server: &str) -> (Option<&str>, Option<&str>) {
    (server.split('/').next(), server.rsplit('/').next())
}
