//! Which files a run reads, in which batches. No I/O.

use std::collections::{HashSet, VecDeque};

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::folder::{Listed, order};
use super::format::kind;
use super::ledger::{Errand, Ledger};
use super::listing::Names;
use crate::error::{Code, Error, Result};
use crate::model::task::Mode;
use crate::spec::{FileKind, Job, MethodName, OnDelete, Rows, Strategy, folded_name};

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
    /// Why such a read lacks others.
    pub gap: Option<String>,
    /// They enter the ledger unloaded: late ones, and those that could change nothing.
    pub late: Vec<Listed>,
    pub moot: Vec<Listed>,
    /// They leave it, so that the files before them are late no more.
    pub forgotten: Vec<String>,
    pub warnings: Vec<String>,
    /// The ledger has none of the job's files.
    pub is_first: bool,
}

/// An entry of the ledger for a file that the job would read.
struct Entered<'a> {
    dated: Option<DateTime<Utc>>,
    order: String,
    name: &'a str,
    is_there: bool,
    is_barrier: bool,
}

type Place<'a> = (Option<DateTime<Utc>>, &'a str);

impl Entered<'_> {
    fn place(&self) -> Place<'_> {
        (self.dated, &self.order)
    }
}

struct Drafting<'a> {
    job: &'a Job,
    files: &'a [Listed],
    ledger: &'a Ledger,
    /// In order.
    entered: Vec<Entered<'a>>,
    is_forced: bool,
}

/// Whether a file of changes can overtake what another has said. Appended rows stay, and so do those of another file.
pub fn is_ordered(job: &Job) -> bool {
    let own = job.source.file_column.as_deref().map(folded_name);
    let is_by_file = job.target.key.is_empty() && job.extract.regroup.iter().any(|name| Some(folded_name(name)) == own);
    job.target.strategy != Strategy::Append && !is_by_file
}

impl Agenda {
    pub fn new(errand: &Errand, names: &Names, files: &[Listed], ledger: &Ledger) -> Result<Self> {
        let (job, present) = (errand.job, files.iter().map(|file| &*file.name).collect::<HashSet<_>>());
        let own = ledger.entries.values().filter(|entry| !entry.is_copy && names.pattern.matches(&entry.name));
        let entered = own.filter_map(|entry| {
            let (name, is_barrier) = (&*entry.name, entry.is_barrier);
            Some(Entered {
                dated: names.date(name).ok()?,
                order: order(name),
                name,
                is_there: present.contains(name),
                is_barrier,
            })
        });
        let entered = entered.sorted_by(|one, other| one.place().cmp(&other.place())).collect_vec();
        let verifies = errand.run.is_some_and(|run| run.mode == Mode::Verify);
        let mut agenda = Self { is_first: entered.is_empty(), ..Self::default() };
        let is_forced = verifies || errand.run.is_none_or(|run| run.force);
        let mut drafting = Drafting { job, files, ledger, entered, is_forced };
        match job.extract.method {
            MethodName::Full => agenda.deliveries.extend(drafting.delivery(files.iter(), Standing::New)),
            _ if job.extract.reads_whole() => drafting.snapshots(&mut agenda)?,
            _ => drafting.changes(&mut agenda)?,
        }
        // Only the present state is compared, or kept.
        if job.extract.reads_whole() && (verifies || job.target.strategy == Strategy::Replace) {
            let outdated = agenda.deliveries.drain(..agenda.deliveries.len().saturating_sub(1));
            agenda.moot.extend(outdated.flatten().map(|(file, _)| file));
        } else if verifies && !agenda.deliveries.is_empty() {
            let unloaded = |(file, standing)| (file, if standing == Standing::Late { Standing::New } else { standing });
            let all = agenda.deliveries.drain(..).flatten().map(unloaded).collect();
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

    /// See `LedgerEntry::is_barrier`.
    pub fn bar(&mut self, place: Place, name: &str) {
        let count = self.loaded.len();
        self.loaded.retain(|file| file.place() >= place);
        if self.loaded.len() < count {
            self.gap = Some(format!(
                "the files before {name} were not read again, since no file shows all that has overtaken them"
            ));
        }
    }
}

impl Drafting<'_> {
    fn is_fresh(&self, file: &Listed) -> bool {
        self.ledger.fresh.contains(&file.name)
    }

    fn delivery<'f>(&self, files: impl Iterator<Item = &'f Listed>, if_fresh: Standing) -> Option<Delivery> {
        let part = |file: &Listed| (file.clone(), if self.is_fresh(file) { if_fresh } else { Standing::Loaded });
        Some(files.map(part).collect_vec()).filter(|delivery| !delivery.is_empty())
    }

    /// Nothing shows what the files after `first` said, or that they belonged here at all, so only the user can tell.
    fn forget_gone_after(&mut self, first: &Listed, agenda: &mut Agenda) -> Result<()> {
        let gone = self.entered.extract_if(.., |entry| !entry.is_there && entry.place() > first.place());
        agenda.forgotten = gone.map(|entry| entry.name.to_owned()).collect();
        match agenda.forgotten.last().filter(|_| !self.is_forced) {
            Some(later) => Err(out_of_order(first, later, "which forgets the later files that are gone, and loads it")),
            None => Ok(()),
        }
    }

