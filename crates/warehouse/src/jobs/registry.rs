//! Naming jobs, and finding, awaiting, listing and cancelling them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use collet_types::{Error, Reason, Result};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::access::{Action, Resource, authorize};
use crate::results::digest;
use crate::runtime::blocking;
use crate::warehouse::Shared;
use crate::{Job, JobFilter, JobName, JobOptions, JobState, Principal, Warehouse};

/// Further jobs are PENDING until one ends.
const MAX_RUNNING_JOBS: usize = 100;

const MAX_ID_BYTES: usize = 1024;

/// The jobs whose records are not in the catalog yet.
pub(crate) struct Registry {
    jobs: Mutex<HashMap<JobName, JobHandle>>,
    /// Held from finding that a chosen name is free until the job has it.
    naming: tokio::sync::Mutex<()>,
    pub(super) slots: Semaphore,
}

impl Default for Registry {
    fn default() -> Self {
        let (jobs, naming) = Default::default();
        Self { jobs, naming, slots: Semaphore::new(MAX_RUNNING_JOBS) }
    }
}

impl Registry {
    pub(super) fn remove(&self, name: &JobName) {
        self.jobs.lock().remove(name);
    }
}

/// Follows one job as it runs.
#[derive(Clone)]
pub struct JobHandle {
    state: watch::Sender<Arc<Job>>,
    pub(super) cancelled: CancellationToken,
}

impl JobHandle {
    pub(super) fn new(job: Arc<Job>) -> Self {
        Self { state: watch::Sender::new(job), cancelled: CancellationToken::new() }
    }

    pub(super) fn publish(&self, job: Arc<Job>) {
        self.state.send_replace(job);
    }

    pub fn now(&self) -> Arc<Job> {
        self.state.borrow().clone()
    }

    /// The job once it is done.
    pub async fn done(&self) -> Arc<Job> {
        // This handle is a sender, so the channel cannot close.
        let _ = self.state.subscribe().wait_for(|job| job.state == JobState::Done).await;
        self.now()
    }

    /// The job once it is done, or as it is after `limit`.
    pub async fn wait(&self, limit: Duration) -> Arc<Job> {
        tokio::time::timeout(limit, self.done()).await.unwrap_or_else(|_| self.now())
    }
}

fn passes(job: &Job, filter: &JobFilter) -> bool {
    let place = (job.created_ms, &job.name.job);
    (filter.states.is_empty() || filter.states.contains(&job.state))
        && filter.min_created_ms.is_none_or(|min| job.created_ms >= min)
        && filter.max_created_ms.is_none_or(|max| job.created_ms <= max)
        && filter.after.as_ref().is_none_or(|(created, id)| place < (*created, id))
}

pub(super) enum Admission {
    New(JobHandle),
    /// The job of an earlier request that this one repeats.
    Repeat(JobHandle),
}

pub(super) fn random_id() -> String {
    format!("job_{}", Uuid::new_v4().simple())
}

impl Shared {
    /// Registers `job` under the id that `options` asks for, if any.
    pub(super) async fn admit(&self, mut job: Job, options: &JobOptions) -> Result<Admission> {
        let is_chosen = options.id.is_some() || options.request_id.is_some();
        let _naming = if is_chosen { Some(self.jobs.naming.lock().await) } else { None };
        if let Some(id) = &options.id {
            check_id(id)?;
            job.name.job = id.clone();
            if let Some(other) = self.find_job(&job.name).await? {
                let (project, location) = (&job.name.project, &other.now().location);
                return Err(Error::duplicate(format!(
                    "Already Exists: Job {project}:{location}.{id}"
                )));
            }
        } else if let Some(request) = &options.request_id {
            // The id comes from the request, so a repeat is known as one even after a restart.
            let request = digest(&format!("{} {request} {}", job.user, job.configuration), 32);
            for attempt in 0.. {
                let name = JobName { job: format!("job_{request}_{attempt}"), ..job.name.clone() };
                let Some(earlier) = self.find_job(&name).await? else {
                    job.name = name;
                    break;
                };
                match earlier.now() {
                    now if now.state != JobState::Done || now.changed_data => {
                        return Ok(Admission::Repeat(earlier));
                    }
                    // It only read, and the tables may have changed since.
                    now if now.succeeded() => break,
                    _ => {}
                }
            }
        }
        let (name, handle) = (job.name.clone(), JobHandle::new(Arc::new(job)));
        self.jobs.jobs.lock().insert(name, handle.clone());
        Ok(Admission::New(handle))
    }

