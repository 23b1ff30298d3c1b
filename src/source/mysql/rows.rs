//! Result rows as `COPY` text, and what `source.on_bad_value` makes of those that PostgreSQL cannot hold.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::mysql::MySqlRow;

use super::charset::Flaw;
use super::codec::Codec;
use super::fault::refused;
use super::link::bytes;
use crate::error::{Code, Error, Result};
use crate::model::batch::{BAD_VALUE, GONE, Marks, SEEN_AT, SEQUENCE, VERDICT};
use crate::model::report::Progress;
use crate::source::session::Frame;
use crate::spec::BadValue;

const NULL: &[u8] = br"\N";

pub struct Encoder {
    /// The SELECT's columns and marks, but for the verdict.
    fields: Vec<(String, Codec)>,
    selected: Marks,
    writes_verdict: bool,
    /// The places of the columns that tell rows apart.
    key: Vec<usize>,
    /// Those, and the columns of `regroup`. An altered value there would speak for other rows.
    identifying: Vec<usize>,
    policy: Option<BadValue>,
    /// By the place of their column.
    nulled: BTreeMap<usize, u64>,
    progress: Progress,
}

/// What becomes of a row that has a bad value.
enum Fate {
    /// It is sent with NULL in that place.
    Sent,
    Rejected,
    LeftOut,
}

/// The marks of the rows that are written, which have a verdict wherever one may be set aside.
pub fn marks(frame: &Frame) -> Marks {
    let rejects = frame.marks.sequence || frame.on_bad_value == Some(BadValue::Reject);
    Marks { verdict: frame.marks.verdict || rejects, ..frame.marks }
}

impl Encoder {
    pub fn new(frame: Frame) -> Self {
        let columns = frame.columns.iter().map(|column| (column.name.clone(), Codec::of(&column.ty)));
        let mark = |name: &str| (name.to_owned(), if name == SEEN_AT { Codec::Instant } else { Codec::Verbatim });
        let mut fields =
            columns.chain(Marks { verdict: false, ..frame.marks }.names().into_iter().map(mark)).collect_vec();
        let place = |name: &String| frame.columns.iter().position(|column| column.name == *name);
        let identifying = frame.identifying.iter().filter_map(place).collect_vec();
        for place in &identifying {
            fields[*place].1 = fields[*place].1.identifying();
        }
        Self {
            key: frame.key.iter().filter_map(place).collect(),
            identifying,
            fields,
            selected: frame.marks,
            writes_verdict: marks(&frame).verdict,
            policy: frame.on_bad_value,
            nulled: BTreeMap::new(),
            progress: frame.progress,
        }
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
        let Some(policy) = self.policy else { return Ok(Fate::Sent) };
        let in_key = flaws.iter().find(|(place, _)| self.identifying.contains(place));
        // Such a row is not loaded, and such a key never was.
        if self.mark(row, GONE) == Some(b"1") || self.mark(row, VERDICT).is_some() {
            return Ok(if in_key.is_some() { Fate::LeftOut } else { Fate::Sent });
        }
        if policy == BadValue::SetNull && in_key.is_none() {
            for (place, _) in flaws {
                *self.nulled.entry(*place).or_default() += 1;
            }
            return Ok(Fate::Sent);
        }
        // No one can correct a state that has passed, so it would fail every run from now on.
        if policy == BadValue::Reject || self.mark(row, SEQUENCE).is_some() {
            return Ok(Fate::Rejected);
        }
        let (place, flaw) = in_key.unwrap_or(&flaws[0]);
        let shown = |place: &usize| {
            let ((name, codec), value) = (&self.fields[*place], bytes(row, *place).ok().flatten());
            format!("{name} = {}", value.map_or_else(|| "NULL".to_owned(), |value| codec.show(value)))
        };
        let message = format!("`{}` holds {flaw}, which PostgreSQL cannot", self.fields[*place].0);
        let error = Error::new(Code::BadValue, message).hint(match in_key {
            Some(_) => "A key or a group is never altered. Correct the row, or set `source.on_bad_value` to `reject`.",
            None => "Correct the row, or set `source.on_bad_value` to `set_null` or `reject`.",
        });
        Err(if self.key.is_empty() { error } else { error.values(self.key.iter().map(shown).join(", ")) })
    }

    /// Counts on the run what was altered.
    pub fn report(self) {
        for (place, count) in self.nulled {
            let name = &self.fields[place].0;
            self.progress.warn(format!("values of `{name}` that PostgreSQL cannot hold were set to NULL: {count}"));
        }
    }
}
