//! A folder as a source. A run may take several batches from it, one for each file or dump.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use itertools::Itertools;

use super::agenda::{self, Agenda, Delivery, Standing};
use super::aside::aside;
use super::columns;
use super::folder::{Folder, Listed};
use super::ledger::{self, Errand, Ledger};
use super::listing::Names;
use super::rows::Consignment;
use crate::error::{Code, Error, Result};
use crate::model::batch::{Batch, Marks, Scope};
use crate::model::files::{FileColumn, FilesMark, Landing, LedgerChanges};
use crate::model::position::{Position, SourceMark};
use crate::model::report::{Progress, Statement};
use crate::model::shape::Shape;
use crate::model::task::Mode;
use crate::model::unit::UnitKind;
use crate::source::extractor::{Extractor, Format, Parcel, Reading, Request, RowStream};
use crate::source::session::statement;
use crate::spec::{BadValue, Each, Job, MethodName, Relation, Rows, folded_name};
use crate::sql::{comment, fragment};
use crate::wire::activity::Wait;

/// How many pieces the parser may be ahead of the warehouse.
const CHUNKS_AHEAD: usize = 2;
const NAMED_FILES: usize = 20;

pub struct Files {
    folder: Arc<dyn Folder>,
    job: Arc<Job>,
    agenda: Agenda,
    ledger: Ledger,
    /// As the batch that was last described leaves it.
    mark: FilesMark,
    /// The job has changed since the mark, whose columns may not be what it now finds in the last file.
    is_edited: bool,
    /// The columns of `source.types` that a file is known to have.
    vouched: HashSet<String>,
    /// The batch has a column that the one before lacked, and an earlier one had.
    regains_column: bool,
    /// The run was asked to read everything, so cannot do without.
    insists: bool,
    consignment: Option<Consignment>,
}

impl Files {
    pub async fn open(folder: Arc<dyn Folder>, errand: Errand<'_>) -> Result<Self> {
        let names = Names::of(errand.job)?;
        let (mut ledger, files) = Ledger::open(&folder, &errand, &names).await?;
        let mut agenda = Agenda::new(&errand, &names, &files, &ledger)?;
        if errand.run.is_some() {
            for file in &agenda.late {
                ledger.take(file, Some(ledger::sha256(&folder, file).await?), false);
            }
            agenda.moot.iter().for_each(|file| ledger.take(file, None, false));
            ledger.changes.forgotten = std::mem::take(&mut agenda.forgotten);
        }
        Ok(Self {
            folder,
            job: Arc::new(errand.job.clone()),
            agenda,
            ledger,
            is_edited: errand.is_edited || errand.mark.columns.is_empty(),
            vouched: HashSet::new(),
            regains_column: false,
            insists: errand.run.is_some_and(|run| run.mode != Mode::Load),
            mark: errand.mark,
            consignment: None,
        })
    }

    async fn learn(&self, files: Vec<Listed>) -> Result<Vec<FileColumn>> {
        let (folder, job, known) = (self.folder.clone(), self.job.clone(), self.mark.columns.clone());
        aside(move || columns::learn(&*folder, &files, &job, &known)).await
    }

    /// Brings the mark's columns up to the next batch's. Of changes, the newest file speaks for those before it.
    async fn learn_next(&mut self) -> Result<()> {
        let (is_whole, next) = (self.job.extract.reads_whole(), self.agenda.next(false, true));
        // Without a mark, only the loaded files can tell the types that they have set.
        if self.mark.columns.is_empty() && !is_whole {
            self.mark.columns = self.learn(self.agenda.loaded.clone()).await?;
        }
        let is_late = next.iter().any(|(_, standing)| *standing == Standing::Late);
        let unloaded = next.into_iter().filter(|(_, standing)| is_whole || *standing != Standing::Loaded);
        let mut subject = unloaded.map(|(file, _)| file).collect_vec();
        if subject.is_empty() && self.is_edited {
            let loaded = &self.agenda.loaded;
            subject = loaded[if is_whole { 0 } else { loaded.len().saturating_sub(1) }..].to_vec();
        }
        if subject.is_empty() {
            return Ok(());
        }
        let mut columns = self.learn(subject).await?;
        for (now, before) in columns.iter_mut().zip(&self.mark.columns) {
            now.is_absent &= before.is_absent || !is_late;
            self.regains_column |= before.is_absent && !now.is_absent;
        }
        self.mark.columns = columns;
        Ok(())
    }

    /// A column may come, or go, in the course of a series. One that no file has is a slip.
    async fn check_types(&mut self) -> Result<()> {
        self.vouched.extend(self.mark.columns.iter().map(|column| column.name.clone()));
        let mut later = (1..self.agenda.deliveries.len()).rev();
        for (given, name) in self.job.source.types.keys().map(|given| (given, folded_name(given))) {
            while !self.vouched.contains(&name) {
                let Some(at) = later.next() else {
                    let found = columns::shape(&columns::typed(&self.job, &self.mark.columns)?);
                    return found.column(&name, &format!("source.types.{given}")).map(drop);
                };
                let found =
                    self.learn(self.agenda.deliveries[at].iter().map(|(file, _)| file.clone()).collect()).await?;
                self.vouched.extend(found.into_iter().map(|column| column.name));
            }
        }
        Ok(())
    }

