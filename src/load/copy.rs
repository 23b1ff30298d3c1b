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
use crate::source::RowStream;
use crate::sql::binary::binary_rows;

/// Runs the `COPY` of `action`, and returns how many rows it took.
pub async fn transfer(
    conn: &mut PgConnection,
    rows: RowStream<'_>,
    action: &Action,
    binary: bool,
    sieve: Option<Sieve>,
    progress: &Progress,
) -> Result<i64> {
    let (mut taken, is_list) = (0, matches!(action.effect, Effect::ListChanges));
    let earlier = progress.update(|report| report.rows.read);
    record_statement(progress, rows.statement, async {
        let read = rows.chunks.inspect_ok(|chunk| {
            let rows = match binary {
                _ if is_list => 0,
                true => binary_rows(chunk.clone()).count(),
                false => chunk.iter().filter(|byte| **byte == b'\n').count(),
            };
            progress.update(|report| report.rows.read += rows as i64);
        });
        let mut chunks = match (sieve, &action.effect) {
            (Some(sieve), _) => sieve.sift(read.boxed(), progress),
            (None, Effect::Stream { first_key: Some(first) }) => {
                let mut numbers = *first..;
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
        Ok::<_, Error>(Some(if is_list { taken } else { progress.update(|report| report.rows.read) - earlier }))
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
    out.put(&chunk[..chunk.len() - rows.rest().len()]);
    for (row, number) in rows.by_ref().zip(numbers) {
        out.put_i16(i16::from_be_bytes([row[0], row[1]]) + 1);
        out.put_i32(8);
        out.put_i64(number);
        out.put(&row[2..]);
    }
    out.put(rows.rest());
    out.into()
}
