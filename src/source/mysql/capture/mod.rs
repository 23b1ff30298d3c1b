//! Trigger capture. A trigger cannot know its transaction, and ids commit out of order, so neither makes a position.
//!
//! Instead a read numbers the changes that its snapshot is the first to see, as one batch. Reads take turns to do so,
//! and so "up to batch n" is exactly what one snapshot saw. A change that commits late joins a later batch.

mod installation;
mod layout;
mod objects;
mod ranges;
mod readers;
mod triggers;

use std::collections::BTreeMap;
use std::time::Instant;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::installation::Installation;
use self::objects::Objects;
use self::readers::{Reader, Registration, after};
use self::triggers::{BEFORE_UPDATE, NO_IMAGE, Triggers};
use super::describe::is_about;
use super::fault::{MISSING, is_among, refused};
use super::link::{Link, is_true};
use super::server::{self, Role};
use super::session::MySql;
use super::syntax::ident;
use crate::error::{Error, Result};
use crate::model::answers::Backlog;
use crate::model::position::{CaptureMark, Position};
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::source::capture::{Capture, Captured, Images, Keep};
use crate::source::scan::Scan;
use crate::source::session::{field, only, record, unexpected};
use crate::spec::{Install, Trigger};
use crate::sql::{render, wrapped};

/// What a checkpoint records of the capture that it is a position in.
#[derive(Serialize, Deserialize)]
struct Installed {
    objects: Objects,
    stamp: String,
    registered: String,
    /// Each column's declared type.
    columns: BTreeMap<String, String>,
}

impl Installed {
    fn of(mark: &CaptureMark) -> Option<(Self, u64)> {
        Self::deserialize(&mark.installation).ok().zip(mark.read.parse().ok())
    }

    /// Whether what was captured since is what the table held. The triggers round a value to the type that they know.
    fn fits(&self, table: &Shape) -> bool {
        table.columns.iter().all(|column| self.columns.get(&column.name).is_none_or(|was| *was == column.declared))
    }
}

#[async_trait]
impl Capture for MySql {
    async fn captured(
        &mut self,
        scan: &Scan<'_>,
        trigger: Trigger,
        writes: bool,
        progress: &Progress,
    ) -> Result<Captured> {
        require_primary(&mut self.link, progress).await?;
        let (request, table) = (scan.request, scan.request.shape);
        let name = table.name.as_ref().ok_or_else(|| unexpected("the table has no name"))?;
        let objects = Objects::of(name);
        let reader = Reader::new(&objects, request.reader);
        let triggers = Triggers { table, name, objects: &objects };
        let mut writer = if writes { Some(self.writer().await?) } else { None };
        if let Some(writer) = &mut writer {
            objects.lock(writer).await?;
            if ensure_installed(writer, triggers, trigger.install, progress).await?
                && reader.registration(writer).await?.is_none()
            {
                reader.register(writer, trigger.retain.duration()).await?;
            }
        }
        let snapshot = scan.snapshot(self, None).await?;
        let installation = Installation::of(&mut self.link, triggers).await?;
        let mut captured = Captured::nothing(snapshot);
        if !installation.sound {
            let gap = Some("the capture triggers are missing or out of date".to_owned());
            let script = Some(installation.script(&mut self.link, trigger.install).await?);
            return Ok(Captured { script, gap, ..captured });
        }
        warn_of_cascades(&mut self.link, &installation, progress).await?;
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
            stamp: installation.stamp,
            registered: registration.as_ref().map(|registration| registration.since.clone()).unwrap_or_default(),
            columns: table.columns.iter().map(|column| (column.name.clone(), column.declared.clone())).collect(),
        };
        captured.mark = Some(CaptureMark { read: position.to_string(), installation: json!(now) });
        let previous = request.previous.filter(|previous| captured.snapshot.follows(previous));
        if let Some(Position::Capture(mark)) = previous.map(|previous| &previous.position) {
            (captured.images, captured.gap) = self.resume(scan, mark, &now, registration, progress).await?;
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
        let (now, read) = Installed::of(read).ok_or_else(|| unexpected("the capture's position"))?;
        let is_ours = |(earlier, since): &(Installed, u64)| {
            (&earlier.objects, &earlier.registered) == (&now.objects, &now.registered) && *since <= read
        };
        let since = keep.and_then(|keep| Installed::of(keep.since?)).filter(is_ours).map_or(0, |(_, since)| since);
        let (objects, keep) = (now.objects, keep.map(|keep| (since, keep.duration)));
        let mut writer = self.writer().await?;
        objects.lock(&mut writer).await?;
        Reader::new(&objects, reader).advance(&mut writer, read, trigger.retain.duration(), keep).await?;
        readers::prune(&objects, &mut self.link, &mut writer).await?;
        objects.unlock(&mut writer).await?;
        self.spare_writer = Some(writer);
        Ok(())
    }

