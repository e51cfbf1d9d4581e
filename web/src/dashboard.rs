//! What the pages read from the cluster.

use std::{sync::Arc, time::Instant};

use axum::extract::State;
use herd_jobs::JobStatus;
use herd_proto::{Client, ClientError};
use tokio::sync::Mutex;

use crate::{
    Failure,
    reports::{HeldReport, Reports},
};

/// A list of jobs is used for this many times as long as it took to get, so that however many jobs and
/// viewers there are, listing takes a tenth of the orchestrator's time at most.
const LISTING_LIFE: u32 = 9;

pub type Shared = State<Arc<Dashboard>>;

pub struct Dashboard {
    pub client: Client,
    pub reports: Reports,
    listing: Mutex<Option<Listing>>,
}

struct Listing {
    jobs: Arc<[JobStatus]>,
    stale_at: Instant,
}

impl Dashboard {
    pub fn new(client: Client) -> Dashboard {
        Dashboard { reports: Reports::new(client.clone()), client, listing: Mutex::default() }
    }

    /// Lists every job, the newest first.
    pub async fn jobs(&self) -> Result<Arc<[JobStatus]>, ClientError> {
        let mut listing = self.listing.lock().await;
        let started = Instant::now();
        if let Some(fresh) = listing.as_ref().filter(|listing| started < listing.stale_at) {
            return Ok(fresh.jobs.clone());
        }
        let jobs: Arc<[JobStatus]> = self.client.jobs().await?.into_iter().rev().collect();
        *listing =
            Some(Listing { jobs: jobs.clone(), stale_at: Instant::now() + started.elapsed() * LISTING_LIFE });
        Ok(jobs)
    }

    /// Drops the cached list, so that whoever has just changed a job sees the change.
    pub async fn forget_jobs(&self) {
        *self.listing.lock().await = None;
    }

    pub async fn report(&self, id: String) -> Result<HeldReport, Failure> {
        Ok(self.reports.current(self.client.job(&id).await?).await?)
    }
}
