//! The packets of MySQL's protocol, for a connection that the driver does not make.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A piece of this length is followed by more of the same packet.
const FULL_PIECE: usize = 0xFF_FFFF;
const HEADER: usize = 4;
const READ_BYTES: usize = 128 * 1024;

pub const OK: u8 = 0;
pub const ERROR: u8 = 0xFF;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Packets {
    pub socket: Box<dyn Socket>,
    received: BytesMut,
    /// Of the next packet. Each command starts from 0.
    pub sequence: u8,
}

/// The number and the message of an error packet.
pub fn refusal(packet: &[u8]) -> (u16, String) {
    let [_, low, high, rest @ ..] = packet else { return Default::default() };
    let message = if rest.starts_with(b"#") { rest.get(6..).unwrap_or_default() } else { rest };
    (u16::from_le_bytes([*low, *high]), String::from_utf8_lossy(message).into_owned())
}

impl Packets {
    pub fn new(socket: Box<dyn Socket>, sequence: u8) -> Self {
        Self { socket, received: BytesMut::new(), sequence }
    }

    /// Nothing that is sent is long enough for two pieces.
    pub async fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        let header = (payload.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        self.socket.write_all(&[&header, payload].concat()).await?;
        self.socket.flush().await
    }

    /// Waits for more, and says whether there was a lot. Dropping the future loses nothing.
    pub async fn fill(&mut self) -> io::Result<bool> {
        self.received.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.received).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the replication connection")),
            bytes => Ok(bytes >= READ_BYTES / 16),
        }
    }

    /// The next packet, if it has arrived whole.
    pub fn take(&mut self) -> Option<Bytes> {
        let (mut start, mut pieces) = (0, 0);
        let last = loop {
            let mut header = self.received.get(start..start + HEADER)?;
            let length = header.get_uint_le(3) as usize;
            self.received.get(..start + HEADER + length)?;
            if length < FULL_PIECE {
                self.sequence = header.get_u8().wrapping_add(1);
                break length;
            }
            (start, pieces) = (start + HEADER + length, pieces + 1);
        };
        let mut packet = self.received.split_to(start + HEADER + last);
        for piece in 1..=pieces {
            let (from, length) =
                (piece * (HEADER + FULL_PIECE) + HEADER, if piece < pieces { FULL_PIECE } else { last });
            packet.copy_within(from..from + length, from - piece * HEADER);
        }
        if pieces > 0 {
            // So that the room which it took goes with it.
            self.received = BytesMut::from(&self.received[..]);
        }
        Some(packet.freeze().slice(HEADER..HEADER + pieces * FULL_PIECE + last))
    }

    pub async fn next(&mut self) -> io::Result<Bytes> {
        loop {
            match self.take() {
                Some(packet) => return Ok(packet),
                None => drop(self.fill().await?),
            }
        }
    }
}
