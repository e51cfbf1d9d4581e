//! The connections of a process, and the thread that drives them.

use std::{env, process, sync::Mutex, time::Duration};

use tokio::runtime::{self, Runtime};

use crate::RemoteError;

const USUAL_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Network {
    runtime: Runtime,
    /// It keeps a token through redirects on one server, and drops it at the first that leaves.
    pub client: reqwest::Client,
    /// How long a server may send nothing.
    pub timeout: Duration,
    process: u32,
}

impl Network {
    pub fn shared() -> Result<&'static Network, RemoteError> {
        static SHARED: Mutex<Option<&'static Network>> = Mutex::new(None);
        let mut shared = SHARED.lock().expect("nothing panics under it");
        // A forked process, such as a Python loader's worker, has none of its parent's threads.
        match shared.filter(|network| network.process == process::id()) {
            Some(network) => Ok(network),
            None => Ok(*shared.insert(Box::leak(Box::new(Network::new()?)))),
        }
    }

    fn new() -> Result<Network, RemoteError> {
        let timeout = match env::var("HERD_DOWNLOAD_TIMEOUT") {
            Ok(text) => text
                .trim()
                .parse()
                .ok()
                .filter(|seconds| (0.1..=3600.0).contains(seconds))
                .map(Duration::from_secs_f64)
                .ok_or(RemoteError::Refused("HERD_DOWNLOAD_TIMEOUT is from 0.1 to 3600 seconds".into()))?,
            Err(_) => USUAL_TIMEOUT,
        };
        let client = reqwest::Client::builder()
            .user_agent(concat!("herd/", env!("CARGO_PKG_VERSION")))
            // Over HTTP/2, one download that waits for its reader would hold up the others on its connection.
            .http1_only()
            .referer(false)
            .connect_timeout(timeout)
            .build()?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Network { runtime, client, timeout, process: process::id() })
    }

    /// Unlike Tokio's own, this may be called from a task of another runtime.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _entered = self.runtime.enter();
        futures::executor::block_on(tokio::task::unconstrained(work))
    }

    pub async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Result<T, RemoteError> {
        tokio::time::timeout(self.timeout, work).await.map_err(|_| RemoteError::Stalled(self.timeout))
    }
}
