//! Workers' streams: who is alive, and who plays what.

use std::{cmp::Reverse, collections::BTreeMap, slice, time::Instant};

use futures::{Stream, StreamExt};
use herd_jobs::{JobStatus, Lease, Orders, Poll, Question, Worker};
use herd_proto::Message;
use rand::seq::SliceRandom;
use redis::AsyncCommands;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Scheduler, placement};
use crate::{
    Error,
    database::{Changes, decode_all, words},
    error::check_name,
};

/// A worker that has not polled for this long is taken for dead. One whose stream closes is at once.
const WORKER_LIFETIME_MS: u64 = 15_000;
/// The least time without progress after which a live worker's items are also offered to others.
const OVERDUE_MS: u64 = 30_000;
const MAX_LEASE_ITEMS: u64 = 20_000;

/// A lease's job, id, first item and end.
type Granted = (String, u64, u64, u64);

/// The changes that a worker is woken for, after its last poll.
struct WakeOn {
    seen: Changes,
    items: bool,
    tags: bool,
}

impl WakeOn {
    fn matches(&self, now: &Changes) -> bool {
        now.jobs != self.seen.jobs
            || (self.items && now.items != self.seen.items)
            || (self.tags && now.tags != self.seen.tags)
    }
}

/// The worker at the other end of a stream, once it has polled.
struct Peer {
    id: String,
    questions: mpsc::Receiver<Box<Question>>,
    leaving: bool,
}

impl Scheduler {
    /// Answers a worker's polls until they end. After an error or a shutdown the worker keeps its leases, to go
    /// on with through any replica.
    pub async fn serve_worker(
        &self,
        mut polls: impl Stream<Item = Result<Poll, Error>> + Unpin,
        sender: mpsc::Sender<Orders>,
    ) -> Result<(), Error> {
        let relay = &self.database.relay;
        let mut changes = relay.changes.subscribe();
        let stream = rand::random::<u64>();
        let mut peer: Option<Peer> = None;
        // One wake between polls is enough, however much changes.
        let mut wake_on: Option<WakeOn> = None;
        loop {
            let changed = async {
                let wake_on = wake_on.as_ref()?;
                changes.wait_for(|now| wake_on.matches(now)).await.ok().map(drop)
            };
            let orders = tokio::select! {
                poll = polls.next() => {
                    let Some(poll) = poll.transpose()? else { break };
                    let id = &poll.worker.id;
                    check_name("a worker's id", id)?;
                    let join = || Peer { id: id.clone(), questions: relay.questions.open(id.clone()), leaving: false };
                    peer.get_or_insert_with(join).leaving = poll.leaving;
                    let answer = self.answer_poll(stream, poll).await;
                    let (orders, next_wake) = answer.inspect_err(|error| self.commits.note_failure(error))?;
                    wake_on = Some(next_wake);
                    orders
                }
                Some(question) = async { peer.as_mut()?.questions.recv().await } => Orders::Question(*question),
                Some(()) = changed => {
                    wake_on = None;
                    Orders::Wake
                }
            };
            if sender.send(orders).await.is_err() {
                break;
            }
        }
        match peer {
            Some(peer) => self.remove_worker(&peer.id, !peer.leaving, Some(stream)).await,
            None => Ok(()),
        }
    }

    async fn answer_poll(&self, stream: u64, poll: Poll) -> Result<(Orders, WakeOn), Error> {
        let Poll { worker, leases, wanted_items, mut follows, leaving } = poll;
        let started = Instant::now();
        let seen = *self.database.relay.changes.borrow();
        let wanted =
            |job: &JobStatus| wanted_items.get(&job.id).map_or(1, |&items| items.min(MAX_LEASE_ITEMS));
        let mut jobs = self.running.get(&self.database).await?;
        jobs.retain(|job| !leaving && placement::why_not(&worker, job).is_none());
        if jobs.iter().all(|job| wanted(job) == 0) {
            jobs.clear();
        }
        // Higher priorities go first, and equals share by chance.
        jobs.shuffle(&mut rand::rng());
        jobs.sort_by_key(|job| Reverse(job.spec.priority));
        let engines = |job: &JobStatus| placement::commonest_engines(&job.spec, slice::from_ref(&worker));
        let offer = |job: &JobStatus| {
            json!({
                "id": job.id, "attempt": job.attempt.to_string(), "priority": job.spec.priority,
                "wanted": wanted(job), "engines": BTreeMap::from_iter(engines(job)),
            })
        };
        let offers = Value::from_iter(jobs.iter().map(|job| offer(job))).to_string();
        let arguments =
            (&worker.id, stream, worker.encode(), WORKER_LIFETIME_MS, words(leases), offers, OVERDUE_MS);
        let (revoked, granted): (Vec<u64>, Option<Granted>) = self.database.run("poll", arguments).await?;

        let lease = granted.and_then(|(job_id, id, first_item, end_item)| {
            let mut job = JobStatus::clone(jobs.iter().find(|job| job.id == job_id)?);
            job.engines.extend(engines(&job));
            follows.extend(job.spec.players().iter().filter_map(|player| player.followed()));
            metrics::histogram!("herd_lease_seconds").record(started.elapsed());
            Some(Lease { id, job, first_item, end_item })
        });
        follows.sort();
        follows.dedup();
        let mut tags = BTreeMap::new();
        for reference in follows {
            match self.registry.resolve(&reference).await {
                Ok(model) => _ = tags.insert(reference, model),
                // The tag has been removed, and its job plays on with what it has.
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let wake_on = WakeOn { seen, items: lease.is_none() && !jobs.is_empty(), tags: !tags.is_empty() };
        Ok((Orders::Polled { lease, revoked, tags }, wake_on))
    }

    /// With `stream`, this does nothing if the worker has gone on to another.
    async fn remove_worker(&self, worker: &str, died: bool, stream: Option<u64>) -> Result<(), Error> {
        let unfinished: u64 = self.database.run("remove_worker", (worker, died, stream)).await?;
        metrics::counter!("herd_lease_expiries_total").increment(if died { unfinished } else { 0 });
        Ok(())
    }

    /// An embedded cluster calls this as it starts, so that its old worker's leases need not expire first.
    pub async fn remove_all_workers(&self) -> Result<(), Error> {
        for worker in self.workers().await? {
            self.remove_worker(&worker.id, false, None).await?;
        }
        Ok(())
    }

    pub(super) async fn workers(&self) -> Result<Vec<Worker>, Error> {
        let statuses: Vec<Vec<u8>> = self.database.redis().hvals("herd:worker-status").await?;
        let mut workers: Vec<Worker> = decode_all(statuses)?;
        workers.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(workers)
    }

    /// Each worker comes with the running jobs that it cannot take, and why.
    pub async fn list_workers(&self) -> Result<Vec<Worker>, Error> {
        let jobs = self.running.get(&self.database).await?;
        let mut workers = self.workers().await?;
        for worker in &mut workers {
            let reasons =
                jobs.iter().filter_map(|job| Some((job.id.clone(), placement::why_not(worker, job)?)));
            worker.passed_over = reasons.collect();
        }
        Ok(workers)
    }
}
