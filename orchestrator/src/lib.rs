//! The server that alone touches Redis and the object store. It keeps no state of its own, so any replica can
//! answer any call.
//!
//! Each part uses only those above it.
//!
//! | Part | Its job |
//! |---|---|
//! | [`Blobs`] | Checkpoints, books and training states, stored by hash |
//! | [`Registry`] | Model names, with their checkpoints, tags, writers and curves |
//! | [`Scheduler`] | Jobs, workers, leases and results |
//! | [`Loops`] | Rating each new checkpoint of a name, and moving `best` |
//! | [`Storage`] | What holds the space, and what may be deleted |
//! | `service` | gRPC: wire types in, domain types out |

mod blobs;
mod database;
mod error;
mod housekeeping;
mod loops;
mod registry;
mod scheduler;
mod service;
mod storage;

pub use blobs::Blobs;
pub use database::Clock;
use database::Database;
pub use error::Error;
pub use loops::Loops;
pub use registry::Registry;
pub use scheduler::Scheduler;
pub use service::{Listener, Tls, Tokens};
pub use storage::Storage;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Orchestrator {
    pub blobs: Blobs,
    pub registry: Registry,
    pub scheduler: Scheduler,
    pub loops: Loops,
    pub storage: Storage,
    database: Database,
    shutdown: CancellationToken,
}

impl Orchestrator {
    /// `store` is a folder, or a `file://`, `s3://` or `gs://` URL. Everything stops when `shutdown` is cancelled.
    pub async fn connect(
        redis: &str,
        store: &str,
        clock: Clock,
        shutdown: CancellationToken,
    ) -> Result<Orchestrator, Error> {
        let store = blobs::Store::open(store)?;
        let database = Database::open(redis, clock, shutdown.clone()).await?;
        store.owner(&database.id().await?).await?;
        let blobs = Blobs::new(database.clone(), store);
        let registry = Registry::new(database.clone(), blobs.clone());
        let scheduler = Scheduler::new(database.clone(), blobs.clone(), registry.clone());
        let loops = Loops::new(database.clone(), blobs.clone(), registry.clone(), scheduler.clone());
        let storage =
            Storage::new(database.clone(), blobs.clone(), registry.clone(), scheduler.clone(), loops.clone());
        Ok(Orchestrator { blobs, registry, scheduler, loops, storage, database, shutdown })
    }

    /// An embedded cluster's Redis has no replica, and is backed up only while it is stopped.
    pub fn with_private_redis(mut self) -> Orchestrator {
        self.registry.redis_has_copies = false;
        self
    }

    /// Answers gRPC calls until shut down.
    pub async fn serve(self, listeners: Vec<Listener>, tokens: Tokens) -> Result<(), Error> {
        let (health, routes) = service::routes(self.clone(), tokens);
        tokio::spawn(
            self.shutdown.clone().run_until_cancelled_owned(housekeeping::run(self.clone(), health)),
        );
        let serving =
            listeners.into_iter().map(|listener| listener.serve_grpc(routes.clone(), &self.shutdown));
        futures::future::try_join_all(serving).await.map(drop)
    }

    /// Whether Redis answers, and takes writes.
    pub async fn is_healthy(&self) -> bool {
        self.database.takes_writes().await
    }

    /// Takes each loop a step further, and prunes those that have ended a round. One's failure holds up no other.
    pub async fn advance_loops(&self) -> Result<(), Error> {
        let advance = |name: String| async move {
            match self.loops.advance(&name).await? {
                Some(settings) => self.storage.prune(&name, settings.keep_checkpoints, false).await,
                None => Ok(()),
            }
        };
        futures::future::join_all(self.loops.active().await?.into_iter().map(advance))
            .await
            .into_iter()
            .collect()
    }

    /// An embedded cluster calls this as it starts, because the commands that it knew are gone.
    pub async fn pause_everything(&self) -> Result<(), Error> {
        for name in self.loops.active().await? {
            self.loops.end(&name).await?;
        }
        self.scheduler.pause_all().await
    }
}
