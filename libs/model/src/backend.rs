//! What a device supplies so that models can run on it. Sessions, sequences and the cache's pages are the same
//! over every backend.

use herd_checkpoint::{Checkpoint, Precision};

use crate::{Batch, ModelError};

/// A place where models run. [`Device`](crate::Device) is the one for CPUs and CUDA.
pub trait Backend {
    /// It fails if it cannot compute in this precision.
    fn load(&self, checkpoint: &Checkpoint, precision: Precision) -> Result<Box<dyn Loaded>, ModelError>;
}

/// A model's weights on a device, shared by its sessions.
pub trait Loaded: Send + Sync {
    /// What keys and values are kept in.
    fn cache_precision(&self) -> Precision;
    fn stepper(&self) -> Result<Box<dyn Stepper>, ModelError>;
}

/// One session's KV cache, and the means to run its steps. Each `submit` is followed by one `collect`.
pub trait Stepper: Send {
    /// Returns at once. A device that works by itself starts on the step.
    fn submit(&mut self, step: Step);
    /// Returns the step with its results. After an error, the cache is spoilt.
    fn collect(&mut self) -> Result<Step, ModelError>;
    /// Lends the head, on a device where scoring one position's moves by themselves is cheap.
    fn head(&mut self) -> Option<&mut dyn Head> {
        None
    }
}

/// A model's last layer, apart from the steps, so that moves are scored only if they turn out to be needed.
pub trait Head {
    /// What the head read at this wanted token of the step that was collected last.
    fn input(&self, wanted: usize) -> Vec<f32>;
    /// Scores the choices of a batch that has one wanted token, exactly as that token's step would have.
    fn score(&mut self, input: &[f32], batch: &Batch, logits: &mut [f32]);
}

/// A batch, and room for its results.
#[derive(Default)]
pub struct Step {
    /// It has at least one wanted token.
    pub batch: Batch,
    /// One for each of the batch's choices.
    pub logits: Vec<f32>,
    /// If they are wanted: a row for each wanted token, which begins with the head's outputs.
    pub outputs: Option<Vec<f32>>,
}
