//! A folder as a source. A run may take several batches from it, one for each file or dump.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use itertools::Itertools;

use super::agenda::{Agenda, Delivery, Errand, Standing};
use super::aside::aside;
use super::columns;
use super::folder::{Folder, Listed};
use super::listing::Names;
use super::opened::with_file;
use super::rows::Consignment;
use crate::error::{Code, Error, Result};
use crate::model::batch::{Batch, Marks, Scope};
use crate::model::files::{FileColumn, FilesMark, Landing, LedgerEntry};
use crate::model::position::{Position, SourceMark};
use crate::model::report::{Progress, Statement};
use crate::model::shape::Shape;
use crate::model::task::Mode;
use crate::model::unit::UnitKind;
use crate::source::extractor::{Extractor, Format, Parcel, Reading, Request, RowStream};
use crate::source::session::statement;
use crate::spec::{BadValue, Job, MethodName, Relation, Rows, folded_name};
use crate::sql::{comment, fragment};
use crate::wire::activity::Wait;

/// How many pieces the parser may be ahead of the warehouse.
const CHUNKS_AHEAD: usize = 2;
const NAMED_FILES: usize = 20;

pub struct Files {
    folder: Arc<dyn Folder>,
    job: Arc<Job>,
    agenda: Agenda,
    /// Those that are not in the ledger as they are.
    fresh: HashSet<String>,
    /// As the batch that was last described leaves it.
    mark: FilesMark,
    /// The mark's columns may not be what the job finds in the last file.
    is_stale: bool,
    /// The columns of `source.types` that a file is known to have.
    vouched: HashSet<String>,
    /// Nothing was loaded before this batch.
    is_first: bool,
    /// The run was asked to read everything, so cannot do without.
    insists: bool,
    consignment: Option<Consignment>,
    entries: Vec<LedgerEntry>,
}

fn entry(file: &Listed, sha256: Option<String>) -> LedgerEntry {
    LedgerEntry { name: file.name.clone(), bytes: file.bytes as i64, version: file.version.clone(), sha256 }
}

impl Files {
    pub async fn open(folder: Arc<dyn Folder>, errand: Errand<'_>) -> Result<Self> {
        let (job, names) = (errand.job, Names::of(errand.job)?);
        let ledger: HashMap<_, _> = errand.ledger.iter().map(|entry| (&*entry.name, entry)).collect();
        let is_known = |file: &Listed| ledger.get(&*file.name).is_some_and(|entry| entry.version == file.version);
        let files = match errand.run {
            Some(_) => names.list_settled(&*folder, is_known).await?,
            None => names.list(&*folder).await?,
        };
        let (mut fresh, mut entries) = (HashSet::new(), Vec::new());
        for file in files.iter().filter(|file| !is_known(file)) {
            let may_be_same =
                |entry: &&&LedgerEntry| entry.bytes == file.bytes as i64 && job.extract.method == MethodName::Files;
            let sha256 = match ledger.get(&*file.name).filter(may_be_same).filter(|_| errand.run.is_some()) {
                Some(was) => {
                    let (folder, file) = (folder.clone(), file.clone());
                    let now = aside(move || with_file(&*folder, &file, |opened| opened.sha256())).await?;
                    was.sha256.clone().filter(|was| *was == now)
                }
                None => None,
            };
            match sha256 {
                Some(_) => entries.push(entry(file, sha256)),
                None => drop(fresh.insert(file.name.clone())),
            }
        }
        let agenda = Agenda::new(&errand, &names, &files, &fresh)?;
        entries.extend(agenda.passed_over.iter().map(|file| entry(file, None)));
        Ok(Self {
            folder,
            job: Arc::new(job.clone()),
            agenda,
            fresh,
            is_stale: errand.is_edited || errand.mark.columns.is_empty(),
            vouched: HashSet::new(),
            is_first: errand.ledger.is_empty(),
            insists: errand.run.is_some_and(|run| run.mode != Mode::Load),
            mark: errand.mark,
            consignment: None,
            entries,
        })
    }

    /// The files whose columns the next batch has. Of changes, the newest speaks for the others.
    fn subject(&self) -> Vec<Listed> {
        let is_whole = self.job.extract.reads_whole();
        let files = self.agenda.next(self.is_stale && self.agenda.deliveries.is_empty(), is_whole);
        let skipped = if is_whole { 0 } else { files.len().saturating_sub(1) };
        files.into_iter().skip(skipped).map(|(file, _)| file).collect()
    }

