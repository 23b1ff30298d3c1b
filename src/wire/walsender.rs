//! A replication connection to PostgreSQL, which the driver cannot make. It logs in as an ordinary one has.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use percent_encoding::percent_decode_str;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use url::Url;

use super::postgres::Endpoint;
use super::verifier;
use crate::error::{Code, Error};

const COPY_BOTH: u8 = b'W';
const READ_BYTES: usize = 256 * 1024;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Walsender {
    socket: Box<dyn Socket>,
    received: BytesMut,
}

#[derive(Clone)]
pub enum Fault {
    Refused { state: String, message: String },
    Other(Error),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Other(Error::source(cause.into()))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (state, message) = match fault {
            Fault::Refused { state, message } => (state, message),
            Fault::Other(error) => return error,
        };
        let is_among = |classes: &[&str]| classes.iter().any(|class| state.starts_with(class));
        // 55006 is a slot that its last holder has yet to let go of.
        let code = if is_among(&["08", "53", "57", "55006"]) { Code::SourceUnavailable } else { Code::SourceError };
        let what = "the source refused to stream its log";
        match is_among(&["08", "28", "3D", "42", "53", "55", "57", "58"]) {
            true => Self::new(code, format!("{what}: {message}")),
            false => Self::new(code, format!("{what} (SQLSTATE {state})")).values(message),
        }
    }
}

type Result<T> = std::result::Result<T, Fault>;

fn refusal(body: &ErrorResponseBody) -> Fault {
    let field = |code| {
        let found = body.fields().find(|field| Ok(field.type_() == code)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()).unwrap_or_default()
    };
    Fault::Refused { state: field(b'C'), message: field(b'M') }
}

fn out_of_turn() -> Fault {
    io::Error::other("the replication connection got a message that it did not expect").into()
}

/// The driver shows a password and a `hostaddr` only in a URL.
fn hidden(options: &PgConnectOptions) -> Url {
    options.clone().host("host").username("user").to_url_lossy()
}

impl Walsender {
    pub async fn connect(endpoint: &Endpoint, application: &str) -> Result<Self> {
        let (options, ..) = endpoint.way().map_err(Fault::Other)?;
        let mut sender = Self { socket: open(endpoint).await?, received: BytesMut::new() };
        let always = [
            ("user", options.get_username()),
            ("replication", "database"),
            ("client_encoding", "UTF8"),
            ("application_name", application),
        ];
        let given = [("database", options.get_database()), ("options", options.get_options())];
        let parameters = always.into_iter().chain(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        sender.send(|out| frontend::startup_message(parameters, out)).await?;
        let password: Vec<u8> = percent_decode_str(hidden(options).password().unwrap_or_default()).collect();
        sender.log_in(options.get_username(), &password).await?;
        Ok(sender)
    }

    async fn log_in(&mut self, user: &str, password: &[u8]) -> Result<()> {
        let mut unproven = None;
        loop {
            match (self.next().await?, &mut unproven) {
                (Some(Message::AuthenticationCleartextPassword), None) => {
                    self.send(|out| frontend::password_message(password, out)).await?
                }
                (Some(Message::AuthenticationMd5Password(body)), None) => {
                    let hash = md5_hash(user.as_bytes(), password, body.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (Some(Message::AuthenticationSasl(_)), None) => {
                    let scram = unproven.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)).await?;
                }
                (Some(Message::AuthenticationSaslContinue(body)), Some(scram)) => {
                    scram.update(body.data())?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (Some(Message::AuthenticationSaslFinal(body)), Some(scram)) => {
                    scram.finish(body.data())?;
                    unproven = None;
                }
                (Some(Message::AuthenticationOk | Message::BackendKeyData(_)), None) => {}
                (Some(Message::ReadyForQuery(_)), None) => return Ok(()),
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Runs a command, and gives the fields of the rows that it returns. One that starts a stream returns as that begins.
    pub async fn command(&mut self, text: &str) -> Result<Vec<String>> {
        self.send(|out| frontend::query(text, out)).await?;
        let mut fields = Vec::new();
        loop {
            match self.next().await? {
                None | Some(Message::ReadyForQuery(_)) => return Ok(fields),
                Some(Message::DataRow(row)) => {
                    let text = |range: Option<_>| String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]);
                    fields.extend(row.ranges().map(|range| Ok(text(range).into_owned())).collect::<Vec<_>>()?);
                }
                Some(_) => {}
            }
        }
    }

    /// Waits for more of the stream, and says whether there was a lot. Dropping the future loses nothing.
    pub async fn fill(&mut self) -> Result<bool> {
        self.received.reserve(READ_BYTES / 2);
        match self.socket.read_buf(&mut self.received).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the replication connection").into()),
            bytes => Ok(bytes >= READ_BYTES / 32),
        }
    }

    /// The next piece of the stream, if it has arrived whole.
    pub fn data(&mut self) -> Result<Option<Bytes>> {
        match self.parse()? {
            None => Ok(None),
            Some(Message::CopyData(body)) => Ok(Some(body.into_bytes())),
            Some(_) => Err(io::Error::other("it ended the stream of its log").into()),
        }
    }

    pub async fn reply(&mut self, data: &[u8]) -> Result<()> {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out))).await
    }

    pub async fn close(mut self) {
        let goodbye = |out: &mut BytesMut| {
            frontend::terminate(out);
            Ok(())
        };
        self.send(goodbye).await.ok();
    }

    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.socket.write_all(&message).await?;
        Ok(self.socket.flush().await?)
    }

    /// `None` is the start of a stream, which the crate has no name for.
    async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            let whole = Header::parse(&self.received)?.map(|header| (header.tag(), header.len() as usize + 1));
            match whole.filter(|(_, length)| *length <= self.received.len()) {
                Some((COPY_BOTH, length)) => {
                    self.received.advance(length);
                    return Ok(None);
                }
                Some(_) => match Message::parse(&mut self.received)? {
                    Some(Message::ErrorResponse(body)) => return Err(refusal(&body)),
                    None | Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                    message => return Ok(message),
                },
                None => drop(self.fill().await?),
            }
        }
    }

    fn parse(&mut self) -> Result<Option<Message>> {
        loop {
            match Message::parse(&mut self.received)? {
                Some(Message::ErrorResponse(body)) => return Err(refusal(&body)),
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                message => return Ok(message),
            }
        }
    }
}

async fn open(endpoint: &Endpoint) -> Result<Box<dyn Socket>> {
    let (options, tls, trust) = endpoint.way().map_err(Fault::Other)?;
    let (host, port, mode) = (options.get_host(), options.get_port(), options.get_ssl_mode());
    if let Some(folder) = options.get_socket().cloned().or(host.starts_with('/').then(|| host.into())) {
        return Ok(Box::new(UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?));
    }
    let address = hidden(options).query_pairs().find(|(name, _)| name == "hostaddr").map(|(_, ip)| ip.into_owned());
    let host = host.trim_matches(['[', ']']);
    let mut socket = TcpStream::connect((address.as_deref().unwrap_or(host), port)).await?;
    socket.set_nodelay(true)?;
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return Ok(Box::new(socket));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match (socket.read_u8().await?, mode) {
        (b'S', _) => {}
        (b'N', PgSslMode::Prefer) => return Ok(Box::new(socket)),
        _ => return Err(io::Error::other("the server does not support TLS").into()),
    }
    let config = verifier::client(tls, trust, matches!(mode, PgSslMode::VerifyFull)).map_err(io::Error::other)?;
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await?))
}
