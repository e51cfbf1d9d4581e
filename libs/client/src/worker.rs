//! A worker's settings, as its owner gives them.

use std::{
    fs,
    num::NonZeroU16,
    path::{self, PathBuf},
    sync::Arc,
};

use herd_arena::engine::EngineConfig;
use herd_jobs::BlobHash;
use herd_worker::{DeviceHost, Settings};
use serde::{Deserialize, Serialize};

use crate::Result;

/// Each field is the flag of `herd worker` with that name, and has its default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorkerSettings {
    pub device: Option<String>,
    pub threads: Option<NonZeroU16>,
    pub engines: Option<PathBuf>,
    /// The worker sets this, to the hash of that file as it read it.
    pub engines_hash: Option<String>,
    pub engine_pool: Option<NonZeroU16>,
    pub batch_games: Option<NonZeroU16>,
    pub cache_mb: Option<u32>,
    pub max_models: Option<NonZeroU16>,
}

pub fn threads_or_cores(threads: Option<NonZeroU16>) -> usize {
    threads.map(Into::into).or(std::thread::available_parallelism().ok()).map_or(1, |threads| threads.get())
}

impl WorkerSettings {
    /// Opens the device, and reads the file of engines.
    pub fn open(&self) -> Result<Settings> {
        let threads = threads_or_cores(self.threads);
        let engine_pool = self.engine_pool.map_or(2 * threads, |pool| pool.get().into());
        Ok(Settings {
            threads,
            models: Arc::new(self.host()?),
            own_families: Default::default(),
            most_models: self.max_models.map_or(32, |models| models.get().into()),
            engines: EngineConfig::load(self.engines.as_deref())?,
            engine_pool,
        })
    }

    /// With the value that each setting has come to in `settings`, which were made from these.
    pub(crate) fn in_effect(&self, settings: &Settings) -> Result<WorkerSettings> {
        let count = |count: usize| NonZeroU16::new(count.try_into().ok()?);
        Ok(WorkerSettings {
            // The description starts with the device's name.
            device: settings.models.describe().split(' ').next().map(Into::into),
            threads: count(settings.threads),
            engines: self.engines.as_deref().map(path::absolute).transpose()?,
            engines_hash: self.hash_engines(),
            engine_pool: count(settings.engine_pool),
            batch_games: count(settings.models.batch_games()),
            cache_mb: (settings.models.cache_bytes() >> 20).try_into().ok(),
            max_models: count(settings.most_models),
        })
    }

    /// The flags that ask for something other than what is in effect.
    pub(crate) fn unmet_by(&self, in_effect: &WorkerSettings) -> Vec<&'static str> {
        fn differs<T: PartialEq>(asked: Option<T>, in_effect: Option<T>) -> bool {
            asked.is_some() && asked != in_effect
        }
        let device = match self.device.as_deref() {
            Some("auto") => None,
            Some("cuda") => Some("cuda:0"),
            named => named,
        };
        let flags = [
            ("--device", differs(device, in_effect.device.as_deref())),
            ("--threads", differs(self.threads, in_effect.threads)),
            ("--engines", self.names_other_engines(in_effect)),
            ("--engine-pool", differs(self.engine_pool, in_effect.engine_pool)),
            ("--batch-games", differs(self.batch_games, in_effect.batch_games)),
            ("--cache-mb", differs(self.cache_mb, in_effect.cache_mb)),
            ("--max-models", differs(self.max_models, in_effect.max_models)),
        ];
        flags.into_iter().filter_map(|(flag, is_unmet)| is_unmet.then_some(flag)).collect()
    }

    pub(crate) fn names_other_engines(&self, in_effect: &WorkerSettings) -> bool {
        let file = |args: &WorkerSettings| args.engines.as_ref()?.canonicalize().ok();
        let is_same = file(self).is_some_and(|asked| Some(asked) == file(in_effect))
            && self.hash_engines() == in_effect.engines_hash;
        self.engines.is_some() && !is_same
    }

    fn hash_engines(&self) -> Option<String> {
        Some(BlobHash::of(&fs::read(self.engines.as_ref()?).ok()?).to_string())
    }

    fn host(&self) -> Result<DeviceHost> {
        let device = self.device.as_deref().unwrap_or("auto").parse()?;
        let (batch_games, cache_bytes) = (
            self.batch_games.map(|games| games.get().into()),
            self.cache_mb.map(|size| (size as usize) << 20),
        );
        Ok(DeviceHost::new(device, batch_games, cache_bytes)?)
    }
}
