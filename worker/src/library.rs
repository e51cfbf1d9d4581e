//! Fetches checkpoints, and shares each among the jobs that use it.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Instant,
};

use herd_checkpoint::Precision;
use herd_proto::{Client, wire::ModelInfo};
use tokio::sync::Mutex;

use crate::evaluator::{LoadedModel, ModelHost};

/// A checkpoint that is ready to play.
#[derive(Clone)]
pub(crate) struct Version {
    pub info: Arc<ModelInfo>,
    pub model: Arc<dyn LoadedModel>,
}

type Loaded = HashMap<(String, Option<Precision>), Weak<dyn LoadedModel>>;

#[derive(Clone)]
pub(crate) struct Library {
    pub client: Client,
    pub host: Option<Arc<dyn ModelHost>>,
    loaded: Arc<Mutex<Loaded>>,
}

impl Library {
    pub fn new(client: Client, host: Option<Arc<dyn ModelHost>>) -> Library {
        Library { client, host, loaded: Arc::default() }
    }

    pub async fn load(&self, info: ModelInfo, precision: Option<Precision>) -> Result<Version, String> {
        let host = self.host.clone().ok_or("this worker was built without models")?;
        let failed = |cause: String| format!("the model {} could not be loaded: {cause}", info.label());
        // Held throughout, so that two jobs never fetch the same checkpoint at once.
        let (mut loaded, key) = (self.loaded.lock().await, (info.hash.clone(), precision));
        loaded.retain(|_, model| model.strong_count() > 0);
        let model = match loaded.get(&key).and_then(Weak::upgrade) {
            Some(model) => model,
            None => {
                let started = Instant::now();
                let bundle =
                    self.client.download(&info.hash).await.map_err(|cause| failed(cause.to_string()))?;
                let loading = tokio::task::spawn_blocking(move || host.load(&bundle, precision));
                let model = loading.await.map_err(|cause| failed(cause.to_string()))?.map_err(failed)?;
                tracing::info!("loaded {} in {:.2} s", info.label(), started.elapsed().as_secs_f64());
                loaded.insert(key, Arc::downgrade(&model));
                model
            }
        };
        Ok(Version { info: Arc::new(info), model })
    }
}
