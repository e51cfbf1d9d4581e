//! What becomes of games that have ended: they are committed, played again, or given up with their job.

use std::{collections::HashMap, sync::atomic::Ordering, time::Instant};

use herd_arena::{Failure, Remedy};
use herd_jobs::Refusal;

use super::{Coordinator, Event};
use crate::queues::{Assignment, locked};

/// After this many faults in one game, the worker gives up on the job.
const MOST_FAILURES: u8 = 3;
/// The same for stalls of a timed game, which even a sound machine has now and then.
const MOST_STALLS: u8 = 10;
const REMEMBERED_REFUSALS: usize = 256;

impl Coordinator {
    /// Records the games that have ended, and starts the commits that are due.
    pub(super) fn record_results(&mut self, hurry: bool) {
        let (reports, mut played) =
            (std::mem::take(&mut *locked(&self.queues.reports)), HashMap::<u64, usize>::new());
        let mut plies = 0;
        for (assignment, result) in reports {
            let attempt = assignment.lease.attempt;
            let Some(state) =
                self.jobs.get_mut(&attempt).filter(|_| !assignment.lease.revoked.load(Ordering::Relaxed))
            else {
                continue;
            };
            match result {
                Ok(game) => {
                    plies += game.moves.len() as u64;
                    state.record(&assignment, game);
                    *played.entry(attempt).or_default() += 1;
                }
                Err(failure) => self.retry(assignment, failure),
            }
        }
        let games = played.values().sum();
        self.rate.add(games);
        metrics::counter!("herd_worker_games_total").increment(games as u64);
        metrics::counter!("herd_worker_plies_total").increment(plies);
        for (&attempt, state) in &mut self.jobs {
            state.rate.add(played.get(&attempt).copied().unwrap_or(0));
            if let Some(items) = state.take_commit(&self.queues, hurry) {
                let link = self.model_cache.link.clone();
                let leases = items.items.iter().map(|item| item.lease).collect();
                self.tasks.spawn(async move {
                    let result = link.commit(items).await;
                    Event::Committed(attempt, result.map(|_| leases))
                });
            }
        }
    }

    fn retry(&mut self, mut assignment: Assignment, failure: Failure) {
        let attempt = assignment.lease.attempt;
        assignment.failures += u8::from(failure.remedy == Remedy::Retry);
        if failure.remedy == Remedy::None || assignment.failures >= MOST_FAILURES {
            return self.refuse(attempt, failure.cause);
        }
        assignment.stalls += u8::from(failure.remedy == Remedy::Replay);
        if assignment.stalls >= MOST_STALLS {
            let cause =
                format!("{}, and stalls have spoilt this timed game {MOST_STALLS} times", failure.cause);
            return self.refuse(attempt, cause);
        }
        if failure.remedy == Remedy::Retry {
            tracing::warn!("playing game {} again: {}", assignment.number + 1, failure.cause);
        }
        locked(&self.jobs[&attempt].backlog.games).push_front(assignment);
        self.share_jobs();
    }

    pub(super) async fn commit_the_rest(&mut self) {
        self.record_results(true);
        while self.jobs.values().any(|state| state.committing)
            && let Some(Ok(event)) = self.tasks.join_next().await
        {
            self.handle(event);
            self.record_results(true);
        }
    }

    /// Hands the job's leases back, and tells the orchestrator why.
    pub(super) fn refuse(&mut self, attempt: u64, reason: String) {
        let Some(state) = self.jobs.remove(&attempt) else { return };
        tracing::warn!("giving up on job {}: {reason}", state.id);
        self.status.refusals.insert(0, Refusal { attempt, reason });
        self.status.refusals.truncate(REMEMBERED_REFUSALS);
        self.next_poll = Instant::now();
        self.share_jobs();
    }
}
