//! A thread that keeps many games in flight, and steps those that wait for a model together.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};
use herd_players::{PlayerSpec, engine::Engines};

use crate::{
    evaluator::{Evaluator, LoadedModel},
    floor::{Failure, Floor, OpenJob, Report, locked},
    game::{Game, Seat, Turn},
    library::Version,
    plan::{Pace, Plan},
    thinking::Thinkers,
};

/// How long a thin batch waits for games that are with a search or an engine.
const LINGER: Duration = Duration::from_millis(2);
/// How long a batch with no games keeps its cache.
const IDLE: Duration = Duration::from_secs(1);

pub(crate) enum Message {
    /// There may be games to take.
    Wake,
    Back(Box<Game>),
}

/// This lane's games on one model.
struct Batch {
    model: Arc<dyn LoadedModel>,
    evaluator: Box<dyn Evaluator>,
    sequences: usize,
    #[expect(clippy::vec_box, reason = "games are large, and move between lists at every ply")]
    asking: Vec<Box<Game>>,
    last_used: Instant,
}

pub(crate) struct Lane {
    floor: Arc<Floor>,
    thinkers: Thinkers,
    inbox: Receiver<Message>,
    address: Sender<Message>,
    batches: Vec<Batch>,
    /// By job.
    in_flight: HashMap<*const Plan, usize>,
    /// Games that are with a search or an engine.
    away: usize,
    reports: Vec<Report>,
}

impl Lane {
    pub fn run(
        floor: Arc<Floor>,
        thinkers: Thinkers,
        (address, inbox): (Sender<Message>, Receiver<Message>),
    ) {
        let (batches, reports) = (Vec::new(), Vec::new());
        let mut lane =
            Lane { floor, thinkers, inbox, address, batches, in_flight: HashMap::new(), away: 0, reports };
        while !lane.floor.stopping.load(Ordering::Relaxed) {
            let admitted = lane.admit();
            lane.gather(admitted);
            lane.step();
            lane.report();
            lane.batches.retain(|batch| batch.sequences > 0 || batch.last_used.elapsed() < IDLE);
        }
    }

    fn asking(&self) -> usize {
        self.batches.iter().map(|batch| batch.asking.len()).sum()
    }

    /// Begins new games where there is room. Returns whether it began any.
    fn admit(&mut self) -> bool {
        let (jobs, mut admitted) = (locked(&self.floor.jobs).clone(), false);
        // From a random job, so that none has first call on the engines or the cache.
        for job in jobs.iter().cycle().skip(rand::random_range(0..jobs.len().max(1))).take(jobs.len()) {
            let room = self.floor.games_per_lane(job.plan.pace())
                - self.in_flight.get(&Arc::as_ptr(&job.plan)).unwrap_or(&0);
            let share = locked(&job.backlog.games).len().div_ceil(self.floor.lanes);
            admitted |= (0..room.min(share)).map_while(|_| self.admit_one(job)).count() > 0;
        }
        admitted
    }

    fn admit_one(&mut self, job: &OpenJob) -> Option<()> {
        let versions = job.plan.versions();
        let wanted: usize = versions.iter().flatten().map(|version| version.model.bytes_per_sequence()).sum();
        let used: usize =
            self.batches.iter().map(|batch| batch.sequences * batch.model.bytes_per_sequence()).sum();
        if wanted > 0 && used > 0 && used + wanted > self.floor.cache_bytes_per_lane {
            return None;
        }
        let table = match job.plan.pace() {
            Pace::Engine => Some(self.floor.engines.get().and_then(Engines::try_table)?),
            _ => None,
        };
        let assignment = self.floor.take(&job.backlog)?;
        match Game::new(assignment.clone(), job.plan.clone(), table) {
            Err(cause) => self.reports.push((assignment, Err(Failure::permanent(cause)))),
            Ok(mut game) => {
                for version in versions {
                    match version.map(|version| self.seat(version, &game)).transpose() {
                        Ok(seat) => game.seats.push(seat),
                        Err(cause) => game.fail(Failure::permanent(cause)),
                    }
                }
                *self.in_flight.entry(Arc::as_ptr(&job.plan)).or_default() += 1;
                self.dispatch(Box::new(game));
            }
        }
        Some(())
    }

