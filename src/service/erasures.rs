//! Asking for keys to be erased, or let back in.

use super::Service;
use super::access::Caller;
use crate::catalog::queue::{self, Submission};
use crate::catalog::{self, tokens::Role};
use crate::error::{Code, Error, Result};
use crate::model::erasure::ErasureRequest;
use crate::model::task::{Mode, RunRequest};

impl Service {
    /// Returns the run's id. `mode` is `Erase` or `Unerase`.
    /// A repeated `idempotency_key` gives the run that it first made.
    pub async fn erase(
        &self,
        caller: &Caller,
        job: &str,
        (mode, asked): (Mode, &ErasureRequest),
        idempotency_key: Option<&str>,
    ) -> Result<i64> {
        caller.require(Role::Admin)?;
        if asked.all && mode == Mode::Erase {
            return Err(Error::new(Code::InvalidRequest, "is only for `unerase`").at("all"));
        }
        let definition = self.job_record(job).await?.definition;
        let keys = self.loader.stored_keys(job, &definition, asked.checked_keys(&definition.target.key)?).await?;
        let request = &RunRequest { mode, dry_run: asked.dry_run, ..RunRequest::default() };
        let submission =
            Submission { job, request, reverts: None, requested_by: caller.name.as_deref(), idempotency_key };
        let mut tx = catalog::begin(&self.pool).await?;
        let Some(id) = queue::submit(&mut *tx, &submission).await? else {
            tx.rollback().await?;
            return self.submitted(&submission).await;
        };
        catalog::erasures::request(&mut tx, id, &keys, asked.columns.as_deref()).await?;
        tx.commit().await?;
        Ok(id)
    }
}
