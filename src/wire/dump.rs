//! A connection on which MySQL or MariaDB sends its binary log, which the driver cannot make.

use std::io;

use bytes::{BufMut, Bytes};

use super::deadline::within;
use super::mysql::Endpoint;
use super::mysql_login::log_in;
use super::packets::{ERROR, OK, Packets, refusal};
use crate::error::{Code, Error};

const COM_QUERY: u8 = 3;
const COM_BINLOG_DUMP: u8 = 0x12;
/// Whatever stops the server in reading its log.
const FATAL_IN_READING: u16 = 1236;
/// To the login, or to the log.
const DENIED: [u16; 4] = [1044, 1045, 1227, 1698];

/// The reader knows checksums and MariaDB's own events. It may be slow while it passes on a huge transaction.
/// A heartbeat each second also shows the server that the reader has gone. MySQL has renamed its variables.
const SETTINGS: &str = "
    SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
        @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, net_write_timeout = 3600";

pub struct Dump(Packets);

pub struct Request<'a> {
    pub file: &'a str,
    pub offset: u32,
    pub flags: u16,
    /// The server ends any other dump that has this id.
    pub server_id: u32,
}

pub enum Fault {
    /// The log cannot be read any further, for this reason.
    Unreadable(String),
    Other(Error),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Other(Error::source(cause.into()))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreadable(why) => {
                Self::new(Code::SourceUnavailable, format!("the binary log is unreadable: {why}"))
            }
            Fault::Other(error) => error,
        }
    }
}

/// What follows the first byte of a packet that says all is well. No statement here reads a row, so no error quotes one.
fn accepted(packet: Bytes) -> Result<Bytes, Fault> {
    let (number, message) = match packet.first() {
        Some(&OK) => return Ok(packet.slice(1..)),
        Some(&ERROR) => refusal(&packet),
        _ => return Err(io::Error::other("it ended the stream of its log").into()),
    };
    // MySQL gives the same number to a dump that another has displaced.
    if number == FATAL_IN_READING && !message.contains("same server_") {
        return Err(Fault::Unreadable(message));
    }
    let code = if DENIED.contains(&number) { Code::SourceError } else { Code::SourceUnavailable };
    Err(Fault::Other(Error::new(code, format!("the source refused to stream its log: {message}"))))
}

impl Dump {
    /// `endpoint` is the one host that an ordinary connection has reached.
    pub async fn open(endpoint: &Endpoint, request: Request<'_>) -> Result<Self, Fault> {
        let host = endpoint.hosts.first().ok_or_else(|| io::Error::other("the URL names no host"))?;
        let logged_in = within(endpoint.timeout, async { Ok(log_in(endpoint, host).await?) }).await;
        let (packets, verdict) = logged_in.map_err(|cause| Fault::Other(Error::source(cause)))?;
        accepted(verdict)?;
        let mut dump = Self(packets);
        dump.command(COM_QUERY, SETTINGS.as_bytes()).await?;
        let reply = within(endpoint.timeout, async { Ok(dump.0.next().await?) }).await;
        accepted(reply.map_err(|cause| Fault::Other(Error::source(cause)))?)?;

        let mut body = Vec::new();
        body.put_u32_le(request.offset);
        body.put_u16_le(request.flags);
        body.put_u32_le(request.server_id);
        body.put(request.file.as_bytes());
        dump.command(COM_BINLOG_DUMP, &body).await?;
        Ok(dump)
    }

    async fn command(&mut self, code: u8, body: &[u8]) -> io::Result<()> {
        self.0.sequence = 0;
        self.0.send(&[&[code], body].concat()).await
    }

    /// Waits for more of the log, and says whether there was a lot. Dropping the future loses nothing.
    pub async fn fill(&mut self) -> Result<bool, Fault> {
        Ok(self.0.fill().await?)
    }

    /// The next event, if it has arrived whole.
    pub fn event(&mut self) -> Result<Option<Bytes>, Fault> {
        self.0.take().map(accepted).transpose()
    }
}
