//! A batch's files as `COPY` data, with what `source.on_bad_value` makes of each value that does not fit.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use tokio::sync::mpsc::Sender;

use super::agenda::{Delivery, Standing};
use super::cell::{Cell, Sink};
use super::encode::{self, Encoder, Flaw, NULL};
use super::folder::Folder;
use super::format::{self, Expectation};
use super::limits;
use super::opened::{malformed, with_file};
use crate::error::{Code, Error, Result};
use crate::model::batch::{BAD_VALUE, Marks};
use crate::model::files::{FileRead, ROW_BITS};
use crate::model::report::{Progress, Warning};
use crate::source::session::CHUNK_BYTES;
use crate::spec::{BadValue, FileKind, FileType};
use crate::sql::Zone;
use crate::sql::binary::{HEADER, TRAILER};

/// How many bad values of a batch get a warning each.
const NAMED_FLAWS: u64 = 10;

/// All that it takes to send a batch.
pub struct Consignment {
    pub folder: Arc<dyn Folder>,
    pub files: Delivery,
    pub expected: Expectation,
    pub zone: Zone,
    pub columns: Vec<(String, FileType)>,
    /// The places of the column for the file's name, and of those in which a NULL would speak for other rows.
    pub file_column: Option<usize>,
    pub identifying: Vec<usize>,
    /// Those of the columns whose types earlier files have set, and not the job.
    pub inferred: Vec<usize>,
    /// Those that are sent. A row has its `sequence` first, as a `Landing` does.
    pub marks: Marks,
    pub on_bad_value: BadValue,
    /// A column is masked, and in a row whose fields have shifted any may have its value.
    pub is_discreet: bool,
    pub progress: Progress,
}

struct Packer<'a> {
    order: &'a Consignment,
    encoder: Encoder,
    chunk: Vec<u8>,
    chunks: Sender<Bytes>,
    flaws: u64,
    /// The file's place, and how many of its rows have gone.
    at: usize,
    rows: i64,
    /// What its rows' numbers count.
    unit: &'static str,
}

impl Consignment {
    /// It blocks, and stops once `chunks` is closed.
    pub fn send(&self, chunks: Sender<Bytes>) -> Result<Vec<FileRead>> {
        let encoder = Encoder::new(&self.expected.format, self.zone);
        let mut packer =
            Packer { order: self, encoder, chunk: HEADER.to_vec(), chunks, flaws: 0, at: 0, rows: 0, unit: "" };
        let mut read = Vec::new();
        for (at, (file, _)) in self.files.iter().enumerate() {
            let sha256 = with_file(&*self.folder, file, |opened| {
                let has_lines =
                    !matches!(format::kind(&file.name, &self.expected.format)?, FileKind::Parquet | FileKind::Xlsx);
                (packer.at, packer.rows, packer.unit) = (at, 0, if has_lines { "line" } else { "row" });
                format::rows(opened.clone(), &self.expected, &self.columns, &mut packer)?;
                opened.sha256()
            })?;
            read.push(FileRead {
                name: file.name.clone(),
                bytes: file.bytes as i64,
                sha256,
                rows: packer.rows,
                dated: file.dated,
            });
        }
        if packer.flaws > NAMED_FLAWS {
            self.progress.warn(format!("so were {} more values that do not fit", packer.flaws - NAMED_FLAWS));
        }
        packer.chunk.put_slice(TRAILER);
        packer.flush().map(|()| read)
    }
}

