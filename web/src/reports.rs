//! The reports of recently shown jobs, kept so that a page reads only the games that are new.

use std::{
    collections::VecDeque,
    sync::{Arc, PoisonError},
    time::Duration,
};

use herd_jobs::{JobState, JobStatus, Report};
use herd_proto::{Client, ClientError};
use herd_stats::Rating;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, timeout_at},
};

/// How many of a job's first games are compared to count the distinct ones.
const GAMES_COMPARED: u64 = 100_000;
const BUDGET_BYTES: u64 = 128 << 20;
/// How long a page that rates many jobs waits. The rest are read meanwhile, for its next refresh.
const PATIENCE: Duration = Duration::from_millis(60);

pub type HeldReport = OwnedMutexGuard<Report>;

struct Kept {
    id: String,
    /// An id can be deleted and used again.
    created_ms: u64,
    bytes: u64,
    report: Arc<Mutex<Report>>,
}

#[derive(Clone)]
pub struct Reports {
    client: Client,
    /// The most recently used first.
    kept: Arc<std::sync::Mutex<VecDeque<Kept>>>,
}

pub enum Rated {
    StillReading,
    Unrated,
    /// With the games that it rests on.
    At(Rating, u64),
}

/// About what a report can grow to: its digests, its totals by opening and by length, and the rest.
fn bytes_of(report: &Report) -> u64 {
    let openings = report.job.spec.book().map_or(0, |book| book.size.min(report.job.spec.items));
    let digests = report.job.spec.games().min(GAMES_COMPARED);
    12 * digests + 16 * openings + 24 * u64::from(report.job.spec.max_plies) + (32 << 10)
}

impl Reports {
    pub fn new(client: Client) -> Reports {
        Reports { client, kept: Arc::default() }
    }

    fn find_or_start(&self, job: &JobStatus) -> Arc<Mutex<Report>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let place = kept.iter().position(|kept| kept.id == job.id && kept.created_ms == job.created_ms);
        let wanted = match place.and_then(|place| kept.remove(place)) {
            Some(found) => found,
            None => {
                let mut report = Report::new(job.clone());
                report.distinct.limit = Some(GAMES_COMPARED);
                let (id, bytes) = (job.id.clone(), bytes_of(&report));
                Kept { id, created_ms: job.created_ms, bytes, report: Arc::new(report.into()) }
            }
        };
        let (report, mut bytes) = (wanted.report.clone(), wanted.bytes);
        kept.retain(|older| {
            bytes += older.bytes;
            bytes <= BUDGET_BYTES
        });
        kept.push_front(wanted);
        report
    }

    pub async fn current(&self, job: JobStatus) -> Result<HeldReport, ClientError> {
        let mut report = self.find_or_start(&job).lock_owned().await;
        let is_settled = job.state != JobState::Running && report.items_read == job.items_done;
        if !is_settled || report.job != job {
            self.client.catch_up(&mut report).await?;
        }
        Ok(report)
    }

    /// One for each job. A job that has just been deleted is unrated.
    pub async fn ratings(&self, jobs: &[&JobStatus]) -> Vec<Rated> {
        let rate = |&job: &&JobStatus| {
            let (reports, job) = (self.clone(), job.clone());
            tokio::spawn(async move {
                (job.spec.is_paired() && job.items_done > 0).then_some(())?;
                let report = reports.current(job).await.ok()?;
                Some(Rated::At(report.pairs.rating()?, report.total().games()))
            })
        };
        let (tasks, deadline) = (jobs.iter().map(rate).collect::<Vec<_>>(), Instant::now() + PATIENCE);
        let mut ratings = Vec::new();
        for task in tasks {
            ratings.push(match timeout_at(deadline, task).await {
                Ok(Ok(Some(rated))) => rated,
                Ok(_) => Rated::Unrated,
                Err(_) => Rated::StillReading,
            });
        }
        ratings
    }
}
