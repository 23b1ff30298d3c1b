//! Answers the questions of many requests with one query, so that a crowd of pollers costs the warehouse little.
//!
//! Nothing is cached: a question goes into the first query that begins after it was asked.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::error::{Code, Error, Result};

const MAX_QUESTIONS: usize = 1000;
/// A connection that has gone silent must not hold up the batches behind it for good.
const PATIENCE: Duration = Duration::from_secs(10);

type Reply<Answers> = oneshot::Sender<Result<Arc<Answers>>>;

pub struct Batcher<Question, Answers>(mpsc::UnboundedSender<(Question, Reply<Answers>)>);

impl<Question: Send + 'static, Answers: Send + Sync + 'static> Batcher<Question, Answers> {
    pub fn new<Query>(query: impl Fn(Vec<Question>) -> Query + Send + 'static) -> Self
    where
        Query: Future<Output = Result<Answers>> + Send,
    {
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Question, Reply<Answers>)>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, MAX_QUESTIONS).await > 0 {
                let (questions, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                let answering = timeout(PATIENCE, query(questions));
                let answers = answering.await.unwrap_or_else(|_| Err(unanswered())).map(Arc::new);
                for reply in replies {
                    reply.send(answers.clone()).ok();
                }
            }
        });
        Self(sender)
    }

    /// The answers to the whole batch that `question` was part of.
    pub async fn ask(&self, question: Question) -> Result<Arc<Answers>> {
        let (reply, answers) = oneshot::channel();
        self.0.send((question, reply)).ok();
        answers.await.unwrap_or_else(|_| Err(unanswered()))
    }
}

fn unanswered() -> Error {
    Error::new(Code::WarehouseUnavailable, "the warehouse does not answer")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn questions_asked_together_share_a_query_and_a_later_one_gets_its_own() {
        let batcher = Batcher::new(|questions: Vec<i32>| async { Ok(questions) });
        let (first, second) = tokio::join!(batcher.ask(1), batcher.ask(2));
        assert_eq!([first.unwrap(), second.unwrap()], [Arc::new(vec![1, 2]), Arc::new(vec![1, 2])]);
        assert_eq!(*batcher.ask(3).await.unwrap(), [3]);
    }
}