    /// A job leaves the registry only once it is in the catalog, so this order misses none.
    async fn find_job(&self, name: &JobName) -> Result<Option<JobHandle>> {
        if let Some(handle) = self.jobs.jobs.lock().get(name) {
            return Ok(Some(handle.clone()));
        }
        let (catalog, name) = (self.storage.catalog().clone(), name.clone());
        let record = blocking(move || catalog.job(&name.project, &name.job)).await?;
        record.map(|record| Job::from_record(&record).map(JobHandle::new)).transpose()
    }
}

fn check_id(id: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "Invalid job ID \"{id}\". Job IDs must be alphanumeric (plus underscores and dashes) and \
         must be at most {MAX_ID_BYTES} characters long."
    )))
}

impl Warehouse {
    async fn job_for(
        &self,
        principal: &Principal,
        action: Action,
        name: &JobName,
    ) -> Result<JobHandle> {
        let missing = || Error::not_found(format!("Not found: Job {name}"));
        let handle = self.shared.find_job(name).await?.ok_or_else(missing)?;
        authorize(principal, action, Resource::Job(&handle.now()))?;
        Ok(handle)
    }

    pub async fn job(&self, principal: &Principal, name: &JobName) -> Result<JobHandle> {
        self.job_for(principal, Action::Read, name).await
    }

    /// Asks the job to stop. One that has begun to commit ends as it would have.
    pub async fn cancel_job(&self, principal: &Principal, name: &JobName) -> Result<JobHandle> {
        let handle = self.job_for(principal, Action::Write, name).await?;
        handle.cancelled.cancel();
        Ok(handle)
    }

    /// Deletes the record of a job that is done.
    pub async fn delete_job(&self, principal: &Principal, name: &JobName) -> Result<()> {
        if self.job_for(principal, Action::Delete, name).await?.now().state != JobState::Done {
            return Err(Error::new(Reason::ResourceInUse, format!("Job {name} is still running")));
        }
        self.shared.flush().await?;
        let (catalog, name) = (self.shared.storage.catalog().clone(), name.clone());
        blocking(move || catalog.delete_job(&name.project, &name.job)).await
    }

    /// Up to `limit` of the jobs that the principal may read, newest first.
    pub async fn list_jobs(
        &self,
        principal: &Principal,
        project: &str,
        filter: &JobFilter,
        limit: usize,
    ) -> Result<Vec<Arc<Job>>> {
        let (shared, principal) = (self.shared.clone(), principal.clone());
        let (project, filter) = (project.to_owned(), filter.clone());
        blocking(move || shared.list_jobs(&principal, &project, &filter, limit)).await
    }
}

impl Shared {
    /// Waits for the disk.
    pub(crate) fn list_jobs(
        &self,
        principal: &Principal,
        project: &str,
        filter: &JobFilter,
        limit: usize,
    ) -> Result<Vec<Arc<Job>>> {
        authorize(principal, Action::Read, Resource::Project(project))?;
        let is_listed = |job: &Arc<Job>| {
            job.name.project == project
                && passes(job, filter)
                && authorize(principal, Action::Read, Resource::Job(job)).is_ok()
        };
        let mut jobs: Vec<_> = self.jobs.jobs.lock().values().map(JobHandle::now).collect();
        jobs.retain(is_listed);
        let wanted = jobs.len() + limit;
        let (mut page, mut has_more) = (filter.clone(), true);
        while has_more && jobs.len() < wanted {
            let records = self.storage.catalog().jobs(project, &page, limit)?;
            has_more = records.len() == limit;
            page.after = records.last().map(|last| (last.created_ms, last.id.clone()));
            for record in &records {
                jobs.extend(Some(Job::from_record(record)?).filter(is_listed));
            }
        }
        jobs.sort_by_cached_key(|job| Reverse((job.created_ms, job.name.job.clone())));
        jobs.dedup_by(|a, b| a.name == b.name);
        jobs.truncate(limit);
        Ok(jobs)
    }
}
