//! Finding the rows and fields in `COPY`'s binary format.

use bytes::{Buf, Bytes};

/// What starts a stream in the binary format: a signature, no flags, and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xff\xff";

/// The rows in a piece of a binary stream.
pub fn binary_rows(chunk: Bytes) -> BinaryRows {
    BinaryRows(if chunk.starts_with(HEADER) { chunk.slice(HEADER.len()..) } else { chunk })
}

#[derive(Default)]
pub struct BinaryRows(Bytes);

impl BinaryRows {
    /// What follows the rows taken so far.
    pub fn rest(&self) -> &[u8] {
        &self.0
    }

    /// Passes over the rows that both begin with, and says how many those were.
    pub fn skip_shared(&mut self, other: &mut Self) -> i64 {
        let (mut skipped, mut count) = (0, 0);
        while let Some(row) = first_row(&self.0[skipped..]).filter(|row| other.0[skipped..].starts_with(row)) {
            (skipped, count) = (skipped + row.len(), count + 1);
        }
        self.0.advance(skipped);
        other.0.advance(skipped);
        count
    }
}

impl Iterator for BinaryRows {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let length = first_row(&self.0)?.len();
        Some(self.0.split_to(length))
    }

    /// Without sharing the buffer out for each.
    fn count(self) -> usize {
        let mut rest = &self.0[..];
        std::iter::from_fn(|| rest.split_off(..first_row(rest)?.len())).count()
    }
}

fn first_row(bytes: &[u8]) -> Option<&[u8]> {
    (bytes.len() > TRAILER.len()).then(|| &bytes[..2 + fields(bytes).map(<[u8]>::len).sum::<usize>()])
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