    fn snapshots(&mut self, agenda: &mut Agenda) -> Result<()> {
        // The files of one date are the parts of one dump.
        let dump = |(dated, order): Place| (dated, if dated.is_some() { String::new() } else { order.to_owned() });
        let first = self.files.iter().find(|file| self.is_fresh(file));
        if let Some(first) =
            first.filter(|first| self.entered.iter().all(|entry| entry.place() <= first.place() || !entry.is_there))
        {
            self.forget_gone_after(first, agenda)?;
        }
        let newest = self.entered.last().map(|entry| (dump(entry.place()), entry.name));
        let is_newest = |place: Place| newest.as_ref().is_some_and(|(newest, _)| dump(place) == *newest);
        let gone =
            self.entered.iter().rfind(|entry| is_newest(entry.place()) && !entry.is_there).map(|entry| entry.name);
        agenda.gap = gone.map(is_gone);
        for parts in self.files.chunk_by(|one, other| dump(one.place()) == dump(other.place())) {
            let fresh = parts.iter().filter(|file| self.is_fresh(file));
            match (fresh.clone().next(), &newest, gone) {
                (None, _, None) if is_newest(parts[0].place()) => agenda.loaded = parts.to_vec(),
                (None, ..) => {}
                (Some(late), Some((newest, name)), _) if dump(late.place()) < *newest => {
                    let target = &self.job.target;
                    let keeps_no_past = target.strategy == Strategy::Replace || target.on_delete == OnDelete::Delete;
                    if !(self.is_forced || keeps_no_past && gone.is_none()) {
                        return Err(out_of_order(late, name, "which passes over it"));
                    }
                    agenda.warnings.push(format!("{} was passed over, since the later {name} is loaded", late.name));
                    agenda.late.extend(fresh.cloned());
                }
                (Some(part), _, Some(gone)) if is_newest(part.place()) && !self.is_forced => {
                    return Err(Error::new(
                        Code::SourceError,
                        format!("{} has the date of {gone}, which is gone", part.name),
                    )
                    .hint("If they are parts of one dump, bring that back. If it takes its place, run with `force`."));
                }
                (Some(part), ..) => {
                    let gone = self
                        .entered
                        .iter()
                        .filter(|entry| is_newest(part.place()) && is_newest(entry.place()) && !entry.is_there);
                    agenda.forgotten.extend(gone.map(|entry| entry.name.to_owned()));
                    agenda.deliveries.extend(self.delivery(parts.iter(), Standing::New));
                }
            }
        }
        Ok(())
    }

    fn changes(&mut self, agenda: &mut Agenda) -> Result<()> {
        let (job, files, is_ordered) = (self.job, self.files, is_ordered(self.job));
        let is_blank = |file: &Listed| {
            file.bytes == 0 && kind(&file.name, &job.source.format).is_ok_and(|kind| kind == FileKind::Jsonl)
        };
        let (blank, fresh): (Vec<_>, Vec<_>) =
            files.iter().filter(|file| self.is_fresh(file)).partition(|file| is_blank(file));
        agenda.moot.extend(blank.into_iter().cloned());
        // An event has its own date, so can overtake only another telling of itself.
        if let Some(first) = fresh.first().filter(|_| is_ordered && job.source.rows == Rows::State) {
            self.forget_gone_after(first, agenda)?;
        }

        // What a file that is gone has said of a key, an earlier one must not take back.
        let gone = self.entered.iter().rfind(|entry| !entry.is_there);
        let stands =
            |file: &&Listed| !self.is_fresh(file) && (!is_ordered || Some(file.place()) > gone.map(Entered::place));
        (agenda.loaded, agenda.gap) =
            (files.iter().filter(stands).cloned().collect(), gone.map(|entry| is_gone(entry.name)));
        let entered = self.entered.iter().rfind(|entry| entry.is_barrier).map(|entry| (entry.place(), entry.name));
        let coming = fresh.iter().rfind(|file| self.ledger.is_replacement(file) || !agenda.forgotten.is_empty());
        if let Some((place, name)) = entered.max(coming.map(|file| (file.place(), &*file.name))).filter(|_| is_ordered)
        {
            agenda.bar(place, name);
        }

        let newest = self.entered.last().map(Entered::place).filter(|_| is_ordered);
        let first_late = fresh.first().map(|file| file.place()).filter(|first| Some(*first) < newest);
        let is_in_late_batch =
            |file: &Listed| first_late.is_some_and(|first| first <= file.place() && Some(file.place()) <= newest);
        agenda.deliveries.extend(
            self.delivery(files.iter().filter(|file| is_in_late_batch(file) && !is_blank(file)), Standing::Late),
        );
        let others = fresh.into_iter().filter(|file| !is_in_late_batch(file));
        agenda.deliveries.extend(others.map(|file| vec![(file.clone(), Standing::New)]));
        Ok(())
    }
}

fn is_gone(name: &str) -> String {
    format!("{name} was loaded and is gone, so neither it nor the files before it were read again")
}

fn out_of_order(late: &Listed, later: &str, forced: &str) -> Error {
    Error::new(Code::SourceError, format!("{} came, or changed, after the later {later} was loaded", late.name)).hint(
        format!(
            "Revert the runs that loaded the later files, and run again. Or remove it, or run with `force`, {forced}."
        ),
    )
}