impl Packer<'_> {
    fn flush(&mut self) -> Result<()> {
        let chunk = std::mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8));
        self.chunks.blocking_send(chunk.into()).map_err(|_| Error::new(Code::Cancelled, "the run has ended"))
    }

    fn name(&self) -> &str {
        &self.order.files[self.at].0.name
    }

    /// Says whether the row is rejected.
    fn judge(&mut self, (number, at): (u64, usize), cell: &Cell, flaw: Flaw) -> Result<bool> {
        let ((column, ty), is_identifying) = (&self.order.columns[at], self.order.identifying.contains(&at));
        let message =
            format!("{} {number}, column `{column}` ({}): the value {}", self.unit, ty.column_type(), flaw.what);
        let text = cell.text();
        let values = text[..text.floor_char_boundary(200)].escape_debug().to_string();
        let (fate, is_rejected) = match self.order.on_bad_value {
            BadValue::Reject => ("its row was rejected", true),
            BadValue::SetNull if !is_identifying => ("was set to NULL", false),
            _ => {
                let policy = if is_identifying { "`reject`" } else { "`set_null` or `reject`" };
                let usual = format!(
                    "Correct the file, list the value in `source.format.null`, or set `source.on_bad_value` to {policy}."
                );
                return Err(Error::new(Code::BadValue, message)
                    .values(values)
                    .hint(flaw.hint.map_or(usual, str::to_owned)));
            }
        };
        self.flaws += 1;
        if self.flaws <= NAMED_FLAWS {
            let message = format!("{}: {message}, and {fate}", self.name());
            let warning =
                if self.order.is_discreet { Warning::Plain(message) } else { Warning::Quoting { message, values } };
            self.order.progress.update(|report| report.warnings.push(warning));
        }
        self.chunk.put_i32(NULL);
        Ok(is_rejected)
    }

    fn mark(&mut self, cell: &Cell, ty: FileType) {
        self.encoder.field(cell, ty, &mut self.chunk).expect("siltline's own values fit");
    }
}

impl Sink for Packer<'_> {
    fn lacks(&mut self, at: usize) -> Result<()> {
        let column = &self.order.columns[at].0;
        match self.order.files[self.at].1 {
            _ if self.order.file_column == Some(at) => {}
            _ if self.order.identifying.contains(&at) => return Err(malformed(format!("it has no column `{column}`"))),
            // That has been told, or the column is newer than the file.
            Standing::Loaded => {}
            _ => self.warn(&format!("it has no column `{column}`, which is NULL in its rows")),
        }
        Ok(())
    }

    fn warn(&mut self, warning: &str) {
        self.order.progress.warn(format!("{}: {warning}", self.name()));
    }

    fn row<'a>(&mut self, number: u64, cells: impl Iterator<Item = Cell<'a>>) -> Result<()> {
        let (order, start, mut is_rejected) = (self.order, self.chunk.len(), false);
        let ((file, standing), marks) = (&order.files[self.at], order.marks);
        let mark_count = [marks.sequence, marks.seen_at, marks.verdict].into_iter().filter(|is_sent| *is_sent).count();
        self.chunk.put_i16((order.columns.len() + mark_count) as i16);
        for (at, (cell, (column, ty))) in cells.zip(&order.columns).enumerate() {
            let (cell, before) = (
                if order.file_column == Some(at) { Cell::Quoted(file.name.as_str().into()) } else { cell },
                self.chunk.len(),
            );
            let is_label = encode::is_label(&cell, *ty) && order.inferred.contains(&at);
            let written = if is_label { Err(encode::LABEL) } else { self.encoder.field(&cell, *ty, &mut self.chunk) };
            if let Err(flaw) = written {
                is_rejected |= self.judge((number, at), &cell, flaw)?;
            }
            if self.chunk.len() - before > limits::FIELD + 4 {
                return Err(limits::exceeded(format!(
                    "{} {number}, column `{column}` has over {} MB",
                    self.unit,
                    limits::FIELD >> 20
                )));
            }
            if self.chunk.len() - start > 2 * limits::ROW {
                return Err(limits::too_long(number));
            }
        }
        self.rows += 1;
        if marks.sequence {
            self.chunk.put_i32(8);
            self.chunk.put_i64((self.at as i64) << ROW_BITS | self.rows);
        }
        if marks.seen_at {
            let dated = file.dated.filter(|_| *standing != Standing::Loaded);
            self.mark(&dated.map_or(Cell::Null, |at| Cell::Instant(at.naive_utc())), FileType::Timestamptz(None));
        }
        if marks.verdict {
            self.mark(&if is_rejected { Cell::Plain(BAD_VALUE.into()) } else { Cell::Null }, FileType::Text);
        }
        if self.chunk.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }
}
