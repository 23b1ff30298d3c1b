//! Holding a folder's listing against the ledger: which files are new, and what becomes of each entry.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::aside::aside;
use super::folder::{Folder, Listed};
use super::listing::Names;
use super::opened::with_file;
use crate::error::Result;
use crate::model::files::{FilesMark, LedgerChanges, LedgerEntry};
use crate::model::task::RunRequest;
use crate::spec::{Job, MethodName};

/// What a run, or a look at one, wants of a folder.
pub struct Errand<'a> {
    pub job: &'a Job,
    /// `None` unless it is a run, which alone waits for files, takes their digests and refuses them.
    pub run: Option<&'a RunRequest>,
    pub ledger: Vec<LedgerEntry>,
    pub mark: FilesMark,
    /// The job may now find other columns in the same files.
    pub is_edited: bool,
}

pub struct Ledger {
    /// By name, as the run has found them so far.
    pub entries: HashMap<String, LedgerEntry>,
    /// The files that it lacks as they are now.
    pub fresh: HashSet<String>,
    pub changes: LedgerChanges,
}

pub async fn sha256(folder: &Arc<dyn Folder>, file: &Listed) -> Result<String> {
    let (folder, file) = (folder.clone(), file.clone());
    aside(move || with_file(&*folder, &file, |opened| opened.sha256())).await
}

/// What a move to another folder leaves of a path. One with other numbers may be another day's file, and equal by chance.
fn movable(name: &str) -> (&str, String) {
    (name.rsplit('/').next().unwrap_or(name), name.matches(char::is_numeric).collect())
}

impl Ledger {
    /// Also gives the job's files, without the copies.
    pub async fn open(folder: &Arc<dyn Folder>, errand: &Errand<'_>, names: &Names<'_>) -> Result<(Self, Vec<Listed>)> {
        let entries: HashMap<_, _> = errand.ledger.iter().map(|entry| (entry.name.clone(), entry.clone())).collect();
        let is_known = |file: &Listed| entries.get(&file.name).is_some_and(|entry| entry.version == file.version);
        let mut files = match errand.run {
            Some(_) => names.list_settled(&**folder, is_known).await?,
            None => names.list(&**folder).await?,
        };
        let unknown = files.iter().filter(|file| !is_known(file)).collect_vec();
        let listed: HashSet<_> = files.iter().map(|file| &file.name).collect();
        let gone = errand.ledger.iter().filter(|entry| !unknown.is_empty() && !listed.contains(&entry.name));
        let gone = gone.into_group_map_by(|entry| movable(&entry.name));
        let (mut fresh, mut same) = (HashSet::new(), Vec::new());
        let compares = errand.run.is_some() && errand.job.extract.method == MethodName::Files;
        for file in unknown {
            let moved = || gone.get(&movable(&file.name)).cloned().unwrap_or_default();
            let mut earlier = entries.get(&file.name).map_or_else(moved, |own| vec![own]);
            earlier.retain(|entry| compares && entry.bytes == file.bytes as i64 && entry.sha256.is_some());
            let digest = if earlier.is_empty() { None } else { Some(sha256(folder, file).await?) };
            match earlier.into_iter().find(|entry| entry.sha256 == digest) {
                None => drop(fresh.insert(file.name.clone())),
                Some(was) => {
                    // If the pattern has moved with the files, they are the job's from now on.
                    let is_copy = was.is_copy || (was.name != file.name && names.pattern.matches(&was.name));
                    same.push(LedgerEntry {
                        name: file.name.clone(),
                        version: file.version.clone(),
                        is_copy,
                        ..was.clone()
                    });
                }
            }
        }
        let mut ledger = Self { entries, fresh, changes: LedgerChanges::default() };
        same.into_iter().for_each(|entry| ledger.put(entry));
        let is_copy = |file: &Listed| ledger.entries.get(&file.name).is_some_and(|entry| entry.is_copy);
        files.retain(|file| {
            errand.job.extract.method == MethodName::Full || ledger.fresh.contains(&file.name) || !is_copy(file)
        });
        Ok((ledger, files))
    }

    fn put(&mut self, entry: LedgerEntry) {
        self.changes.entries.push(entry.clone());
        self.entries.insert(entry.name.clone(), entry);
    }

    /// Whether the file has taken the place of one that was loaded under its name.
    pub fn is_replacement(&self, file: &Listed) -> bool {
        self.fresh.contains(&file.name) && self.entries.contains_key(&file.name)
    }

    /// Enters the file, if it is fresh.
    pub fn take(&mut self, file: &Listed, sha256: Option<String>, is_barrier: bool) {
        if self.fresh.remove(&file.name) {
            let (name, version) = (file.name.clone(), file.version.clone());
            self.put(LedgerEntry { name, bytes: file.bytes as i64, version, sha256, is_barrier, is_copy: false });
        }
    }
}
