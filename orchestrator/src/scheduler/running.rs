//! A cache of the running jobs, so that thousands of polls and commits a second need not each read them.
//! Redis checks every lease and commit again, so a reading that is out of date only costs a retry.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use herd_jobs::JobStatus;
use tokio::sync::Mutex;

use super::jobs::read_set;
use crate::{Error, database::Database};

const MAX_AGE: Duration = Duration::from_millis(200);

struct Reading {
    jobs: Vec<Arc<JobStatus>>,
    at: Instant,
    changes: u64,
}

#[derive(Default)]
pub(super) struct RunningJobs(Mutex<Option<Reading>>);

impl RunningJobs {
    pub async fn get(&self, database: &Database) -> Result<Vec<Arc<JobStatus>>, Error> {
        let mut last = self.0.lock().await;
        let changes = database.relay.changes.borrow().jobs;
        if let Some(fresh) =
            last.as_ref().filter(|last| last.changes == changes && last.at.elapsed() < MAX_AGE)
        {
            return Ok(fresh.jobs.clone());
        }
        let jobs = read_set(database, "herd:running").await?.into_iter().map(|job| Arc::new(job.status));
        Ok(last.insert(Reading { jobs: jobs.collect(), at: Instant::now(), changes }).jobs.clone())
    }

    /// A caller may act on a change that this replica has made before the relay tells of it.
    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
