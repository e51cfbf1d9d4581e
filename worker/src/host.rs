//! What the worker needs of a device.

use std::sync::Arc;

use herd_arena::{Evaluator, EvaluatorError};
use herd_checkpoint::Precision;

/// A device that can run models.
pub trait ModelHost: Send + Sync {
    fn describe(&self) -> String;
    /// How many games of one job a thread steps at once.
    fn batch_games(&self) -> usize;
    /// Whether it steps a batch by itself, so that a thread can prepare another meanwhile.
    fn is_asynchronous(&self) -> bool;
    /// For all threads together.
    fn cache_bytes(&self) -> usize;
    /// Fails once this process can no longer use the device.
    fn check_alive(&self) -> Result<(), String>;
    /// In exactly this precision, if one is given.
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, String>;
}

pub trait LoadedModel: Send + Sync {
    /// The most cache that a game takes on its way to this many plies.
    fn bytes_per_sequence(&self, plies: usize) -> usize;
    /// The cache that a fork adds by going on for a ply.
    fn bytes_per_fork(&self) -> usize;
    fn precision(&self) -> Precision;
    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError>;
}
