//! A checkpoint in memory, as a folder, and as the single object that travels through a cluster.

use std::{
    collections::HashMap,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};

use crate::{Config, ConfigError, FORMAT_VERSION, Role};

const CONFIG_FILE: &str = "config.json";
const WEIGHTS_FILE: &str = "model.safetensors";

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{CONFIG_FILE} is not a Herd model's: {0}")]
    Json(serde_json::Error),
    #[error(
        "the checkpoint has format version {0}, and this Herd reads up to {FORMAT_VERSION}: upgrade Herd"
    )]
    Newer(u64),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{WEIGHTS_FILE} is damaged or incomplete: {0}")]
    Safetensors(SafeTensorError),
    #[error("tensor {name} {problem}")]
    Tensor { name: String, problem: String },
}

/// A configuration with finite f32 weights that fit it.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    config: Config,
    /// Every tensor, in the order of [`Config::tensors`].
    values: Vec<f32>,
    places: HashMap<String, Range<usize>>,
}

impl Checkpoint {
    /// `values` holds every tensor, in the order of [`Config::tensors`].
    pub fn new(config: Config, values: Vec<f32>) -> Result<Checkpoint, CheckpointError> {
        assert_eq!(values.len(), config.parameters());
        let (mut places, mut end) = (HashMap::new(), 0);
        for (name, dimensions) in config.tensors() {
            let place = end..end + dimensions.iter().product::<usize>();
            end = place.end;
            if !values[place.clone()].iter().all(|value| value.is_finite()) {
                return Err(CheckpointError::Tensor {
                    name,
                    problem: "holds a value that is not finite".into(),
                });
            }
            places.insert(name, place);
        }
        Ok(Checkpoint { config, values, places })
    }

    /// Untrained weights, which follow from the seed alone.
    pub fn initial(config: Config, seed: u64) -> Checkpoint {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut values = Vec::with_capacity(config.parameters());
        for part in config.parts() {
            let by_fan_in = (part.columns as f32).sqrt().recip();
            let (mean, deviation) = match part.role {
                Role::Norm => (1.0, 0.0),
                Role::Embedding => (0.0, 0.05),
                Role::Linear => (0.0, 0.5 * by_fan_in),
                Role::Residual => (0.0, 0.5 * by_fan_in / (2.0 * config.shape.layers as f32).sqrt()),
                Role::Head => (0.0, 0.05 * by_fan_in),
            };
            let reach = deviation * 3f32.sqrt();
            values
                .extend((0..part.rows * part.columns).map(|_| mean + reach * rng.random_range(-1.0..1.0f32)));
            values.extend(std::iter::repeat_n(0.0, if part.has_bias { part.rows } else { 0 }));
        }
        Checkpoint::new(config, values).expect("initial weights are finite")
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every tensor, in the order of [`Config::tensors`].
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The name must be one of [`Config::tensors`].
    pub fn tensor(&self, name: &str) -> &[f32] {
        &self.values[self.places[name].clone()]
    }

    pub fn load(folder: &Path) -> Result<Checkpoint, CheckpointError> {
        let read = |name: &str| {
            let path = folder.join(name);
            fs::read(&path).map_err(|cause| CheckpointError::Io { path, cause })
        };
        let config = String::from_utf8_lossy(&read(CONFIG_FILE)?).into_owned();
        Checkpoint::parse(config.trim_start_matches('\u{feff}'), &read(WEIGHTS_FILE)?)
    }

    /// Refuses a folder that already holds a checkpoint.
    pub fn save(&self, folder: &Path) -> Result<(), CheckpointError> {
        for (name, contents) in
            [(WEIGHTS_FILE, self.to_bundle()), (CONFIG_FILE, self.config_text().into_bytes())]
        {
            let path = folder.join(name);
            let write = || {
                fs::create_dir_all(folder)?;
                let mut file = fs::File::create_new(&path)?;
                io::Write::write_all(&mut file, &contents)?;
                file.sync_all()
            };
            write().map_err(|cause| CheckpointError::Io { path, cause })?;
        }
        Ok(())
    }

    /// A safetensors file with the configuration among its metadata. A model's hash is of these bytes.
    pub fn to_bundle(&self) -> Vec<u8> {
        let views = self.config.tensors().into_iter().map(|(name, dimensions)| {
            let view = TensorView::new(Dtype::F32, dimensions, bytemuck::cast_slice(self.tensor(&name)));
            (name, view.expect("the tensor was cut to its dimensions"))
        });
        let metadata = HashMap::from([(CONFIG_FILE.to_owned(), self.config_text())]);
        safetensors::serialize(views, Some(metadata)).expect("plain f32 tensors serialise")
    }

    pub fn from_bundle(bundle: &[u8]) -> Result<Checkpoint, CheckpointError> {
        let (_, header) = SafeTensors::read_metadata(bundle).map_err(CheckpointError::Safetensors)?;
        let config = header.metadata().as_ref().and_then(|metadata| metadata.get(CONFIG_FILE));
        Checkpoint::parse(config.map_or("", String::as_str), bundle)
    }

    fn config_text(&self) -> String {
        serde_json::to_string_pretty(&self.config).expect("a configuration serialises") + "\n"
    }

    fn parse(config: &str, weights: &[u8]) -> Result<Checkpoint, CheckpointError> {
        // The version is read first, because a newer one may not parse as this one.
        let config: serde_json::Value = serde_json::from_str(config).map_err(CheckpointError::Json)?;
        if let Some(version) =
            config["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into())
        {
            return Err(CheckpointError::Newer(version));
        }
        let config: Config = serde_json::from_value(config).map_err(CheckpointError::Json)?;
        config.check()?;

        let file = SafeTensors::deserialize(weights).map_err(CheckpointError::Safetensors)?;
        let expected = config.tensors();
        let wrong = |name: &str, problem: String| CheckpointError::Tensor { name: name.to_owned(), problem };
        if let Some(extra) =
            file.names().into_iter().find(|&name| expected.iter().all(|(known, _)| known != name))
        {
            return Err(wrong(extra, format!("has no place in the model that {CONFIG_FILE} describes")));
        }
        let mut values = Vec::with_capacity(weights.len() / 4);
        for (name, dimensions) in &expected {
            let view = file.tensor(name).map_err(|_| wrong(name, "is missing".into()))?;
            if (view.dtype(), view.shape()) != (Dtype::F32, dimensions) {
                return Err(wrong(
                    name,
                    format!("is {:?} {:?}, not F32 {dimensions:?}", view.dtype(), view.shape()),
                ));
            }
            values.extend(view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        }
        Checkpoint::new(config, values)
    }
}
