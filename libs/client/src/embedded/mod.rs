//! The embedded cluster: a host with a private Redis, an orchestrator and a worker, shared by all programs that
//! use one home folder. File locks keep the books, because the system drops them when a process dies.

mod attachment;
mod error;
mod host;
mod redis;
mod redis_log;
pub mod room;
mod startup;
mod supervisor;

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    net::SocketAddr,
    path::{Path, PathBuf},
};

pub use attachment::Attachment;
pub use error::EmbeddedError;
pub use host::{HostSettings, host};
pub use redis::{check_data, redis_program};
use serde::{Deserialize, Serialize};

use crate::{Caller, Error, Result, WorkerSettings};

/// Where the host runs, if this program is the one to start it.
#[derive(Clone, Default)]
pub enum Hosting {
    /// On threads of this process. If that ends first, another of the cluster's users starts it again.
    #[default]
    InProcess,
    /// In a process of its own, which may outlive this one. The path is that of a `herd`.
    Program(PathBuf),
}

/// Where the host listens, on loopback. By default it takes free ports.
#[derive(Clone, Copy, Default)]
pub struct Addresses {
    /// For gRPC.
    pub listen: Option<SocketAddr>,
    /// For the dashboard and metrics.
    pub http: Option<SocketAddr>,
}

/// How to reach a running host, and its worker's settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: String,
    pub dashboard: String,
    pub token: String,
    worker: WorkerSettings,
}

#[derive(Clone, Copy, Debug)]
enum Lock {
    /// Held by whoever is joining, leaving, or shutting the cluster down.
    Door,
    /// Shared by the commands that use the cluster.
    Clients,
    /// Held by the host for its life.
    Host,
    /// Held by Redis for its life.
    Redis,
    /// Shared by each `herd up`.
    Up,
}

#[derive(Clone)]
struct RunFolder {
    home: PathBuf,
    path: PathBuf,
}

impl RunFolder {
    fn of(home: &Path) -> Result<RunFolder> {
        let path = home.join("run");
        fs::create_dir_all(&path).map_err(Error::at(&path))?;
        Ok(RunFolder { home: home.into(), path })
    }

    fn endpoint(&self) -> PathBuf {
        self.path.join("endpoint.json")
    }

    /// A host that has died leaves its own behind.
    fn read_endpoint(&self) -> Result<Option<Endpoint>> {
        match fs::read(self.endpoint()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(serde_json::from_slice(&read.map_err(Error::at(&self.endpoint()))?)?)),
        }
    }

    fn log(&self) -> PathBuf {
        self.path.join("cluster.log")
    }

    fn reserve(&self) -> Result<room::Reserve<'_>> {
        self.open("reserve", |file| Ok(room::Reserve { home: &self.home, file }))
    }

    /// Waits for the last host's Redis to be gone.
    fn trim_log(&self, caller: &Caller) -> Result<()> {
        let _redis = self.hold(Lock::Redis)?;
        redis_log::trim_zeros(&self.home, caller)
    }

    fn with<T>(&self, lock: Lock, take: impl FnOnce(File) -> std::io::Result<T>) -> Result<T> {
        self.open(&format!("{lock:?}.lock").to_lowercase(), take)
    }

    fn open<T>(&self, name: &str, take: impl FnOnce(File) -> std::io::Result<T>) -> Result<T> {
        let path = self.path.join(name);
        File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(&path)
            .and_then(take)
            .map_err(Error::at(&path))
    }

    fn hold(&self, lock: Lock) -> Result<File> {
        self.with(lock, |file| file.lock().map(|()| file))
    }

    fn share(&self, lock: Lock) -> Result<File> {
        self.with(lock, |file| file.lock_shared().map(|()| file))
    }

    /// `None` if anyone else has it.
    fn try_hold(&self, lock: Lock) -> Result<Option<File>> {
        self.with(lock, |file| match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        })
    }

    fn is_held(&self, lock: Lock) -> Result<bool> {
        Ok(self.try_hold(lock)?.is_none())
    }
}
