//! A thread that feeds one game loop from the backlogs, and hands on the games that end.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
};

use herd_arena::{
    EndedGame, Failure, GameLoop, Inbox, Lengths, LoadedModel, Pace, Spawner, catch_panic, engine::Engines,
};

use crate::{
    cores::CoresHeld,
    model_cache::Version,
    plan::Plan,
    queues::{Assignment, OpenJob, Report, WorkQueues, locked},
};

/// One job's games in this thread.
struct JobInFlight {
    plan: Arc<Plan>,
    games: usize,
    lengths: Lengths,
}

struct GameInFlight {
    assignment: Assignment,
    plan: Arc<Plan>,
    versions: Vec<Option<Version>>,
    opening_plies: usize,
    _cores: CoresHeld,
}

pub(crate) struct GameThread {
    queues: Arc<WorkQueues>,
    game_loop: GameLoop,
    jobs: HashMap<*const Plan, JobInFlight>,
    games: HashMap<u64, GameInFlight>,
    games_begun: u64,
    reports: Vec<Report>,
}

/// Searches share a pool of threads, and engines are waited for in the present runtime.
pub(crate) fn spawner(threads: usize) -> Result<Spawner, rayon::ThreadPoolBuildError> {
    let searches =
        rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "search".into()).build()?;
    let runtime = tokio::runtime::Handle::current();
    Ok(Arc::new(move |pace, moves| match pace {
        Pace::Engine => drop(runtime.spawn(moves)),
        _ => searches.spawn_fifo(|| futures::executor::block_on(moves)),
    }))
}

impl GameThread {
    pub fn run(queues: Arc<WorkQueues>, spawner: Spawner, inbox: Inbox) {
        let mut this = GameThread {
            game_loop: GameLoop::with_spawner(queues.loop_settings, spawner, inbox),
            queues,
            jobs: HashMap::new(),
            games: HashMap::new(),
            games_begun: 0,
            reports: Vec::new(),
        };
        let mut ended = Vec::new();
        while !this.queues.stopping.load(Ordering::Relaxed) {
            let admitted = this.admit();
            if !admitted && this.games.is_empty() {
                // The last games of a job are committed at once.
                this.queues.wake_coordinator.notify_one();
            }
            ended.extend(this.game_loop.step(!admitted));
            ended.drain(..).for_each(|game| this.finish(game));
            this.report();
            this.game_loop.tidy(|model| starts_games_with(&this.queues, model));
        }
    }

    /// Begins new games where there is room. Returns whether it began any.
    fn admit(&mut self) -> bool {
        let jobs = locked(&self.queues.jobs).clone();
        let jobs = due(&jobs);
        let mut admitted = false;
        // From a random job, so that none has first call on the engines or the cache.
        for job in jobs.iter().cycle().skip(rand::random_range(0..jobs.len().max(1))).take(jobs.len()) {
            let rivals = self.jobs.values().filter(|in_flight| in_flight.plan.shares_room_with(&job.plan));
            let playing: usize = rivals.map(|in_flight| in_flight.games).sum();
            let room = self.queues.games_per_thread(&job.plan) - playing;
            let share = locked(&job.backlog.games).len().div_ceil(self.queues.threads);
            admitted |= (0..room.min(share)).map_while(|_| self.admit_one(job)).count() > 0;
        }
        admitted
    }

    fn admit_one(&mut self, OpenJob { plan, backlog }: &OpenJob) -> Option<()> {
        // A timed game has this thread to itself, too.
        if plan.is_timed && self.games.values().next().is_some_and(|game| game.plan.is_timed) {
            return None;
        }
        let _cores = self.queues.cores.try_take(plan.need(self.queues.engines.get()))?;
        let key = Arc::as_ptr(plan);
        let limit = plan.spec.max_plies as usize;
        let plies = self.jobs.get(&key).map_or(limit, |in_flight| in_flight.lengths.typical());
        let versions = plan.versions();
        let seats = plan.seats(&versions);
        if !self.game_loop.has_room_for(&seats, plies) {
            return None;
        }
        let table = match plan.pace {
            Pace::Engine => Some(self.queues.engines.get().and_then(Engines::try_table)?),
            _ => None,
        };
        let assignment = self.queues.take(backlog)?;
        self.games_begun += 1;
        let setup = catch_panic(|| plan.set_up(self.games_begun, &assignment, seats, table));
        match setup.and_then(|setup| setup.map_err(Failure::permanent)) {
            Err(failure) => self.reports.push((assignment, Err(failure))),
            Ok(setup) => {
                let opening_plies = setup.referee.moves().len();
                self.games.insert(
                    setup.id,
                    GameInFlight { assignment, plan: plan.clone(), versions, opening_plies, _cores },
                );
                self.jobs
                    .entry(key)
                    .or_insert_with(|| JobInFlight {
                        plan: plan.clone(),
                        games: 0,
                        lengths: Lengths::up_to(limit),
                    })
                    .games += 1;
                self.game_loop.begin(setup, plies);
            }
        }
        Some(())
    }

    fn finish(&mut self, ended: EndedGame) {
        let GameInFlight { assignment, plan, versions, opening_plies, .. } =
            self.games.remove(&ended.id).expect("the game was counted");
        let job = self.jobs.get_mut(&Arc::as_ptr(&plan)).expect("the game was counted");
        job.games -= 1;
        job.lengths.add(ended.plies);
        if job.games == 0 {
            self.jobs.remove(&Arc::as_ptr(&plan));
        }
        if let Some(record) = ended.record {
            let played =
                record.and_then(|record| plan.played(assignment.number, record, opening_plies, &versions));
            self.reports.push((assignment, played));
        }
    }

    fn report(&mut self) {
        if !self.reports.is_empty() {
            let failed = self.reports.iter().any(|(_, result)| result.is_err());
            locked(&self.queues.reports).append(&mut self.reports);
            if failed {
                self.queues.wake_coordinator.notify_one();
            }
        }
    }
}

/// The jobs that have games to begin. Of those that share their room, only the first, so that its batches are full.
fn due(jobs: &[OpenJob]) -> Vec<&OpenJob> {
    let mut served = HashSet::new();
    let waiting = jobs.iter().filter(|job| !locked(&job.backlog.games).is_empty());
    waiting.filter(|job| job.plan.batched_series().is_none_or(|series| served.insert(series))).collect()
}

fn starts_games_with(queues: &WorkQueues, model: &Arc<dyn LoadedModel>) -> bool {
    let jobs = locked(&queues.jobs).clone();
    let mut versions = jobs.iter().flat_map(|job| job.plan.versions()).flatten();
    versions.any(|version| Arc::ptr_eq(&version.model, model))
}
