//! What a player needs of a model.

use herd_rules::{Board, Move, Referee};

/// One game, or one line of a search, as an [`Evaluator`] has seen it so far.
#[derive(Clone, Copy, Debug)]
pub struct SequenceId(pub usize);

#[derive(Clone, Debug, thiserror::Error)]
pub enum EvaluatorError {
    /// A smaller batch might fit.
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0}")]
    Failed(String),
    #[error("the model's owner is stopping")]
    Interrupted,
}

/// One thread's batch on one model. After a step has failed, all that it is good for is ending sequences.
pub trait Evaluator {
    /// `depth` is how many plies beyond this game its forks will go.
    fn begin(&mut self, start: &Board, depth: usize) -> Result<SequenceId, EvaluatorError>;
    /// A copy that shares the original's cache. The original must not be waiting for an answer.
    fn fork(&mut self, sequence: SequenceId) -> SequenceId;
    fn end(&mut self, sequence: SequenceId);
    /// The game must go on from where the sequence was last asked about, and have a legal move.
    fn ask(&mut self, sequence: SequenceId, game: &Referee);
    /// As [`Evaluator::ask`], but the answer may have no logits, and leave them to [`Evaluator::deferred_logits`].
    /// About half of a search's positions are visited only once, and their logits are never needed.
    fn ask_value(&mut self, sequence: SequenceId, game: &Referee) {
        self.ask(sequence, game);
    }
    /// The logits that the sequence's last answer left out, given once and with no step.
    fn deferred_logits(&mut self, _sequence: SequenceId, _legal: &[Move]) -> Option<&[f32]> {
        None
    }
    /// The cache that a fork adds by going on for a ply.
    fn bytes_per_fork(&self) -> usize {
        0
    }
    /// The share of each value in a search that is a count of material, unless a player is told otherwise.
    fn material_share(&self) -> f32 {
        crate::MATERIAL_SHARE
    }
    /// Has the next step find [`Evaluator::top_is_legal`], which takes the model's whole output.
    fn inspect_next_step(&mut self) {}
    /// Whether the likeliest of all moves is legal. `None` for a model that scores only the legal ones.
    fn top_is_legal(&self, _sequence: SequenceId) -> Option<bool> {
        None
    }
    /// Starts on all that has been asked, which may be nothing, and returns at once.
    /// Later questions go into the step after.
    fn submit(&mut self);
    /// Waits for the answers to what has been submitted.
    fn collect(&mut self) -> Result<(), EvaluatorError>;
    /// Answers all that has been asked.
    fn step(&mut self) -> Result<(), EvaluatorError> {
        self.submit();
        self.collect()
    }
    /// It holds until the next step is submitted.
    fn evaluation(&self, sequence: SequenceId) -> Evaluation<'_>;
}

pub struct Evaluation<'a> {
    /// Of the legal moves, in the referee's order.
    pub logits: &'a [f32],
    /// If the model has a value head.
    pub chances: Option<Chances>,
}

impl Evaluation<'_> {
    /// The logit of a move that must not be played. It is finite, so that the difference of two logits is a number.
    pub const RULED_OUT: f32 = -1e30;
}

/// For the side to move. They add up to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chances {
    pub loss: f32,
    pub draw: f32,
    pub win: f32,
}

impl Chances {
    /// From the logits of a loss, a draw and a win.
    pub fn from_logits(logits: [f32; 3]) -> Chances {
        let mut shares = logits;
        crate::softmax_in_place(&mut shares);
        let [loss, draw, win] = shares;
        Chances { loss, draw, win }
    }

    /// From -1 for a sure loss to 1 for a sure win.
    pub fn value(self) -> f32 {
        self.win - self.loss
    }
}
