//! Transactions that install or remove a capture. They exclude each other, and give up on the application's locks
//! quickly, because it queues behind them while they wait.

use std::time::Duration;

use super::link::Link;
use crate::error::{Code, Result};

pub const IMPATIENCE: &str = "SET LOCAL lock_timeout = '500ms'";
const ATTEMPTS: u32 = 3;

pub trait Exclusively {
    /// What it reads of the capture stays true until it ends. It may be tried again.
    fn run(&self, link: &mut Link) -> impl Future<Output = Result<()>> + Send;
}

impl Exclusively for String {
    async fn run(&self, link: &mut Link) -> Result<()> {
        link.run(self).await.map(drop)
    }
}

pub async fn exclusively(link: &mut Link, work: impl Exclusively) -> Result<()> {
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;
         SELECT pg_advisory_xact_lock(hashtext('siltline_capture')); {IMPATIENCE}"
    );
    let mut attempt = 1;
    loop {
        link.run(&begin).await?;
        let Err(error) = work.run(link).await else { return link.run("COMMIT").await.map(drop) };
        let is_undone = error.code != Code::SourceUnavailable && link.run("ROLLBACK").await.is_ok();
        if !(is_undone && error.passing && attempt < ATTEMPTS) {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(250) * attempt).await;
        attempt += 1;
    }
}