    fn batch_of(&mut self, version: &Version) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| Arc::ptr_eq(&batch.model, &version.model))
    }

    fn seat(&mut self, version: Version, game: &Game) -> Result<Seat, String> {
        if self.batch_of(&version).is_none() {
            let (model, evaluator) = (version.model.clone(), version.model.evaluator()?);
            self.batches.push(Batch {
                model,
                evaluator,
                sequences: 0,
                asking: Vec::new(),
                last_used: Instant::now(),
            });
        }
        let batch = self.batch_of(&version).expect("it was just made");
        let sequence = batch.evaluator.begin(game.referee.start())?;
        batch.sequences += 1;
        Ok(Seat { version, sequence })
    }

    /// Sends the game to whoever moves next.
    fn dispatch(&mut self, mut game: Box<Game>) {
        match game.advance() {
            Turn::Model => {
                let seat = game.seats[game.mover()].as_ref().expect("a model has a seat");
                let batch = self.batch_of(&seat.version).expect("a batch outlives its sequences");
                batch.evaluator.ask(seat.sequence, &game.referee);
                batch.asking.push(game);
            }
            Turn::Search { .. } => {
                self.away += 1;
                self.thinkers.search(game, self.address.clone());
            }
            Turn::Engine => {
                self.away += 1;
                self.thinkers.consult_engine(game, self.address.clone());
            }
            Turn::Over => self.finish(*game),
        }
    }

    fn finish(&mut self, game: Game) {
        for seat in game.seats.iter().flatten() {
            let batch = self.batch_of(&seat.version).expect("a batch outlives its sequences");
            batch.evaluator.end(seat.sequence);
            (batch.sequences, batch.last_used) = (batch.sequences - 1, Instant::now());
        }
        let job = Arc::as_ptr(&game.plan);
        self.in_flight.entry(job).and_modify(|games| *games -= 1);
        if self.in_flight[&job] == 0 {
            self.in_flight.remove(&job);
        }
        self.reports.extend(game.into_result());
    }

    /// Takes back games from the thinkers, waiting only if there is little else to do.
    fn gather(&mut self, admitted: bool) {
        if !admitted && self.asking() == 0 {
            if self.away == 0 {
                // The last games of a job are committed at once.
                self.floor.attention.notify_one();
            }
            self.receive(Instant::now() + IDLE);
        }
        let now = Instant::now();
        for _ in 0..self.inbox.len() {
            self.receive(now);
        }
        while (1..self.away).contains(&self.asking()) && now.elapsed() < LINGER {
            self.receive(now + LINGER);
        }
    }

    fn receive(&mut self, deadline: Instant) {
        if let Ok(Message::Back(game)) = self.inbox.recv_deadline(deadline) {
            self.away -= 1;
            self.dispatch(game);
        }
    }

    fn step(&mut self) {
        let mut answered = Vec::new();
        for batch in self.batches.iter_mut().filter(|batch| !batch.asking.is_empty()) {
            let stepped = batch.evaluator.step();
            for game in &mut batch.asking {
                let mover = game.mover();
                match (&stepped, &game.plan.players[mover], &game.seats[mover]) {
                    (Ok(()), PlayerSpec::Model(model), Some(seat)) => {
                        let choice =
                            model.sampling.choose(batch.evaluator.logits(seat.sequence), &mut game.rng);
                        game.referee.play_unchecked(game.referee.legal_moves()[choice]);
                    }
                    (Err(cause), ..) => game.fail(Failure::permanent(cause.clone())),
                    _ => unreachable!("only a model's turn is batched"),
                }
            }
            answered.append(&mut batch.asking);
        }
        // Only now, because a new question makes a batch forget its answers.
        answered.into_iter().for_each(|game| self.dispatch(game));
    }

    fn report(&mut self) {
        if !self.reports.is_empty() {
            let failed = self.reports.iter().any(|(_, result)| result.is_err());
            locked(&self.floor.reports).append(&mut self.reports);
            if failed {
                self.floor.attention.notify_one();
            }
        }
    }
}
