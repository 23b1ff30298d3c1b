//! Trigger capture. A trigger cannot know its transaction, and ids commit out of order, so neither makes a position.
//!
//! Instead a read numbers the changes that its snapshot is the first to see, as one batch. Reads take turns to do so,
//! and so "up to batch n" is exactly what one snapshot saw. A change that commits late joins a later batch.

mod definer;
mod images;
mod installation;
mod installed;
mod layout;
mod objects;
mod ranges;
mod readers;
mod scrub;
mod triggers;
mod truncation;
mod upkeep;

use async_trait::async_trait;
use serde_json::json;

use self::images::Unread;
use self::installation::Installation;
use self::installed::Installed;
use self::objects::Objects;
use self::readers::{Reader, Registration, after};
use self::triggers::{BEFORE_UPDATE, PARTIAL};
use self::upkeep::{Survey, Upkeep};
use super::describe::is_about;
use super::fault::{DENIED, MISSING, is_among, refused};
use super::link::Link;
use super::server::{self, Role};
use super::session::MySql;
use super::syntax::{MySqlSyntax, literal};
use crate::error::{Error, Result};
use crate::model::answers::Backlog;
use crate::model::position::{CaptureMark, Position};
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::source::capture::{Capture, Captured, Images, Keep, NEW_COLUMN, PRUNED, RESTORED, Scrub, Scrubbed};
use crate::source::point::Point;
use crate::source::scan::Scan;
use crate::source::session::{Open, field, only, unexpected};
use crate::source::syntax::Syntax;
use crate::spec::{CaptureSettings, Install};

/// Where the last run got to.
struct Checkpoint {
    installed: Installed,
    batch: u64,
    /// The source has no record of having offered it.
    is_unknown: bool,
}

impl Checkpoint {
    fn is_under(&self, registration: &Registration) -> bool {
        self.installed.registered == registration.since
    }

    /// Notes, and says, whether the source has gone back to before it.
    fn is_ahead_of(&mut self, registration: &Registration) -> bool {
        let is_ahead = self.is_under(registration) && self.batch > registration.offered;
        self.is_unknown |= is_ahead;
        is_ahead
    }
}

#[async_trait]
impl Capture for MySql {
    async fn captured(
        &mut self,
        scan: &Scan<'_>,
        trigger: CaptureSettings,
        writes: bool,
        progress: &Progress,
    ) -> Result<Captured> {
        require_primary(&mut self.link, progress).await?;
        let (request, table) = (scan.request, scan.request.shape);
        let name = table.name.as_ref().ok_or_else(|| unexpected("the table has no name"))?;
        let objects = Objects::of(name);
        let reader = Reader::new(&objects, request.reader);
        let upkeep =
            Upkeep { scan, objects: &objects, install: trigger.install, flavour: self.identity.flavour, progress };
        let mut checkpoint = match request.previous.map(|previous| &previous.position) {
            Some(Position::Capture(mark)) => Installed::of(mark),
            _ => None,
        }
        .map(|(installed, batch)| Checkpoint { installed, batch, is_unknown: false });
        let mut writer = if writes { Some(self.writer().await?) } else { None };
        if let Some(writer) = &mut writer {
            objects.lock(writer).await?;
            let seeks_role =
                request.everything || checkpoint.as_ref().is_none_or(|last| last.installed.read_at.is_none());
            if upkeep.attend(writer, seeks_role).await? {
                match reader.registration(writer).await? {
                    None => reader.register(writer, trigger.retain.duration()).await?,
                    Some(kept) if checkpoint.as_mut().is_some_and(|last| last.is_ahead_of(&kept)) => {
                        reader.renew(writer).await?
                    }
                    Some(_) => {}
                }
            }
        }
        let snapshot = scan.snapshot(self, None).await?;
        let survey = upkeep.survey(&mut self.link).await?;
        let script = upkeep.script(&mut self.link, &survey).await?.map(|script| ("install_capture", script));
        let mut captured = Captured { scripts: Vec::from_iter(script), ..Captured::nothing(snapshot) };
        if !survey.installation.sound || (!survey.serves && (writes || trigger.install == Install::Manual)) {
            return Ok(Captured {
                gap: Some("the capture triggers are missing or out of date".to_owned()),
                ..captured
            });
        }
        // A login that cannot see open transactions cannot see that the server is a replica either.
        let may_be_replica = matches!(server::open_transactions(&mut self.link).await?, Open::Hidden(_));
        captured.is_blind = warn_of_cascades(&mut self.link, &survey.installation, progress).await? || may_be_replica;
        let registration = reader.registration(&mut self.link).await?;
        let position = match writer {
            Some(mut writer) => {
                let position = reader.number(&mut self.link, &mut writer).await?;
                objects.unlock(&mut writer).await?;
                self.spare_writer = Some(writer);
                position
            }
            None => readers::last_batch(&mut self.link, &objects).await?,
        };
        let now = Installed {
            objects: objects.clone(),
            stamp: survey.installation.stamp.clone(),
            read_at: Some(captured.snapshot.read_at),
            is_careful: survey.installation.is_careful,
            tally: truncation::tally(&mut self.link, scan).await?,
            registered: registration.as_ref().map(|registration| registration.since.clone()).unwrap_or_default(),
            columns: table.columns.iter().map(|column| (column.name.clone(), column.declared.clone())).collect(),
        };
        captured.mark = Some(CaptureMark { read: position.to_string(), installation: json!(now) });
        if let Some(mut checkpoint) = checkpoint {
            let kept = registration.filter(|kept| !checkpoint.is_ahead_of(kept) && checkpoint.is_under(kept));
            (captured.images, captured.gap) = self.resume(scan, &survey, (&checkpoint, kept), &now, progress).await?;
        }
        Ok(captured)
    }

