//! Trigger capture. Each change carries its transaction's id, and a position is a snapshot, so a read takes
//! exactly the changes that have committed since the last one, whatever their order.

mod images;
mod installation;
mod installed;
mod layout;
mod readers;
mod undecodable;

use std::time::Instant;

use async_trait::async_trait;
use serde_json::json;

use self::images::{Decoded, Unread};
use self::installation::{Installation, SCHEMA, briefly_locking};
use self::installed::Installed;
use self::layout::Layout;
use self::readers::Registration;
use super::link::Link;
use super::session::Postgres;
use super::snapshot::Visibility;
use crate::error::{Error, Result, state_of};
use crate::model::answers::Backlog;
use crate::model::position::{CaptureMark, Position};
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::source::capture::{Capture, Captured, Keep};
use crate::source::scan::Scan;
use crate::source::session::{Session, Snapshot, field, only, passing, record, unexpected};
use crate::spec::{Install, Trigger};
use crate::sql::literal;

const OLDEST_VERSION: u32 = 140_000;
/// Installing and removing exclude each other. A session that fails is dropped, and its lock with it.
const LOCK: &str = "SELECT pg_advisory_lock(hashtext('siltline_capture'))";
const UNLOCK: &str = "SELECT pg_advisory_unlock_all()";

/// The capture as one snapshot sees it.
struct CaptureState {
    snapshot: Snapshot,
    visibility: Visibility,
    installation: Installation,
    /// Since when this reader's changes are all still there.
    retained: Option<Visibility>,
}

#[async_trait]
impl Capture for Postgres {
    async fn captured(
        &mut self,
        scan: &Scan<'_>,
        trigger: Trigger,
        writes: bool,
        progress: &Progress,
    ) -> Result<Captured> {
        if self.identity.standby
            || self.link.conn().server_version_num().is_some_and(|version| version < OLDEST_VERSION)
        {
            return Err(Error::invalid_job("extract.method", "`trigger` needs a primary of PostgreSQL 14 or later"));
        }
        let (request, table) = (scan.request, scan.request.shape);
        let mut state = self.look(scan, trigger).await?;
        if writes && state.retained.is_none() && (state.installation.sound || trigger.install == Install::Auto) {
            self.finish().await?;
            install(&mut self.link, scan, trigger, progress).await?;
            state = self.look(scan, trigger).await?;
            if state.retained.is_none() {
                return Err(passing(format!(
                    "the triggers on {} were changed as soon as they were installed",
                    table.title()
                )));
            }
        }
        let CaptureState { snapshot, visibility, installation, retained } = state;
        let mut captured = Captured::nothing(snapshot);
        if !installation.sound {
            let gap = Some("the capture triggers are missing or disabled".to_owned());
            return Ok(Captured { script: Some(installation.script(table, trigger.install)), gap, ..captured });
        }
        let layout = Layout::of(table, &installation);
        let now = Installed { changes: installation.changes(table), stamp: installation.stamp.clone(), layout };
        captured.mark = Some(CaptureMark { read: visibility.to_string(), installation: json!(now) });

        let previous = request
            .previous
            .filter(|previous| captured.snapshot.follows(previous) && previous.storage.id == table.storage.id);
        let Some((previous, Position::Capture(mark))) = previous.map(|previous| (previous, &previous.position)) else {
            return Ok(captured);
        };
        let resumable = Installed::of(mark).zip(retained).filter(|((_, from), retained)| retained.precedes(from));
        let Some(((earlier, from), _)) = resumable else {
            captured.gap = Some("the changes since the checkpoint were pruned or not captured".to_owned());
            return Ok(captured);
        };
        if !now.layout.has_columns_of(&earlier.layout) {
            captured.gap = Some("the table's columns changed".to_owned());
        } else if now.stamp != earlier.stamp {
            captured.gap = Some("the table's triggers or partitions changed".to_owned());
        }
        let condition = from.unseen();
        if !request.every_state && (request.everything || captured.gap.is_some()) {
            return Ok(captured);
        }
        let (installation, earlier_storage) = (&installation, &previous.storage);
        let unread = Unread { scan, installation, now: &now, earlier: &earlier, earlier_storage, condition };
        match unread.images(&mut self.link).await? {
            Some(Decoded { images, is_whole }) => {
                captured.images = Some(images);
                // There is no telling which key an image had that cannot be read.
                if !is_whole {
                    captured.gap.get_or_insert_with(|| "some captured rows no longer fit the table".to_owned());
                }
            }
            None => {
                captured.gap.get_or_insert_with(|| "the captured rows no longer fit the table".to_owned());
                if request.every_state {
                    progress.warn("states that came and went since the last run are not recorded: they were captured under another definition of the table");
                }
            }
        }
        Ok(captured)
    }

