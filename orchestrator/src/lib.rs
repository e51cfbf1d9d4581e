//! Hands out games, counts results and keeps the model registry. It alone touches Redis and the object
//! store, and keeps no state of its own, so any replica can answer any call.

mod commits;
mod database;
mod error;
mod http;
mod jobs;
mod leases;
mod placement;
mod registry;
mod results;
mod service;
mod store;
mod verify;

use std::sync::Arc;

pub use error::Error;
pub use http::serve_http;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{commits::SequentialTests, database::Database, store::Store};

#[derive(Clone)]
pub struct Orchestrator {
    database: Database,
    store: Store,
    tests: Arc<SequentialTests>,
    shutdown: CancellationToken,
}

impl Orchestrator {
    /// `store` is a folder or a `file://` URL. Everything stops when `shutdown` is cancelled.
    pub async fn connect(
        redis: &str,
        store: &str,
        shutdown: CancellationToken,
    ) -> Result<Orchestrator, Error> {
        let store = Store::open(store)?;
        let database = Database::connect(redis, shutdown.clone()).await?;
        Ok(Orchestrator { database, store, tests: Arc::default(), shutdown })
    }

    /// Answers gRPC calls that carry `token`, until shut down.
    pub async fn serve(self, listener: TcpListener, token: &str) -> Result<(), Error> {
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(self.clone().keep_house()));
        service::serve(self, listener, token).await
    }
}
