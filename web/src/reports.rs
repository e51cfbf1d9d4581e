//! The reports of recently shown jobs, kept so that a page reads only the games that are new.

use std::{
    collections::VecDeque,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use herd_jobs::{JobKind, JobState, JobStatus, Report};
use herd_proto::{Client, ClientError};
use herd_stats::{Hypothesis, Rating};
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
    /// A list shows this while the report catches up.
    last_summary: Option<Summary>,
}

impl Kept {
    fn is_of(&self, job: &JobStatus) -> bool {
        self.id == job.id && self.created_ms == job.created_ms
    }
}

#[derive(Clone)]
pub struct Reports {
    client: Client,
    /// The most recently used comes first.
    kept: Arc<std::sync::Mutex<VecDeque<Kept>>>,
}

/// What a list says of a job, which is what the job's own page says.
#[derive(Clone, Default)]
pub struct Summary {
    /// The games that count: none after one that is still out, or after an SPRT has decided.
    pub games: u64,
    pub rating: Option<Rating>,
    pub decision: Option<Hypothesis>,
}

impl Summary {
    pub fn of(report: &Report) -> Summary {
        Summary {
            games: if report.has_results() { report.total().games() } else { report.job.games_done() },
            rating: report.pairs.rating(),
            decision: report.test.as_ref().and_then(|test| test.verdict()),
        }
    }
}

/// Whether it is known, without reading any outcome, that all of the job's finished games count.
fn counts_every_game(job: &JobStatus) -> bool {
    let is_whole = job.state == JobState::Done && job.spec.sprt().is_none();
    is_whole || job.items_done == 0 || job.spec.kind() == JobKind::Label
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

    fn kept(&self) -> MutexGuard<'_, VecDeque<Kept>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find_or_start(&self, job: &JobStatus) -> Arc<Mutex<Report>> {
        let mut kept = self.kept();
        let place = kept.iter().position(|kept| kept.is_of(job));
        let wanted = match place.and_then(|place| kept.remove(place)) {
            Some(found) => found,
            None => {
                let mut report = Report::new(job.clone());
                report.distinct.limit = Some(GAMES_COMPARED);
                Kept {
                    id: job.id.clone(),
                    created_ms: job.created_ms,
                    bytes: bytes_of(&report),
                    report: Arc::new(report.into()),
                    last_summary: None,
                }
            }
        };
        let report = wanted.report.clone();
        let mut bytes = wanted.bytes;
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

    pub async fn games_counted(&self, job: &JobStatus) -> Result<u64, ClientError> {
        Ok(if counts_every_game(job) { job.games_done() } else { self.summary(job).await?.games })
    }

    async fn summary(&self, job: &JobStatus) -> Result<Summary, ClientError> {
        let has_rating = job.spec.is_paired() && job.items_done > 0;
        if counts_every_game(job) && !has_rating {
            return Ok(Summary { games: job.games_done(), ..Summary::default() });
        }
        let summary = Summary::of(&*self.current(job.clone()).await?);
        if let Some(kept) = self.kept().iter_mut().find(|kept| kept.is_of(job)) {
            kept.last_summary = Some(summary.clone());
        }
        Ok(summary)
    }

    /// A summary for each job, or `None` while its first reading is under way.
    pub async fn summaries(&self, jobs: &[&JobStatus]) -> Vec<Option<Summary>> {
        let start = |&job: &&JobStatus| {
            let reports = self.clone();
            let job = job.clone();
            tokio::spawn(async move { reports.summary(&job).await })
        };
        let tasks = Vec::from_iter(jobs.iter().map(start));
        let deadline = Instant::now() + PATIENCE;
        let mut summaries = Vec::new();
        for (task, job) in tasks.into_iter().zip(jobs) {
            summaries.push(match timeout_at(deadline, task).await {
                Ok(Ok(Ok(summary))) => Some(summary),
                _ => {
                    self.kept().iter().find(|kept| kept.is_of(job)).and_then(|kept| kept.last_summary.clone())
                }
            });
        }
        summaries
    }
}
