//! A model that is ready to play, and Herd's own decoder as one.

use herd_checkpoint::Precision;
use herd_model::{Model, ModelError, Question, Sequence, Session};
use herd_rules::{Board, Referee};

use crate::{Chances, Evaluation, Evaluator, EvaluatorError, SequenceId};

/// Weights that all threads share. Each thread makes an [`Evaluator`] of its own.
pub trait LoadedModel: Send + Sync {
    /// The most cache that a game takes on its way to this many plies.
    fn bytes_per_sequence(&self, plies: usize) -> usize;
    /// The cache that a fork adds by going on for a ply.
    fn bytes_per_fork(&self) -> usize;
    fn precision(&self) -> Precision;
    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError>;
}

fn evaluator_error(cause: ModelError) -> EvaluatorError {
    match cause {
        ModelError::OutOfMemory => EvaluatorError::OutOfMemory(cause.to_string()),
        _ => EvaluatorError::Failed(cause.to_string()),
    }
}

impl LoadedModel for Model {
    fn bytes_per_sequence(&self, plies: usize) -> usize {
        Model::bytes_per_sequence(self, plies)
    }

    fn bytes_per_fork(&self) -> usize {
        Model::bytes_per_fork(self)
    }

    fn precision(&self) -> Precision {
        Model::precision(self)
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError> {
        let session = self.session().map_err(evaluator_error)?;
        Ok(Box::new(SessionEvaluator { session, slots: Vec::new(), free_slots: Vec::new() }))
    }
}

struct SessionEvaluator {
    session: Session,
    slots: Vec<Option<(Sequence, Option<Question>)>>,
    free_slots: Vec<usize>,
}

impl SessionEvaluator {
    fn keep(&mut self, sequence: Sequence) -> SequenceId {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some((sequence, None));
        SequenceId(slot)
    }
}

impl Evaluator for SessionEvaluator {
    fn begin(&mut self, start: &Board, depth: usize) -> Result<SequenceId, EvaluatorError> {
        let sequence = self.session.begin_for_search(start, depth).map_err(evaluator_error)?;
        Ok(self.keep(sequence))
    }

    fn fork(&mut self, SequenceId(slot): SequenceId) -> SequenceId {
        let (original, _) = self.slots[slot].as_ref().expect("the sequence has not ended");
        let fork = self.session.fork(original);
        self.keep(fork)
    }

    fn end(&mut self, SequenceId(slot): SequenceId) {
        if let Some((sequence, _)) = self.slots[slot].take() {
            self.session.end(sequence);
            self.free_slots.push(slot);
        }
    }

    fn ask(&mut self, SequenceId(slot): SequenceId, game: &Referee) {
        let (sequence, question) = self.slots[slot].as_mut().expect("the sequence has not ended");
        *question = Some(self.session.ask(sequence, game.moves(), game.legal_moves()));
    }

    fn submit(&mut self) {
        self.session.submit();
    }

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        self.session.collect().map_err(evaluator_error)
    }

    fn evaluation(&self, SequenceId(slot): SequenceId) -> Evaluation<'_> {
        let question = self.slots[slot].as_ref().and_then(|&(_, question)| question);
        let answer = self.session.answer(question.expect("the sequence was asked about"));
        Evaluation { logits: answer.logits, chances: answer.values.map(Chances::from_logits) }
    }
}
