//! Counting finished items, and stopping a match when its SPRT has decided.
//!
//! Commits to a job that arrive while one is being written are written together, as one object and one
//! script. The cost of syncing then stays the same however many workers there are.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    ops::Range,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use herd_jobs::{GameOutcome, Items, JobKind, JobState, JobStatus};
use herd_proto::{Convert, Message, wire};
use herd_stats::SequentialTest;
use tokio::sync::oneshot;

use super::{
    Scheduler,
    blocks::{Blocks, StandingLease},
    jobs::StoredJob,
    log::{Counted, LogReader, Part, Record, SEGMENT_BYTES, TOTALS, Totals, add_totals, named_totals},
    results::prefix_from,
    verify::{Verified, verify},
};
use crate::{
    Error,
    database::words,
    error::{check_name, locked},
};

/// No more than this is written together, unless it is one commit.
const MOST_GROUP_BYTES: usize = 4 << 20;
/// Refereeing less than this is quicker than handing it to another thread.
const SMALL_COMMIT_BYTES: usize = 4096;
/// After writing this many commits together, more are worth a short wait.
const LARGE_GROUP: usize = 4;
const GROUP_WAIT: Duration = Duration::from_millis(40);
/// How long a failure to store games is shown on the jobs that it holds up.
const FAILURE_SHOWN: Duration = Duration::from_secs(5);

/// A commit that the referee has confirmed.
struct Commit {
    items: Vec<Verified>,
    bytes: usize,
    precisions: Vec<String>,
    written: oneshot::Sender<Result<(), Error>>,
}

/// Both maps are keyed by the job's attempt.
#[derive(Default)]
pub(super) struct Commits {
    /// A job has a queue for as long as a task is writing its commits.
    queues: Mutex<HashMap<u64, VecDeque<Commit>>>,
    /// Each test so far. It follows from the job's log, and only saves reading all of that again.
    tests: Mutex<HashMap<u64, (SequentialTest, LogReader)>>,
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
    fn next_group(&self, attempt: u64) -> Option<Vec<Commit>> {
        let mut queues = locked(&self.queues);
        let queue = queues.get_mut(&attempt)?;
        let mut group = Vec::new();
        let mut bytes = 0;
        while let Some(next) = queue.front()
            && (group.is_empty() || bytes + next.bytes <= MOST_GROUP_BYTES)
        {
            bytes += next.bytes;
            group.extend(queue.pop_front());
        }
        if group.is_empty() {
            queues.remove(&attempt);
            return None;
        }
        Some(group)
    }
}

/// Names the worker in each item that counts. Returns those items as a chunk, and what the log is to say of them.
fn choose(job: &JobStatus, items: &mut [Verified], blocks: &mut Blocks) -> (Vec<u8>, Vec<Counted>) {
    let mut chunk = Items { job: job.id.clone(), ..Items::default() }.encode();
    let mut by_worker = BTreeMap::new();
    for Verified { item, outcomes, totals } in items {
        let Some(worker) = blocks.count(item) else { continue };
        item.worker = worker.into();
        // Encoded messages that follow one another read as one. Item by item, they take far less memory.
        chunk.extend(prost::Message::encode_to_vec(&wire::Items {
            items: vec![item.to_wire()],
            ..Default::default()
        }));
        let new = || Counted { worker: worker.into(), totals: vec![0; TOTALS.len()], ..Counted::default() };
        let counted = by_worker.entry(item.worker.clone()).or_insert_with(new);
        counted.items.push(item.index as u32);
        counted.outcomes.extend_from_slice(outcomes);
        add_totals(&mut counted.totals, totals);
    }
    (chunk, by_worker.into_values().collect())
}

impl Scheduler {
    /// Counts each item that has not been counted and whose lease still stands, and ignores the others.
    pub async fn commit(&self, items: Items) -> Result<(), Error> {
        // The worker hears at its next poll that the leases are gone.
        let Some(job) = self.running_job(&items.job).await? else { return Ok(()) };
        items.precisions.iter().try_for_each(|precision| check_name("a precision", precision))?;
        let Items { items, precisions, .. } = items;
        let bytes: usize = items.iter().map(|item| item.encode().len()).sum();
        let verifying = job.clone();
        let verify_all =
            move || items.into_iter().map(|item| verify(&verifying.spec, item)).collect::<Result<_, _>>();
        let items = match bytes < SMALL_COMMIT_BYTES {
            true => verify_all()?,
            // `block_in_place` would pass the runtime from thread to thread, and each keeps the memory that it frees.
            false => tokio::task::spawn_blocking(verify_all).await.map_err(|_| Error::Stopping)??,
        };
        let (written, result) = oneshot::channel();
        locked(&self.commits.queues)
            .entry(job.attempt)
            .or_insert_with(|| {
                tokio::spawn(self.clone().write_queue(job.clone()));
                VecDeque::new()
            })
            .push_back(Commit { items, bytes, precisions, written });
        result.await.map_err(|_| Error::Stopping)?
    }

