//! One file as a parser reads it. Its digest is taken on the way.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

use super::folder::{Content, Folder, Listed};
use crate::error::{Code, Error, Result};

/// A clone has a place of its own.
#[derive(Clone)]
pub struct Opened {
    pub name: Arc<str>,
    pub bytes: u64,
    content: Arc<dyn Content>,
    place: u64,
    /// Of as many bytes from the start as the number says.
    digest: Arc<Mutex<(Sha256, u64)>>,
}

/// Gives `file` to `work`. Any error names the file, and a change of the file outranks what that may have caused.
pub fn with_file<T>(folder: &dyn Folder, file: &Listed, work: impl FnOnce(Opened) -> Result<T>) -> Result<T> {
    let attempt = || {
        let (content, name) = (folder.open(file)?, file.name.as_str().into());
        let opened = Opened { name, bytes: file.bytes, content: content.clone(), place: 0, digest: Arc::default() };
        let done = catch_unwind(AssertUnwindSafe(|| work(opened)));
        content.confirm()?;
        done.unwrap_or_else(|_| Err(malformed("it is damaged in a way that stopped its parser")))
    };
    attempt().map_err(|error| Error { message: format!("{}: {}", file.name, error.message), ..error })
}

pub fn malformed(cause: impl Into<String>) -> Error {
    Error::new(Code::SourceError, cause)
}

pub fn unreadable(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| malformed(format!("it is cut short, damaged or unreadable: {cause}")))
}

impl Opened {
    pub fn at(&self, place: u64) -> Self {
        Self { place, ..self.clone() }
    }

    /// Reads whatever the parser has not.
    pub fn sha256(&self) -> Result<String> {
        let digest = || self.digest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        io::copy(&mut io::BufReader::with_capacity(1 << 17, self.at(digest().1)), &mut io::sink())
            .map_err(unreadable)?;
        Ok(hex::encode(digest().0.finalize()))
    }

    /// For a parser that leaps about: a copy on this machine, unless it is here already.
    pub fn at_hand(self) -> Result<Self> {
        if !self.content.is_remote() {
            return Ok(self);
        }
        let full = |cause| malformed(format!("it cannot be copied to the daemon's temporary folder: {cause}"));
        let mut copy = tempfile::tempfile().map_err(full)?;
        io::copy(&mut io::BufReader::with_capacity(1 << 17, self.at(0)), &mut copy).map_err(full)?;
        Ok(Self { content: Arc::new(Download(copy)), ..self })
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.bytes.saturating_sub(self.place).min(buffer.len() as u64) as usize;
        let count = self.content.read_at(&mut buffer[..room], self.place)?;
        let (digest, taken) = &mut *self.digest.lock().unwrap_or_else(PoisonError::into_inner);
        if (self.place..self.place + count as u64).contains(taken) {
            digest.update(&buffer[(*taken - self.place) as usize..count]);
            *taken = self.place + count as u64;
        }
        self.place += count as u64;
        Ok(count)
    }
}

impl Seek for Opened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let place = match to {
            SeekFrom::Start(place) => Some(place),
            SeekFrom::End(step) => self.bytes.checked_add_signed(step),
            SeekFrom::Current(step) => self.place.checked_add_signed(step),
        };
        self.place = place.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.place)
    }
}

struct Download(File);

impl Content for Download {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn confirm(&self) -> Result<()> {
        Ok(())
    }
}
