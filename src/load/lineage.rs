//! What naming a run's datasets needs of its source.

use url::Url;

use super::loader::Loader;
use crate::error::Result;

impl Loader {
    /// The normalised URL that a connection has now, password included. `None` is the warehouse itself.
    pub async fn source_url(&self, connection: &str) -> Result<Option<Url>> {
        let connection = self.sources.spelt_out(self.connection(connection).await?.as_ref())?;
        Ok(connection.and_then(|connection| connection.url?.parse().ok()))
    }
}
