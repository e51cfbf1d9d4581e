//! What the worker needs of a device.

use std::{collections::BTreeMap, sync::Arc};

use herd_arena::LoadedModel;
use herd_checkpoint::Precision;
use herd_model::ModelError;
use tokio_util::sync::CancellationToken;

use crate::LoadError;

/// Turns a stored checkpoint into a model, whose evaluators the game loops then step.
pub trait ModelLoader: Send + Sync {
    /// In exactly this precision, if one is given.
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, LoadError>;
}

/// The families that a worker's owner adds to Herd's. Their evaluators must step a batch by themselves.
#[derive(Clone, Default)]
pub struct OwnFamilies {
    /// By family.
    pub loaders: BTreeMap<String, Arc<dyn ModelLoader>>,
    /// Whether the worker takes only jobs that need one of them.
    pub only: bool,
    /// It is cancelled once the orchestrator has heard of them.
    pub offered: CancellationToken,
}

/// A device that can run Herd's own models.
pub trait ModelHost: ModelLoader {
    fn describe(&self) -> String;
    /// How many games of one job a thread steps at once.
    fn batch_games(&self) -> usize;
    /// Whether it steps a batch by itself, so that a thread can prepare another meanwhile.
    fn is_asynchronous(&self) -> bool;
    /// For all threads together.
    fn cache_bytes(&self) -> usize;
    /// Fails once this process can no longer use the device.
    fn check_alive(&self) -> Result<(), ModelError>;
}
