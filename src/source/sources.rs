//! Opening a source by its connection.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sqlx::PgPool;
use url::Url;

use super::capture::Driver;
use super::database::Database;
use super::extractor::Extractor;
use super::files::{self, Folder};
use super::idle::Idle;
use super::log::Feed;
use super::{mysql, postgres};
use crate::error::{Code, Error, Result};
use crate::model::mask::MaskKey;
use crate::spec::Connection;
use crate::wire::address::{Address, is_mysql};
use crate::wire::location::Location;
use crate::wire::postgres::Endpoint;
use crate::wire::turns::{Turn, Turns};

/// How many connections to one source may serve anything but a run.
const QUESTIONS_AT_ONCE: usize = 4;
const LONGEST_SECRET: u64 = 64 * 1024;

/// The parts of the daemon's machine that connections may name.
#[derive(Clone)]
pub struct Reach {
    pub secrets_dir: Option<PathBuf>,
    pub file_roots: Vec<PathBuf>,
}

/// Opens sources, and keeps a connection that was left in good order for a moment, for the next run.
#[derive(Clone)]
pub struct Sources {
    warehouse: Endpoint,
    /// Reaches the inbox.
    pool: PgPool,
    reach: Reach,
    pub mask_key: Option<MaskKey>,
    idle: Idle,
    turns: Arc<Mutex<HashMap<Option<Url>, Turns>>>,
}

impl Sources {
    pub fn new(warehouse: Endpoint, pool: PgPool, reach: Reach, mask_key: Option<MaskKey>) -> Self {
        Self { warehouse, pool, reach, mask_key, idle: Idle::default(), turns: Arc::default() }
    }

    /// For a run, or for a request that holds a `turn`. `None` is the built-in connection, the warehouse itself.
    pub async fn extractor(&self, name: &str, connection: Option<&Connection>) -> Result<Box<dyn Extractor>> {
        Ok(Box::new(self.open(name, connection, None).await?))
    }

    /// `None` if the connection is to a database.
    pub fn folder(&self, connection: Option<&Connection>) -> Result<Option<Arc<dyn Folder>>> {
        let url = self.url(connection)?.filter(|url| Location::is_meant(url.as_str()));
        url.map(|url| files::open(Location::of(&url)?, &self.reach.file_roots)).transpose()
    }

    /// For questions about a connection, and the upkeep of what is captured there. It waits for its turn.
    pub async fn database(&self, name: &str, connection: Option<&Connection>) -> Result<Database> {
        let turn = self.turn(connection).await?;
        self.open(name, connection, Some(turn)).await
    }

    /// For the holder of the connection's stream, which is only ever one.
    pub async fn for_stream(&self, name: &str, connection: Option<&Connection>) -> Result<Database> {
        self.open(name, connection, None).await
    }

    /// Runs take no turn, since the workers bound them, and nor does a session's second connection.
    pub async fn turn(&self, connection: Option<&Connection>) -> Result<Turn> {
        let url = self.url(connection)?;
        let turns = {
            let mut all = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, turns| !turns.is_unused());
            all.entry(url).or_insert_with(|| Turns::new(QUESTIONS_AT_ONCE, Code::SourceUnavailable)).clone()
        };
        turns.take().await
    }

    async fn open(&self, name: &str, connection: Option<&Connection>, turn: Option<Turn>) -> Result<Database> {
        let url = self.url(connection)?;
        let session = match self.idle.take(&url).await {
            Some(session) => session,
            None => self.connect(url.as_ref()).await?,
        };
        let feed = Feed {
            pool: self.pool.clone(),
            connection: name.to_owned(),
            definition: connection.cloned(),
            mask_key: self.mask_key.clone(),
        };
        Ok(Database::new(session, self.idle.during(turn), url, feed))
    }

    /// The connection with the URL that its variable or its file holds now.
    pub fn spelt_out(&self, connection: Option<&Connection>) -> Result<Option<Connection>> {
        let url = self.url(connection)?.map(String::from);
        Ok(connection.map(|connection| Connection { url, url_env: None, url_file: None, ..connection.clone() }))
    }

    /// Read anew each time, so that a secret can be rotated under a running daemon.
    fn url(&self, connection: Option<&Connection>) -> Result<Option<Url>> {
        let Some(connection) = connection else { return Ok(None) };
        connection.validate()?;
        let (name, text) = match (&connection.url_env, &connection.url_file) {
            (Some(name), _) => (name, variable(name)?),
            (_, Some(name)) => (name, secret(self.reach.secrets_dir.as_deref(), name)?),
            _ => return Connection::parse_url(connection.url.as_deref().unwrap_or_default()).map(Some),
        };
        let blame = |error: Error| Error { message: format!("{name}: {}", error.message), ..error };
        Connection::parse_url(&text).map(Some).map_err(blame)
    }

    async fn connect(&self, url: Option<&Url>) -> Result<Box<dyn Driver>> {
        Ok(match url {
            None => Box::new(postgres::Postgres::connect(&self.warehouse).await?),
            Some(url) if Location::is_meant(url.as_str()) => {
                return Err(Error::invalid_job("source", "the connection is to files, and has no tables")
                    .hint("Name them with `source.files`."));
            }
            Some(url) if is_mysql(url) => Box::new(mysql::MySql::connect(url).await?),
            Some(url) => {
                let mut address = Address::of(url)?;
                // The driver would fill the gap from the daemon's own password file.
                address.password.get_or_insert_default();
                Box::new(postgres::Postgres::connect(&Endpoint::new(&address)?).await?)
            }
        })
    }
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        Error::new(Code::InvalidConnection, format!("the variable {name} is not set in the daemon's environment"))
            .at("url_env")
            .hint("Set it where `siltline serve` runs. Variables whose names start with PG are not read.")
    })
}

/// Links are followed, as mounted secrets need, but not out of `folder`. No error tells what lies outside it.
fn secret(folder: Option<&Path>, name: &str) -> Result<String> {
    let invalid = |message: String| Error::new(Code::InvalidConnection, message).at("url_file");
    let folder = folder.ok_or_else(|| invalid("the daemon was started without --secrets-dir".into()))?;
    let folder = folder.canonicalize().map_err(|cause| invalid(format!("cannot open --secrets-dir: {cause}")))?;
    let is_small_file = |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LONGEST_SECRET);
    let path = folder.join(name).canonicalize().ok().filter(|path| path.starts_with(&folder) && is_small_file(path));
    let path = path.ok_or_else(|| invalid(format!("the daemon's --secrets-dir holds no URL file `{name}`")))?;
    std::fs::read_to_string(path).map_err(|cause| invalid(format!("cannot read `{name}`: {cause}")))
}