    async fn acknowledge(
        &mut self,
        reader: &str,
        trigger: CaptureSettings,
        read: &CaptureMark,
        keep: Option<Keep<'_>>,
    ) -> Result<()> {
        let (now, read) = Installed::of(read).ok_or_else(|| unexpected("the capture's position"))?;
        let is_ours = |(earlier, since): &(Installed, u64)| {
            (&earlier.objects, &earlier.registered) == (&now.objects, &now.registered) && *since <= read
        };
        let since = keep.and_then(|keep| Installed::of(keep.since?)).filter(is_ours).map_or(0, |(_, since)| since);
        let (objects, read, keep) = (now.objects, (read, &*now.registered), keep.map(|keep| (since, keep.duration)));
        let mut writer = self.writer().await?;
        objects.lock(&mut writer).await?;
        Reader::new(&objects, reader).advance(&mut writer, read, trigger.retain.duration(), keep).await?;
        readers::prune(&objects, &mut self.link, &mut writer).await?;
        objects.unlock(&mut writer).await?;
        self.spare_writer = Some(writer);
        Ok(())
    }

    /// Grants may come through roles, which the server alone can tell: it checks them as it prepares a statement.
    async fn may_install(&mut self, table: &Shape) -> Result<bool> {
        let Some(name) = &table.name else { return Ok(false) };
        let trial = literal(&format!("CREATE TABLE {} (id int)", Objects::of(name).sql("trial")));
        let sql = format!("PREPARE dw_trial FROM {trial}; DEALLOCATE PREPARE dw_trial");
        Ok(!self.writer().await?.try_run(&sql).await.is_err_and(|cause| is_among(&cause, &DENIED)))
    }

    async fn backlog(&mut self, read: &CaptureMark) -> Result<Option<Backlog>> {
        let Some((Installed { objects, .. }, read)) = Installed::of(read) else { return Ok(None) };
        let sql = format!(
            "SELECT count(*), timestampdiff(MICROSECOND, min(dw_at), utc_timestamp(6)) / 1e6,
                    (SELECT data_length + index_length FROM information_schema.tables WHERE {})
               FROM {} WHERE {} AND dw_sign NOT IN ({BEFORE_UPDATE}, {BEFORE_UPDATE} * {PARTIAL})",
            is_about(&objects.name("changes")),
            objects.changes(),
            after(&read.to_string())
        );
        let row = match self.link.try_run(&sql).await {
            Err(cause) if is_among(&cause, &MISSING) => return Ok(None),
            rows => only(rows.map_err(refused)?)?,
        };
        Ok(Some(Backlog { changes: field(&row, 0)?, age_seconds: field(&row, 1).ok(), bytes: field(&row, 2)? }))
    }

    async fn scrub(&mut self, table: &Shape, scrub: &Scrub<'_>) -> Result<Scrubbed> {
        let mut writer = self.writer().await?;
        let scrubbed = scrub::scrub(&mut self.link, &mut writer, table, scrub).await?;
        self.spare_writer = Some(writer);
        Ok(scrubbed)
    }

    async fn discard(&mut self, table: &Shape, reader: &str, writes: bool) -> Result<Scrubbed> {
        let mut writer = self.writer().await?;
        let discarded = scrub::discard(&mut self.link, &mut writer, table, reader, writes).await?;
        self.spare_writer = Some(writer);
        Ok(discarded)
    }

    async fn release(&mut self, reader: &str, table: Option<&Shape>) -> Result<()> {
        // The job's successor may already read another table under the same name.
        let own = table.and_then(|table| table.name.as_ref()).map(Objects::of);
        let mut captures = readers::captures(&mut self.link).await?;
        captures.retain(|(objects, _)| own.as_ref().is_none_or(|own| own == objects));
        self.sweep(captures, Some(reader)).await
    }

