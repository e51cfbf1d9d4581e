//! A Python callable as a model that the game loop can step.

use herd_arena::{Evaluation, Evaluator, EvaluatorError, LoadedModel, SequenceId};
use herd_checkpoint::Precision;
use herd_encoding::arrays::Arrays;
use herd_rules::{Board, Game, Referee};
use tempfile::TempPath;

use crate::interpreter::{Callable, Interpreter, Pending, Reply};

/// One worker's jobs may be of both games, and a batch is of one.
const GAMES: [Game; 2] = [Game::Xiangqi, Game::Chess];

pub struct PolicyModel {
    pub interpreter: Interpreter,
    pub policy: Callable,
    pub full_batch: usize,
    /// The file that it was loaded from, which the policy may go on reading.
    pub _weights: Option<TempPath>,
}

impl LoadedModel for PolicyModel {
    fn bytes_per_sequence(&self, _plies: usize) -> usize {
        0
    }

    fn bytes_per_fork(&self) -> usize {
        0
    }

    fn precision(&self) -> Precision {
        Precision::F32
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError> {
        Ok(Box::new(PolicyEvaluator {
            interpreter: self.interpreter.clone(),
            policy: self.policy.clone(),
            full_batch: self.full_batch,
            places: Vec::new(),
            free: Vec::new(),
            asked: GAMES.map(Arrays::new),
            submitted: [None, None],
            replies: [None, None],
        }))
    }
}

/// A policy sees each position whole, so a sequence is only the place of its last question.
struct PolicyEvaluator {
    interpreter: Interpreter,
    policy: Callable,
    full_batch: usize,
    places: Vec<Place>,
    free: Vec<SequenceId>,
    asked: [Arrays; GAMES.len()],
    submitted: [Option<Pending<Reply>>; GAMES.len()],
    replies: [Option<Reply>; GAMES.len()],
}

#[derive(Clone, Copy, Default)]
struct Place {
    game: Game,
    row: usize,
}

impl PolicyEvaluator {
    fn new_sequence(&mut self) -> SequenceId {
        self.free.pop().unwrap_or_else(|| {
            self.places.push(Place::default());
            SequenceId(self.places.len() - 1)
        })
    }
}

impl Evaluator for PolicyEvaluator {
    fn begin(&mut self, _start: &Board, _depth: usize) -> Result<SequenceId, EvaluatorError> {
        Ok(self.new_sequence())
    }

    fn fork(&mut self, _sequence: SequenceId) -> SequenceId {
        self.new_sequence()
    }

    fn end(&mut self, sequence: SequenceId) {
        self.free.push(sequence);
    }

    fn ask(&mut self, SequenceId(sequence): SequenceId, referee: &Referee) {
        let game = referee.board().game();
        let asked = &mut self.asked[game as usize];
        self.places[sequence] = Place { game, row: asked.len() };
        asked.push(referee.board(), referee.legal_moves(), referee.moves());
    }

    fn submit(&mut self) {
        for (asked, submitted) in self.asked.iter_mut().zip(&mut self.submitted) {
            if !asked.is_empty() {
                *submitted = Some(self.interpreter.evaluate(&self.policy, asked.take(), self.full_batch));
            }
        }
    }

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        for (submitted, reply) in self.submitted.iter_mut().zip(&mut self.replies) {
            *reply = submitted.take().map(Pending::wait).transpose()?;
        }
        Ok(())
    }

    fn evaluation(&self, SequenceId(sequence): SequenceId) -> Evaluation<'_> {
        let Place { game, row } = self.places[sequence];
        self.replies[game as usize].as_ref().expect("the sequence was asked about").evaluation(row)
    }
}
