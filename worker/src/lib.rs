//! Takes leases from the orchestrator, plays their games, and commits the results.
//!
//! One task, the coordinator, keeps the books and talks to the orchestrator. A thread for each core, a lane,
//! takes games from the floor that they share and steps those that wait for a model as one batch. Searches
//! and engines think beside the lanes and hand their games back.

mod coordinator;
mod evaluator;
mod floor;
mod game;
#[cfg(feature = "models")]
mod inference;
mod lane;
mod ledger;
mod library;
mod link;
mod plan;
mod thinking;

use std::sync::Arc;

pub use evaluator::ModelHost;
use herd_players::engine::EngineConfig;
use herd_proto::{Client, ClientError};
#[cfg(feature = "models")]
pub use inference::DeviceHost;
use tokio_util::sync::CancellationToken;

pub struct Settings {
    pub threads: usize,
    /// With none, it takes no job that has a model.
    pub models: Option<Arc<dyn ModelHost>>,
    pub engines: EngineConfig,
    /// How many games with an engine may be in flight.
    pub engine_pool: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Cluster(#[from] ClientError),
    #[error("a thread could not start, or has died: {0}")]
    Thread(String),
}

/// Works until `shutdown`, then commits what has finished and hands back the rest. It waits for an
/// orchestrator that is away, however long that takes.
pub async fn run(
    client: &Client,
    settings: Settings,
    shutdown: CancellationToken,
) -> Result<(), WorkerError> {
    coordinator::Coordinator::start(client, settings)?.run(shutdown).await
}
