//! Which files a run reads, in which batches. No I/O.

use std::collections::{HashMap, HashSet, VecDeque};

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::folder::Listed;
use super::listing::Names;
use crate::error::{Code, Error, Result};
use crate::model::files::{FilesMark, LedgerEntry};
use crate::model::task::{Mode, RunRequest};
use crate::spec::{Job, MethodName, OnDelete, Strategy};

/// What a run, or a look at one, wants of a folder.
pub struct Errand<'a> {
    pub job: &'a Job,
    /// `None` unless it is a run, which alone waits for files and refuses them.
    pub run: Option<&'a RunRequest>,
    pub ledger: Vec<LedgerEntry>,
    pub mark: FilesMark,
    /// The job may now find other columns in the same files.
    pub is_edited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    New,
    /// It is new or changed, and files that come after it are loaded.
    Late,
    Loaded,
}

/// The files of one batch, in order.
pub type Delivery = Vec<(Listed, Standing)>;

#[derive(Default)]
pub struct Agenda {
    pub deliveries: VecDeque<Delivery>,
    /// The loaded files that still tell what the target should hold, for a read of everything.
    pub loaded: Vec<Listed>,
    /// The last loaded file that is gone, if such a read would want it.
    pub gone: Option<String>,
    /// They enter the ledger unread.
    pub passed_over: Vec<Listed>,
    pub warnings: Vec<String>,
}

type Place<'a> = (Option<DateTime<Utc>>, &'a str);

struct Drafting<'a> {
    job: &'a Job,
    files: &'a [Listed],
    /// The files that are not in the ledger as they are.
    fresh: &'a HashSet<String>,
    /// Those of the ledger that the job would still read, in order, and whether each is there.
    entered: Vec<(Place<'a>, bool)>,
    is_forced: bool,
}

impl Agenda {
    pub fn new(errand: &Errand, names: &Names, files: &[Listed], fresh: &HashSet<String>) -> Result<Self> {
        let (job, present) = (errand.job, files.iter().map(|file| (&*file.name, file)).collect::<HashMap<_, _>>());
        let own = errand.ledger.iter().filter(|entry| names.pattern.matches(&entry.name));
        let entered = own.filter_map(|entry| {
            Some(((names.date(&entry.name).ok()?, &*entry.name), present.contains_key(&*entry.name)))
        });
        let verifies = errand.run.is_some_and(|run| run.mode == Mode::Verify);
        let is_forced = verifies || errand.run.is_none_or(|run| run.force);
        let drafting = Drafting { job, files, fresh, entered: entered.sorted().collect(), is_forced };
        let mut agenda = match job.extract.method {
            MethodName::Full => Self {
                deliveries: drafting.delivery(files.iter(), Standing::New).into_iter().collect(),
                ..Self::default()
            },
            _ if job.extract.reads_whole() => drafting.snapshots()?,
            _ => drafting.changes()?,
        };
        // Only the present state is compared, or kept.
        if job.extract.reads_whole() && (verifies || job.target.strategy == Strategy::Replace) {
            let outdated = agenda.deliveries.drain(..agenda.deliveries.len().saturating_sub(1));
            agenda
                .passed_over
                .extend(outdated.flatten().map(|(file, _)| file).filter(|file| fresh.contains(&file.name)));
        } else if verifies && !agenda.deliveries.is_empty() {
            let all = agenda.deliveries.drain(..).flatten().map(|(file, _)| (file, Standing::New)).collect();
            agenda.deliveries.push_back(all);
        }
        Ok(agenda)
    }

    /// The next batch's files, after the loaded ones if `rereads`.
    pub fn next(&self, rereads: bool, is_whole: bool) -> Delivery {
        let next = self.deliveries.front().cloned().unwrap_or_default();
        if !rereads || (is_whole && !next.is_empty()) {
            return next;
        }
        let all = next.into_iter().chain(self.loaded.iter().map(|file| (file.clone(), Standing::Loaded)));
        all.unique_by(|(file, _)| file.name.clone())
            .sorted_by(|(one, _), (other, _)| one.place().cmp(&other.place()))
            .collect()
    }

    pub fn advance(&mut self) {
        let done = self.deliveries.pop_front().into_iter().flatten();
        self.loaded.extend(done.filter(|(_, standing)| *standing != Standing::Loaded).map(|(file, _)| file));
    }
}

