//! Passing a source's rows on to `COPY`. No value is decoded.

use std::ops::RangeFrom;

use bytes::{BufMut, Bytes};
use futures_util::{StreamExt, TryStreamExt};
use sqlx::PgConnection;

use super::record::{record, record_statement};
use super::sieve::Sieve;
use crate::error::{Error, Result};
use crate::model::report::Progress;
use crate::plan::{Action, Effect};
use crate::source::Source;

/// What starts a stream in the binary format: a signature, no flags, and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xff\xff";

/// Runs the `COPY` of `action`, and returns how many rows it took.
pub async fn transfer(
    conn: &mut PgConnection,
    source: &mut dyn Source,
    action: &Action,
    binary: bool,
    sieve: Option<Sieve>,
    progress: &Progress,
) -> Result<i64> {
    let mut taken = 0;
    record_statement(progress, source.statement(), async {
        let read = source.rows().await?.inspect_ok(|chunk| {
            let rows = if binary {
                binary_rows(chunk.clone()).count()
            } else {
                chunk.iter().filter(|byte| **byte == b'\n').count()
            };
            progress.update(|report| report.rows.read += rows as i64);
        });
        let mut chunks = match (sieve, &action.effect) {
            (Some(sieve), _) => sieve.sift(read.boxed(), progress),
            (None, Effect::Stream { numbered: true }) => {
                let mut numbers = 1..;
                read.map_ok(move |chunk| numbered(&chunk, binary, &mut numbers)).boxed()
            }
            (None, _) => read.boxed(),
        };
        taken = record(progress, action, async {
            let mut copy = conn.copy_in_raw(&action.sql).await?;
            while let Some(chunk) = chunks.try_next().await? {
                copy.send(chunk).await?;
            }
            Ok::<_, Error>(Some(copy.finish().await?.cast_signed()))
        })
        .await?;
        Ok::<_, Error>(Some(progress.update(|report| report.rows.read)))
    })
    .await?;
    Ok(taken)
}

/// Puts a `bigint` before each row's fields. `COPY` takes one in for far less than a sequence needs to draw it.
fn numbered(chunk: &Bytes, binary: bool, numbers: &mut RangeFrom<i64>) -> Bytes {
    let mut out = Vec::with_capacity(chunk.len() * 5 / 4);
    if !binary {
        for (row, number) in chunk.split_inclusive(|byte| *byte == b'\n').zip(numbers) {
            out.put(format!("{number}\t").as_bytes());
            out.put(row);
        }
        return out.into();
    }
    let mut rows = binary_rows(chunk.clone());
    out.put(&chunk[..chunk.len() - rows.0.len()]);
    for (row, number) in rows.by_ref().zip(numbers) {
        out.put_i16(i16::from_be_bytes([row[0], row[1]]) + 1);
        out.put_i32(8);
        out.put_i64(number);
        out.put(&row[2..]);
    }
    out.put(rows.0);
    out.into()
}

/// The rows in a piece of a binary stream.
pub fn binary_rows(chunk: Bytes) -> BinaryRows {
    BinaryRows(if chunk.starts_with(HEADER) { chunk.slice(HEADER.len()..) } else { chunk })
}

#[derive(Default)]
pub struct BinaryRows(Bytes);

impl Iterator for BinaryRows {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.0.len() <= TRAILER.len() {
            return None;
        }
        let length = 2 + fields(&self.0).map(<[u8]>::len).sum::<usize>();
        Some(self.0.split_to(length))
    }
}

/// The fields of the row that `bytes` starts with, each with the four bytes that give its length.
pub fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (count, mut rest) =
        bytes.split_first_chunk().map_or((0, bytes), |(count, rest)| (i16::from_be_bytes(*count), rest));
    (0..count).map_while(move |_| {
        let length = usize::try_from(i32::from_be_bytes(*rest.first_chunk()?)).unwrap_or(0);
        rest.split_off(..4 + length)
    })
}
