//! One game loop's games on models, within one budget of memory.
//!
//! The games are in one group, or on a GPU in two: while the device steps one group, the loop plays the other's
//! moves. A group has a batch for each model, which all jobs share.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use metrics::Histogram;

use super::{
    LoopSettings,
    budget::Budget,
    game::{Game, Seat},
};
use crate::{Evaluator, Failure, LoadedModel, Pace, Remedy, catch_panic};

/// How long a batch with no games keeps its cache.
pub(crate) const IDLE: Duration = Duration::from_secs(1);

/// A model with no cache still has rows in each step, so a cut of the budget must shrink its batch too.
const LEAST_SEAT_BYTES: usize = 2 << 10;

pub(crate) type Games = Vec<Box<Game>>;

struct Batch {
    model: Arc<dyn LoadedModel>,
    evaluator: Box<dyn Evaluator>,
    seats: usize,
    /// The games that wait for the next step.
    asking: Games,
    /// The games that wait for the step that has been submitted.
    submitted: Games,
    /// How long this thread took to submit that step.
    submitting: Duration,
    last_used: Instant,
    /// After a failed step the cache is spoilt, so every game in it fails.
    failure: Option<Failure>,
}

impl Batch {
    /// A panic fails the game's job. It may leave the evaluator half changed, so the other games are played again.
    fn with_evaluator<T>(
        &mut self,
        game: &mut Game,
        work: impl FnOnce(&mut Game, &mut (dyn Evaluator + 'static)) -> T,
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

    fn batch_of(&mut self, model: &Arc<dyn LoadedModel>) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| Arc::ptr_eq(&batch.model, model))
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

/// The most cache that a game takes up to this many plies.
fn bytes_of_game(seats: &[Seat], plies: usize) -> usize {
    let bytes =
        |seat: &Seat| Some(seat.player.cache_bytes(seat.model.as_deref()?, plies).max(LEAST_SEAT_BYTES));
    seats.iter().filter_map(bytes).sum()
}

impl Batches {
    pub fn new(settings: LoopSettings) -> Batches {
        Batches {
            groups: (0..settings.groups).map(|_| Group::default()).collect(),
            current: 0,
            budget: Budget::new(settings.cache_bytes),
            waiting_for_room: VecDeque::new(),
            full_batch: settings.batch_games,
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

    /// For a game of these players, up to this many plies. Games that have begun come first.
    pub fn has_room_for(&self, seats: &[Seat], plies: usize) -> bool {
        seats.iter().all(|seat| seat.model.is_none())
            || (self.budget.has_room_for(bytes_of_game(seats, plies))
                && self.waiting_for_room.is_empty()
                && self.all().all(|batch| batch.failure.is_none()))
    }

    /// Gives each of the game's models a place in a batch, and the game room for this many plies.
    pub fn seat(&mut self, game: &mut Game, plies: usize) -> Result<(), Failure> {
        game.reservation = self.budget.reserve(plies, bytes_of_game(&game.setup.seats, plies));
        game.group =
            (0..self.groups.len()).min_by_key(|&group| self.groups[group].seats()).expect("there is a group");
        let group = &mut self.groups[game.group];
        for seat in &mut game.setup.seats {
            let Some(model) = &seat.model else {
                if seat.pace == Pace::Model {
                    return Err(Failure::permanent("a model's player was given no model"));
                }
                continue;
            };
            if group.batch_of(model).is_none() {
                group.batches.push(Batch {
                    model: model.clone(),
                    evaluator: model.evaluator().map_err(|error| self.budget.failure_for(error))?,
                    seats: 0,
                    asking: Vec::new(),
                    submitted: Vec::new(),
                    submitting: Duration::ZERO,
                    last_used: Instant::now(),
                    failure: None,
                });
            }
            group.batch_of(model).expect("it was just made").seats += 1;
            seat.is_in_batch = true;
        }
        Ok(())
    }

    /// Gives back all that the game holds.
    pub fn unseat(&mut self, game: &mut Game) {
        for seat in game.setup.seats.iter_mut().filter(|seat| seat.is_in_batch) {
            let batch = self.batch_of(game.group, seat);
            batch.seats -= 1;
            batch.last_used = Instant::now();
            if batch.failure.is_none() {
                batch.failure = catch_panic(|| seat.player.leave(&mut *batch.evaluator)).err();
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
        let batch = self.batch_of(game.group, game.mover());
        if batch.with_evaluator(&mut game, |game, evaluator| game.choose_now(Some(evaluator))) == Some(false)
        {
            batch.asking.push(game);
            return None;
        }
        Some(game)
    }

    /// A game that has waited for room, and can now go on.
    pub fn resume(&mut self) -> Option<Box<Game>> {
        let first = self.waiting_for_room.front_mut()?;
        (first.is_abandoned() || make_room(&mut self.budget, first))
            .then(|| self.waiting_for_room.pop_front())?
    }

    /// Submits one group's batches, and collects the next group's. Returns the games whose answers have come.
    pub fn step(&mut self) -> Games {
        for batch in self.groups[self.current].batches.iter_mut().filter(|batch| !batch.asking.is_empty()) {
            std::mem::swap(&mut batch.asking, &mut batch.submitted);
            if batch.failure.is_none() {
                let started = Instant::now();
                batch.failure = catch_panic(|| batch.evaluator.submit()).err();
                batch.submitting = started.elapsed();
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
                let collecting = started.elapsed();
                let share = (batch.submitting + collecting) / batch.submitted.len() as u32;
                batch.submitted.iter_mut().for_each(|game| game.thinking += share);
                self.step_seconds.record(collecting);
                self.fill_ratio.record((batch.submitted.len() as f64 / self.full_batch as f64).min(1.0));
            }
            answered.append(&mut batch.submitted);
        }
        answered
    }

    /// Gives a game the answers of its step. That must happen before the next one.
    pub fn hear(&mut self, game: &mut Game) {
        self.batch_of(game.group, game.mover()).with_evaluator(game, Game::hear);
    }

    fn batch_of(&mut self, group: usize, seat: &Seat) -> &mut Batch {
        let model = seat.model.as_ref().expect("a game does not begin without its models");
        self.groups[group].batch_of(model).expect("a batch outlives its seats")
    }

    /// Frees the caches that no game is in, if they are spoilt, have been idle for a while or are no longer wanted.
    pub fn tidy(&mut self, is_wanted: impl Fn(&Arc<dyn LoadedModel>) -> bool) {
        for group in &mut self.groups {
            group.batches.retain(|batch| {
                batch.seats > 0
                    || (batch.failure.is_none()
                        && batch.last_used.elapsed() < IDLE
                        && is_wanted(&batch.model))
            });
        }
    }
}

/// Returns whether the game has room for its next move.
fn make_room(budget: &mut Budget, game: &mut Game) -> bool {
    if game.plies() <= game.reservation.plies {
        return true;
    }
    let bytes = bytes_of_game(&game.setup.seats, game.most_plies());
    budget.try_grow(&mut game.reservation, bytes)
}
