//! Writes the records and results of jobs that changed nothing, after their replies, many to a
//! commit. A crash loses only the last moments of them.

use std::sync::Arc;
use std::time::Duration;

use collet_catalog::now_ms;
use collet_types::Result;
use parking_lot::Mutex;
use serde_json::Value;

use crate::Job;
use crate::results::QueryResult;
use crate::warehouse::Shared;

const INTERVAL: Duration = Duration::from_secs(1);

/// About what a job's record takes, apart from its configuration.
const RECORD_BYTES: usize = 2048;

pub(crate) struct WriteBehind {
    /// With the sum of their bytes.
    waiting: Mutex<(Vec<Finished>, usize)>,
    /// Held while what was waiting is written.
    writing: tokio::sync::Mutex<()>,
    /// Beyond this many bytes, a job writes what is waiting before it ends.
    pub budget: usize,
}

#[derive(Clone)]
struct Finished {
    job: Arc<Job>,
    result: Option<Arc<QueryResult>>,
    bytes: usize,
}

impl WriteBehind {
    pub fn new(budget: usize) -> Self {
        Self { waiting: Mutex::default(), writing: tokio::sync::Mutex::default(), budget }
    }
}

fn json_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(json_bytes).sum(),
            Value::Object(fields) => {
                fields.iter().map(|(key, item)| key.len() + json_bytes(item)).sum()
            }
            _ => 0,
        }
}

impl Shared {
    pub(super) async fn write_behind(self: &Arc<Self>, job: Arc<Job>, result: Option<QueryResult>) {
        let of_result = result.as_ref().map_or(0, |result| result.bytes);
        let bytes = RECORD_BYTES + json_bytes(&job.configuration) + of_result;
        let result = result.map(Arc::new).inspect(|result| self.results.hold(result.clone()));
        let total = {
            let (waiting, total) = &mut *self.write_behind.waiting.lock();
            waiting.push(Finished { job, result, bytes });
            *total += bytes;
            *total
        };
        if total > self.write_behind.budget {
            self.flush_or_log().await;
        }
    }

    pub(crate) async fn write_behind_periodically(self: Arc<Self>) {
        while self.closing.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            self.flush_or_log().await;
        }
    }

    async fn flush_or_log(self: &Arc<Self>) {
        if let Err(error) = self.flush().await {
            tracing::warn!("cannot save the records and results of queries: {error}");
        }
    }

    /// Writes all that is waiting, and drops expired results.
    pub(crate) async fn flush(self: &Arc<Self>) -> Result<()> {
        let shared = self.clone();
        self.spawner.run(async move { shared.write_waiting().await }).await
    }

    async fn write_waiting(&self) -> Result<()> {
        let _writing = self.write_behind.writing.lock().await;
        let (batch, bytes) = self.write_behind.waiting.lock().clone();
        let outcome = self.write(&batch).await;
        // After a failure they wait for another try, for as long as they fit.
        if outcome.is_ok() || bytes > self.write_behind.budget {
            let (waiting, total) = &mut *self.write_behind.waiting.lock();
            for Finished { job, result, bytes } in waiting.drain(..batch.len()) {
                *total -= bytes;
                self.jobs.remove(&job.name);
                result.inspect(|result| self.results.release(&result.name));
            }
        }
        outcome
    }

    async fn write(&self, batch: &[Finished]) -> Result<()> {
        let mut results = Vec::new();
        for result in batch.iter().filter_map(|finished| finished.result.as_ref()) {
            results.push((result, result.segments(&self.storage).await?));
            // Queries share these threads.
            tokio::task::yield_now().await;
        }
        let _queued = self.definitions.lock().await;
        let mut transaction = self.storage.begin();
        for name in self.results.take_expired(now_ms()) {
            if transaction.find_table(&name).is_some() {
                transaction.drop_table(&name)?;
            }
        }
        let kept = results
            .into_iter()
            .map(|(result, rows)| result.store(rows, &self.results, &mut transaction));
        let kept = kept.collect::<Result<_>>()?;
        for finished in batch {
            transaction.record_job(finished.job.to_record()?);
        }
        self.storage.commit(transaction).await?;
        self.results.keep(kept);
        Ok(())
    }
}
