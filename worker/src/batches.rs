//! One game thread's games on models, within one budget of memory.
//!
//! The games are in one group, or on a GPU in two: while the device steps one group, the game thread plays the other's
//! moves. A group has a batch for each model, which all jobs share.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use herd_arena::{Evaluator, ModelSpec, PlayerSpec, Search, SequenceId};
use metrics::Histogram;

use crate::{
    budget::Budget,
    failure::{Failure, Remedy, catch_panic},
    game::{Game, Seat},
    host::LoadedModel,
    model_cache::Version,
    plan::Plan,
    queues::{WorkQueues, locked},
};

/// How long a batch with no games keeps its cache.
pub(crate) const IDLE: Duration = Duration::from_secs(1);

pub(crate) type Games = Vec<Box<Game>>;

struct Batch {
    model: Arc<dyn LoadedModel>,
    evaluator: Box<dyn Evaluator>,
    seats: usize,
    /// The games that wait for the next step.
    asking: Games,
    /// The games that wait for the step that has been submitted.
    submitted: Games,
    last_used: Instant,
    /// After a failed step the cache is spoilt, so every game in it fails.
    failure: Option<Failure>,
}

impl Batch {
    /// A panic fails the game's job. It may leave the evaluator half changed, so the other games are played again.
    fn with_evaluator<T>(
        &mut self,
        game: &mut Game,
        work: impl FnOnce(&mut Game, &mut dyn Evaluator) -> T,
    ) -> Option<T> {
        let done = match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => catch_panic(|| work(game, &mut *self.evaluator)).inspect_err(|panic| {
                self.failure = Some(Failure { remedy: Remedy::Requeue, ..panic.clone() })
            }),
        };
        done.map_err(|failure| game.fail(failure)).ok()
    }
}

#[derive(Default)]
struct Group {
    batches: Vec<Batch>,
}

impl Group {
    fn seats(&self) -> usize {
        self.batches.iter().map(|batch| batch.seats).sum()
    }

    fn batch_of(&mut self, version: &Version) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| Arc::ptr_eq(&batch.model, &version.model))
    }
}

pub(crate) struct Batches {
    groups: Vec<Group>,
    /// The group that is submitted next.
    current: usize,
    budget: Budget,
    /// Games that have outgrown their share of the budget, and wait for more.
    waiting_for_room: VecDeque<Box<Game>>,
    full_batch: usize,
    step_seconds: Histogram,
    fill_ratio: Histogram,
}

/// The most cache that a game takes up to this many plies. `versions` has the model of each player that is one.
fn bytes_of_game<'a>(
    plan: &Plan,
    versions: impl Iterator<Item = Option<&'a Version>>,
    plies: usize,
) -> usize {
    let bytes = |(player, version): (&PlayerSpec, Option<&Version>)| match (player, version) {
        (PlayerSpec::Model(spec), Some(Version { model, .. })) => {
            let searching = spec.search.map_or(0, |search| search.bytes(model.bytes_per_fork()));
            model.bytes_per_sequence(plies) + searching
        }
        _ => 0,
    };
    plan.players.iter().zip(versions).map(bytes).sum()
}

