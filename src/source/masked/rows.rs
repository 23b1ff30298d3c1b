//! Replacing some fields in each row of `COPY` data.

use bytes::{BufMut, Bytes};

use super::fields::{from_binary, unescaped};
use crate::error::{Code, Error, Result};
use crate::model::mask::{MaskKey, Spelling};
use crate::source::extractor::Format;
use crate::sql::binary::{binary_rows, fields};

#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    Pass,
    Hash(Spelling),
    /// A digest, as a `uuid`, becomes another that depends on the key.
    Rekey,
}

pub struct Masker {
    key: MaskKey,
    format: Format,
    /// For a row's fields, as far as any of them is replaced.
    treatments: Vec<Treatment>,
}

impl Masker {
    pub fn new(key: MaskKey, format: Format, treatments: Vec<Treatment>) -> Self {
        Self { key, format, treatments }
    }

    /// `chunk` holds whole rows.
    pub fn mask(&self, chunk: Bytes) -> Result<Bytes> {
        let mut out = Vec::with_capacity(chunk.len() * 2);
        match self.format {
            Format::Binary => self.binary(&chunk, &mut out)?,
            Format::Text => self.text(&chunk, &mut out),
        }
        Ok(out.into())
    }

    fn treatment(&self, place: usize) -> Treatment {
        self.treatments.get(place).copied().unwrap_or(Treatment::Pass)
    }

    fn binary(&self, chunk: &Bytes, out: &mut Vec<u8>) -> Result<()> {
        let put = |out: &mut Vec<u8>, value: &[u8]| {
            out.put_i32(value.len() as i32);
            out.put(value);
        };
        let mut rows = binary_rows(chunk.clone());
        out.put(&chunk[..chunk.len() - rows.rest().len()]);
        for row in rows.by_ref() {
            out.put(&row[..2]);
            for (place, field) in fields(&row).enumerate() {
                match self.treatment(place) {
                    _ if field == (-1_i32).to_be_bytes() => out.put(field),
                    Treatment::Pass => out.put(field),
                    Treatment::Rekey => put(out, &self.key.digest(&field[4..])[..16]),
                    Treatment::Hash(spelling) => {
                        let text = from_binary(spelling, &field[4..]).ok_or_else(|| {
                            Error::new(Code::SourceError, "a masked value did not come in the form of its type")
                        })?;
                        put(out, self.key.hash(&text).as_bytes());
                    }
                }
            }
        }
        out.put(rows.rest());
        Ok(())
    }

    fn text(&self, chunk: &[u8], out: &mut Vec<u8>) {
        for row in chunk.split_inclusive(|byte| *byte == b'\n') {
            for (place, field) in row[..row.len() - 1].split(|byte| *byte == b'\t').enumerate() {
                if place > 0 {
                    out.push(b'\t');
                }
                match self.treatment(place) {
                    _ if field == br"\N" => out.put(field),
                    Treatment::Pass => out.put(field),
                    Treatment::Rekey => out.put(&self.key.hash(field).as_bytes()[..32]),
                    Treatment::Hash(spelling) => {
                        out.put(self.key.hash(&spelling.canonical(&unescaped(field))).as_bytes())
                    }
                }
            }
            out.push(b'\n');
        }
    }
}
