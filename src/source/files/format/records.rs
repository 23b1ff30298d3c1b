//! Delimited text as records. The parser takes anything, so this adds what it will not say: which fields were quoted,
//! and whether the quotes were sound.

use std::io::BufRead;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter, memchr2_iter, memchr3};

use crate::error::Result;
use crate::source::files::limits;
use crate::source::files::opened::{malformed, unreadable};

/// A spreadsheet may write all of its empty columns.
const MOST_FIELDS: usize = 1 << 15;
const QUOTE_HINT: &str =
    "The file may be cut short. If its quotes are characters like any other, set `source.format.quote` to false.";

pub struct Records<R> {
    input: R,
    parser: Reader,
    delimiter: u8,
    quotes: bool,
    /// A space after a delimiter belongs to it.
    is_spaced: bool,
    /// If so, how many of the record's delimiters had one, and how many had a bare value instead.
    pub spacing: (usize, usize),
    /// The record as the file has it, after any blank lines.
    raw: Vec<u8>,
    fields: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    /// Empty if no field is.
    is_quoted: Vec<bool>,
    /// That on which the record starts.
    pub line: u64,
    lines: LineCounter,
}

#[derive(Default)]
struct LineCounter {
    ended: u64,
    is_after_return: bool,
}

impl LineCounter {
    fn pass(&mut self, text: &[u8]) {
        let follows_return = |at: usize| at.checked_sub(1).map_or(self.is_after_return, |at| text[at] == b'\r');
        self.ended +=
            memchr2_iter(b'\r', b'\n', text).filter(|at| text[*at] == b'\r' || !follows_return(*at)).count() as u64;
        self.is_after_return = text.last().map_or(self.is_after_return, |last| *last == b'\r');
    }
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, delimiter: u8, quotes: bool) -> Self {
        Self {
            input,
            parser: ReaderBuilder::new().delimiter(delimiter).quoting(quotes).build(),
            delimiter,
            quotes,
            is_spaced: false,
            spacing: (0, 0),
            raw: Vec::new(),
            fields: vec![0; 1024],
            ends: vec![0; 64],
            width: 0,
            is_quoted: Vec::new(),
            line: 0,
            lines: LineCounter::default(),
        }
    }

    pub fn spaced(self, is_spaced: bool) -> Self {
        Self { is_spaced, ..self }
    }

    fn pass_space(&mut self) -> Result<()> {
        match self.input.fill_buf().map_err(unreadable)?.first() {
            Some(b' ') => {
                self.input.consume(1);
                self.spacing.0 += 1;
            }
            Some(next) if ![self.delimiter, b'"', b'\r', b'\n'].contains(next) => self.spacing.1 += 1,
            _ => {}
        }
        Ok(())
    }

    pub fn advance(&mut self) -> Result<bool> {
        self.raw.clear();
        self.spacing = (0, 0);
        let (mut written, mut width) = (0, 0);
        loop {
            let buffered = self.input.fill_buf().map_err(unreadable)?;
            // A last line may lack its end. If this one does not end it, a quote is open.
            let (is_at_end, input) = (buffered.is_empty(), if buffered.is_empty() { b"\n" } else { buffered });
            let stop = self.is_spaced.then(|| memchr3(self.delimiter, b'\r', b'\n', input)).flatten();
            let input = stop.map_or(input, |at| &input[..=at]);
            let (outcome, read, wrote, ended) =
                self.parser.read_record(input, &mut self.fields[written..], &mut self.ends[width..]);
            let mut taken = &input[..read];
            if self.raw.is_empty() {
                let blank = taken.iter().take_while(|byte| b"\r\n".contains(byte)).count();
                self.lines.pass(&taken[..blank]);
                (self.line, taken) = (self.lines.ended + 1, &taken[blank..]);
            }
            self.raw.extend_from_slice(taken);
            self.input.consume(if is_at_end { 0 } else { read });
            (written, width) = (written + wrote, width + ended);
            match outcome {
                _ if self.raw.len() > limits::ROW => {
                    return Err(limits::too_long(self.line).hint("A quote may never be closed."));
                }
                _ if width >= MOST_FIELDS => return Err(limits::too_wide()),
                ReadRecordResult::Record => break,
                ReadRecordResult::OutputFull => self.fields.resize(self.fields.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ if self.is_spaced && ended > 0 => self.pass_space()?,
                _ if !is_at_end => {}
                _ if self.raw.is_empty() => return Ok(false),
                _ => {
                    return Err(
                        malformed(format!("line {} opens a quote that is never closed", self.line)).hint(QUOTE_HINT)
                    );
                }
            }
        }
        self.lines.pass(&self.raw);
        self.width = width;
        self.is_quoted.clear();
        Ok(true)
    }

    /// Finds each field in the raw record. A quote that was left open shows as text after the one that closed it.
    pub fn check_quotes(&mut self) -> Result<()> {
        if !self.quotes || memchr(b'"', &self.raw).is_none() {
            return Ok(());
        }
        let mut start = 0;
        for at in 0..self.width {
            let (field, is_quoted) = (&self.fields[self.span(at)], self.raw.get(start) == Some(&b'"'));
            let end = start + field.len() + if is_quoted { memchr_iter(b'"', field).count() + 2 } else { 0 };
            let is_closed = |pair: &[u8]| pair[0] == b'"' && [self.delimiter, b'\r', b'\n'].contains(&pair[1]);
            if is_quoted && !self.raw.get(end - 1..=end).is_some_and(is_closed) {
                let fault =
                    format!("line {}, field {}: a quote is not closed, or text follows its end", self.line, at + 1);
                return Err(malformed(fault).hint(QUOTE_HINT));
            }
            self.is_quoted.push(is_quoted);
            start = end + 1;
        }
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// All fields, one after the other.
    pub fn bytes(&self) -> &[u8] {
        &self.fields[..self.ends[self.width - 1]]
    }

    pub fn span(&self, at: usize) -> std::ops::Range<usize> {
        at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]
    }

    pub fn is_quoted(&self, at: usize) -> bool {
        self.is_quoted.get(at) == Some(&true)
    }
}
