//! Fetches checkpoints, and shares each among the jobs that use it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Instant,
};

use herd_arena::LoadedModel;
use herd_checkpoint::Precision;
use herd_jobs::{ModelHash, ModelInfo};

use crate::{
    cores::{Cores, Need},
    error::{LoadError, PlayError},
    host::{ModelHost, ModelLoader, OwnFamilies},
    link::Link,
    queues::locked,
};

/// A checkpoint that is ready to play.
#[derive(Clone)]
pub(crate) struct Version {
    pub info: Arc<ModelInfo>,
    pub model: Arc<dyn LoadedModel>,
}

/// Locked while its checkpoint is being fetched, so that a second job waits for it and no other job does.
type Slot = Arc<tokio::sync::Mutex<Option<Weak<dyn LoadedModel>>>>;
/// The same bytes may be published in two families.
type Loaded = HashMap<(ModelHash, String, Option<Precision>), Slot>;

#[derive(Clone)]
pub(crate) struct ModelCache {
    pub link: Arc<dyn Link>,
    pub host: Arc<dyn ModelHost>,
    pub own_families: OwnFamilies,
    /// If set, a model is loaded only between timed games.
    cores: Option<Cores>,
    loaded: Arc<Mutex<Loaded>>,
}

impl ModelCache {
    pub fn new(
        link: Arc<dyn Link>,
        host: Arc<dyn ModelHost>,
        own_families: OwnFamilies,
        cores: Cores,
    ) -> ModelCache {
        ModelCache { link, host, own_families, cores: Some(cores), loaded: Arc::default() }
    }

    /// The same cache, for someone who cannot wait for a game to end.
    pub fn urgent(&self) -> ModelCache {
        ModelCache { cores: None, ..self.clone() }
    }

    fn slot(&self, info: &ModelInfo, precision: Option<Precision>) -> Slot {
        let mut loaded = locked(&self.loaded);
        let is_empty =
            |slot: &Slot| slot.try_lock().is_ok_and(|model| model.as_ref().and_then(Weak::upgrade).is_none());
        loaded.retain(|_, slot| Arc::strong_count(slot) > 1 || !is_empty(slot));
        loaded.entry((info.hash, info.family.clone(), precision)).or_default().clone()
    }

    pub async fn load(&self, info: ModelInfo, precision: Option<Precision>) -> Result<Version, PlayError> {
        let own_loader = self.own_families.loaders.get(&info.family).cloned();
        let loader: Arc<dyn ModelLoader> = own_loader.unwrap_or_else(|| self.host.clone());
        let failed = |cause: LoadError| PlayError::Model { label: info.label(), cause: Box::new(cause) };
        let slot = self.slot(&info, precision);
        if let Some(model) = slot.lock().await.as_ref().and_then(Weak::upgrade) {
            return Ok(Version { info: Arc::new(info), model });
        }
        // The slot is not held meanwhile, or an urgent load of the same model would wait for the cores too.
        let _cores = match &self.cores {
            Some(cores) => Some(cores.take(Need::Untimed).await),
            None => None,
        };
        let mut slot = slot.lock().await;
        let model = match slot.as_ref().and_then(Weak::upgrade) {
            Some(model) => model,
            None => {
                let started = Instant::now();
                let bundle = self.link.download(info.hash).await.map_err(|cause| failed(cause.into()))?;
                let loading = tokio::task::spawn_blocking(move || loader.load(&bundle, precision));
                let model = loading.await.map_err(|cause| failed(cause.into()))?.map_err(failed)?;
                tracing::info!("loaded {} in {:.2} s", info.label(), started.elapsed().as_secs_f64());
                metrics::histogram!("herd_worker_model_load_seconds").record(started.elapsed());
                *slot = Some(Arc::downgrade(&model));
                model
            }
        };
        Ok(Version { info: Arc::new(info), model })
    }
}
