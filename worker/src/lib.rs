//! Takes leases from the orchestrator, plays their games, and commits the results.
//!
//! One task, the coordinator, tracks the jobs and talks to the orchestrator. A game thread for each core takes games
//! from the queues that they share, and plays them in a [`herd_arena::GameLoop`]. Single moves are answered apart
//! from all that.

mod coordinator;
mod cores;
mod error;
mod game_thread;
mod host;
mod inference;
mod job_state;
mod link;
mod model_cache;
mod move_service;
mod plan;
mod queues;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use error::{LoadError, WorkerError};
pub use herd_arena::LoadedModel;
use herd_arena::engine::EngineConfig;
use herd_proto::Client;
pub use host::{ModelHost, ModelLoader, OwnFamilies};
pub use inference::DeviceHost;
use tokio_util::sync::CancellationToken;

pub struct Settings {
    pub threads: usize,
    pub models: Arc<dyn ModelHost>,
    pub own_families: OwnFamilies,
    /// How many different models its jobs may have loaded. A job that would go past that is left to wait.
    pub most_models: usize,
    pub engines: EngineConfig,
    /// How many games with an engine may be in flight.
    pub engine_pool: usize,
}

/// Works until `shutdown`, then commits what has finished and hands back the rest. It waits for an
/// orchestrator that is away, however long that takes.
pub async fn run(
    client: &Client,
    settings: Settings,
    shutdown: CancellationToken,
) -> Result<(), WorkerError> {
    coordinator::Coordinator::start(Arc::new(client.with_patience(Duration::MAX)), settings)?
        .run(shutdown)
        .await
}
