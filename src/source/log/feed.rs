//! A connection's stream as a run sees it: through the catalog, since any daemon may hold it.

use std::time::{Duration, Instant};

use sqlx::PgPool;

use super::driver::{Horizon, Site};
use crate::catalog::jobs;
use crate::catalog::streams::{self, Stream};
use crate::error::{Code, Error, Result};
use crate::model::mask::MaskKey;
use crate::source::session::passing;
use crate::spec::Connection;

const ASK_AGAIN: Duration = Duration::from_millis(250);
/// How long a stream may be without a holder, or keep failing in a way that may pass. A frozen holder takes 15 s to lose it.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Feed {
    pub pool: PgPool,
    pub connection: String,
    pub definition: Option<Connection>,
    pub mask_key: Option<MaskKey>,
}

#[derive(Clone, Copy)]
pub enum Wait<'a> {
    /// Until the stream is in its log.
    Joined,
    /// Until it keeps what its readers want, as they stand.
    Serving,
    /// Until the inbox has all that a snapshot shows.
    CaughtUp(&'a Horizon),
}

impl Feed {
    pub async fn site(&self) -> Result<Site> {
        Ok(Site::new(&jobs::full_reader(&self.pool, &self.connection).await?, self.definition.as_ref()))
    }

    /// `None` if the stream has yet to join its log. That may wait for every open transaction of the source's server,
    /// which can be the warehouse's too, so only `Wait::Joined` waits for it.
    pub async fn wait(&self, until: Wait<'_>) -> Result<Option<Stream>> {
        let first = self.find().await?;
        let (start, mut asked, mut troubled) = (Instant::now(), None::<Instant>, None::<Instant>);
        let mut stream = first.clone();
        loop {
            let (is_done, place) = match (until, &stream.life) {
                (Wait::Joined, life) => (life.is_some(), 0),
                (_, None) => return Ok(None),
                (Wait::Serving, _) => (stream.served >= first.revision, 0),
                (Wait::CaughtUp(to), Some(life)) => (*life == to.life && stream.place() >= to.end, to.end),
            };
            if is_done {
                return Ok(Some(stream));
            }
            if asked.is_none_or(|at| at.elapsed() >= ASK_AGAIN) {
                let is_elsewhere = matches!(until, Wait::CaughtUp(to) if stream.life.as_ref() != Some(&to.life));
                let trouble = match stream.error.take().filter(|_| stream.failed_at > Some(first.now)) {
                    Some(error) if !error.passing => return Err(error),
                    _ if asked.is_none() => None,
                    None if is_elsewhere => {
                        Some(passing("the stream follows another server than the one that was read"))
                    }
                    error => self.vacancy(stream.id).await?.or(error),
                };
                troubled = trouble.as_ref().and(troubled.or(Some(Instant::now())));
                if let Some(error) = trouble.filter(|_| troubled.is_some_and(|since| since.elapsed() >= PATIENCE)) {
                    return Err(error);
                }
                streams::want(&self.pool, stream.id, place).await?;
                asked = Some(Instant::now());
            }
            tokio::time::sleep((start.elapsed() / 8).min(Duration::from_millis(25))).await;
            stream = self.find().await?;
        }
    }

    pub async fn find(&self) -> Result<Stream> {
        streams::find(&self.pool, &self.connection).await?.ok_or_else(|| passing("the connection's stream has ended"))
    }

    async fn vacancy(&self, id: i32) -> Result<Option<Error>> {
        let is_vacant = streams::vacant(&self.pool).await?.iter().any(|(vacant, _)| *vacant == id);
        Ok(is_vacant.then(|| Error::new(Code::WarehouseUnavailable, "no daemon holds the connection's stream")))
    }
}
