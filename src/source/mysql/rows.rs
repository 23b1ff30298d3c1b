//! Result rows as `COPY` text.

use itertools::Itertools;
use sqlx::mysql::MySqlRow;

use super::charset::Flaw;
use super::codec::Codec;
use super::fault::refused;
use super::link::bytes;
use crate::error::Result;
use crate::model::batch::{BAD_VALUE, GONE, Marks, SEEN_AT, SEQUENCE, VERDICT};
use crate::source::bad_values::{self, Fate, Judge, Standing};
use crate::source::session::Frame;

const NULL: &[u8] = br"\N";

pub struct Encoder {
    /// The SELECT's columns and marks, but for the verdict.
    fields: Vec<(String, Codec)>,
    selected: Marks,
    writes_verdict: bool,
    judge: Judge,
}

impl Encoder {
    pub fn new(frame: Frame) -> Self {
        let columns = frame.columns.iter().map(|column| (column.name.clone(), Codec::of(&column.ty)));
        let mark = |name: &str| (name.to_owned(), if name == SEEN_AT { Codec::Instant } else { Codec::Verbatim });
        let mut fields =
            columns.chain(Marks { verdict: false, ..frame.marks }.names().into_iter().map(mark)).collect_vec();
        let place = |name: &String| frame.columns.iter().position(|column| column.name == *name);
        for place in frame.identifying.iter().filter_map(place).unique() {
            fields[place].1 = fields[place].1.identifying();
        }
        let writes_verdict = bad_values::marks(&frame).verdict;
        Self { fields, selected: frame.marks, writes_verdict, judge: Judge::new(frame) }
    }

    pub fn write(&mut self, row: &MySqlRow, out: &mut Vec<u8>) -> Result<()> {
        let (start, mut flaws) = (out.len(), Vec::new());
        for (place, (_, codec)) in self.fields.iter().enumerate() {
            match bytes(row, place).map_err(refused)?.map(|value| codec.write(value, out)) {
                Some(Ok(())) => {}
                Some(Err(flaw)) => {
                    flaws.push((place, flaw));
                    out.extend_from_slice(NULL);
                }
                None => out.extend_from_slice(NULL),
            }
            out.push(b'\t');
        }
        let verdict = match if flaws.is_empty() { Fate::Sent } else { self.judge(row, &flaws)? } {
            Fate::Sent => self.mark(row, VERDICT).unwrap_or(NULL),
            Fate::Rejected => BAD_VALUE.as_bytes(),
            Fate::LeftOut => {
                out.truncate(start);
                return Ok(());
            }
        };
        if self.writes_verdict {
            out.extend_from_slice(verdict);
        } else {
            out.pop();
        }
        out.push(b'\n');
        Ok(())
    }

    fn mark<'a>(&self, row: &'a MySqlRow, name: &str) -> Option<&'a [u8]> {
        let place = match name {
            VERDICT => self.selected.verdict.then_some(self.fields.len()),
            _ => self.fields.iter().rposition(|(field, _)| field == name),
        };
        bytes(row, place?).ok()?
    }

    fn judge(&mut self, row: &MySqlRow, flaws: &[(usize, Flaw)]) -> Result<Fate> {
        let standing = Standing {
            is_unloaded: self.mark(row, GONE) == Some(b"1") || self.mark(row, VERDICT).is_some(),
            is_past: self.mark(row, SEQUENCE).is_some(),
        };
        self.judge.judge(flaws, standing, |place| Some(self.fields[place].1.show(bytes(row, place).ok()??)))
    }

    pub fn report(self) {
        self.judge.report();
    }
}
