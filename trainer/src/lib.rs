//! Training: one loop, optimiser and set of replicas for every way of learning.
//!
//! A [`Source`] hands out batches, cut into [`MicroBatch`]s. Each replica of the model turns its micro-batches into a
//! loss by an [`Objective`], the gradients are summed over the devices, and each device steps its own copy
//! of the weights. A [`Run`] drives that, and gives out checkpoints, samples and its resumable [`State`].
//! Supervised training is the source [`GameBatches`], over a memory-mapped [`Corpus`], with [`Imitation`].
//!
//! [`runs`] puts this to work on a cluster: it claims a name, publishes, resumes, and has games played.

mod all_reduce;
pub mod alphazero;
mod autograd;
mod corpus;
mod data_parallel;
mod decoder;
mod device;
mod flat;
mod meter;
mod muon;
mod nccl;
mod network;
mod optimiser;
mod played;
pub mod ppo;
mod rank;
mod recipe;
mod replica;
mod run;
pub mod runs;
mod schedule;
mod sequence_builder;
mod settings;
mod shim;
mod source;
mod state;
mod supervised;
mod tensorboard;
mod threads;
mod training_loop;
mod values;

use std::path::PathBuf;

pub use corpus::{Cache, Corpus, CorpusStats};
pub use decoder::{Decoder, Logits};
pub use device::open_device;
pub use network::Network;
pub use played::{Batches, Collate, GameBatch, PlayedGames, Publishing};
pub use recipe::{Decay, OptimiserKind, Recipe};
pub use run::{Budget, Controls, Ending, Event, Progress, Run, Sample, Score, Snapshot, Summary};
pub use sequence_builder::{GameView, Ply, SequenceBuilder, Window};
pub use settings::{Changes, with_suggestion};
pub use source::{BatchRequest, Capacity, HeldOut, Losses, MicroBatch, Next, Objective, Source};
pub use state::State;
pub use supervised::{GameBatches, Imitation};
pub use tensorboard::TensorBoard;

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error(transparent)]
    Config(#[from] herd_checkpoint::ConfigError),
    #[error("{0}")]
    Recipe(String),
    #[error(transparent)]
    Read(#[from] herd_records::ReadError),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("the files hold both xiangqi and chess: choose with --game")]
    BothGames,
    #[error("none of the games has a move to learn from")]
    NoGames,
    #[error("the games are not those that the run has trained on: --accept-changed-data goes on with these")]
    ChangedData,
    #[error("the run's saved state cannot be used: {0}")]
    State(String),
    /// A source of batches failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    #[error(
        "the loss is not finite at step {0}, and nothing from there on was published: lower learning_rate"
    )]
    Diverged(u64),
    #[error("{0} is out of memory: free some, lower micro_batch_tokens, or choose a smaller preset")]
    OutOfMemory(herd_model::Device),
    #[error("LibTorch cannot train on {device}: {cause}; or give --devices cpu")]
    UnusableGpu { device: herd_model::Device, cause: String },
    #[error("a GPU, or a link between GPUs, has not answered for {} seconds: --resume goes on from the last saved state", .0.as_secs())]
    Hung(std::time::Duration),
    #[error("training failed on {0}: {1}")]
    Device(herd_model::Device, String),
}

impl TrainError {
    fn at(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> TrainError {
        move |cause| TrainError::Io { path: path.into(), cause }
    }
}

/// A seed of its own for each list of numbers.
pub(crate) fn seed_from(numbers: &[u64]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(numbers))
}
