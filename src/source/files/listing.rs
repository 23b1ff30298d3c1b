//! A job's files, in order, once the new ones have stopped changing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::folder::{Folder, Listed};
use crate::error::{Code, Error, Result};
use crate::spec::{DatePattern, FilePattern, Job, MethodName};
use crate::wire::activity::Wait;

/// How much longer than `extract.settle` a run waits for a file that is being written.
const PATIENCE: Duration = Duration::from_secs(60);

/// Which names are a job's, and the date of each.
pub struct Names<'a> {
    job: &'a Job,
    pub pattern: FilePattern,
    dates: Option<DatePattern>,
}

impl<'a> Names<'a> {
    pub fn of(job: &'a Job) -> Result<Self> {
        let pattern = FilePattern::new(job.source.files.as_deref().unwrap_or_default())?;
        Ok(Self { job, pattern, dates: job.extract.dated_by.as_deref().map(DatePattern::new).transpose()? })
    }

    pub fn date(&self, name: &str) -> Result<Option<chrono::DateTime<Utc>>> {
        let undated = || {
            Error::new(Code::SourceError, format!("{name}: its name has no date such as `extract.dated_by` describes"))
                .hint("Rename the file, or narrow `source.files`.")
        };
        self.dates.as_ref().map(|dates| dates.date_of(name, self.job.extract.zone()).ok_or_else(undated)).transpose()
    }

    pub async fn list(&self, folder: &dyn Folder) -> Result<Vec<Listed>> {
        let mut files = folder.list(&self.pattern).await?;
        for file in &mut files {
            file.dated = self.date(&file.name)?;
        }
        files.sort_by(|one, other| one.place().cmp(&other.place()));
        Ok(files)
    }

    /// Files that come after all that were there at first are left to the next run, or a busy folder would never rest.
    pub async fn list_settled(&self, folder: &dyn Folder, is_known: impl Fn(&Listed) -> bool) -> Result<Vec<Listed>> {
        let (settle, start) = (self.job.extract.settle(), Instant::now());
        let mut files = self.list(folder).await?;
        let last = files.last().filter(|_| self.job.extract.method == MethodName::Files).cloned();
        let mut first_seen = HashMap::new();
        loop {
            // The folder's clock may be ahead, so watching the file counts too.
            let mut left = |file: &Listed| {
                let age = (Utc::now() - file.changed_at).to_std().unwrap_or_default();
                let mut watched = || {
                    first_seen.entry((file.name.clone(), file.version.clone())).or_insert_with(Instant::now).elapsed()
                };
                if age >= settle { Duration::ZERO } else { settle.saturating_sub(age.max(watched())) }
            };
            let waits = files.iter().filter(|file| !is_known(file)).map(|file| (left(file), &file.name));
            let Some((wait, name)) = waits.max().filter(|(wait, _)| !wait.is_zero()) else { return Ok(files) };
            if start.elapsed() > settle + PATIENCE {
                let error = Error::new(Code::SourceError, format!("{name}: it keeps changing"));
                return Err(Error { passing: true, ..error }
                    .hint("Write files under a name that ends in .tmp, and then rename them."));
            }
            let waiting = Wait::begin();
            tokio::time::sleep(wait).await;
            drop(waiting);
            files = self.list(folder).await?;
            if let Some(last) = &last {
                files.retain(|file| file.place() <= last.place() || (file.dated.is_some() && file.dated == last.dated));
            }
        }
    }
}