    async fn running_job(&self, id: &str) -> Result<Option<Arc<JobStatus>>, Error> {
        if let Some(cached) = self.running.get(&self.database).await?.into_iter().find(|job| job.id == id) {
            return Ok(Some(cached));
        }
        Ok(self.find(vec![id.into()]).await?.pop().filter(|job| job.state == JobState::Running).map(Arc::new))
    }

    async fn write_queue(self, job: Arc<JobStatus>) {
        while let Some(mut group) = self.commits.next_group(job.attempt) {
            let result =
                self.write(&job, &mut group).await.inspect_err(|error| self.commits.note_failure(error));
            let is_large = group.len() >= LARGE_GROUP;
            group.into_iter().for_each(|commit| drop(commit.written.send(result.clone())));
            if is_large {
                tokio::time::sleep(GROUP_WAIT).await;
            }
        }
    }

    async fn write(&self, job: &JobStatus, group: &mut [Commit]) -> Result<(), Error> {
        let mut items = Vec::from_iter(group.iter_mut().flat_map(|commit| std::mem::take(&mut commit.items)));
        items.sort_by_key(|verified| verified.item.index);
        let precisions: BTreeSet<&String> = group.iter().flat_map(|commit| &commit.precisions).collect();
        while !self.try_counting(job, &mut items, &precisions).await? {}
        self.stop_if_decided(job).await
    }

    /// Returns false, and counts nothing, if a lease has ended or another replica has counted an item meanwhile.
    async fn try_counting(
        &self,
        job: &JobStatus,
        items: &mut [Verified],
        precisions: &BTreeSet<&String>,
    ) -> Result<bool, Error> {
        let leases = words(BTreeSet::from_iter(items.iter().map(|verified| verified.item.lease)));
        let standing: Option<Vec<StandingLease>> =
            self.database.run("standing_leases", (&job.id, job.attempt, leases)).await?;
        let mut blocks = Blocks::new(standing.ok_or(Error::Retry)?);
        let (chunk, counted) = choose(job, items, &mut blocks);
        if counted.is_empty() {
            return Ok(true);
        }
        let mut totals = Totals::default();
        counted.iter().for_each(|counted| add_totals(&mut totals, &counted.totals));
        let record = Record { counted, ..Record::default() };
        let Range { start: first_item, end: end_item } = record.bounds();

        let log = self.log(&job.id);
        // The objects come first, so that Redis never refers to one that is not there.
        let (hash, record) = tokio::join!(log.store.put_chunk(&job.id, chunk), log.store_if_large(record));
        let chunk = Part { hash: hash?.to_string(), first_item, end_item, last_record: 0 };
        let record = record?;
        let written = Vec::from_iter(record.large.iter().chain([&chunk]).cloned());
        // A trainer takes its rollouts away, so the log does not name them.
        let (chunks, rollouts) = match job.spec.kind() {
            JobKind::Rollout => (Vec::new(), chunk.hash),
            _ => (vec![chunk], String::new()),
        };
        let record = prost::Message::encode_to_vec(&Record { chunks, ..record });
        let leases = words(&blocks.advanced);
        let arguments =
            (&job.id, leases, blocks.changes(), record, named_totals(&totals), rollouts, precisions);
        let Some((log_bytes, is_done)) =
            self.database.run::<Option<(usize, bool)>>("commit", arguments).await?
        else {
            return log.delete_refused(&written).await.and(Ok(false));
        };
        let [items_done, plies, ..] = totals;
        metrics::counter!("herd_games_total").increment(items_done * job.spec.games_per_item());
        metrics::counter!("herd_plies_total").increment(plies);
        let least_bytes = if is_done { 1 } else { SEGMENT_BYTES };
        if log_bytes >= least_bytes {
            self.try_settling(&job.id, least_bytes).await;
        }
        Ok(true)
    }

    async fn stop_if_decided(&self, job: &JobStatus) -> Result<(), Error> {
        let Some(fresh) = job.spec.sequential_test() else { return Ok(()) };
        let so_far = locked(&self.commits.tests).remove(&job.attempt);
        let (mut test, mut reader) = match so_far {
            Some((test, mut reader)) => reader.refresh().await.and(Ok((test, reader)))?,
            None => (fresh, self.reader(job).await?),
        };
        while test.verdict().is_none() {
            let outcomes = prefix_from(&mut reader, job, test.pairs()).await?.outcomes;
            if outcomes.is_empty() {
                locked(&self.commits.tests).insert(job.attempt, (test, reader));
                return Ok(());
            }
            for pair in outcomes.as_chunks().0 {
                test.push(GameOutcome::pair_score(pair), GameOutcome::pair_digest(pair));
            }
        }
        self.stop(job, JobState::Done, "").await
    }
}
