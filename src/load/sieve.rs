//! Keeping unchanged rows out of the stage.
//!
//! The source's rows and the target's live rows come sorted by key, and a pair that is equal byte for byte is dropped.
//! Any other source row is staged, and a target row with no partner is staged as gone. A staged row outweighs a gone
//! one, so a pair that is missed, as when the two servers sort differently, costs only time.

use std::collections::{HashSet, VecDeque};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::PgConnection;

use super::erasure::screen::Screen;
use crate::error::Result;
use crate::model::report::{Progress, Statement};
use crate::plan::Action;
use crate::sql::binary::{BinaryRows, HEADER, TRAILER, binary_rows, fields};
use crate::warehouse;
use crate::wire::copy;

const CHUNK_BYTES: usize = 128 * 1024;
/// How much may wait for a partner, counting `WAITING_OVERHEAD` for each row.
const WAITING_BYTES: usize = 4 << 20;
const WAITING_OVERHEAD: usize = 128;

type Chunks<'a> = BoxStream<'a, Result<Bytes>>;

pub struct Sieve {
    conn: PgConnection,
    read_target: Action,
    key: Vec<usize>,
    screen: Screen,
}

impl Sieve {
    pub fn new(conn: PgConnection, read_target: Action, key: Vec<usize>, screen: Screen) -> Self {
        Self { conn, read_target, key, screen }
    }

    /// The rows to stage, each with one more field: whether it is gone. The others are counted as unchanged.
    pub fn sift<'a>(self, source: Chunks<'a>, progress: &'a Progress) -> Chunks<'a> {
        let Self { mut conn, read_target, key, screen } = self;
        Box::pin(async_stream::try_stream! {
            let start = std::time::Instant::now();
            warehouse::begin(&mut conn, crate::sql::Zone::UTC, "siltline sieve").await?;
            let target = copy::out(&mut conn, &read_target.sql).await?.err_into().boxed();
            let mut pairing = Pairing { screen, ..Pairing::new(source, target, key, WAITING_BYTES) };
            while let Some(chunk) = pairing.next_chunk().await? {
                yield chunk;
            }
            let (equal, rows) = (pairing.equal, Some(pairing.target.taken));
            drop(pairing);
            let duration_ms = Some(start.elapsed().as_millis() as f64);
            progress.update(|report| {
                report.rows.unchanged += equal;
                report.statements.push(Statement { rows, duration_ms, ..read_target.statement() });
            });
            warehouse::end(conn).await?;
        })
    }
}

struct Side<'a> {
    chunks: Chunks<'a>,
    rows: BinaryRows,
    has_ended: bool,
    taken: i64,
    /// Rows with no partner so far, oldest first, each after its key.
    waiting: VecDeque<(Vec<u8>, Bytes)>,
    keys: HashSet<Vec<u8>>,
    waiting_bytes: usize,
}

impl<'a> Side<'a> {
    fn new(chunks: Chunks<'a>) -> Self {
        let (waiting, keys) = Default::default();
        Self { chunks, rows: BinaryRows::default(), has_ended: false, taken: 0, waiting, keys, waiting_bytes: 0 }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        while !self.has_ended {
            if let Some(row) = self.rows.next() {
                self.taken += 1;
                return Ok(Some(row));
            }
            match self.chunks.try_next().await? {
                Some(chunk) => self.rows = binary_rows(chunk),
                None => self.has_ended = true,
            }
        }
        Ok(None)
    }

    fn wait(&mut self, key: Vec<u8>, row: &[u8]) {
        self.waiting_bytes += row.len() + WAITING_OVERHEAD;
        self.keys.insert(key.clone());
        // A slice would keep its whole chunk in memory.
        self.waiting.push_back((key, Bytes::copy_from_slice(row)));
    }

    fn oldest(&mut self) -> Option<(Vec<u8>, Bytes)> {
        let (key, row) = self.waiting.pop_front()?;
        self.waiting_bytes -= row.len() + WAITING_OVERHEAD;
        self.keys.remove(&key);
        Some((key, row))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Party {
    Source,
    Target,
}

struct Pairing<'a> {
    source: Side<'a>,
    target: Side<'a>,
    key: Vec<usize>,
    screen: Screen,
    room: usize,
    staged: BytesMut,
    is_done: bool,
    equal: i64,
}

impl<'a> Pairing<'a> {
    fn new(source: Chunks<'a>, target: Chunks<'a>, key: Vec<usize>, room: usize) -> Self {
        let (source, target) = (Side::new(source), Side::new(target));
        Self { source, target, key, screen: Screen::default(), room, staged: HEADER.into(), is_done: false, equal: 0 }
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        while !self.is_done && self.staged.len() < CHUNK_BYTES {
            self.advance().await?;
        }
        Ok((!self.staged.is_empty()).then(|| self.staged.split().freeze()))
    }

