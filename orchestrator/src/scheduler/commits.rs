//! Counting finished items, and stopping a match when its SPRT has decided.
//!
//! Commits to a job that arrive while one is being written are written together, as one object and one
//! script. The cost of syncing then stays the same however many workers there are.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use herd_jobs::{GameOutcome, Items, JobState, JobStatus};
use herd_proto::Message;
use herd_stats::SequentialTest;
use tokio::sync::oneshot;

use super::{Scheduler, jobs::StoredJob, verify};
use crate::{
    Error,
    error::{check_name, locked},
};

const CHUNK_BYTES: usize = 4 << 20;
/// Refereeing less than this is quicker than handing it to another thread.
const SMALL_COMMIT_BYTES: usize = 4096;
/// After writing this many commits together, more are worth a short wait.
const LARGE_GROUP: usize = 4;
const GROUP_WAIT: Duration = Duration::from_millis(40);
/// How long a failure to store games is shown on the jobs that it holds up.
const FAILURE_SHOWN: Duration = Duration::from_secs(5);

/// A commit that the referee has confirmed.
struct Verified {
    /// As `commit` in `jobs.lua` reads them.
    entries: Vec<u8>,
    /// Encoded messages that follow one another read as one, with all their items.
    encoded: Vec<u8>,
    precisions: Vec<String>,
    written: oneshot::Sender<Result<(), Error>>,
}

/// Both maps are keyed by the job's attempt.
#[derive(Default)]
pub(super) struct Commits {
    /// A job has a queue for as long as a task is writing its commits.
    queues: Mutex<HashMap<u64, VecDeque<Verified>>>,
    /// Each test so far. It follows from the outcomes in Redis, and only saves reading them all again.
    tests: Mutex<HashMap<u64, SequentialTest>>,
    failure: Mutex<Option<(Instant, String)>>,
}

impl Commits {
    pub fn forget_all_but(&self, running: &[StoredJob]) {
        locked(&self.tests).retain(|&attempt, _| running.iter().any(|job| job.status.attempt == attempt));
    }

    /// Why games could not be stored just now, if so.
    pub fn storage_failure(&self) -> Option<String> {
        locked(&self.failure).clone().filter(|(at, _)| at.elapsed() < FAILURE_SHOWN).map(|(_, cause)| cause)
    }

    pub fn note_failure(&self, error: &Error) {
        if matches!(error, Error::Full(_)) {
            *locked(&self.failure) = Some((Instant::now(), error.to_string()));
        }
    }

    /// Takes the job's queue away when it is empty.
    fn next_group(&self, attempt: u64) -> Option<Vec<Verified>> {
        let mut queues = locked(&self.queues);
        let queue = queues.get_mut(&attempt)?;
        let mut group = Vec::new();
        let mut bytes = 0;
        while let Some(next) = queue.front()
            && (group.is_empty() || bytes + next.encoded.len() <= CHUNK_BYTES)
        {
            bytes += next.encoded.len();
            group.extend(queue.pop_front());
        }
        if group.is_empty() {
            queues.remove(&attempt);
            return None;
        }
        Some(group)
    }
}

impl Scheduler {
    /// Counts each item that has not been counted and whose lease still stands, and ignores the others.
    pub async fn commit(&self, items: Items) -> Result<(), Error> {
        // The worker hears at its next poll that the leases are gone.
        let Some(job) = self.running_job(&items.job).await? else { return Ok(()) };
        items.precisions.iter().try_for_each(|precision| check_name("a precision", precision))?;
        let encoded = items.encode();
        let entries = if encoded.len() < SMALL_COMMIT_BYTES {
            verify::entries(&job.spec, &items)?
        } else {
            tokio::task::block_in_place(|| verify::entries(&job.spec, &items))?
        };
        let (written, result) = oneshot::channel();
        locked(&self.commits.queues)
            .entry(job.attempt)
            .or_insert_with(|| {
                tokio::spawn(self.clone().write_queue(job.clone()));
                VecDeque::new()
            })
            .push_back(Verified { entries, encoded, precisions: items.precisions, written });
        result.await.map_err(|_| Error::Stopping)?
    }

    async fn running_job(&self, id: &str) -> Result<Option<Arc<JobStatus>>, Error> {
        if let Some(cached) = self.running.get(&self.database).await?.into_iter().find(|job| job.id == id) {
            return Ok(Some(cached));
        }
        Ok(self.find(vec![id.into()]).await?.pop().filter(|job| job.state == JobState::Running).map(Arc::new))
    }

    async fn write_queue(self, job: Arc<JobStatus>) {
        while let Some(group) = self.commits.next_group(job.attempt) {
            let result = self.write(&job, &group).await.inspect_err(|error| self.commits.note_failure(error));
            let is_large = group.len() >= LARGE_GROUP;
            group.into_iter().for_each(|commit| drop(commit.written.send(result.clone())));
            if is_large {
                tokio::time::sleep(GROUP_WAIT).await;
            }
        }
    }

    async fn write(&self, job: &JobStatus, group: &[Verified]) -> Result<(), Error> {
        let joined = |part: fn(&Verified) -> &[u8]| group.iter().map(part).collect::<Vec<_>>().concat();
        let precisions: BTreeSet<&String> = group.iter().flat_map(|commit| &commit.precisions).collect();
        // The object comes first, so that Redis never refers to one that is not there.
        let hash = self.blobs.store.put_chunk(&job.id, joined(|commit| &commit.encoded)).await?;
        let arguments =
            (&job.id, job.attempt, hash.to_string(), joined(|commit| &commit.entries), precisions);
        let Some((items, plies)) = self.database.run::<Option<(u64, u64)>>("commit", arguments).await? else {
            // If the job has been deleted, that may have missed this object.
            return self.delete_games(&job.id).await.and(Err(Error::Retry));
        };
        metrics::counter!("herd_games_total").increment(items * job.spec.games_per_item());
        metrics::counter!("herd_plies_total").increment(plies);
        self.stop_if_decided(job).await
    }

    async fn stop_if_decided(&self, job: &JobStatus) -> Result<(), Error> {
        let Some(fresh) = job.spec.sequential_test() else { return Ok(()) };
        let mut test = locked(&self.commits.tests).remove(&job.attempt).unwrap_or(fresh);
        while test.verdict().is_none() {
            let outcomes = self.prefix_from(job, test.pairs()).await?;
            if outcomes.is_empty() {
                locked(&self.commits.tests).insert(job.attempt, test);
                return Ok(());
            }
            for pair in outcomes.as_chunks().0 {
                test.push(GameOutcome::pair_score(pair), GameOutcome::pair_digest(pair));
            }
        }
        self.stop(job, JobState::Done, "").await
    }
}
