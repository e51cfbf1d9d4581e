//! One browser and one cluster for all the browser tests that run at a time, since each is slow to start.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use herd_client::{Client, Publisher};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    browser_driver::Browser,
    dashboard::untrained,
    harness::{Desk, Farm, Process, TOKEN},
};

pub const NONE: [&str; 0] = [];

/// The cluster has a worker, a xiangqi model `m` at steps 1 and 2, and a match `played` of `m@1` against `random`.
pub struct Shared {
    browser: Mutex<Browser>,
    _worker: Process,
    pub farm: Farm,
}

pub fn sign_in(browser: &Browser, site: &str) {
    browser.open(&format!("{site}/?token={TOKEN}"));
    assert_eq!(browser.evaluate("location.href + document.cookie"), format!("{site}/"));
}

/// Registers untrained xiangqi checkpoints under the name `m`.
pub fn publish_model(farm: &Farm, steps: &[u64]) {
    Runtime::new().unwrap().block_on(async {
        let client = Client::new(&farm.address, TOKEN).unwrap();
        let publisher = Publisher::claim(&client, "m").await.unwrap();
        for &step in steps {
            publisher.publish(&untrained(step), Vec::new()).await.unwrap();
        }
        publisher.release().await;
    });
}

impl Shared {
    /// Its processes end when the last test that holds it does, which they would not in a plain static.
    pub fn get() -> Arc<Shared> {
        static IN_USE: Mutex<Weak<Shared>> = Mutex::new(Weak::new());
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = in_use.upgrade().unwrap_or_else(|| Arc::new(Shared::start()));
        *in_use = Arc::downgrade(&shared);
        shared
    }

    fn start() -> Shared {
        let browser = std::thread::spawn(Browser::start);
        let farm = Farm::new(Desk::new());
        let worker = farm.worker("");
        publish_model(&farm, &[1, 2]);
        farm.desk.run("match model:m@1 random --games 2 --max-plies 20 --seed 1 --id played").ok();
        Shared { browser: Mutex::new(browser.join().unwrap()), _worker: worker, farm }
    }

    /// Waits for the browser, and hands it over with a new tab on the cluster's first page.
    pub fn browser(&self) -> MutexGuard<'_, Browser> {
        let browser = self.browser.lock().unwrap_or_else(PoisonError::into_inner);
        browser.start_afresh();
        let storage = json!({ "origin": self.farm.http, "storageTypes": "local_storage" });
        browser.devtools("Storage.clearDataForOrigin", storage);
        sign_in(&browser, &self.farm.http);
        browser
    }
}
