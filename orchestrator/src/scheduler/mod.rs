//! Jobs, the workers that play them, and their results.
//!
//! A job is submitted (`jobs`), its items go to workers in leases (`leases`), and their games are replayed
//! (`verify`), counted (`commits`, `blocks`), recorded (`log`) and read back (`results`, `rollouts`). This file has
//! what happens by the clock.

mod blocks;
mod commits;
mod jobs;
mod leases;
mod log;
mod moves;
mod placement;
mod results;
mod resuming;
mod rollouts;
mod running;
pub(crate) mod specs;
mod verify;

use std::{collections::HashSet, sync::Arc, time::Duration};

use commits::Commits;
use futures::StreamExt;
use herd_jobs::{BlobHash, JobKind, JobState, JobStatus, Wait};
use log::{Log, LogReader};
use redis::AsyncCommands;
use running::RunningJobs;

use crate::{Blobs, Error, Registry, database::Database};

/// A rollout job that nobody has taken games from for this long has lost its trainer.
const ABANDONED: Duration = Duration::from_secs(300);
const JOBS_SETTLED_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Scheduler {
    database: Database,
    blobs: Blobs,
    registry: Registry,
    running: Arc<RunningJobs>,
    commits: Arc<Commits>,
}

impl Scheduler {
    pub(crate) fn new(database: Database, blobs: Blobs, registry: Registry) -> Scheduler {
        Scheduler { database, blobs, registry, running: Arc::default(), commits: Arc::default() }
    }

    fn log(&self, id: &str) -> Log {
        Log { database: self.database.clone(), store: self.blobs.store.clone(), job: id.into() }
    }

    async fn reader(&self, job: &JobStatus) -> Result<LogReader, Error> {
        LogReader::open(self.log(&job.id), job).await
    }

    /// See [`Log::objects`].
    pub(crate) async fn settled_objects(&self, id: &str) -> Result<Option<HashSet<BlobHash>>, Error> {
        self.log(id).objects().await
    }

    /// A failure is no reason to fail the caller, since the records stay in Redis for a later try.
    async fn try_settling(&self, id: &str, least_bytes: usize) {
        if let Err(error) = self.log(id).settle(least_bytes).await {
            tracing::warn!("job {id} stays in Redis for now: {error}");
        }
    }

    /// Settles the stopped jobs that a crash, a full disk or an upgrade has left. A damaged one holds up no other.
    pub async fn settle_all(&self) -> Result<(), Error> {
        let ids: Vec<String> = self.database.redis().zrange("herd:unsettled", 0, -1).await?;
        let settle = |id: String| async move { self.log(&id).settle(1).await };
        let mut results = futures::stream::iter(ids).map(settle).buffer_unordered(JOBS_SETTLED_AT_ONCE);
        let mut outcome = Ok(());
        while let Some(result) = results.next().await {
            if let Err(Error::Full(_)) = result {
                return result;
            }
            outcome = outcome.and(result);
        }
        outcome
    }

    /// Removes silent workers, deletes abandoned rollouts, fails jobs that all workers refuse, and sets gauges.
    pub async fn sweep(&self) -> Result<(), Error> {
        self.database.relay.forget_closed();
        for (worker, leases) in self.database.run::<Vec<(String, u64)>>("remove_silent_workers", "").await? {
            tracing::warn!("worker {worker} has gone silent: its leases go to others");
            metrics::counter!("herd_workers_expired_total").increment(1);
            metrics::counter!("herd_lease_expiries_total").increment(leases);
        }
        let jobs = jobs::read_set(&self.database, "herd:running").await?;
        self.commits.forget_all_but(&jobs);
        metrics::gauge!("herd_running_jobs").set(jobs.len() as f64);
        metrics::gauge!("herd_workers").set(self.database.redis().zcard::<_, u32>("herd:workers").await?);

        let workers =
            if jobs.iter().any(|job| job.is_waiting()) { self.workers().await? } else { Vec::new() };
        let mut backlog = 0;
        let mut waiting = 0;
        for job in &jobs {
            let wait = placement::why_waiting(&job.status, &workers).filter(|_| job.is_waiting());
            waiting += u32::from(wait.is_some());
            // More workers would not help a job that none can run, so it asks an autoscaler only to keep one.
            backlog += if matches!(wait, Some(Wait::NoAbleWorker(_))) { 1 } else { job.backlog_games() };
            if job.status.spec.kind() == JobKind::Rollout
                && job.taken_ms < self.database.ago(ABANDONED).await?
            {
                self.delete(&job.status).await?;
            } else if let Some(Wait::Refused(reason)) = wait {
                self.stop(&job.status, JobState::Failed, &reason).await?;
            }
        }
        metrics::gauge!("herd_backlog_games").set(backlog as f64);
        metrics::gauge!("herd_waiting_jobs").set(waiting);
        Ok(())
    }

    /// Rollout jobs are deleted instead, since only their trainer could use them.
    pub(crate) async fn pause_all(&self) -> Result<(), Error> {
        for job in self.running().await? {
            match job.spec.kind() {
                JobKind::Rollout => _ = self.delete(&job).await?,
                _ => self.stop(&job, JobState::Paused, "").await?,
            }
        }
        Ok(())
    }
}
