//! Bringing a capture in line with its table and its readers, before a run reads it.

use std::time::Instant;

use super::definer::Definer;
use super::installation::Installation;
use super::objects::Objects;
use super::readers::Reader;
use crate::error::{Error, Result};
use crate::model::report::Progress;
use crate::source::capture::Reads;
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{self, Flavour};
use crate::source::scan::Scan;
use crate::source::session::record;
use crate::spec::Install;

/// One job's dealings with a capture.
#[derive(Clone, Copy)]
pub struct Upkeep<'a> {
    pub scan: &'a Scan<'a>,
    pub objects: &'a Objects,
    pub install: Install,
    pub flavour: Flavour,
    pub progress: &'a Progress,
}

/// What a capture is, and what it should be.
pub struct Survey<'a> {
    pub installation: Installation<'a>,
    /// What the job reads.
    pub reads: Reads,
    /// The source has that on record.
    is_recorded: bool,
    /// What the triggers should copy.
    wanted: Reads,
    /// They copy all that the job reads.
    pub serves: bool,
}

impl Survey<'_> {
    fn has_right_columns(&self) -> bool {
        let installation = &self.installation;
        installation.sound
            && installation.is_careful
            && installation.copies == self.wanted
            && (installation.has_columns || self.is_recorded)
    }
}

impl<'a> Upkeep<'a> {
    pub async fn survey(self, link: &mut Link) -> Result<Survey<'a>> {
        let table = self.scan.request.shape;
        let installation = Installation::of(link, table, self.objects).await?;
        let (own, mut others) = Reader::new(self.objects, self.scan.request.reader).reads(link, &installation).await?;
        let now = server::now(link).await?;
        let reads = Reads::of(self.scan, &Default::default()).dated(table, &own, &installation.copies, now);
        let serves = installation.sound && installation.copies.covers(table, &reads);
        // A DBA's script for one job must not undo the script for another that has yet to run.
        if self.install == Install::Manual && installation.sound && !serves {
            others.push(installation.copies.clone());
        }
        let all = Reads::union(table, others.iter().chain([&reads]));
        let wanted = Reads::picking(table, true, |column| all.includes(table, column));
        Ok(Survey { is_recorded: own == reads, installation, reads, wanted, serves })
    }

    /// What would install or mend the capture, if it is not as it should be.
    pub async fn script(self, link: &mut Link, survey: &Survey<'_>) -> Result<Option<String>> {
        if survey.has_right_columns() && survey.installation.runs_as_role {
            return Ok(None);
        }
        let definer = Definer::of(link, self.objects, self.flavour).await?;
        Ok(Some(survey.installation.script(&survey.wanted, &definer, self.install)))
    }

    /// Installs or mends the capture, unless that is a DBA's to do, and records what the job reads. Says whether the
    /// capture serves the job. Trying for a role takes DDL, so triggers that do without get one only if `seeks_role`.
    pub async fn attend(self, writer: &mut Link, seeks_role: bool) -> Result<bool> {
        let mut survey = self.survey(writer).await?;
        let reads = survey.reads.clone();
        if self.install == Install::Auto
            && (!survey.has_right_columns() || (seeks_role && !survey.installation.runs_as_role))
        {
            match self.mend(writer, &survey).await {
                Err(error) if survey.serves => {
                    self.progress.warn(format!("the triggers are out of date: {}", error.message))
                }
                outcome => outcome.map_err(explained)?,
            }
            survey = self.survey(writer).await?;
        }
        if !survey.serves {
            return Ok(false);
        }
        if survey.installation.has_columns && !(survey.is_recorded && survey.reads == reads) {
            Reader::new(self.objects, self.scan.request.reader).record(writer, &reads).await?;
        }
        self.advise(writer, &survey).await?;
        Ok(true)
    }

    async fn mend(self, writer: &mut Link, survey: &Survey<'_>) -> Result<()> {
        let (installation, start) = (&survey.installation, Instant::now());
        let role = Definer::of(writer, self.objects, self.flavour).await?;
        let definer = role.prepare(writer, self.objects).await?.then_some(&role);
        // Triggers that already depend on a login get no worse.
        if definer.is_none() && !installation.runs_as_login {
            return Err(role.refusal());
        }
        if !installation.sound {
            installation.install(writer, &survey.wanted, definer).await?;
        } else if definer.is_some() || !survey.has_right_columns() {
            installation.replace_triggers(writer, &survey.wanted, definer, self.flavour).await?;
        } else {
            return Ok(());
        }
        record(self.progress, "install_capture", installation.script(&survey.wanted, &role, Install::Auto), start);
        Ok(())
    }

    async fn advise(self, link: &mut Link, survey: &Survey<'_>) -> Result<()> {
        const RISK: &str = "the triggers run as a login, and dropping it would fail the application's writes";
        const SCRIPT: &str = "have a DBA run `install_capture` from `siltline sql`";
        match (self.install, survey.installation.runs_as_role) {
            (Install::Auto, true) => {}
            (Install::Auto, false) => {
                let remedy = Definer::of(link, self.objects, self.flavour).await?.remedy();
                self.progress.warn(format!("{RISK}. {remedy} Then run the job with `mode: full`"));
            }
            (Install::Manual, false) => self.progress.warn(format!("{RISK}; {SCRIPT}")),
            (Install::Manual, true) if survey.has_right_columns() => {}
            (Install::Manual, true) => {
                self.progress.warn(format!("the triggers copy columns that no job reads; {SCRIPT}"))
            }
        }
        Ok(())
    }
}

fn explained(error: Error) -> Error {
    match error {
        error if error.hint.is_some() => error,
        error if error.passing => error.hint("The triggers can be installed only between the table's transactions."),
        error => error.hint(
            "Installing takes TRIGGER, CREATE, ALTER, DROP, INSERT, UPDATE, DELETE, CREATE ROUTINE, ALTER ROUTINE and \
             EXECUTE on the database, and with a binary log `log_bin_trust_function_creators`; or see \
             `install: manual`.",
        ),
    }
}
