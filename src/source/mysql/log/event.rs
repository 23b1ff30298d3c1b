//! The kinds of event, and what the simple ones say.

use std::borrow::Cow;

use bytes::Bytes;
use chrono::{DateTime, Utc};

use super::cursor::{Cursor, inflated};
use crate::sql::TableName;

pub const HEADER: usize = 19;

/// The statement used a temporary table.
pub const THREAD_SPECIFIC: u16 = 4;
/// The server made it up for this dump, so it has no place in the log.
pub const ARTIFICIAL: u16 = 0x20;
const IGNORABLE: u16 = 0x80;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A file's first event.
    Format,
    /// With `Stop`, a file's last, unless the server crashed.
    Rotate,
    Stop,
    Heartbeat,
    /// It starts a group of events: a transaction, or one statement.
    Gtid,
    Query,
    /// `LOAD DATA`, logged as a statement.
    Load,
    Xid,
    XaPrepare,
    TableMap,
    Rows(Change),
    /// One of MySQL's transactions, compressed.
    Payload,
    StartEncryption,
    /// It changes no table.
    Remark,
    /// An incident, by which the server says that its log lacks something, or an event that may be anything.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Insert,
    Update,
    /// Of a JSON column, only the edits are logged.
    PartialUpdate,
    Delete,
}

#[derive(Clone)]
pub struct Event {
    pub code: u8,
    pub flags: u16,
    pub seconds: u32,
    /// Without the header and the checksum.
    pub body: Bytes,
}

/// A rows event, after its table's id.
pub struct Rows<'a> {
    pub width: usize,
    /// Which columns are in each row's first image, and for an update in its second.
    pub present: [&'a [u8]; 2],
    pub images: Cow<'a, [u8]>,
}

impl Event {
    /// Also gives its size and the offset of its end, as the header has them.
    pub fn parse(header: &[u8], body: Bytes) -> Option<(Self, u32, u32)> {
        let mut header = Cursor(header);
        let (seconds, code, _server) = (header.number(4)? as u32, header.byte()?, header.take(4)?);
        let (size, end, flags) = (header.number(4)? as u32, header.number(4)? as u32, header.number(2)? as u16);
        Some((Self { code, flags, seconds, body }, size, end))
    }

    /// MariaDB's own codes start at 160.
    pub fn kind(&self) -> Kind {
        match self.code {
            2 | 165 => Kind::Query,
            3 => Kind::Stop,
            4 => Kind::Rotate,
            15 => Kind::Format,
            16 => Kind::Xid,
            18 => Kind::Load,
            19 => Kind::TableMap,
            23 | 30 | 166 | 169 => Kind::Rows(Change::Insert),
            24 | 31 | 167 | 170 => Kind::Rows(Change::Update),
            25 | 32 | 168 | 171 => Kind::Rows(Change::Delete),
            27 | 41 => Kind::Heartbeat,
            33 | 34 | 42 | 162 => Kind::Gtid,
            38 => Kind::XaPrepare,
            39 => Kind::Rows(Change::PartialUpdate),
            40 => Kind::Payload,
            164 => Kind::StartEncryption,
            // A statement's variables and files, the text behind rows, lists of GTIDs, and checkpoints.
            5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 35..=37 | 160 | 161 | 163 => Kind::Remark,
            _ if self.flags & IGNORABLE != 0 => Kind::Remark,
            _ => Kind::Unknown,
        }
    }

    /// MySQL's GTID event has the commit's microsecond.
    pub fn time(&self) -> DateTime<Utc> {
        let exact =
            self.body.get(42..).filter(|_| matches!(self.code, 33 | 34)).and_then(|rest| Cursor(rest).number(7));
        let micros = exact.map(|micros| micros & !(1 << 55)).filter(|micros| *micros > 0);
        DateTime::from_timestamp_micros(micros.unwrap_or(u64::from(self.seconds) * 1_000_000).cast_signed())
            .unwrap_or_default()
    }

    /// MariaDB's GTID event stands for `BEGIN`, unless it is flagged as standing alone.
    pub fn begins_transaction(&self) -> bool {
        self.code == 162 && self.body.get(12).is_some_and(|flags| flags & 1 == 0)
    }

    /// Of a query: the session's database, and the statement.
    pub fn query(&self) -> Option<(Cow<'_, str>, Cow<'_, [u8]>)> {
        let mut body = Cursor(self.body.get(8..)?);
        let (length, _error, _variables) = (body.byte()?, body.take(2)?, body.counted(2)?);
        let (database, _nul) = (String::from_utf8_lossy(body.take(length.into())?), body.byte()?);
        Some((database, if self.code == 165 { inflated(body.0)?.into() } else { body.0.into() }))
    }

    /// Of a table map, or of rows.
    pub fn table_id(&self) -> Option<u64> {
        Cursor(&self.body).number(6)
    }

    /// Of a table map: the table, and the description of its columns.
    pub fn table(&self) -> Option<(TableName, &[u8])> {
        let mut body = Cursor(self.body.get(8..)?);
        let mut name = || Some((str::from_utf8(body.counted(1)?).ok()?, body.byte()?).0);
        Some((TableName::new(name()?, name()?), body.0))
    }

    pub fn rows(&self) -> Option<Rows<'_>> {
        let mut body = Cursor(self.body.get(8..)?);
        if matches!(self.code, 30..=39 | 169..) {
            let extra = body.number(2)?.checked_sub(2)?;
            body.take(extra as usize)?;
        }
        let width = body.packed()? as usize;
        let first = body.take(width.div_ceil(8))?;
        let is_update = matches!(self.kind(), Kind::Rows(Change::Update | Change::PartialUpdate));
        let present = [first, if is_update { body.take(first.len())? } else { first }];
        Some(Rows { width, present, images: if self.code >= 166 { inflated(body.0)?.into() } else { body.0.into() } })
    }
}
