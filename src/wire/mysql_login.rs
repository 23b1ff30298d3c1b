//! Logging in to MySQL or MariaDB as the driver does: with the same TLS, and the same kinds of password.

use std::io;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use rsa::pkcs8::DecodePublicKey;
use rsa::{Oaep, PublicKey};
use rustls::pki_types::ServerName;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::mysql::{self, Endpoint};
use super::packets::{ERROR, OK, Packets, Socket};
use super::verifier;

/// `LONG_PASSWORD`, `PROTOCOL_41`, `TRANSACTIONS`, `SECURE_CONNECTION`, `PLUGIN_AUTH` and its length-encoded data.
const CAPABILITIES: u32 = 1 | 1 << 9 | 1 << 13 | 1 << 15 | 1 << 19 | 1 << 21;
const SSL: u32 = 1 << 11;
const UTF8MB4: u8 = 45;
const NONCE: usize = 20;

const NATIVE: &[u8] = b"mysql_native_password";
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const SHA256: &[u8] = b"sha256_password";

const MORE: u8 = 1;
const SWITCH: u8 = 0xFE;
const CACHED: u8 = 3;
const NOT_CACHED: u8 = 4;

struct Login<'a> {
    password: &'a [u8],
    is_encrypted: bool,
    plugin: Vec<u8>,
    nonce: Vec<u8>,
}

fn out_of_turn() -> io::Error {
    io::Error::other("the replication connection got a message that it did not expect")
}

/// The connection, and the server's last word: an OK or an error.
pub async fn log_in(endpoint: &Endpoint, host: &MySqlConnectOptions) -> io::Result<(Packets, Bytes)> {
    let name = host.get_host().trim_matches(['[', ']']);
    let socket: Box<dyn Socket> = match host.get_socket() {
        Some(path) => Box::new(UnixStream::connect(path).await?),
        None => Box::new(TcpStream::connect((name, host.get_port())).await?),
    };
    let mut packets = Packets::new(socket, 0);
    let greeting = packets.next().await?;
    if greeting.first() == Some(&ERROR) {
        return Ok((packets, greeting));
    }
    let (offers_tls, nonce, plugin) = read_greeting(&greeting).ok_or_else(out_of_turn)?;
    let is_encrypted = match host.get_ssl_mode() {
        MySqlSslMode::Disabled => false,
        MySqlSslMode::Preferred => offers_tls,
        _ if offers_tls => true,
        _ => return Err(io::Error::other("the server does not support TLS")),
    };
    let mut response = Vec::new();
    response.put_u32_le(CAPABILITIES | if is_encrypted { SSL } else { 0 });
    response.put_u32_le(1 << 30);
    response.put_u8(UTF8MB4);
    response.put_bytes(0, 23);
    if is_encrypted {
        packets.send(&response).await?;
        let (_, trust) = mysql::resolve(&endpoint.tls).map_err(|error| io::Error::other(error.message))?;
        let checks_name = matches!(host.get_ssl_mode(), MySqlSslMode::VerifyIdentity);
        let config = verifier::client(&endpoint.tls, trust, checks_name).map_err(io::Error::other)?;
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let socket = TlsConnector::from(Arc::new(config)).connect(name, packets.socket).await?;
        packets = Packets::new(Box::new(socket), packets.sequence);
    }

    // The server asks again if the account has another kind of password.
    let plugin = if plugin == CACHING_SHA2 { plugin } else { NATIVE }.to_vec();
    let password = endpoint.password.as_deref().unwrap_or_default().as_bytes();
    let mut login = Login { password, is_encrypted, plugin, nonce };
    let proof = login.proof()?;
    response.extend([host.get_username().as_bytes(), &[0, proof.len() as u8], &proof, &login.plugin, &[0]].concat());
    packets.send(&response).await?;
    loop {
        let packet = packets.next().await?;
        if matches!(packet.first(), Some(&(OK | ERROR))) {
            return Ok((packets, packet));
        }
        if let Some(answer) = login.answer(&packet)? {
            packets.send(&answer).await?;
        }
    }
}

fn until_nul(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.iter().position(|byte| *byte == 0).map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

/// Whether the server has TLS, its nonce, and its usual kind of password.
fn read_greeting(greeting: &[u8]) -> Option<(bool, Vec<u8>, &[u8])> {
    let (_version, rest) = until_nul(greeting.strip_prefix(&[10])?);
    let (fixed, rest) = rest.split_at_checked(31)?;
    let (more_nonce, plugin) = rest.split_at_checked(usize::from(fixed[20]).saturating_sub(8).max(13))?;
    let offers_tls = u32::from(u16::from_le_bytes([fixed[13], fixed[14]])) & SSL != 0;
    Some((offers_tls, [&fixed[4..12], &more_nonce[..NONCE - 8]].concat(), until_nul(plugin).0))
}

fn masked(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

impl Login<'_> {
    /// What the present plugin is told first.
    fn proof(&self) -> io::Result<Vec<u8>> {
        Ok(match &self.plugin[..] {
            NATIVE | CACHING_SHA2 | SHA256 if self.password.is_empty() => Vec::new(),
            NATIVE => {
                let hash = Sha1::digest(self.password);
                masked(&hash, &Sha1::digest([&self.nonce, &Sha1::digest(hash)[..]].concat()))
            }
            CACHING_SHA2 => {
                let hash = Sha256::digest(self.password);
                masked(&hash, &Sha256::digest([&Sha256::digest(hash)[..], &self.nonce].concat()))
            }
            SHA256 => self.password_or_ask_for_key(1),
            other => {
                let other = String::from_utf8_lossy(other);
                return Err(io::Error::other(format!("it asks for a kind of login that siltline lacks: {other}")));
            }
        })
    }

    fn password_or_ask_for_key(&self, request: u8) -> Vec<u8> {
        if self.is_encrypted { [self.password, &[0]].concat() } else { vec![request] }
    }

    fn answer(&mut self, packet: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match packet {
            [SWITCH, rest @ ..] => {
                let (plugin, nonce) = until_nul(rest);
                (self.plugin, self.nonce) = (plugin.to_vec(), nonce.get(..NONCE).unwrap_or(nonce).to_vec());
                self.proof().map(Some)
            }
            _ if self.plugin == NATIVE => Err(out_of_turn()),
            [MORE, CACHED] => Ok(None),
            [MORE, NOT_CACHED] => Ok(Some(self.password_or_ask_for_key(2))),
            [MORE, key @ ..] => {
                let key = PublicKey::from_public_key_pem(&String::from_utf8_lossy(key)).map_err(io::Error::other)?;
                let secret = masked(&[self.password, &[0]].concat(), &self.nonce);
                key.encrypt(&mut rand::rng(), Oaep::<Sha1>::new(), &secret).map(Some).map_err(io::Error::other)
            }
            _ => Err(out_of_turn()),
        }
    }
}