impl Drafting<'_> {
    fn is_fresh(&self, file: &Listed) -> bool {
        self.fresh.contains(&file.name)
    }

    fn delivery<'f>(&self, files: impl Iterator<Item = &'f Listed>, if_fresh: Standing) -> Option<Delivery> {
        let part = |file: &Listed| (file.clone(), if self.is_fresh(file) { if_fresh } else { Standing::Loaded });
        Some(files.map(part).collect_vec()).filter(|delivery| !delivery.is_empty())
    }

    fn snapshots(&self) -> Result<Agenda> {
        // The files of one date are the parts of one dump.
        let dump = |(dated, name): Place| (dated, if dated.is_some() { String::new() } else { name.to_owned() });
        let (mut agenda, newest) = (Agenda::default(), self.entered.last().map(|(place, _)| (dump(*place), place.1)));
        let is_newest = |place: Place| newest.as_ref().is_some_and(|(newest, _)| dump(place) == *newest);
        agenda.gone = self
            .entered
            .iter()
            .rfind(|(place, is_there)| is_newest(*place) && !is_there)
            .map(|(place, _)| place.1.to_owned());
        for parts in self.files.chunk_by(|one, other| dump(one.place()) == dump(other.place())) {
            let mut fresh = parts.iter().filter(|file| self.is_fresh(file));
            match (fresh.clone().next(), &newest) {
                (None, _) if is_newest(parts[0].place()) && agenda.gone.is_none() => agenda.loaded = parts.to_vec(),
                (None, _) => {}
                (Some(late), Some((newest, name))) if dump(late.place()) < *newest => {
                    let target = &self.job.target;
                    if !(self.is_forced || target.strategy == Strategy::Replace || target.on_delete == OnDelete::Delete)
                    {
                        return Err(out_of_order(late, name, "which passes over it"));
                    }
                    agenda.warnings.push(format!("{} was passed over, since the later {name} is loaded", late.name));
                    agenda.passed_over.extend(fresh.by_ref().cloned());
                }
                (Some(part), _) if is_newest(part.place()) && agenda.gone.is_some() && !self.is_forced => {
                    let fault = format!(
                        "{} is part of one dump with {}, which is gone",
                        part.name,
                        agenda.gone.unwrap_or_default()
                    );
                    return Err(Error::new(Code::SourceError, fault)
                        .hint("Bring that back, or run with `force` if the dump is whole without it."));
                }
                _ => agenda.deliveries.extend(self.delivery(parts.iter(), Standing::New)),
            }
        }
        Ok(agenda)
    }

    fn changes(&self) -> Result<Agenda> {
        // No appended row overwrites another, so any order will do.
        let is_ordered = self.job.target.strategy != Strategy::Append;
        let newest = self.entered.last().map(|(place, _)| *place).filter(|_| is_ordered);
        let gone = self.entered.iter().rfind(|(_, is_there)| !is_there).map(|(place, _)| *place);
        // What a file that is gone has said of a key, an earlier one must not take back.
        let stands = |file: &&Listed| !self.is_fresh(file) && (!is_ordered || Some(file.place()) > gone);
        let loaded = self.files.iter().filter(stands).cloned().collect();
        let mut agenda = Agenda { loaded, gone: gone.map(|(_, name)| name.to_owned()), ..Agenda::default() };
        let mut rest = self.files;
        if let Some(first) = self.files.iter().position(|file| self.is_fresh(file) && Some(file.place()) < newest) {
            if let Some((_, name)) = gone.filter(|gone| *gone > self.files[first].place() && !self.is_forced) {
                return Err(out_of_order(&self.files[first], name, "which takes its states for the newer ones"));
            }
            let (late, after) = self.files.split_at(self.files.partition_point(|file| Some(file.place()) <= newest));
            let is_told = |file: &&Listed| self.is_fresh(file) || Some(file.place()) > gone;
            agenda.deliveries.extend(self.delivery(late[first..].iter().filter(is_told), Standing::Late));
            rest = after;
        }
        agenda
            .deliveries
            .extend(rest.iter().filter(|file| self.is_fresh(file)).map(|file| vec![(file.clone(), Standing::New)]));
        Ok(agenda)
    }
}

fn out_of_order(late: &Listed, later: &str, forced: &str) -> Error {
    Error::new(Code::SourceError, format!("{} came, or changed, after the later {later} was loaded", late.name)).hint(
        format!(
            "Revert the runs that loaded the later files, and run again. Or remove it, or run with `force`, {forced}."
        ),
    )
}
