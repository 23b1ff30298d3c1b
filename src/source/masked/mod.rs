//! Any source, with `source.mask` applied to its rows as they pass through the daemon.

mod fields;
mod rows;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;

pub use self::fields::from_binary;
use self::rows::{Masker, Treatment};
use super::extractor::{Extractor, Reading, Request, RowStream};
use crate::error::{Code, Error, Result};
use crate::model::batch::{Marks, ROW_ID};
use crate::model::files::LedgerChanges;
use crate::model::mask::MaskKey;
use crate::model::position::SourceMark;
use crate::model::report::{Progress, Statement};
use crate::model::shape::Shape;
use crate::spec::Relation;

pub struct Masked {
    source: Box<dyn Extractor>,
    key: MaskKey,
    read: Option<OpenRead>,
}

struct OpenRead {
    changes: Masker,
    rows: Masker,
    /// The warehouse knows its units only by their hashes.
    masks_unit: bool,
}

/// A source may quote any value of a row, and which one it has quoted cannot be told.
pub fn discreet(error: Error) -> Error {
    Error { values: error.values.map(|_| "not shown, since the job masks columns".to_owned()), ..error }
}

impl Masked {
    pub fn new(source: Box<dyn Extractor>, key: MaskKey) -> Self {
        Self { source, key, read: None }
    }

    fn open(&self, request: Request, reading: &Reading) -> OpenRead {
        let Request { masks, unit, columns, .. } = request;
        let masker = |columns: Vec<&String>, marks: Marks| {
            let own = columns.into_iter().map(|name| masks.spelling(name).map_or(Treatment::Pass, Treatment::Hash));
            // Anyone could try values against a digest that has no key.
            let mark = |name| match name == ROW_ID && masks.covers_any(&unit.followed_by) {
                true => Treatment::Rekey,
                false => Treatment::Pass,
            };
            Masker::new(self.key.clone(), reading.format, own.chain(marks.names().into_iter().map(mark)).collect())
        };
        OpenRead {
            changes: masker(unit.by.iter().collect(), Marks { gone: true, row_id: true, ..Marks::default() }),
            rows: match &reading.batch.landing {
                Some(landing) => masker(landing.columns.iter().map(|column| &column.name).collect(), Marks::default()),
                None => masker(columns.iter().map(|column| &column.name).collect(), reading.batch.marks),
            },
            masks_unit: masks.covers_any(&unit.by),
        }
    }
}

fn as_it_arrives(request: Request, mut reading: Reading) -> Reading {
    let landed = reading.batch.landing.iter_mut().flat_map(|landing| &mut landing.columns);
    landed.for_each(|column| *column = request.masks.masked(column));
    reading
}

fn through<'a>(masker: &'a Masker, rows: Result<RowStream<'a>>) -> Result<RowStream<'a>> {
    let RowStream { statement, chunks } = rows.map_err(discreet)?;
    Ok(RowStream { statement, chunks: chunks.map(|chunk| masker.mask(chunk.map_err(discreet)?)).boxed() })
}

fn begun(read: &Option<OpenRead>) -> Result<&OpenRead> {
    read.as_ref().ok_or_else(|| Error::new(Code::Internal, "no read was begun"))
}

#[async_trait]
impl Extractor for Masked {
    async fn describe(&mut self, relation: Relation<'_>) -> Result<Shape> {
        self.source.describe(relation).await.map_err(discreet)
    }

    fn mask_key(&self) -> Option<&MaskKey> {
        Some(&self.key)
    }

    fn batches(&self) -> usize {
        self.source.batches()
    }

    fn title(&self) -> Option<String> {
        self.source.title()
    }

    fn advance(&mut self) {
        self.source.advance();
    }

    fn ledger_changes(&mut self) -> LedgerChanges {
        self.source.ledger_changes()
    }

    async fn outline(&mut self, request: Request<'_>, explain: bool) -> Result<(Reading, Vec<Statement>)> {
        let (reading, statements) = self.source.outline(request, explain).await.map_err(discreet)?;
        Ok((as_it_arrives(request, reading), statements))
    }

    async fn read(&mut self, request: Request<'_>, progress: &Progress) -> Result<Option<Reading>> {
        let reading = self.source.read(request, progress).await.map_err(discreet)?;
        self.read = reading.as_ref().map(|reading| self.open(request, reading));
        Ok(reading.map(|reading| as_it_arrives(request, reading)))
    }

    async fn get_ready(&mut self) -> Result<()> {
        self.source.get_ready().await.map_err(discreet)
    }

    fn changes(&mut self) -> Result<RowStream<'_>> {
        through(&begun(&self.read)?.changes, self.source.changes())
    }

    fn rows(&mut self, further: &[Vec<Option<String>>]) -> Result<RowStream<'_>> {
        let read = begun(&self.read)?;
        if read.masks_unit && !further.is_empty() {
            return Err(Error::new(Code::Internal, "a masked key or group cannot be looked up in the source"));
        }
        through(&read.rows, self.source.rows(further))
    }

    async fn acknowledge(&mut self, request: Request<'_>, keep: Option<(&SourceMark, Duration)>) -> Result<()> {
        self.source.acknowledge(request, keep).await.map_err(discreet)
    }

    async fn close(self: Box<Self>) {
        self.source.close().await;
    }
}