    /// Whether the next batch's new files are to bar the way to earlier ones. A row whose last file lacked a column has
    /// kept its value, which reading that file again would take away.
    fn is_barrier(&self, file: &Listed) -> bool {
        let is_snapshot = self.job.extract.each == Some(Each::Snapshot);
        is_snapshot
            || self.regains_column
            || self.ledger.is_replacement(file)
            || !self.ledger.changes.forgotten.is_empty()
    }

    fn plan(&self, request: Request, progress: &Progress) -> Result<(Reading, Consignment)> {
        let (job, is_whole) = (&self.job, self.job.extract.reads_whole());
        let has_news = !self.agenda.deliveries.is_empty();
        let everything = request.everything || request.previous.is_none() || (request.holds_strays && has_news);
        // The files that are loaded lack a column that the new one brings.
        let rereads = everything && !(request.only_fills && has_news && !request.holds_strays);
        let files = self.agenda.next(rereads, is_whole);
        let gap = self.agenda.gap.as_ref().filter(|_| rereads && !(is_whole && has_news));
        if let Some(gap) = gap {
            if files.is_empty() && self.insists {
                return Err(
                    Error::new(Code::SourceError, format!("there is nothing to read: {gap}")).hint("Bring it back.")
                );
            }
            progress.warn(gap);
        }
        let is_netted = !is_whole && files.len() > 1;
        let standing = |wanted| files.iter().positions(move |(_, standing)| *standing == wanted);
        let late = standing(Standing::Late).map(|at| (at, files[at].0.name.clone())).collect_vec();
        let unstaged = standing(Standing::Loaded).filter(|_| is_netted && !rereads).collect_vec();
        // What an edit, or another table, has changed in a loaded file's rows has changed now.
        let dated = files.last().and_then(|(file, _)| file.dated).filter(|_| has_news);
        let marks = Marks {
            gone: job.source.deleted_when.is_some(),
            seen_at: dated.is_some() && !late.is_empty() && job.source.rows == Rows::State,
            verdict: job.source.on_bad_value == BadValue::Reject,
            ..Marks::default()
        };
        let may_predate =
            (self.agenda.is_first || self.is_edited) && dated.is_some() && late.is_empty() && request.writes;
        let stated = job.source.file_types()?;
        let is_mentioned =
            |name: &str| job.source.deleted_when.as_ref().is_some_and(|sql| fragment::mentions(sql, name));
        let unread = request
            .shape
            .columns
            .iter()
            .filter(|column| !request.columns.contains(column) && is_mentioned(&column.name));
        let sent = request.columns.iter().chain(unread).cloned().collect_vec();
        let types: HashMap<_, _> = columns::typed(job, &self.mark.columns)?.into_iter().collect();
        let is_grouped = request.unit.kind == UnitKind::Group;
        let identifying = request.target_key.iter().chain(request.unit.by.iter().filter(|_| is_grouped));
        let place = |name: &String| sent.iter().position(|column| column.name == *name);
        let consignment = Consignment {
            folder: self.folder.clone(),
            expected: columns::expectation(job, &self.mark.columns),
            zone: job.extract.zone(),
            columns: sent.iter().map(|column| (column.name.clone(), types[&column.name])).collect(),
            file_column: job.source.file_column.as_deref().map(folded_name).as_ref().and_then(place),
            identifying: identifying.filter_map(place).collect(),
            marks: Marks { sequence: is_netted || marks.gone, ..marks },
            inferred: sent.iter().positions(|column| stated.iter().all(|(name, _)| *name != column.name)).collect(),
            on_bad_value: job.source.on_bad_value,
            is_discreet: !request.masks.is_empty(),
            progress: progress.clone(),
            files,
        };
        let is_empty = consignment.files.is_empty();
        let batch = Batch {
            scope: match () {
                () if is_whole && !is_empty => Scope::Everything,
                () if is_grouped => Scope::Groups(request.unit.by.clone()),
                () => Scope::Keys,
            },
            marks,
            read_at: dated.unwrap_or_else(Utc::now),
            truncations: Vec::new(),
            complete: (is_whole || rereads) && !is_empty,
            signed: false,
            images: None,
            landing: consignment.marks.sequence.then_some(Landing { columns: sent, is_netted, late, unstaged }),
            may_predate,
            has_gap: gap.is_some(),
        };
        let last = consignment.files.last().map(|(file, _)| file.name.clone()).or(self.mark.last.clone());
        let next = SourceMark {
            server: request.shape.server.clone(),
            age: 0,
            storage: request.shape.storage.clone(),
            position: Position::Files(FilesMark { last, ..self.mark.clone() }),
            is_blind: false,
            uptime: None,
        };
        let parcel = Some(Parcel {
            has_news: !(is_empty && self.ledger.fresh.is_empty()),
            is_wanting: is_empty && everything && is_whole,
        });
        let (undecodable, format) = (Vec::new(), Format::Binary);
        Ok((Reading { batch, format, next, lists_changes: false, undecodable, highest: None, parcel }, consignment))
    }
}

