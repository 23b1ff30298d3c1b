//! Opening a source by its connection.

use url::Url;

use super::capture::Driver;
use super::database::Database;
use super::extractor::Extractor;
use super::idle::Idle;
use super::{mysql, postgres};
use crate::error::{Code, Error, Result};
use crate::spec::Connection;
use crate::wire::address::{Address, is_mysql};
use crate::wire::postgres::Endpoint;

/// Opens sources, and keeps a connection that was left in good order for a moment, for the next run.
#[derive(Clone)]
pub struct Sources {
    warehouse: Endpoint,
    idle: Idle,
}

impl Sources {
    pub fn new(warehouse: Endpoint) -> Self {
        Self { warehouse, idle: Idle::default() }
    }

    /// `None` is the built-in connection, the warehouse itself.
    pub async fn extractor(&self, connection: Option<&Connection>) -> Result<Box<dyn Extractor>> {
        Ok(Box::new(self.database(connection).await?))
    }

    /// For questions about a connection, and the upkeep of what is captured there.
    pub async fn database(&self, connection: Option<&Connection>) -> Result<Database> {
        let url = connection.map(url_of).transpose()?;
        let session = match self.idle.take(&url).await {
            Some(session) => session,
            None => self.connect(url.as_ref()).await?,
        };
        Ok(Database::new(session, self.idle.clone(), url))
    }

    async fn connect(&self, url: Option<&Url>) -> Result<Box<dyn Driver>> {
        Ok(match url {
            None => Box::new(postgres::Postgres::connect(&self.warehouse).await?),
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

fn url_of(connection: &Connection) -> Result<Url> {
    connection.validate()?;
    let Some(name) = &connection.url_env else {
        return Connection::parse_url(connection.url.as_deref().unwrap_or_default());
    };
    let unset = |_| {
        Error::new(Code::InvalidConnection, format!("the variable {name} is not set in the daemon's environment"))
            .at("url_env")
            .hint("Set it where `siltline serve` runs. Variables whose names start with PG are not read.")
    };
    Connection::parse_url(&std::env::var(name).map_err(unset)?)
        .map_err(|error| Error { message: format!("{name}: {}", error.message), ..error })
}
