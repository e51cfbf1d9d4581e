//! What the coordinator and the game threads share: games to play, and word of those that have ended.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Instant,
};

use herd_arena::{Failure, LoopSettings, Pace, engine::Engines};
use herd_jobs::PlayedGame;
use tokio::sync::Notify;

use crate::{cores::Cores, plan::Plan};

/// A lease that this worker holds.
pub(crate) struct HeldLease {
    pub id: u64,
    pub attempt: u64,
    pub revoked: Arc<AtomicBool>,
}

/// One game to play.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub lease: Arc<HeldLease>,
    /// Among all the job's games.
    pub number: u64,
    pub failures: u8,
    pub stalls: u8,
}

pub(crate) type Report = (Assignment, Result<PlayedGame, Failure>);

/// A job's games that no game thread has begun.
#[derive(Default)]
pub(crate) struct Backlog {
    pub games: Mutex<VecDeque<Assignment>>,
    /// The coordinator wants to hear when fewer than this are left.
    pub low_water: AtomicUsize,
    /// Since when they have been waiting for newer weights.
    pub held_back: Mutex<Option<Instant>>,
}

#[derive(Clone)]
pub(crate) struct OpenJob {
    pub plan: Arc<Plan>,
    pub backlog: Arc<Backlog>,
}

pub(crate) struct WorkQueues {
    pub threads: usize,
    pub loop_settings: LoopSettings,
    pub cores: Cores,
    pub engine_pool: usize,
    pub engines: OnceLock<Engines>,
    pub jobs: Mutex<Arc<[OpenJob]>>,
    pub reports: Mutex<Vec<Report>>,
    /// Calls the coordinator, which otherwise looks a few times a second.
    pub wake_coordinator: Notify,
    pub stopping: AtomicBool,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}

impl WorkQueues {
    /// How many games of one job a game thread has in flight at most.
    pub fn games_per_thread(&self, plan: &Plan) -> usize {
        match plan.pace {
            _ if plan.is_timed => 1,
            Pace::Instant => 32,
            Pace::Search => 2,
            Pace::Model => self.loop_settings.batch_games * self.loop_settings.groups,
            Pace::Engine => self.engine_pool,
        }
    }

    pub fn games_at_once(&self, plan: &Plan) -> usize {
        let shares_a_pool = plan.pace == Pace::Engine && !plan.is_timed;
        self.games_per_thread(plan) * if shares_a_pool { 1 } else { self.threads }
    }

    pub fn take(&self, backlog: &Backlog) -> Option<Assignment> {
        let mut games = locked(&backlog.games);
        let next = locked(&backlog.held_back).is_none().then(|| games.pop_front())??;
        if games.len() + 1 == backlog.low_water.load(Ordering::Relaxed) {
            self.wake_coordinator.notify_one();
        }
        Some(next)
    }
}
