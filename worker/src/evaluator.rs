//! What the worker needs of a model, so that it also builds without LibTorch.

use std::sync::Arc;

use herd_checkpoint::Precision;
use herd_rules::{Board, Referee};

/// A device that can run models.
pub trait ModelHost: Send + Sync {
    fn describe(&self) -> String;
    /// How many games of one job a thread steps at once.
    fn batch_games(&self) -> usize;
    /// For all threads together.
    fn cache_bytes(&self) -> usize;
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, String>;
}

pub trait LoadedModel: Send + Sync {
    /// The most cache that one sequence can take.
    fn bytes_per_sequence(&self) -> usize;
    fn precision(&self) -> Precision;
    fn evaluator(&self) -> Result<Box<dyn Evaluator>, String>;
}

#[derive(Clone, Copy)]
pub struct SequenceId(pub usize);

/// One thread's batch on one model.
pub trait Evaluator {
    fn begin(&mut self, start: &Board) -> Result<SequenceId, String>;
    fn end(&mut self, sequence: SequenceId);
    fn ask(&mut self, sequence: SequenceId, game: &Referee);
    /// Answers all that has been asked.
    fn step(&mut self) -> Result<(), String>;
    /// Of the legal moves last asked about. They hold until anything else is asked.
    fn logits(&self, sequence: SequenceId) -> &[f32];
}