    async fn prune(&mut self) -> Result<()> {
        let captures = readers::captures(&mut self.link).await?;
        self.sweep(captures, None).await
    }
}

impl MySql {
    /// The images since the checkpoint, if they can be had, and why they do not tell the whole story.
    /// `kept` is the reader's registration, if the checkpoint was offered under it.
    async fn resume(
        &mut self,
        scan: &Scan<'_>,
        survey: &Survey<'_>,
        (checkpoint, kept): (&Checkpoint, Option<Registration>),
        now: &Installed,
        progress: &Progress,
    ) -> Result<(Option<Images>, Option<String>)> {
        let (table, earlier, changes) = (scan.request.shape, &checkpoint.installed, now.objects.changes());
        let kept = kept.filter(|_| earlier.objects == now.objects);
        let is_retained = kept.as_ref().is_some_and(|kept| kept.retained <= checkpoint.batch);
        let loss = if checkpoint.is_unknown { Some(RESTORED) } else { (!is_retained).then_some(PRUNED) };
        if loss == Some(PRUNED) && scan.request.every_state {
            progress.warn("states that came and went since the last run may be missing: the source no longer has them");
        }
        let unread = match earlier.read_at.filter(|_| earlier.objects == now.objects) {
            _ if kept.is_some() => after(&checkpoint.batch.to_string()),
            // The batches' numbers may have been given out again, but the clock has gone on.
            Some(read_at) => format!("dw_at > {}", MySqlSyntax.point(Point::Instant(read_at))),
            None => return Ok((None, loss.map(str::to_owned))),
        };
        let (gained, is_reshaped) = (survey.reads.gained_since(table, earlier.read_at), earlier.columns != now.columns);
        let images = Unread {
            scan,
            reads: &survey.reads,
            gained: &gained,
            earlier: &earlier.columns,
            was_careful: earlier.is_careful,
            is_reshaped,
            changes: &changes,
            condition: &unread,
        };
        let (images, failed) = images.images(&mut self.link).await?;
        let gap = match () {
            () if loss.is_some() => loss,
            () if is_reshaped => Some("the table's columns changed"),
            () if earlier.stamp != now.stamp => Some("the table's triggers or partitions changed"),
            () if failed => Some("some changes could not be captured"),
            () if !gained.is_empty() => Some(NEW_COLUMN),
            () if now.tally.is_none() => None,
            () => {
                let (table, unread) = ((scan, survey.installation.name), format!("{changes} WHERE {unread}"));
                truncation::doubt(&mut self.link, table, &unread, earlier.tally).await?
            }
        };
        Ok((Some(images), gap.map(str::to_owned)))
    }

    /// Forgets `leaving`, removes the captures that are abandoned, and prunes the others.
    async fn sweep(&mut self, captures: Vec<(Objects, bool)>, leaving: Option<&str>) -> Result<()> {
        if server::role(&mut self.link).await? == Role::ReadOnly {
            return Ok(());
        }
        // A busy table holds up no other's.
        let mut outcome = Ok(());
        for (objects, removable) in captures {
            outcome = outcome.and(self.sweep_one(&objects, removable, leaving).await);
        }
        outcome
    }

    async fn sweep_one(&mut self, objects: &Objects, removable: bool, leaving: Option<&str>) -> Result<()> {
        let mut writer = self.writer().await?;
        objects.lock(&mut writer).await?;
        if readers::is_writable(objects, &mut writer).await? {
            if let Some(reader) = leaving {
                Reader::new(objects, reader).forget(&mut writer).await?;
            }
            readers::prune(objects, &mut self.link, &mut writer).await?;
            if removable {
                readers::remove_if_abandoned(objects, &mut writer).await?;
            }
        }
        objects.unlock(&mut writer).await?;
        self.spare_writer = Some(writer);
        Ok(())
    }
}

/// Replicated rows fire no trigger.
async fn require_primary(link: &mut Link, progress: &Progress) -> Result<()> {
    match server::role(link).await? {
        Role::Primary => {}
        Role::Replicating => progress.warn("the source is a replica, where replicated changes may fire no trigger"),
        Role::ReadOnly => {
            return Err(Error::invalid_job("extract.method", "`trigger` needs a primary, but the source is read-only")
                .hint("Connect to a server that runs with neither `read_only` nor `innodb_read_only`."));
        }
    }
    Ok(())
}

/// Says whether there are any.
async fn warn_of_cascades(link: &mut Link, installation: &Installation<'_>, progress: &Progress) -> Result<bool> {
    let keys = super::footing::cascades(link, installation.name).await?;
    for key in &keys {
        progress.warn(format!(
            "the foreign key `{key}` changes rows without firing a trigger, so those changes are loaded when the job \
             is reconciled"
        ));
    }
    Ok(!keys.is_empty())
}
