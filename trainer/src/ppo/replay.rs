//! Stored games as trajectories, one for each side, valued by the run's newest checkpoint.

use std::sync::{Arc, Mutex};

use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model, ModelError, Session, softmax};
use herd_records::GameFacts;
use herd_rules::{Board, Move, Position, Side};
use rand::{SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Trajectory;
use crate::{Corpus, GameBatch, Run, TrainError, corpus::Place, seed_from};

/// Positions that are valued in one step of a session.
const STEP_POSITIONS: usize = 256;

/// Hands a [`Replay`] the checkpoint whose values it is to use from now on.
#[derive(Clone)]
pub struct Critic(Arc<Mutex<Option<Arc<Checkpoint>>>>);

impl Critic {
    /// It must have a value head, like each that follows.
    pub fn new(first: Arc<Checkpoint>) -> Critic {
        Critic(Arc::new(Mutex::new(Some(first))))
    }

    pub fn replace(&self, newer: Arc<Checkpoint>) {
        *self.0.lock().expect("nothing panics under it") = Some(newer);
    }

    fn take(&self) -> Option<Arc<Checkpoint>> {
        self.0.lock().expect("nothing panics under it").take()
    }
}

/// Goes through the games again and again, in an order that follows from the seed.
pub struct Replay {
    corpus: Corpus,
    seed: u64,
    batch_games: usize,
    /// How many batches it has given.
    batches: u64,
    /// The present pass's games.
    order: Vec<Place>,
    critic: Critic,
    device: Device,
    precision: Precision,
    session: Option<Session>,
}

impl Replay {
    /// Begins after the batches of this many steps.
    pub fn new(corpus: Corpus, run: &Run, steps: u64, critic: Critic) -> Result<Replay, TrainError> {
        if corpus.training.is_empty() {
            return Err(TrainError::NoGames);
        }
        let device = run.devices[0];
        Ok(Replay {
            corpus,
            seed: run.seed,
            batch_games: run.recipe.batch_games,
            batches: steps,
            order: Vec::new(),
            critic,
            device,
            precision: run.recipe.precision.unwrap_or(device.fastest_precision()),
            session: None,
        })
    }

    fn next_games(&mut self) -> Vec<Place> {
        let in_pass = self.corpus.training.len().div_ceil(self.batch_games) as u64;
        let (pass, batch) = (self.batches / in_pass, self.batches % in_pass);
        if batch == 0 || self.order.is_empty() {
            self.order.clone_from(&self.corpus.training);
            self.order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed_from(&[self.seed, pass])));
        }
        self.batches += 1;
        self.order.iter().skip(batch as usize * self.batch_games).take(self.batch_games).copied().collect()
    }

    fn batch(&mut self) -> Result<GameBatch<Trajectory>, ModelError> {
        if let Some(newer) = self.critic.take() {
            self.session = Some(Model::load(&newer, self.device, self.precision)?.session()?);
        }
        let places = self.next_games();
        let mut games = Vec::new();
        let session = self.session.as_mut().expect("a critic begins with a checkpoint");
        for game in places.into_iter().map(|place| self.corpus.game(place)) {
            let start = game.start().unwrap_or_else(|| Board::start(self.corpus.game));
            let moves: Vec<Move> = game.moves().collect();
            let values = values(session, &start, &moves)?;
            let sides: [Side; 2] = [start.side_to_move(), !start.side_to_move()];
            games.extend(sides.into_iter().enumerate().map(|(first_ply, learner)| Trajectory {
                start: start.clone(),
                moves: moves.clone(),
                opening_plies: 0,
                learner,
                outcome: game.outcome(),
                values: values.iter().skip(first_ply).step_by(2).copied().collect(),
                log_probabilities: None,
            }));
        }
        Ok(GameBatch { games, curves: Vec::new() })
    }
}

impl Iterator for Replay {
    type Item = Result<GameBatch<Trajectory>, TrainError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.batch().map_err(|cause| TrainError::Source(cause.into())))
    }
}

/// The mover's win minus loss before each move.
fn values(session: &mut Session, start: &Board, moves: &[Move]) -> Result<Vec<f32>, ModelError> {
    let (mut sequence, mut values) = (session.begin(start)?, Vec::with_capacity(moves.len()));
    for first in (0..moves.len()).step_by(STEP_POSITIONS) {
        // A question needs a move to score, and the one that was played costs least.
        let ask = |ply: usize| session.ask(&mut sequence, &moves[..ply], &moves[ply..=ply]);
        let questions: Vec<_> = (first..moves.len()).take(STEP_POSITIONS).map(ask).collect();
        session.step()?;
        for question in questions {
            let chances = softmax(&session.answer(question).values.expect("a critic has a value head"));
            values.push((chances[2] - chances[0]) as f32);
        }
    }
    session.end(sequence);
    Ok(values)
}
