//! Training on a cluster: [`SupervisedRun`], [`PpoRun`], [`AlphaZeroRun`], and the [`LoopRun`] that rates what they
//! publish.
//!
//! Each trains as a [`ClaimedRun`], the only writer of its model's name. Notes and progress go to the cluster's
//! [`herd_client::Caller`], which can also stop a run.

mod alphazero;
mod claimed;
mod data;
mod error;
mod jobs;
mod loops;
mod outbox;
mod playing;
mod ppo;
mod settings;
mod supervised;
#[cfg(test)]
mod test_cluster;
mod unpublished;

pub use alphazero::AlphaZeroRun;
pub use claimed::{ClaimedRun, Trained};
pub use error::RunError;
use error::{Result, Within};
pub use loops::{LoopFile, LoopRun};
pub use playing::USUAL_KEEP;
pub use ppo::{PpoResult, PpoRun, describe_scores};
pub use settings::RunSettings;
pub use supervised::{DryRun, SupervisedRun, describe_score};