fn shown(files: &Delivery) -> Statement {
    let names = files.iter().take(NAMED_FILES).map(|(file, _)| format!("\n--   {}", comment(&file.name))).join("");
    let more = files.len().checked_sub(NAMED_FILES + 1).map(|more| format!("\n--   and {} more", more + 1));
    let intro = if files.is_empty() { "-- No file is new." } else { "-- Read these files:" };
    statement("read_source", format!("{intro}{names}{}", more.unwrap_or_default()))
}

#[async_trait]
impl Extractor for Files {
    async fn describe(&mut self, _: Relation<'_>) -> Result<Shape> {
        self.learn_next().await?;
        if self.batches() == 0 || (self.job.extract.method == MethodName::Full && self.agenda.deliveries.is_empty()) {
            let pattern = self.job.source.files.as_deref().unwrap_or_default();
            return Err(Error::invalid_job("source.files", format!("no file matches `{pattern}`"))
                .hint("Names that start with a dot, or end in .tmp or .part, are passed over."));
        }
        self.check_types().await?;
        let first = self.agenda.deliveries.front().and_then(|next| next.first()).map(|(file, _)| file.clone());
        if let Some(first) =
            first.filter(|_| self.regains_column && agenda::is_ordered(&self.job) && !self.job.extract.reads_whole())
        {
            self.agenda.bar(first.place(), &first.name);
        }
        Ok(columns::shape(&columns::typed(&self.job, &self.mark.columns)?))
    }

    fn batches(&self) -> usize {
        let has_shape = !self.mark.columns.is_empty() || !self.agenda.loaded.is_empty();
        self.agenda.deliveries.len().max((has_shape || self.job.extract.method == MethodName::Full).into())
    }

    fn title(&self) -> Option<String> {
        let parts = self.agenda.deliveries.front()?.iter();
        let own = parts.filter(|(_, standing)| self.job.extract.reads_whole() || *standing != Standing::Loaded);
        own.exactly_one().ok().map(|(file, _)| file.name.clone())
    }

    async fn outline(&mut self, request: Request<'_>, _: bool) -> Result<(Reading, Vec<Statement>)> {
        let (reading, consignment) = self.plan(request, &Progress::default())?;
        Ok((reading, vec![shown(&consignment.files)]))
    }

    async fn read(&mut self, request: Request<'_>, progress: &Progress) -> Result<Option<Reading>> {
        self.agenda.warnings.drain(..).for_each(|warning| progress.warn(warning));
        let (reading, consignment) = self.plan(request, progress)?;
        self.consignment = Some(consignment);
        Ok(Some(reading))
    }

    async fn get_ready(&mut self) -> Result<()> {
        Ok(())
    }

    fn changes(&mut self) -> Result<RowStream<'_>> {
        Err(Error::new(Code::Internal, "files list no changes"))
    }

    fn rows(&mut self, _: &[Vec<Option<String>>]) -> Result<RowStream<'_>> {
        let consignment = self.consignment.take().ok_or_else(|| Error::new(Code::Internal, "no read was begun"))?;
        let (statement, files, progress) =
            (shown(&consignment.files), consignment.files.clone(), consignment.progress.clone());
        let (sender, mut receiver) = tokio::sync::mpsc::channel(CHUNKS_AHEAD);
        let sending = aside(move || consignment.send(sender));
        let chunks = Box::pin(async_stream::try_stream! {
            while let Some(chunk) = { let _wait = Wait::begin(); receiver.recv().await } {
                yield chunk;
            }
            let read = sending.await?;
            for ((file, _), read) in files.iter().zip(&read) {
                self.ledger.take(file, Some(read.sha256.clone()), self.is_barrier(file));
            }
            self.mark.last = read.last().map(|file| file.name.clone()).or(self.mark.last.take());
            progress.update(|report| report.files.extend(read));
        });
        Ok(RowStream { statement, chunks })
    }

    fn advance(&mut self) {
        self.agenda.advance();
        (self.is_edited, self.agenda.is_first, self.regains_column) = (false, false, false);
    }

    fn ledger_changes(&mut self) -> LedgerChanges {
        std::mem::take(&mut self.ledger.changes)
    }

    async fn acknowledge(&mut self, _: Request<'_>, _: Option<(&SourceMark, Duration)>) -> Result<()> {
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}
