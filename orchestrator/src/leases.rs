//! Workers' streams: who is alive, and who plays what.

use std::{cmp::Reverse, time::Duration};

use herd_proto::wire::{JobState, Lease, Orders, Poll, Worker};
use prost::Message;
use redis::AsyncCommands;
use tonic::Streaming;

use crate::{Error, Orchestrator, error::check_name, placement, results::Outlet};

/// A worker that has not polled for this long is taken for dead. One whose stream closes is at once.
const WORKER_LIFETIME: Duration = Duration::from_secs(15);
/// The least time without progress after which a live worker's items are also offered to others.
const OVERDUE: Duration = Duration::from_secs(30);
const MAX_LEASE_ITEMS: u64 = 20_000;

impl Orchestrator {
    /// After an error or a shutdown the worker keeps its leases, to go on with through any replica.
    pub(crate) async fn serve_worker(
        &self,
        mut polls: Streaming<Poll>,
        outlet: &Outlet<Orders>,
    ) -> Result<(), Error> {
        let (mut changes, mut id) = (self.database.changes(), None);
        // One wake between polls is enough, however much changes.
        let mut woken = true;
        loop {
            let orders = tokio::select! {
                poll = polls.message() => {
                    let Ok(Some(poll)) = poll else { break };
                    changes.mark_unchanged();
                    id = poll.worker.as_ref().map(|worker| worker.id.clone());
                    self.answer(poll).await?
                }
                _ = changes.changed(), if !woken => Orders { wake: true, ..Orders::default() },
            };
            woken = orders.wake;
            if outlet.send(Ok(orders)).await.is_err() {
                break;
            }
        }
        match id {
            Some(id) => self.dismiss(&id).await,
            None => Ok(()),
        }
    }

    async fn answer(&self, mut poll: Poll) -> Result<Orders, Error> {
        let worker = poll.worker.take().unwrap_or_default();
        check_name("a worker's id", &worker.id)?;
        let held: String = poll.leases.iter().map(|lease| format!("{lease} ")).collect();
        let heartbeat = (&worker.id, worker.encode_to_vec(), WORKER_LIFETIME.as_millis() as u64, held);
        let mut orders =
            Orders { revoked: self.database.run("heartbeat", heartbeat).await?, ..Orders::default() };
        orders.lease = self.grant(&worker, &poll).await?;
        let players = orders
            .lease
            .iter()
            .flat_map(|lease| lease.job.as_ref()?.spec.as_ref())
            .flat_map(|spec| &spec.players);
        poll.follows.extend(players.filter_map(|player| player.followed()));
        for reference in poll.follows {
            let model = self.resolve_model(&reference).await?;
            orders.tags.insert(reference, model);
        }
        Ok(orders)
    }

    /// Higher priorities go first, and equals take turns.
    async fn grant(&self, worker: &Worker, poll: &Poll) -> Result<Option<Lease>, Error> {
        let mut jobs = self.running_jobs().await?;
        jobs.retain(|stored| placement::why_not(worker, stored).is_none());
        jobs.sort_by_key(|stored| Reverse(stored.spec.priority));
        let top = jobs
            .iter()
            .find(|stored| stored.has_unleased_items)
            .map_or(i32::MIN, |stored| stored.spec.priority);
        for mut stored in jobs.into_iter().take_while(|stored| stored.spec.priority >= top) {
            let wanted = poll.appetites.get(&stored.job.id).map_or(1, |&items| items.min(MAX_LEASE_ITEMS));
            if wanted == 0 {
                continue;
            }
            let engines = placement::commonest_engines(&stored.spec, std::slice::from_ref(worker));
            let arguments = (
                &stored.job.id,
                stored.job.attempt,
                &worker.id,
                wanted,
                OVERDUE.as_millis() as u64,
                &engines,
            );
            if let Some((id, first_item, end_item)) = self.database.run("grant", arguments).await? {
                stored.job.engines.extend(engines);
                return Ok(Some(Lease { id, job: Some(stored.job), first_item, end_item }));
            }
        }
        Ok(None)
    }

    pub(crate) async fn dismiss(&self, worker: &str) -> Result<(), Error> {
        self.database.run("dismiss", worker).await
    }

    pub(crate) async fn workers(&self) -> Result<Vec<Worker>, Error> {
        let statuses: Vec<Vec<u8>> = self.database.redis().hvals("herd:worker-status").await?;
        let mut workers =
            statuses.iter().map(|status| Worker::decode(status.as_slice())).collect::<Result<Vec<_>, _>>()?;
        workers.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(workers)
    }

    /// With the running jobs that each cannot take, and why.
    pub(crate) async fn explained_workers(&self) -> Result<Vec<Worker>, Error> {
        let (mut workers, jobs) = (self.workers().await?, self.running_jobs().await?);
        for worker in &mut workers {
            let passed_over = jobs
                .iter()
                .filter_map(|stored| Some((stored.job.id.clone(), placement::why_not(worker, stored)?)));
            worker.passed_over = passed_over.collect();
        }
        Ok(workers)
    }

    /// Every replica does this; it is harmless twice.
    pub(crate) async fn keep_house(self) {
        let mut was_failing = false;
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let result = self.sweep().await;
            if let (Err(error), false) = (&result, was_failing) {
                tracing::warn!("{error}");
            }
            was_failing = result.is_err();
        }
    }

    async fn sweep(&self) -> Result<(), Error> {
        for silent in self.database.run::<Vec<String>>("dismiss_silent", &[""; 0]).await? {
            tracing::warn!("worker {silent} has gone silent: its leases go to others");
            metrics::counter!("herd_workers_expired_total").increment(1);
        }
        let jobs = self.running_jobs().await?;
        self.tests.keep_only(&jobs);
        let backlog: u64 = jobs
            .iter()
            .map(|stored| stored.spec.games() - stored.job.items_done * stored.spec.games_per_item())
            .sum();
        metrics::gauge!("herd_backlog_games").set(backlog as f64);
        metrics::gauge!("herd_workers").set(self.database.redis().zcard::<_, u32>("herd:workers").await?);
        let idle: Vec<_> = jobs.iter().filter(|stored| stored.leases == 0).collect();
        let workers = if idle.is_empty() { Vec::new() } else { self.workers().await? };
        for stored in idle {
            if let Some(wait) = placement::why_waiting(stored, &workers).filter(|wait| wait.failed) {
                self.stop(&stored.job, JobState::Failed, &wait.reason).await?;
            }
        }
        Ok(())
    }
}
