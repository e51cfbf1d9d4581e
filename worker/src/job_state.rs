//! The state of one job on this worker: its leases, its half-played items, and what waits to be committed.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use herd_jobs::{Item, Items, JobSpec, Lease, ModelHash, PlayedGame};
use herd_proto::Message;

use crate::{
    plan::Plan,
    queues::{Assignment, Backlog, HeldLease, WorkQueues, locked},
};

/// Each commit is an object in the store and two syncs, so they are not made game by game.
const COMMIT_INTERVAL: Duration = Duration::from_millis(400);
/// An item takes about this much memory however short its games are.
const LEAST_ITEM_BYTES: usize = 1000;
/// A lease is about this much work.
const LEASE_SECONDS: f64 = 0.5;
/// With this many commits' worth waiting, the orchestrator is the bottleneck, and no more is asked for.
const MOST_WAITING_COMMITS: usize = 2;

/// Redis's work goes by commits, so a GPU's dozen threads get room for all that they play in an interval. A small
/// machine saves the memory.
fn most_commit_bytes(queues: &WorkQueues) -> usize {
    queues.threads.clamp(2, 12) * (512 << 10)
}

/// Events a second, over about the last two seconds.
pub(crate) struct Rate {
    events: f64,
    seconds: f64,
    updated: Instant,
}

impl Rate {
    pub fn new() -> Rate {
        Rate { events: 0.0, seconds: 0.0, updated: Instant::now() }
    }

    pub fn add(&mut self, events: usize) {
        let elapsed = std::mem::replace(&mut self.updated, Instant::now()).elapsed().as_secs_f64();
        let fade = (-elapsed / 2.0).exp();
        (self.events, self.seconds) = (self.events * fade + events as f64, self.seconds * fade + elapsed);
    }

    pub fn per_second(&self) -> f64 {
        self.events / self.seconds.max(0.001)
    }
}

struct LeaseProgress {
    lease: Arc<HeldLease>,
    uncommitted_items: u64,
}

pub(crate) struct JobState {
    pub id: String,
    pub spec: JobSpec,
    /// False while it waits for room for its models. It holds no lease then.
    pub admitted: bool,
    /// None until its models and book have been fetched.
    pub plan: Option<Arc<Plan>>,
    pub backlog: Arc<Backlog>,
    /// The players whose next checkpoint is being loaded.
    pub reloading: BTreeSet<usize>,
    /// The hash that last failed to load, and when.
    pub failed_reload: Option<(ModelHash, Instant)>,
    pub rate: Rate,
    pub committing: bool,
    /// When it last had a lease, or became able to ask for one.
    pub last_busy: Instant,
    leases: HashMap<u64, LeaseProgress>,
    /// By lease and item, the game of a pair that ended first.
    halves: HashMap<(u64, u64), PlayedGame>,
    /// Each with its size in bytes.
    finished: Vec<(Item, usize)>,
    finished_bytes: usize,
    last_commit: Instant,
}

impl JobState {
    pub fn new(id: String, spec: JobSpec) -> JobState {
        JobState {
            id,
            spec,
            admitted: false,
            plan: None,
            backlog: Arc::default(),
            reloading: BTreeSet::new(),
            failed_reload: None,
            rate: Rate::new(),
            committing: false,
            last_busy: Instant::now(),
            leases: HashMap::new(),
            halves: HashMap::new(),
            finished: Vec::new(),
            finished_bytes: 0,
            last_commit: Instant::now(),
        }
    }

    pub fn leases(&self) -> impl Iterator<Item = u64> {
        self.leases.keys().copied()
    }

    pub fn accept(&mut self, lease: &Lease) {
        let held = Arc::new(HeldLease { id: lease.id, attempt: lease.job.attempt, revoked: Arc::default() });
        let games =
            lease.first_item * self.spec.games_per_item()..lease.end_item * self.spec.games_per_item();
        locked(&self.backlog.games).extend(games.map(|number| Assignment {
            lease: held.clone(),
            number,
            failures: 0,
            stalls: 0,
        }));
        self.leases.insert(
            lease.id,
            LeaseProgress { lease: held, uncommitted_items: lease.end_item - lease.first_item },
        );
        self.last_busy = Instant::now();
    }

