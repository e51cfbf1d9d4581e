//! [`ModelHost`] on a real device.

use std::sync::Arc;

use herd_arena::LoadedModel;
use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model, ModelError, probe_error, tolerance};

use crate::host::{ModelHost, ModelLoader};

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

    /// The inner error says that the model computes too inexactly in this precision.
    fn load_checked(
        &self,
        checkpoint: &Checkpoint,
        precision: Precision,
    ) -> Result<Result<Model, String>, ModelError> {
        let model = Model::load(checkpoint, self.device, precision)?;
        Ok(match probe_error(&model)? {
            Some(error) if error > tolerance(precision) => Err(format!(
                "on {} in {precision}, a probability is {error:.3} away from the one stored with the checkpoint",
                self.description
            )),
            _ => Ok(model),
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

    fn check_alive(&self) -> Result<(), String> {
        self.device.check_alive().map_err(|cause| cause.to_string())
    }
}

impl ModelLoader for DeviceHost {
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, String> {
        let checkpoint = Checkpoint::from_bundle(bundle).map_err(|cause| cause.to_string())?;
        let fastest = self.device.fastest_precision();
        let load = |precision| self.load_checked(&checkpoint, precision).map_err(|cause| cause.to_string());
        let model = match load(precision.unwrap_or(fastest))? {
            Err(cause) if precision.is_none() && fastest != Precision::F32 => {
                tracing::warn!("{cause}; trying f32");
                load(Precision::F32)?
            }
            loaded => loaded,
        }?;
        Ok(Arc::new(model))
    }
}