impl Batches {
    pub fn new(queues: &WorkQueues) -> Batches {
        Batches {
            groups: (0..queues.groups).map(|_| Group::default()).collect(),
            current: 0,
            budget: Budget::new(queues.cache_bytes_per_thread),
            waiting_for_room: VecDeque::new(),
            full_batch: queues.batch_games,
            step_seconds: metrics::histogram!("herd_worker_step_seconds"),
            fill_ratio: metrics::histogram!("herd_worker_batch_fill_ratio"),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Batch> {
        self.groups.iter().flat_map(|group| &group.batches)
    }

    /// How many games wait for the next step.
    pub fn asking(&self) -> usize {
        self.groups[self.current].batches.iter().map(|batch| batch.asking.len()).sum()
    }

    /// Whether no game waits for any step.
    pub fn is_idle(&self) -> bool {
        self.all().all(|batch| batch.asking.is_empty() && batch.submitted.is_empty())
    }

    /// For a game with these versions of its models, up to this many plies. Games that have begun come first.
    pub fn has_room_for(&self, plan: &Plan, versions: &[Option<Version>], plies: usize) -> bool {
        versions.iter().all(Option::is_none)
            || (self.budget.has_room_for(bytes_of_game(plan, versions.iter().map(Option::as_ref), plies))
                && self.waiting_for_room.is_empty()
                && self.all().all(|batch| batch.failure.is_none()))
    }

    /// Gives each of the game's models a sequence, and the game room for this many plies.
    pub fn seat(
        &mut self,
        game: &mut Game,
        versions: Vec<Option<Version>>,
        plies: usize,
    ) -> Result<(), Failure> {
        let plan = game.plan.clone();
        game.reservation =
            self.budget.reserve(plies, bytes_of_game(&plan, versions.iter().map(Option::as_ref), plies));
        game.group =
            (0..self.groups.len()).min_by_key(|&group| self.groups[group].seats()).expect("there is a group");
        for (player, version) in plan.players.iter().zip(versions) {
            let seat = match (player, version) {
                (PlayerSpec::Model(spec), Some(version)) => {
                    Some(Seat { sequence: self.begin(game, spec, &version)?, version })
                }
                _ => None,
            };
            game.seats.push(seat);
        }
        Ok(())
    }

    fn begin(&mut self, game: &Game, spec: &ModelSpec, version: &Version) -> Result<SequenceId, Failure> {
        let group = &mut self.groups[game.group];
        if group.batch_of(version).is_none() {
            group.batches.push(Batch {
                model: version.model.clone(),
                evaluator: version.model.evaluator().map_err(|error| self.budget.failure_for(error))?,
                seats: 0,
                asking: Vec::new(),
                submitted: Vec::new(),
                last_used: Instant::now(),
                failure: None,
            });
        }
        let batch = group.batch_of(version).expect("it was just made");
        let begun = batch.evaluator.begin(game.referee.start(), Search::depth(spec.search));
        batch.seats += usize::from(begun.is_ok());
        begun.map_err(|error| self.budget.failure_for(error))
    }

    /// Gives back all that the game holds.
    pub fn unseat(&mut self, game: &mut Game) {
        let mover = game.mover();
        for (player, seat) in game.seats.iter().enumerate() {
            let Some(seat) = seat else { continue };
            let batch = self.groups[game.group].batch_of(&seat.version).expect("a batch outlives its seats");
            batch.seats -= 1;
            batch.last_used = Instant::now();
            if batch.failure.is_none() {
                if let Some(thought) = game.thought.take_if(|_| player == mover) {
                    thought.end(&mut *batch.evaluator);
                }
                batch.evaluator.end(seat.sequence);
            }
        }
        self.budget.release(std::mem::take(&mut game.reservation));
    }

    /// Keeps a game in which a model is to move for the next step, or returns it with the move made.
    pub fn think(&mut self, mut game: Box<Game>) -> Option<Box<Game>> {
        if !make_room(&mut self.budget, &mut game) {
            self.waiting_for_room.push_back(game);
            return None;
        }
        let batch = self.batch_of_mover(&game);
        if batch.with_evaluator(&mut game, Game::think) == Some(false) {
            batch.asking.push(game);
            return None;
        }
        Some(game)
    }

    /// A game that has waited for room, and can now go on.
    pub fn resume(&mut self) -> Option<Box<Game>> {
        let first = self.waiting_for_room.front_mut()?;
        (first.is_revoked() || make_room(&mut self.budget, first))
            .then(|| self.waiting_for_room.pop_front())?
    }

    /// Submits one group's batches, and collects the next group's. Returns the games whose answers have come.
    pub fn step(&mut self) -> Games {
        for batch in self.groups[self.current].batches.iter_mut().filter(|batch| !batch.asking.is_empty()) {
            std::mem::swap(&mut batch.asking, &mut batch.submitted);
            if batch.failure.is_none() {
                batch.evaluator.submit();
            }
        }
        self.current = (self.current + 1) % self.groups.len();
        let mut answered = Vec::new();
        for batch in self.groups[self.current].batches.iter_mut().filter(|batch| !batch.submitted.is_empty())
        {
            if batch.failure.is_none() {
                let started = Instant::now();
                let collected = catch_panic(|| batch.evaluator.collect());
                batch.failure =
                    collected.and_then(|step| step.map_err(|error| self.budget.failure_for(error))).err();
                self.step_seconds.record(started.elapsed());
                self.fill_ratio.record((batch.submitted.len() as f64 / self.full_batch as f64).min(1.0));
            }
            answered.append(&mut batch.submitted);
        }
        answered
    }

    /// Gives a game the answers of its step. That must happen before the next one.
    pub fn hear(&mut self, game: &mut Game) {
        self.batch_of_mover(game).with_evaluator(game, Game::hear);
    }

    fn batch_of_mover(&mut self, game: &Game) -> &mut Batch {
        let seat = game.seats[game.mover()].as_ref().expect("a model has a seat");
        self.groups[game.group].batch_of(&seat.version).expect("a batch outlives its seats")
    }

    /// Frees the caches that are spoilt or have been idle for a while, and the models that no job starts games with.
    pub fn tidy(&mut self, queues: &WorkQueues) {
        let is_in_use = |batch: &Batch| {
            let jobs = locked(&queues.jobs).clone();
            let mut versions = jobs.iter().flat_map(|job| job.plan.versions()).flatten();
            versions.any(|version| Arc::ptr_eq(&version.model, &batch.model))
        };
        for group in &mut self.groups {
            group.batches.retain(|batch| {
                batch.seats > 0
                    || (batch.failure.is_none() && batch.last_used.elapsed() < IDLE && is_in_use(batch))
            });
        }
    }
}

/// Returns whether the game has room for its next move.
fn make_room(budget: &mut Budget, game: &mut Game) -> bool {
    if game.referee.moves().len() <= game.reservation.plies {
        return true;
    }
    let versions = game.seats.iter().map(|seat| seat.as_ref().map(|seat| &seat.version));
    let bytes = bytes_of_game(&game.plan, versions, game.plan.spec.max_plies as usize);
    budget.try_grow(&mut game.reservation, bytes)
}
