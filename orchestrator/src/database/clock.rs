use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

/// The time that leases, claims and grace periods go by. By default it is Redis's, which all replicas share.
#[derive(Clone, Default)]
pub struct Clock {
    manual_ms: Option<Arc<AtomicU64>>,
}

impl Clock {
    /// A clock for tests, which moves only when something sleeps on it.
    pub fn manual(since_epoch: Duration) -> Clock {
        Clock { manual_ms: Some(Arc::new(AtomicU64::new(since_epoch.as_millis() as u64))) }
    }

    /// A manual clock jumps ahead, and returns at once.
    pub async fn sleep(&self, time: Duration) {
        match &self.manual_ms {
            Some(now) => _ = now.fetch_add(time.as_millis() as u64, Ordering::SeqCst),
            None => tokio::time::sleep(time).await,
        }
    }

    /// As `now_ms` in `common.lua` reads it.
    pub(super) fn argument(&self) -> String {
        self.manual_ms.as_ref().map(|now| now.load(Ordering::SeqCst).to_string()).unwrap_or_default()
    }
}
