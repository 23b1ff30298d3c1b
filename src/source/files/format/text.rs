//! A file's bytes as UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result};
use crate::source::files::limits;
use crate::source::files::opened::{Opened, malformed, unreadable};
use crate::spec::FileFormat;

const BUFFER: usize = 64 << 10;

pub fn open(file: Opened, format: &FileFormat) -> Result<impl BufRead + use<>> {
    let (bytes, name) = (file.bytes, file.name.to_lowercase());
    let unpacked: Box<dyn Read> = match name.rsplit('.').next() {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file).map_err(unreadable)?),
        _ => Box::new(file),
    };
    let decoded = DecodeReaderBytesBuilder::new()
        .encoding(other_encoding(format))
        .utf8_passthru(true)
        .bom_override(true)
        .strip_bom(true)
        .build(Bounded { unpacked, bytes, room: limits::expansion(bytes) });
    Ok(BufReader::with_capacity(BUFFER, decoded))
}

fn other_encoding(format: &FileFormat) -> Option<&'static encoding_rs::Encoding> {
    format.encoding().filter(|encoding| *encoding != encoding_rs::UTF_8)
}

/// Tells text from what was not in its encoding.
#[derive(Clone, Copy)]
pub struct Decoded {
    /// The decoder then leaves U+FFFD for bytes that mean nothing.
    is_converted: bool,
}

impl Decoded {
    pub fn new(format: &FileFormat) -> Self {
        Self { is_converted: other_encoding(format).is_some() }
    }

    pub fn text(self, bytes: &[u8], line: u64) -> Result<&str> {
        str::from_utf8(bytes)
            .ok()
            .filter(|text| !(self.is_converted && text.contains('\u{fffd}')))
            .ok_or_else(|| self.fault(line))
    }

    pub fn fault(self, line: u64) -> Error {
        malformed(format!("line {line} is not {}", if self.is_converted { "in the stated encoding" } else { "UTF-8" }))
            .hint("Name the file's encoding with `source.format.encoding`, such as windows-1252.")
    }
}

struct Bounded {
    unpacked: Box<dyn Read>,
    bytes: u64,
    room: u64,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unpacked.read(buffer)?;
        self.room =
            self.room.checked_sub(count as u64).ok_or_else(|| io::Error::other(limits::too_expansive(self.bytes)))?;
        Ok(count)
    }
}
