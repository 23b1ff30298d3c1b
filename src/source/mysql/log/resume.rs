//! Where a dump takes up: after the last event that was passed on, if this is still the log that had it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cursor::big_endian;
use super::event::Kind;
use super::place::{self, FIRST_OFFSET, Head};
use super::reader::Reader;
use crate::error::Result;
use crate::source::log::{Resumption, Site};
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{Flavour, Identity};
use crate::source::session::passing;
use crate::wire::dump::{Dump, Fault, Request};
use crate::wire::mysql::Endpoint;

const PURGED: &str = "the binary log was purged before it was read";
const REPLACED: &str = "the binary log was reset, or the source was restored, replaced or failed over";
const DAMAGED: &str = "a part of the binary log could not be read";

/// Without the text behind rows, MariaDB's offsets could not be added up.
const SEND_ANNOTATE_ROWS: u16 = 2;
const SILENCE: Duration = Duration::from_secs(30);

/// Stored as JSON: a new field needs a default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bookmark {
    server: String,
    /// The second in which the file of the stream's place was begun. Each start of a server begins a file.
    file_time: u32,
    /// The place and the digest of the events that end there.
    witness: Option<(u64, u64)>,
    /// A dump could not read on from there.
    #[serde(default)]
    has_stumbled: bool,
    /// What stopped a second one too.
    obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Obstacle {
    /// The file ends within an event, as a crash may leave it.
    Torn,
    Damaged,
}

impl Bookmark {
    pub fn advance(&mut self, reader: &Reader) {
        (self.file_time, self.witness) = (reader.file_time, reader.witness());
        self.has_stumbled = false;
    }

    pub fn stumble(&mut self, is_torn: bool) {
        if std::mem::replace(&mut self.has_stumbled, true) {
            self.obstacle = Some(if is_torn { Obstacle::Torn } else { Obstacle::Damaged });
        }
    }
}

pub struct Start {
    pub reader: Reader,
    pub place: u64,
    pub bookmark: Bookmark,
    /// Why it is not where the stream left off.
    pub lost: Option<&'static str>,
}

struct Dialler<'a> {
    endpoint: Endpoint,
    head: &'a Head,
    flags: u16,
    server_id: u32,
}

pub async fn start(
    link: &mut Link,
    (server, head): (&Identity, &Head),
    site: &Site,
    resumption: Resumption,
) -> Result<Start> {
    let flags = if server.flavour == Flavour::MariaDb { SEND_ANNOTATE_ROWS } else { 0 };
    // Far above the ids that people give, and those made from private IP addresses.
    let server_id = 0xE000_0000 | big_endian(&Sha256::digest(&site.name)[..4]) as u32 >> 4;
    let dialler = Dialler { endpoint: link.endpoint.clone(), head, flags, server_id };
    let earlier: Bookmark = resumption.bookmark.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default();
    let (place, ends) = (resumption.place, place::file_ends(link).await?);
    let is_kept = ends.iter().any(|end| (place::start_of_file(*end)..=*end).contains(&place));
    let next_file = ends.iter().map(|end| place::start_of_file(*end)).find(|start| *start > place);
    let lost = match () {
        () if earlier.server != server.name => REPLACED,
        () if !is_kept && ends.first().is_some_and(|end| place < place::start_of_file(*end)) => PURGED,
        () if !is_kept => REPLACED,
        () => {
            let bookmark = Bookmark { obstacle: None, ..earlier.clone() };
            match (dialler.reach(place, Some(&earlier)).await?, earlier.obstacle, next_file) {
                (None, ..) => REPLACED,
                (Some(reader), None, _) => return Ok(Start { reader, place, bookmark, lost: None }),
                (Some(_), Some(Obstacle::Torn), Some(file)) => {
                    return Ok(Start { reader: dialler.dial(file + FIRST_OFFSET).await?, place, bookmark, lost: None });
                }
                (Some(_), Some(_), _) => DAMAGED,
            }
        }
    };
    let reader = dialler.reach(head.end, None).await?.ok_or_else(|| passing("the binary log's end cannot be read"))?;
    let bookmark = Bookmark { server: server.name.clone(), file_time: reader.file_time, ..Bookmark::default() };
    Ok(Start { reader, place: head.end, bookmark, lost: Some(lost) })
}

impl Dialler<'_> {
    /// An offset that a request has no room for is reached from the start of its file.
    async fn dial(&self, from: u64) -> Result<Reader, Fault> {
        let offset = place::offset(from).try_into().unwrap_or(FIRST_OFFSET as u32);
        let request = Request { file: &self.head.file_of(from), offset, flags: self.flags, server_id: self.server_id };
        Ok(Reader::new(Dump::open(&self.endpoint, request).await?))
    }

    /// A reader whose next event is the one at `place`. `None` if the log is not as the bookmark has it.
    async fn reach(&self, place: u64, bookmark: Option<&Bookmark>) -> Result<Option<Reader>> {
        let witness = bookmark.and_then(|bookmark| bookmark.witness);
        let mut reader = self.dial(witness.map_or(place, |(start, _)| start)).await?;
        loop {
            match reader.event() {
                Ok(None) => {
                    let filled = tokio::time::timeout(SILENCE, reader.fill()).await;
                    filled.map_err(|_| passing("the source does not send its binary log"))??;
                }
                Ok(Some(event)) => {
                    let is_another_file = bookmark.is_some_and(|bookmark| bookmark.file_time != reader.file_time);
                    if is_another_file || event.kind() == Kind::Heartbeat || reader.end > place {
                        return Ok(None);
                    }
                    if reader.end == place {
                        reader.skip_payload();
                        return Ok((witness.is_none() || witness == reader.witness()).then_some(reader));
                    }
                }
                Err(Fault::Unreadable(_)) => return Ok(None),
                Err(Fault::Other(error)) => return Err(error),
            }
        }
    }
}