    pub fn held_back_since(&self) -> Option<Instant> {
        *locked(&self.backlog.held_back)
    }

    /// No game thread begins any of its games until [`JobState::release`].
    pub fn hold_back(&self) {
        locked(&self.backlog.held_back).get_or_insert_with(Instant::now);
    }

    pub fn release(&self) {
        *locked(&self.backlog.held_back) = None;
    }

    pub fn revoke(&mut self, lease: u64) {
        if let Some(held) = self.leases.remove(&lease) {
            held.lease.revoked.store(true, Ordering::Relaxed);
            locked(&self.backlog.games).retain(|game| game.lease.id != lease);
            self.halves.retain(|&(of, _), _| of != lease);
        }
    }

    pub fn record(&mut self, assignment: &Assignment, played: PlayedGame) {
        let (lease, per_item) = (assignment.lease.id, self.spec.games_per_item());
        let index = assignment.number / per_item;
        let games = match self.halves.remove(&(lease, index)) {
            None if per_item == 1 => vec![played],
            None => return drop(self.halves.insert((lease, index), played)),
            Some(other) if assignment.number.is_multiple_of(2) => vec![played, other],
            Some(other) => vec![other, played],
        };
        let item = Item { index, lease, games, worker: String::new() };
        let bytes = item.encode().len().max(LEAST_ITEM_BYTES);
        self.finished_bytes += bytes;
        self.finished.push((item, bytes));
    }

    /// How many items to ask for now.
    pub fn wanted_items(&self, queues: &WorkQueues) -> u64 {
        let has_room = self.finished_bytes < MOST_WAITING_COMMITS * most_commit_bytes(queues);
        let Some(plan) = self.plan.as_ref().filter(|_| has_room) else {
            return 0;
        };
        let games = queues.games_at_once(plan).max((self.rate.per_second() * LEASE_SECONDS) as usize);
        self.backlog.low_water.store(games.div_ceil(2), Ordering::Relaxed);
        let wants_more = locked(&self.backlog.games).len() < games.div_ceil(2);
        if wants_more { (games as u64).div_ceil(self.spec.games_per_item()) } else { 0 }
    }

    /// The next commit, if one is due.
    pub fn take_commit(&mut self, queues: &WorkQueues, hurry: bool) -> Option<Items> {
        let most_bytes = most_commit_bytes(queues);
        let all_played = self.leases.values().map(|held| held.uncommitted_items).sum::<u64>()
            <= self.finished.len() as u64;
        let due = hurry
            || all_played
            || self.finished_bytes >= most_bytes
            || self.last_commit.elapsed() >= COMMIT_INTERVAL;
        if self.committing || self.finished.is_empty() || !due {
            return None;
        }
        let (mut count, mut bytes) = (0, 0);
        while count < self.finished.len() && bytes < most_bytes {
            bytes += self.finished[count].1;
            count += 1;
        }
        (self.committing, self.last_commit, self.finished_bytes) =
            (true, Instant::now(), self.finished_bytes - bytes);
        let versions = self.plan.iter().flat_map(|plan| plan.versions()).flatten();
        let precisions = versions.map(|version| version.model.precision().to_string()).collect();
        Some(Items {
            job: self.id.clone(),
            items: self.finished.drain(..count).map(|(item, _)| item).collect(),
            precisions,
        })
    }

    /// `leases` has the lease of each item that was committed.
    pub fn committed(&mut self, leases: &[u64]) {
        (self.committing, self.last_busy) = (false, Instant::now());
        for lease in leases {
            self.leases.entry(*lease).and_modify(|held| held.uncommitted_items -= 1);
        }
        self.leases.retain(|_, held| held.uncommitted_items > 0);
    }
}

impl Drop for JobState {
    fn drop(&mut self) {
        self.leases().collect::<Vec<_>>().into_iter().for_each(|lease| self.revoke(lease));
    }
}
