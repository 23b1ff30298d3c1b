//! Work that blocks, done beside the run's task.

use tokio::sync::oneshot;

use crate::error::{Code, Error, Result};
use crate::wire::activity::Wait;

/// Reserved rather than used. Parquet's reader descends into a schema before its depth can be judged.
const STACK: usize = 256 << 20;

/// `work` starts at once, and goes on if the answer is dropped.
pub fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> impl Future<Output = Result<T>> {
    let (answer, answered) = oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK).spawn(move || drop(answer.send(work())));
    async move {
        thread.map_err(|cause| Error::new(Code::Internal, format!("no thread could be started: {cause}")))?;
        let _wait = Wait::begin();
        answered.await.unwrap_or_else(|_| Err(Error::new(Code::Internal, "reading the files met a bug")))
    }
}