    async fn acknowledge(
        &mut self,
        reader: &str,
        trigger: Trigger,
        read: &CaptureMark,
        keep: Option<Keep<'_>>,
    ) -> Result<()> {
        let (installed, read) = Installed::of(read).ok_or_else(|| unexpected("the capture's position"))?;
        let registration = Registration { changes: &installed.changes, reader, retain: trigger.retain.duration() };
        let is_ours =
            |(earlier, since): &(Installed, Visibility)| earlier.changes == installed.changes && since.precedes(&read);
        let since = keep.and_then(|keep| Installed::of(keep.since?)).filter(is_ours).map(|(_, since)| since);
        registration.advance(&mut self.link, &read, keep.map(|keep| (since, keep.duration))).await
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

    async fn release(&mut self, reader: &str, table: Option<&Shape>) -> Result<()> {
        if !readers::are_writable(&mut self.link).await? {
            return Ok(());
        }
        let mut condition = format!("reader = {}", literal(reader));
        if let Some(table) = table {
            // The job's successor may already read another table under the same name.
            let changes = Installation::of(&mut self.link, table).await?.changes(table);
            condition += &format!(" AND changes = {}", literal(&changes));
        }
        self.link.run(&format!("BEGIN READ WRITE; DELETE FROM {SCHEMA}.readers WHERE {condition}; COMMIT")).await?;
        self.prune().await
    }

    async fn prune(&mut self) -> Result<()> {
        self.link.run(LOCK).await?;
        if readers::are_writable(&mut self.link).await? {
            readers::sweep(&mut self.link).await?;
        }
        self.link.run(UNLOCK).await.map(drop)
    }
}

impl Postgres {
    async fn look(&mut self, scan: &Scan<'_>, trigger: Trigger) -> Result<CaptureState> {
        let (reader, table) = (scan.request.reader, scan.request.shape);
        let snapshot = scan.snapshot(self, None).await?;
        let visibility = self.visibility.clone().ok_or_else(|| unexpected("there is no snapshot"))?;
        let installation = Installation::of(&mut self.link, table).await?;
        let registration =
            Registration { changes: &installation.changes(table), reader, retain: trigger.retain.duration() };
        let retained =
            if installation.sound { registration.retained(&mut self.link, &visibility).await? } else { None };
        Ok(CaptureState { snapshot, visibility, installation, retained })
    }
}

/// Installs whatever is missing, and registers the reader.
async fn install(link: &mut Link, scan: &Scan<'_>, trigger: Trigger, progress: &Progress) -> Result<()> {
    let (reader, table, start) = (scan.request.reader, scan.request.shape, Instant::now());
    link.run(LOCK).await?;
    let installation = Installation::of(link, table).await?;
    if !installation.sound && trigger.install == Install::Auto {
        let script = installation.script(table, trigger.install);
        briefly_locking(link, &script).await.map_err(|error| match error.passing {
            true => error.hint("The triggers can be installed only between the table's writing transactions."),
            false => error.hint(
                "Installing triggers takes the table's owner and CREATE on the database; or see `install: manual`.",
            ),
        })?;
        record(progress, "install_capture", script, start);
    }
    Registration { changes: &installation.changes(table), reader, retain: trigger.retain.duration() }
        .register(link)
        .await?;
    link.run(UNLOCK).await.map(drop)
}
