//! Finding a link's backend from another connection.

use async_trait::async_trait;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{ConnectOptions, Connection, Row};

use crate::sql::{built, literal};
use crate::wire::deadline::within;
use crate::wire::line::{Backend, PROMPTLY, Sighting};

/// Tells one life of one server from any other.
pub const SERVER: &str = "extract(epoch FROM pg_postmaster_start_time())::text";

pub struct PostgresBackend {
    pub options: PgConnectOptions,
    /// What [`SERVER`] gave.
    pub server: String,
    /// A condition on `pg_stat_activity` that a backend meets only while it is the link's.
    pub condition: String,
}

impl PostgresBackend {
    /// One statement with no session state, so that it is safe through a pooler. A role that the login takes on may
    /// neither see the login's backends nor end them.
    async fn ask(&self, mut conn: PgConnection, what: &str) -> sqlx::Result<(bool, Option<String>)> {
        let sql = format!(
            "SET LOCAL ROLE NONE;
             SELECT {SERVER} = {}, (SELECT max(({what})::text) FROM pg_stat_activity WHERE {})",
            literal(&self.server),
            self.condition
        );
        let row = sqlx::raw_sql(built(sql)).fetch_all(&mut conn).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        conn.close().await.ok();
        Ok((row.try_get(0)?, row.try_get(1)?))
    }
}

#[async_trait]
impl Backend for PostgresBackend {
    fn place(&self) -> String {
        format!("{}:{}", self.options.get_host(), self.options.get_port())
    }

    async fn look(&self) -> sqlx::Result<Sighting> {
        let conn = within(PROMPTLY, self.options.connect()).await?;
        // A pooler lets a client in, and then keeps it waiting while its pool is full.
        let Ok(answer) = tokio::time::timeout(PROMPTLY, self.ask(conn, "coalesce(wait_event, '')")).await else {
            return Ok(Sighting::Unknown);
        };
        let (is_same_server, event) = answer?;
        Ok(match event.as_deref() {
            None if !is_same_server => Sighting::Elsewhere,
            None => Sighting::Gone,
            Some("ClientRead") => Sighting::Idle,
            Some("ClientWrite") => Sighting::Sending,
            Some(_) => Sighting::Working,
        })
    }

    /// A mere cancel does not reach a backend that waits to send, or for its next statement.
    async fn end(&self) -> sqlx::Result<()> {
        self.ask(self.options.connect().await?, "pg_terminate_backend(pid)").await.map(drop)
    }
}
