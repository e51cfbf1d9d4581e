//! [`ModelHost`] on a real device.

use std::sync::Arc;

use herd_arena::LoadedModel;
use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, ModelError, load_checked};

use crate::{LoadError, ModelHost, ModelLoader};

const CPU_CACHE_BYTES: usize = 2 << 30;

pub struct DeviceHost {
    device: Device,
    description: String,
    batch_games: usize,
    cache_bytes: usize,
}

impl DeviceHost {
    pub fn new(
        device: Device,
        batch_games: Option<usize>,
        cache_bytes: Option<usize>,
    ) -> Result<DeviceHost, ModelError> {
        let (usual_games, usual_bytes) = match device.free_memory()? {
            Some(free) => (256, free / 2),
            None => (96, CPU_CACHE_BYTES),
        };
        Ok(DeviceHost {
            device,
            description: device.describe()?,
            batch_games: batch_games.unwrap_or(usual_games),
            cache_bytes: cache_bytes.unwrap_or(usual_bytes),
        })
    }
}

impl ModelHost for DeviceHost {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn batch_games(&self) -> usize {
        self.batch_games
    }

    fn is_asynchronous(&self) -> bool {
        matches!(self.device, Device::Cuda(_))
    }

    fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    fn check_alive(&self) -> Result<(), ModelError> {
        self.device.check_alive()
    }
}

impl ModelLoader for DeviceHost {
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, LoadError> {
        let checkpoint = Checkpoint::from_bundle(bundle)?;
        let model = load_checked(&checkpoint, self.device, precision)?;
        Ok(Arc::new(model))
    }
}
