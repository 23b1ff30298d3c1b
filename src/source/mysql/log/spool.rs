//! The events of one transaction, kept until its end shows whether they count. A large one goes to a nameless file.

use std::io::{self, Read, Seek, SeekFrom, Write};

use bytes::{Buf, BufMut};
use tempfile::SpooledTempFile;

use super::event::Event;
use crate::error::{Code, Error, Result};

const MOST_IN_MEMORY: usize = 4 << 20;
/// An event's code, flags and length.
const HEADER: usize = 7;

pub struct Spool {
    file: SpooledTempFile,
    /// What lies beyond this has been rolled back.
    length: u64,
    read: u64,
}

fn failed(cause: io::Error) -> Error {
    let message = format!("a large transaction of the binary log could not be kept in a temporary file: {cause}");
    Error::new(Code::SourceError, message).hint("Give the daemon a `TMPDIR` that has room for it.")
}

impl Spool {
    pub fn new() -> Self {
        Self { file: SpooledTempFile::new(MOST_IN_MEMORY), length: 0, read: 0 }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        let mut header = vec![event.code];
        header.put_u16(event.flags);
        header.put_u32(event.body.len() as u32);
        self.length += (HEADER + event.body.len()) as u64;
        self.file.write_all(&header).and_then(|()| self.file.write_all(&event.body)).map_err(failed)
    }

    /// Takes back what was pushed since it had this length.
    pub fn truncate(&mut self, length: u64) -> Result<()> {
        self.length = length;
        self.file.seek(SeekFrom::Start(length)).map(drop).map_err(failed)
    }

    /// The next event, from the first. Nothing may be pushed after this.
    pub fn pull(&mut self) -> Result<Option<Event>> {
        if self.read == self.length {
            return Ok(None);
        }
        if self.read == 0 {
            self.file.rewind().map_err(failed)?;
        }
        let mut header = [0; HEADER];
        self.file.read_exact(&mut header).map_err(failed)?;
        let mut header = &header[..];
        let (code, flags, mut body) = (header.get_u8(), header.get_u16(), vec![0; header.get_u32() as usize]);
        self.file.read_exact(&mut body).map_err(failed)?;
        self.read += (HEADER + body.len()) as u64;
        Ok(Some(Event { code, flags, seconds: 0, body: body.into() }))
    }
}