    async fn backlog(&mut self, read: &CaptureMark) -> Result<Option<Backlog>> {
        let Some((Installed { objects, .. }, read)) = Installed::of(read) else { return Ok(None) };
        let sql = format!(
            "SELECT count(*), timestampdiff(MICROSECOND, min(dw_at), utc_timestamp(6)) / 1e6,
                    (SELECT data_length + index_length FROM information_schema.tables WHERE {})
               FROM {} WHERE {} AND dw_sign <> {BEFORE_UPDATE}",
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
    /// The images since `mark`, if they can be had, and why they do not tell the whole story.
    async fn resume(
        &mut self,
        scan: &Scan<'_>,
        mark: &CaptureMark,
        now: &Installed,
        registration: Option<Registration>,
        progress: &Progress,
    ) -> Result<(Option<Images>, Option<String>)> {
        let resumable = Installed::of(mark).zip(registration).filter(|((earlier, from), kept)| {
            (&earlier.objects, &earlier.registered) == (&now.objects, &kept.since)
                && (kept.retained..=kept.offered).contains(from)
        });
        let Some(((earlier, from), _)) = resumable else {
            return Ok((None, Some("the changes since the checkpoint were pruned or not captured".to_owned())));
        };
        let (table, changes, unread) = (scan.request.shape, now.objects.changes(), after(&from.to_string()));
        let failed = format!("SELECT EXISTS (SELECT 1 FROM {changes} WHERE {unread} AND dw_sign = {NO_IMAGE})");
        let (failed, fits) = (is_true(&only(self.link.run(&failed).await?)?, 0), earlier.fits(table));
        if (failed || !fits) && scan.request.every_state {
            progress.warn("some states that came and went are not recorded: the triggers did not fit the table then");
        }
        let gap = match () {
            () if earlier.columns != now.columns => Some("the table's columns changed"),
            () if earlier.stamp != now.stamp => Some("the table's triggers or partitions changed"),
            () => failed.then_some("some changes could not be captured"),
        };
        // A statement's changes share their connection and their time, and stand in for a transaction.
        let images = render!(
            "
            SELECT {columns},
                   concat(dw_session, ' ', dw_at) AS dw_transaction, dw_sign, dw_id, dw_at
              FROM {changes}
             WHERE {unread} AND dw_sign <> {no_image}",
            columns = wrapped(table.columns.iter().map(|column| ident(&column.name))),
            changes,
            unread,
            no_image = NO_IMAGE,
        );
        // An update that left only its old image would pass for a delete.
        Ok(((fits && !failed).then_some(Images { all: images, ..Images::default() }), gap.map(str::to_owned)))
    }

    /// Forgets `leaving`, removes the captures that are abandoned, and prunes the others.
    async fn sweep(&mut self, captures: Vec<(Objects, bool)>, leaving: Option<&str>) -> Result<()> {
        if server::role(&mut self.link).await? == Role::ReadOnly {
            return Ok(());
        }
        for (objects, removable) in captures {
            let mut writer = self.writer().await?;
            objects.lock(&mut writer).await?;
            if readers::is_writable(&objects, &mut writer).await? {
                if let Some(reader) = leaving {
                    Reader::new(&objects, reader).forget(&mut writer).await?;
                }
                if !(removable && readers::remove_if_abandoned(&objects, &mut writer).await?) {
                    readers::prune(&objects, &mut self.link, &mut writer).await?;
                }
            }
            objects.unlock(&mut writer).await?;
            self.spare_writer = Some(writer);
        }
        Ok(())
    }
}

/// Replicated rows fire no trigger.
async fn require_primary(link: &mut Link, progress: &Progress) -> Result<()> {
    match server::role(link).await? {
        Role::Primary => {}
        Role::Replicating => progress.warn("the source is a replica, where replicated changes may fire no trigger"),
        Role::ReadOnly => {
            return Err(Error::invalid_job("extract.method", "`trigger` needs a primary, but the source is read-only"));
        }
    }
    Ok(())
}

/// Installs or mends the capture, unless that is a DBA's to do. Says whether it is in place.
async fn ensure_installed(
    writer: &mut Link,
    triggers: Triggers<'_>,
    install: Install,
    progress: &Progress,
) -> Result<bool> {
    let (installation, start) = (Installation::of(writer, triggers).await?, Instant::now());
    if installation.sound || install == Install::Manual {
        return Ok(installation.sound);
    }
    installation.install(writer).await.map_err(|error: Error| match error.passing {
        true => error.hint("The triggers can be installed only between the table's transactions."),
        false => error.hint(
            "Installing takes TRIGGER, CREATE, ALTER, DROP, INSERT, UPDATE, DELETE, CREATE ROUTINE, ALTER ROUTINE and \
             EXECUTE on the database, and with a binary log `log_bin_trust_function_creators`; or see \
             `install: manual`.",
        ),
    })?;
    record(progress, "install_capture", installation.script(writer, Install::Auto).await?, start);
    Ok(true)
}

async fn warn_of_cascades(link: &mut Link, installation: &Installation<'_>, progress: &Progress) -> Result<()> {
    for key in installation.cascades(link).await? {
        progress.warn(format!(
            "the foreign key `{key}` changes rows without firing a trigger; only a full run, such as \
             `extract.reconcile`, finds those changes"
        ));
    }
    Ok(())
}
