//! A thread that keeps many games in flight, and steps those that wait for a model together.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};
use herd_arena::engine::Engines;

use crate::{
    batches::{Batches, IDLE},
    budget::Lengths,
    failure::{Failure, catch_panic},
    game::{Game, Turn},
    plan::{Plan, SlowestPlayer},
    queues::{OpenJob, Report, WorkQueues, locked},
    slow_players::SlowPlayers,
};

/// How long a thin batch waits for games that are with a search or an engine.
const LINGER: Duration = Duration::from_millis(2);

pub(crate) enum Message {
    /// There may be games to take.
    Wake,
    Back(Box<Game>),
}

/// One job's games in this game thread.
struct InFlight {
    games: usize,
    lengths: Lengths,
}

pub(crate) struct GameThread {
    queues: Arc<WorkQueues>,
    slow_players: SlowPlayers,
    inbox: Receiver<Message>,
    address: Sender<Message>,
    batches: Batches,
    /// By job.
    in_flight: HashMap<*const Plan, InFlight>,
    /// Games that are with a search or an engine.
    away: usize,
    reports: Vec<Report>,
}

impl GameThread {
    pub fn run(
        queues: Arc<WorkQueues>,
        slow_players: SlowPlayers,
        (address, inbox): (Sender<Message>, Receiver<Message>),
    ) {
        let (batches, reports) = (Batches::new(&queues), Vec::new());
        let mut this = GameThread {
            queues,
            slow_players,
            inbox,
            address,
            batches,
            in_flight: HashMap::new(),
            away: 0,
            reports,
        };
        while !this.queues.stopping.load(Ordering::Relaxed) {
            while let Some(game) = this.batches.resume() {
                this.dispatch(game);
            }
            let admitted = this.admit();
            this.gather(admitted);
            for mut game in this.batches.step() {
                this.batches.hear(&mut game);
                this.dispatch(game);
            }
            this.report();
            this.batches.tidy(&this.queues);
        }
    }

    /// Begins new games where there is room. Returns whether it began any.
    fn admit(&mut self) -> bool {
        let (jobs, mut admitted) = (locked(&self.queues.jobs).clone(), false);
        // From a random job, so that none has first call on the engines or the cache.
        for job in jobs.iter().cycle().skip(rand::random_range(0..jobs.len().max(1))).take(jobs.len()) {
            let playing = self.in_flight.get(&Arc::as_ptr(&job.plan)).map_or(0, |in_flight| in_flight.games);
            let room = self.queues.games_per_thread(job.plan.slowest_player()) - playing;
            let share = locked(&job.backlog.games).len().div_ceil(self.queues.threads);
            admitted |= (0..room.min(share)).map_while(|_| self.admit_one(job)).count() > 0;
        }
        admitted
    }

    fn admit_one(&mut self, job: &OpenJob) -> Option<()> {
        let key = Arc::as_ptr(&job.plan);
        let limit = job.plan.spec.max_plies as usize;
        let plies = self.in_flight.get(&key).map_or(limit, |in_flight| in_flight.lengths.typical());
        let versions = job.plan.versions();
        if !self.batches.has_room_for(&job.plan, &versions, plies) {
            return None;
        }
        let table = match job.plan.slowest_player() {
            SlowestPlayer::Engine => Some(self.queues.engines.get().and_then(Engines::try_table)?),
            _ => None,
        };
        let assignment = self.queues.take(&job.backlog)?;
        let made = catch_panic(|| Game::new(assignment.clone(), job.plan.clone(), table));
        match made.and_then(|made| made.map_err(Failure::permanent)) {
            Err(failure) => self.reports.push((assignment, Err(failure))),
            Ok(mut game) => {
                self.batches.seat(&mut game, versions, plies).unwrap_or_else(|failure| game.fail(failure));
                self.in_flight
                    .entry(key)
                    .or_insert(InFlight { games: 0, lengths: Lengths::up_to(limit) })
                    .games += 1;
                self.dispatch(Box::new(game));
            }
        }
        Some(())
    }

    /// Sends the game to whoever moves next.
    fn dispatch(&mut self, mut game: Box<Game>) {
        loop {
            match game.advance() {
                Turn::Model => match self.batches.think(game) {
                    Some(moved) => game = moved,
                    None => return,
                },
                Turn::Search { .. } => {
                    self.away += 1;
                    return self.slow_players.search(game, self.address.clone());
                }
                Turn::Engine => {
                    self.away += 1;
                    return self.slow_players.consult_engine(game, self.address.clone());
                }
                Turn::Over => return self.finish(*game),
            }
        }
    }

    fn finish(&mut self, mut game: Game) {
        self.batches.unseat(&mut game);
        let key = Arc::as_ptr(&game.plan);
        let in_flight = self.in_flight.get_mut(&key).expect("the game was counted");
        in_flight.games -= 1;
        in_flight.lengths.add(game.referee.moves().len());
        if in_flight.games == 0 {
            self.in_flight.remove(&key);
        }
        self.reports.extend(game.into_result());
    }

    /// Takes back games from the slow players, waiting only if there is little else to do.
    fn gather(&mut self, admitted: bool) {
        if !admitted && self.batches.is_idle() {
            if self.away == 0 {
                // The last games of a job are committed at once.
                self.queues.wake_coordinator.notify_one();
            }
            self.receive(Instant::now() + IDLE);
        }
        let now = Instant::now();
        for _ in 0..self.inbox.len() {
            self.receive(now);
        }
        while (1..self.away).contains(&self.batches.asking()) && now.elapsed() < LINGER {
            self.receive(now + LINGER);
        }
    }

    fn receive(&mut self, deadline: Instant) {
        if let Ok(Message::Back(game)) = self.inbox.recv_deadline(deadline) {
            self.away -= 1;
            self.dispatch(game);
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