    async fn learn(&self, files: Vec<Listed>) -> Result<Vec<FileColumn>> {
        let (folder, job, known) = (self.folder.clone(), self.job.clone(), self.mark.columns.clone());
        aside(move || columns::learn(&*folder, &files, &job, &known)).await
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

    fn plan(&self, request: Request, progress: &Progress) -> Result<(Reading, Consignment)> {
        let (job, is_whole) = (&self.job, self.job.extract.reads_whole());
        let has_news = !self.agenda.deliveries.is_empty();
        let everything = request.everything || request.previous.is_none() || (request.holds_strays && has_news);
        // The files that are loaded lack a column that the new one brings.
        let rereads = everything && !(request.only_fills && has_news && !request.holds_strays);
        let files = self.agenda.next(rereads, is_whole);
        if let Some(gone) = self.agenda.gone.as_ref().filter(|_| rereads && !(is_whole && has_news)) {
            let fault = format!("{gone} was loaded and is gone");
            if files.is_empty() && self.insists {
                return Err(Error::new(Code::SourceError, format!("{fault}, so there is nothing to read"))
                    .hint("Bring it back."));
            }
            progress.warn(format!("{fault}, so the rows of it and of earlier files were not read again"));
        }
        let is_netted = !is_whole && files.len() > 1;
        let late = files.iter().enumerate().filter(|(_, (_, standing))| *standing == Standing::Late);
        let late = late.map(|(at, (file, _))| (at, file.name.clone())).collect_vec();
        let dated = files.last().and_then(|(file, _)| file.dated);
        let marks = Marks {
            gone: job.source.deleted_when.is_some(),
            seen_at: dated.is_some() && !late.is_empty() && job.source.rows == Rows::State,
            verdict: job.source.on_bad_value == BadValue::Reject,
            ..Marks::default()
        };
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
            on_bad_value: job.source.on_bad_value,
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
            complete: (is_whole || everything) && !is_empty,
            signed: false,
            images: None,
            landing: consignment.marks.sequence.then_some(Landing { columns: sent, is_netted, late }),
            may_predate: self.is_first && dated.is_some(),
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
        let parcel = Some(Parcel { is_empty, is_wanting: is_empty && everything });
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
        let subject = self.subject();
        if !subject.is_empty() {
            self.mark.columns = self.learn(subject).await?;
        } else if self.batches() == 0 || self.job.extract.method == MethodName::Full {
            let pattern = self.job.source.files.as_deref().unwrap_or_default();
            return Err(Error::invalid_job("source.files", format!("no file matches `{pattern}`"))
                .hint("Names that start with a dot, or end in .tmp or .part, are passed over."));
        }
        self.check_types().await?;
        Ok(columns::shape(&columns::typed(&self.job, &self.mark.columns)?))
    }

    fn batches(&self) -> usize {
        let has_shape = !self.mark.columns.is_empty() || !self.agenda.loaded.is_empty();
        self.agenda.deliveries.len().max((has_shape || self.job.extract.method == MethodName::Full).into())
    }

    fn title(&self) -> Option<String> {
        let fresh = self.agenda.deliveries.front()?.iter().filter(|(_, standing)| *standing != Standing::Loaded);
        let only = self
            .agenda
            .deliveries
            .front()?
            .iter()
            .exactly_one()
            .ok()
            .or_else(|| fresh.exactly_one().ok().filter(|_| !self.job.extract.reads_whole()));
        only.map(|(file, _)| file.name.clone())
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
            let fresh = files.iter().zip(&read).filter(|((file, _), _)| self.fresh.remove(&file.name));
            self.entries.extend(fresh.map(|((file, _), read)| entry(file, Some(read.sha256.clone()))));
            self.mark.last = read.last().map(|file| file.name.clone()).or(self.mark.last.take());
            progress.update(|report| report.files.extend(read));
        });
        Ok(RowStream { statement, chunks })
    }

    fn advance(&mut self) -> Vec<LedgerEntry> {
        self.agenda.advance();
        (self.is_stale, self.is_first) = (false, false);
        std::mem::take(&mut self.entries)
    }

    async fn acknowledge(&mut self, _: Request<'_>, _: Option<(&SourceMark, Duration)>) -> Result<()> {
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}