    async fn advance(&mut self) -> Result<()> {
        let (ours, theirs) = (self.source.waiting.len(), self.target.waiting.len());
        if ours + theirs == 0 {
            let equal = self.source.rows.skip_shared(&mut self.target.rows);
            (self.equal, self.target.taken) = (self.equal + equal, self.target.taken + equal);
        }
        let source = if ours <= theirs || self.target.has_ended { self.source.next().await? } else { None };
        let target = if theirs <= ours || self.source.has_ended { self.target.next().await? } else { None };
        if ours + theirs == 0 && source.is_some() && source == target {
            self.equal += 1;
            return Ok(());
        }
        source.into_iter().for_each(|row| self.meet(Party::Source, &row));
        target.into_iter().for_each(|row| self.meet(Party::Target, &row));
        self.is_done = self.source.has_ended && self.target.has_ended;
        let room = if self.is_done { 0 } else { self.room };
        while self.source.waiting_bytes + self.target.waiting_bytes > room {
            // For most keys, the order of their bytes is the order in which they come.
            let party = match (self.source.waiting.front(), self.target.waiting.front()) {
                (Some((ours, _)), Some((theirs, _))) if theirs < ours => Party::Target,
                (None, _) => Party::Target,
                _ => Party::Source,
            };
            self.give_up_oldest(party);
        }
        if self.is_done {
            self.staged.put(TRAILER);
        }
        Ok(())
    }

    fn side(&mut self, party: Party) -> &mut Side<'a> {
        match party {
            Party::Source => &mut self.source,
            Party::Target => &mut self.target,
        }
    }

    fn meet(&mut self, party: Party, row: &[u8]) {
        let other = if party == Party::Source { Party::Target } else { Party::Source };
        let key = self.key_of(row);
        if !self.side(other).keys.contains(&key) {
            return self.side(party).wait(key, row);
        }
        // Whatever came before a pair has missed its turn.
        while self.give_up_oldest(party) {}
        while let Some((waiting_key, waiting)) = self.side(other).oldest() {
            if waiting_key != key {
                self.stage(other, &waiting);
                continue;
            }
            let (read, loaded) = if party == Party::Source { (row, &*waiting) } else { (&*waiting, row) };
            if read == loaded || self.screen.explains(read, loaded) {
                return self.equal += 1;
            }
            return self.stage(Party::Source, read);
        }
    }

    /// Each field's value, and then its length, so that keys compare as their first column does.
    fn key_of(&self, row: &[u8]) -> Vec<u8> {
        let parts = self.key.iter().filter_map(|place| fields(row).nth(*place));
        parts.flat_map(|field| field[4..].iter().chain(&field[..4])).copied().collect()
    }

    fn give_up_oldest(&mut self, party: Party) -> bool {
        self.side(party).oldest().map(|(_, row)| self.stage(party, &row)).is_some()
    }

    fn stage(&mut self, party: Party, row: &[u8]) {
        if party == Party::Source && self.screen.drops(row) {
            return;
        }
        self.staged.put_i16(i16::from_be_bytes([row[0], row[1]]) + 1);
        self.staged.put(&row[2..]);
        self.staged.put_i32(1);
        self.staged.put_u8(u8::from(party == Party::Target));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use futures_util::stream;
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn chunks(rows: &[(u8, u8)]) -> Chunks<'static> {
        let rows = rows.iter().map(|(key, value)| vec![0, 2, 0, 0, 0, 1, *key, 0, 0, 0, 1, *value]);
        let pieces: Vec<_> = [HEADER.to_vec()].into_iter().chain(rows).chain([TRAILER.to_vec()]).collect();
        stream::iter(pieces.chunks(7).map(|some| Ok(some.concat().into())).collect::<Vec<_>>()).boxed()
    }

    #[tokio::test]
    async fn the_staged_rows_turn_the_target_into_the_source_in_any_order() {
        let mut random = StdRng::seed_from_u64(7);
        for round in 0..300 {
            let mut table = |share| -> Vec<(u8, u8)> {
                let drawn = (0..60).map(|key| (random.random_bool(share), (key, random.random_range(0..2))));
                drawn.filter(|(is_kept, _)| *is_kept).map(|(_, row)| row).collect()
            };
            let (mut source, target) = (table([0.0, 0.3, 0.9][round % 3]), table([0.1, 0.9][round % 2]));
            let is_sorted = round % 5 > 0;
            if !is_sorted {
                source.shuffle(&mut random);
            }
            let mut pairing =
                Pairing::new(chunks(&source), chunks(&target), vec![0], [500, WAITING_BYTES][round / 150]);
            let mut staged = Vec::new();
            while let Some(chunk) = pairing.next_chunk().await.unwrap() {
                staged.extend(binary_rows(chunk).map(|row| (row[16] == 1, row[6], row[11])));
            }
            let mut loaded: BTreeMap<u8, u8> = target.iter().copied().collect();
            loaded.retain(|key, _| !staged.iter().any(|(gone, staged, _)| *gone && staged == key));
            loaded.extend(staged.iter().filter(|(gone, ..)| !gone).map(|(_, key, value)| (*key, *value)));
            assert_eq!(loaded, source.iter().copied().collect(), "round {round}");
            assert_eq!(pairing.equal as usize + staged.iter().filter(|(gone, ..)| !gone).count(), source.len());
            if is_sorted {
                assert_eq!(
                    pairing.equal as usize,
                    source.iter().filter(|row| target.contains(row)).count(),
                    "round {round}"
                );
            }
        }
    }
}
