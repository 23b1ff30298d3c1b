//! A dump as a series of events, each checked and with its place. Compressed transactions are unpacked as they are read.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep_until};
use zstd::stream::read::Decoder;

use super::cursor::{Cursor, big_endian, little_endian};
use super::event::{ARTIFICIAL, Event, HEADER, Kind};
use super::place;
use crate::wire::dump::{Dump, Fault};

const CHECKSUM: usize = 4;
/// Bytes at the end of an event, where its checksum and its newest values are.
const WITNESSED: usize = 128;
/// Between two reads that bring little. Waking for each event would cost both ends more than the event does.
const BREATH: Duration = Duration::from_millis(1);

pub struct Reader {
    dump: Dump,
    has_checksums: bool,
    payload: Option<BufReader<Decoder<'static, io::Cursor<Bytes>>>>,
    next_read: Instant,
    /// The last two events of the file that have places of their own, as they were sent, and where each starts.
    recent: [Option<(u64, Bytes)>; 2],
    /// Where the last one ends.
    pub end: u64,
    /// It is one with which a server ends a file in good order.
    pub has_closed_file: bool,
    /// The second in which the present file was begun.
    pub file_time: u32,
}

pub fn garbled() -> Fault {
    Fault::Unreadable("an event is garbled".to_owned())
}

fn has_sound_checksum(whole: &[u8]) -> bool {
    whole.split_last_chunk().is_some_and(|(rest, sum)| crc32fast::hash(rest) == u32::from_le_bytes(*sum))
}

impl Reader {
    pub fn new(dump: Dump) -> Self {
        Self {
            dump,
            has_checksums: false,
            payload: None,
            next_read: Instant::now(),
            recent: [None, None],
            end: 0,
            has_closed_file: false,
            file_time: 0,
        }
    }

    /// Where the last event starts.
    pub fn start(&self) -> u64 {
        self.recent[1].as_ref().map_or(self.end, |(start, _)| *start)
    }

    /// Where the last two start, and what tells them from whatever another log may have in their place.
    /// A commit alone would not: two pasts may have the same one, if they reach it within one second.
    pub fn witness(&self) -> Option<(u64, u64)> {
        let mut digest = Sha256::new();
        for (_, event) in self.recent.iter().flatten() {
            digest.update(&event[..HEADER]);
            digest.update(&event[event.len().saturating_sub(WITNESSED)..]);
        }
        self.recent.iter().flatten().next().map(|(start, _)| (*start, big_endian(&digest.finalize()[..6])))
    }

    /// Passes over the rest of a compressed transaction.
    pub fn skip_payload(&mut self) {
        self.payload = None;
    }

    /// Dropping the future loses nothing.
    pub async fn fill(&mut self) -> Result<(), Fault> {
        if Instant::now() < self.next_read {
            sleep_until(self.next_read).await;
        }
        let is_flood = self.dump.fill().await?;
        self.next_read = Instant::now() + if is_flood { Duration::ZERO } else { BREATH };
        Ok(())
    }

    /// The next event, if it has arrived.
    pub fn event(&mut self) -> Result<Option<Event>, Fault> {
        loop {
            if let Some(payload) = &mut self.payload {
                match unpack(payload).map_err(|_| garbled())? {
                    None => self.payload = None,
                    event => return Ok(event),
                }
            }
            let Some(whole) = self.dump.event()? else { return Ok(None) };
            if let Some(event) = self.accept(whole).ok_or_else(garbled)? {
                return Ok(Some(event));
            }
        }
    }

    /// `Some(None)` for an event that is only the reader's business.
    fn accept(&mut self, whole: Bytes) -> Option<Option<Event>> {
        let (mut event, size, end) = Event::parse(whole.get(..HEADER)?, whole.slice(HEADER..))?;
        let (kind, is_artificial) = (event.kind(), event.flags & ARTIFICIAL != 0);
        match kind {
            Kind::Heartbeat => return Some(Some(event)),
            Kind::Format => {
                self.has_checksums = whole[whole.len() - CHECKSUM - 1] == 1;
                self.file_time = event.seconds;
                // It is sent wherever in the file the dump starts.
                self.end += if place::offset(self.end) == place::FIRST_OFFSET { size.into() } else { 0 };
                return Some(Some(event));
            }
            // It names the file that follows. The server has two rules for whether it has a checksum.
            Kind::Rotate if is_artificial || end == 0 => {
                let length = event.body.len().checked_sub(if has_sound_checksum(&whole) { CHECKSUM } else { 0 })?;
                let (offset, name) = event.body[..length].split_at_checked(8)?;
                self.end = place::of(str::from_utf8(name).ok()?, little_endian(offset))?;
                return Some(None);
            }
            _ if is_artificial || kind == Kind::StartEncryption => return Some(None),
            _ => {}
        }
        if self.has_checksums {
            event.body.truncate(event.body.len().checked_sub(CHECKSUM).filter(|_| has_sound_checksum(&whole))?);
        }
        self.end = end_after(self.end, size, end).filter(|_| size as usize == whole.len())?;
        let start = self.end - u64::from(size);
        let earlier = self.recent[1].take().filter(|(at, _)| place::start_of_file(*at) == place::start_of_file(start));
        self.recent = [earlier, Some((start, whole))];
        self.has_closed_file = matches!(kind, Kind::Rotate | Kind::Stop);
        if kind == Kind::Payload {
            self.payload = Some(BufReader::new(Decoder::with_buffer(io::Cursor::new(compressed(&event.body)?)).ok()?));
            return Some(None);
        }
        Some(Some(event))
    }
}

/// Where an event ends that comes after `place`. Its header's `offset` wraps at 32 bits, and may be left at 0.
fn end_after(place: u64, size: u32, offset: u32) -> Option<u64> {
    let step = if offset == 0 { size } else { offset.wrapping_sub(place as u32) };
    (size..1 << 31).contains(&step).then(|| place + u64::from(step))
}

/// What follows a payload's fields, each a type, a length and a value. The only compression is zstd.
fn compressed(body: &Bytes) -> Option<Bytes> {
    let mut fields = Cursor(body);
    while fields.packed()? != 0 {
        fields.packed_bytes()?;
    }
    Some(body.slice_ref(fields.0))
}

/// Events in a payload have neither places nor checksums.
fn unpack(payload: &mut impl Read) -> io::Result<Option<Event>> {
    let mut take = |length: u64| {
        let mut bytes = Vec::new();
        payload.take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let header = take(HEADER as u64)?;
    if header.is_empty() {
        return Ok(None);
    }
    let (event, size, _) = Event::parse(&header, Bytes::new()).ok_or(io::ErrorKind::UnexpectedEof)?;
    let body = take(u64::from(size).saturating_sub(HEADER as u64))?;
    let is_whole = HEADER + body.len() == size as usize;
    is_whole.then(|| Some(Event { body: body.into(), ..event })).ok_or(io::ErrorKind::UnexpectedEof.into())
}

#[cfg(test)]
mod tests {
    use super::{end_after, place};

    #[test]
    fn places_rise_where_offsets_wrap_or_are_missing() {
        let at = |offset| place::of("binlog.000007", offset).unwrap();
        assert_eq!(end_after(at((1 << 32) - 10), 30, 20), Some(at((1 << 32) + 20)));
        assert_eq!(end_after(at(100), 30, 0), Some(at(130)));
        assert_eq!(end_after(at(100), 30, 170), Some(at(170)));
        assert_eq!(end_after(at(100), 30, 90), None);
    }
}
