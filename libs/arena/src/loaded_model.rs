//! A model that is ready to play, and Herd's own decoder as one.

use std::collections::VecDeque;

use herd_checkpoint::Precision;
use herd_model::{Model, ModelError, Question, Sequence, Session};
use herd_rules::{Board, Move, Referee};

use crate::{Chances, Evaluation, Evaluator, EvaluatorError, SequenceId, search::material_share_of};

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
        Ok(Box::new(SessionEvaluator::new(self)?))
    }
}

struct Slot {
    sequence: Sequence,
    question: Option<Question>,
    /// If it was asked for its value alone, the number of the step that answers it.
    deferred_in: Option<u64>,
    /// That step's logits, from a device that cannot score later. They are held back, and lost with the sequence,
    /// so that a search is the same on every device.
    held_logits: Option<Vec<f32>>,
}

pub(crate) struct SessionEvaluator {
    session: Session,
    bytes_per_fork: usize,
    material_share: f32,
    slots: Vec<Option<Slot>>,
    free_slots: Vec<usize>,
    /// How many steps have been submitted.
    steps: u64,
    /// The slots that were asked for their value alone, with the step, in order. Some may have ended since.
    deferred: VecDeque<(usize, u64)>,
}

impl SessionEvaluator {
    pub fn new(model: &Model) -> Result<SessionEvaluator, EvaluatorError> {
        Ok(SessionEvaluator {
            session: model.session().map_err(evaluator_error)?,
            bytes_per_fork: model.bytes_per_fork(),
            material_share: material_share_of(model.config()),
            slots: Vec::new(),
            free_slots: Vec::new(),
            steps: 0,
            deferred: VecDeque::new(),
        })
    }

    fn keep(&mut self, sequence: Sequence) -> SequenceId {
        let index = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[index] = Some(Slot { sequence, question: None, deferred_in: None, held_logits: None });
        SequenceId(index)
    }

    fn ask_about(&mut self, index: usize, moves: &[Move], legal: &[Move], defers: bool) {
        let slot = self.slots[index].as_mut().expect("the sequence has not ended");
        slot.question = Some(self.session.ask(&mut slot.sequence, moves, legal));
        slot.deferred_in = defers.then_some(self.steps + 1);
        slot.held_logits = None;
        self.deferred.extend(slot.deferred_in.map(|step| (index, step)));
    }
}

impl Evaluator for SessionEvaluator {
    fn begin(&mut self, start: &Board, depth: usize) -> Result<SequenceId, EvaluatorError> {
        let sequence = self.session.begin_for_search(start, depth).map_err(evaluator_error)?;
        Ok(self.keep(sequence))
    }

    fn fork(&mut self, SequenceId(index): SequenceId) -> SequenceId {
        let original = self.slots[index].as_ref().expect("the sequence has not ended");
        let fork = self.session.fork(&original.sequence);
        self.keep(fork)
    }

    fn end(&mut self, SequenceId(index): SequenceId) {
        if let Some(slot) = self.slots[index].take() {
            self.session.end(slot.sequence);
            self.free_slots.push(index);
        }
    }

    fn ask(&mut self, SequenceId(index): SequenceId, game: &Referee) {
        self.ask_about(index, game.moves(), game.legal_moves(), false);
    }

    fn ask_value(&mut self, SequenceId(index): SequenceId, game: &Referee) {
        let legal = if self.session.can_score_later() { &[] } else { game.legal_moves() };
        self.ask_about(index, game.moves(), legal, true);
    }

    fn deferred_logits(&mut self, SequenceId(index): SequenceId, legal: &[Move]) -> Option<&[f32]> {
        let Slot { sequence, held_logits, .. } = self.slots[index].as_mut()?;
        held_logits.as_deref().or_else(|| self.session.score_later(sequence, legal))
    }

    fn bytes_per_fork(&self) -> usize {
        self.bytes_per_fork
    }

    fn material_share(&self) -> f32 {
        self.material_share
    }

    fn inspect_next_step(&mut self) {
        self.session.inspect_next_step();
    }

    fn top_is_legal(&self, SequenceId(index): SequenceId) -> Option<bool> {
        let question = self.slots[index].as_ref()?.question?;
        let has_outputs = !self.session.answer(question).outputs.is_empty();
        has_outputs.then(|| self.session.unfiltered_choice(question).is_some())
    }

    fn submit(&mut self) {
        self.steps += 1;
        self.session.submit();
    }

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        self.session.collect().map_err(evaluator_error)?;
        let answered = self.deferred.partition_point(|&(_, step)| step <= self.steps);
        for (index, step) in self.deferred.drain(..answered) {
            if let Some(Slot { sequence, question: Some(question), deferred_in, held_logits }) =
                &mut self.slots[index]
                && *deferred_in == Some(step)
            {
                match self.session.answer(*question).logits {
                    [] => self.session.keep_for_scoring(sequence, *question),
                    logits => *held_logits = Some(logits.to_vec()),
                }
            }
        }
        Ok(())
    }

    fn evaluation(&self, SequenceId(index): SequenceId) -> Evaluation<'_> {
        let slot = self.slots[index].as_ref().expect("the sequence has not ended");
        let answer = self.session.answer(slot.question.expect("the sequence was asked about"));
        let logits = if slot.deferred_in.is_some() { &[] } else { answer.logits };
        Evaluation { logits, chances: answer.values.map(Chances::from_logits) }
    }
}
