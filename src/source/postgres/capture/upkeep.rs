//! Bringing a capture in line with its table and its readers, before a run reads it.

use std::time::Instant;

use chrono::{DateTime, Utc};

use super::installation::Installation;
use super::publications;
use super::readers::{Readers, Registration};
use crate::error::Result;
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::source::capture::Reads;
use crate::source::postgres::link::Link;
use crate::source::postgres::locking::{Exclusively, exclusively};
use crate::source::scan::Scan;
use crate::source::session::record;
use crate::spec::{CaptureSettings, Install};

pub const OUT_OF_DATE: &str =
    "the capture triggers are out of date, and may cost the application more than they need to";

/// What a capture is, and what it should be for one job.
pub struct Survey<'a> {
    table: &'a Shape,
    install: Install,
    pub installation: Installation,
    /// What the job reads.
    pub reads: Reads,
    /// The source has that on record, or no place for it.
    is_recorded: bool,
    /// What the triggers should copy.
    wanted: Reads,
}

impl<'a> Survey<'a> {
    pub async fn of(link: &mut Link, scan: &Scan<'a>, trigger: CaptureSettings, now: DateTime<Utc>) -> Result<Self> {
        let installation = Installation::of(link, scan.request.shape).await?;
        let readers = Readers::of(link, &installation, scan.request.shape, scan.request.reader).await?;
        Ok(Self::new(scan, trigger, installation, readers, now))
    }

    pub fn new(
        scan: &Scan<'a>,
        trigger: CaptureSettings,
        installation: Installation,
        Readers { own, mut others }: Readers,
        now: DateTime<Utc>,
    ) -> Self {
        let (table, install, copied) = (scan.request.shape, trigger.install, installation.copies());
        let reads = Reads::of(scan, &installation.computed).dated(table, &own, copied, now);
        // A DBA's script for one job must not undo the script for another that has yet to run.
        if install == Install::Manual && installation.sound && !copied.covers(table, &reads) {
            others.push(copied.clone());
        }
        let wanted = Reads::union(table, others.iter().chain([&reads]));
        Self { is_recorded: own == reads || !installation.has_columns, table, install, installation, reads, wanted }
    }

    /// The triggers copy all that the job reads.
    pub fn serves(&self) -> bool {
        self.installation.sound && self.installation.copies().covers(self.table, &self.reads)
    }

    fn is_up_to_date(&self) -> bool {
        self.installation.is_written_for(self.table, &self.wanted)
    }

    /// Whether `attend` has anything to do.
    pub fn needs_attention(&self, is_registered: bool) -> bool {
        (self.install == Install::Auto && !self.is_up_to_date())
            || (self.serves() && !(is_registered && self.is_recorded))
    }

    fn script(&self) -> String {
        self.installation.script(self.table, &self.wanted, self.install)
    }

    /// What would install or mend the capture, by name and in order.
    pub fn scripts(&self) -> Vec<(&'static str, String)> {
        if self.is_up_to_date() {
            return Vec::new();
        }
        let preparation = (self.installation.would_stop_subscribers(self.table))
            .then(|| ("prepare_subscribers", self.installation.subscribers_script(self.table)));
        preparation.into_iter().chain([("install_capture", self.script())]).collect()
    }
}

/// Installs or mends the capture, unless that is a DBA's to do, and registers the reader.
pub async fn attend(
    link: &mut Link,
    scan: &Scan<'_>,
    trigger: CaptureSettings,
    (found, now): (&Survey<'_>, DateTime<Utc>),
    progress: &Progress,
) -> Result<()> {
    if trigger.install == Install::Auto {
        match exclusively(link, Attending { scan, trigger, now, mends: Some(progress) }).await {
            Ok(()) => return Ok(()),
            Err(error) if found.serves() => progress.warn(format!("{OUT_OF_DATE}: {}", error.message)),
            Err(error) if found.installation.would_stop_subscribers(found.table) => return Err(error),
            Err(error) if error.passing => {
                return Err(error.hint("The triggers can be installed only between the table's writing transactions."));
            }
            Err(error) => {
                return Err(error.hint(
                    "Installing triggers takes the table's owner and CREATE on the database; or see `install: manual`.",
                ));
            }
        }
    }
    exclusively(link, Attending { scan, trigger, now, mends: None }).await
}

struct Attending<'a> {
    scan: &'a Scan<'a>,
    trigger: CaptureSettings,
    now: DateTime<Utc>,
    /// Where to record the script, if it may be run.
    mends: Option<&'a Progress>,
}

impl Exclusively for Attending<'_> {
    async fn run(&self, link: &mut Link) -> Result<()> {
        let (request, start) = (self.scan.request, Instant::now());
        let survey = Survey::of(link, self.scan, self.trigger, self.now).await?;
        let Survey { installation, table, wanted, install, reads, .. } = &survey;
        let mends = self.mends.filter(|_| !survey.is_up_to_date());
        if let Some(progress) = mends {
            if installation.would_stop_subscribers(table) {
                return Err(publications::refusal());
            }
            link.run(&installation.statements(table, wanted, *install)).await?;
            record(progress, "install_capture", survey.script(), start);
        }
        let changes = installation.changes(table);
        let reader = Registration { changes: &changes, reader: request.reader, retain: self.trigger.retain.duration() };
        reader.register(link, (mends.is_some() || installation.has_columns).then_some(reads)).await
    }
}
