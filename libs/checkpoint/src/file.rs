//! A checkpoint in memory, as a folder, and as the single object that travels through a cluster.

use std::{
    collections::HashMap,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use herd_encoding::VALUE_OUTPUTS;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};

use crate::{
    Config, ConfigError, FORMAT_VERSION, Family, NormPlace, Part, Probe, Role, Source, foreign,
    source::{Folder, read_file},
};

const CONFIG_FILE: &str = "config.json";
const WEIGHTS_FILE: &str = "model.safetensors";

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("there is no {0}")]
    Missing(String),
    #[error("{0}: {1}")]
    Json(String, serde_json::Error),
    #[error("{0}")]
    Unsupported(String),
    #[error(
        "the checkpoint has format version {0}, and this Herd reads up to {FORMAT_VERSION}: upgrade Herd"
    )]
    Newer(u64),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0} is damaged or incomplete: {1}")]
    Safetensors(String, SafeTensorError),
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
        let mut places = HashMap::new();
        for (name, place) in config.tensor_ranges() {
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
        let is_original =
            config.family == Family::Elephantformer && config.shape.norm_place == NormPlace::Post;
        for part in config.parts() {
            if part.name() == "positions" && config.family != Family::Board {
                values.extend(
                    (0..part.rows * part.columns)
                        .map(|index| sinusoid(index / part.columns, index % part.columns, part.columns)),
                );
                continue;
            }
            let by_fan_in = (part.columns as f32).sqrt().recip();
            let (mean, deviation) = match part.role {
                Role::Norm => (1.0, 0.0),
                // These are the deviations of the published models.
                Role::Residual if config.family.has_one_token_per_move() => {
                    (0.0, 0.02 / (2.0 * config.shape.layers as f32).sqrt())
                }
                _ if config.family.has_one_token_per_move() => (0.0, 0.02),
                Role::Embedding if is_original => (0.0, 1.0),
                Role::Embedding if config.family == Family::Board => (0.0, 0.2),
                Role::Embedding => (0.0, 0.05),
                Role::Linear if is_original => (0.0, by_fan_in),
                Role::Linear => (0.0, 0.5 * by_fan_in),
                Role::Residual => (0.0, 0.5 * by_fan_in / (2.0 * config.shape.layers as f32).sqrt()),
                // A move's logit is a product of two outputs, which from nothing would have no gradient.
                Role::Head if config.family == Family::Board => (0.0, 0.5 * by_fan_in),
                Role::Head => (0.0, 0.05 * by_fan_in),
            };
            let reach = deviation * 3f32.sqrt();
            values
                .extend((0..part.rows * part.columns).map(|_| mean + reach * rng.random_range(-1.0..1.0f32)));
            values.extend(part.bias_range().map(|_| 0.0));
        }
        Checkpoint::new(config, values).expect("initial weights are finite")
    }

    /// The same moves, and a value head that starts at even chances if there was none.
    pub fn with_value_head(self) -> Checkpoint {
        if self.config.value_outputs().is_some() {
            return self;
        }
        self.with_added_rows(Config { added_value_head: true, ..self.config.clone() })
    }

    /// A `sighted` model as a `tactical` one that makes the same moves, and has yet to learn from its further inputs.
    pub fn with_tactical_inputs(self) -> Checkpoint {
        if self.config.family != Family::Sighted {
            return self;
        }
        let family = Family::Tactical;
        let vocabulary = family.vocabulary(self.config.game, Vec::new()).expect("it plays every game");
        self.with_added_rows(Config { family, vocabulary, ..self.config.clone() })
    }

    /// The rows that this configuration's tensors have beyond its own are zeros.
    fn with_added_rows(&self, config: Config) -> Checkpoint {
        let mut values = Vec::with_capacity(config.parameters());
        for (name, place) in config.tensor_ranges() {
            values.extend(self.tensor(&name));
            values.resize(place.end, 0.0);
        }
        Checkpoint::new(config, values).expect("zeros are finite")
    }

    /// Where the rows of an added value head are among the values: at the end of the head.
    pub(crate) fn value_rows(&self) -> Option<Range<usize>> {
        let head = &self.places[if self.config.shape.tied { "embedding.weight" } else { "head.weight" }];
        self.config.added_value_head.then(|| head.end - VALUE_OUTPUTS * self.config.shape.width..head.end)
    }

    pub fn with_probe(mut self, probe: Probe) -> Checkpoint {
        self.config.probe = Some(probe);
        self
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

    /// A head that has none gets zeros.
    pub fn bias(&self, part: &Part) -> Option<Vec<f32>> {
        let stored = part.bias_name().map(|name| self.tensor(&name).to_vec());
        stored.or_else(|| (part.role == Role::Head).then(|| vec![0.0; part.rows]))
    }

    /// Reads a folder of Herd's or Hugging Face's, or a Lightning file. A file of such a folder stands for it.
    pub fn load(path: &Path) -> Result<Checkpoint, CheckpointError> {
        let failed = |cause| CheckpointError::Io { path: path.into(), cause };
        if fs::metadata(path).map_err(failed)?.is_dir() {
            return Checkpoint::read(&Folder(path));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match path.parent() {
            Some(folder) if [CONFIG_FILE, WEIGHTS_FILE].contains(&&*name) => {
                Checkpoint::read(&Folder(folder))
            }
            _ if name.ends_with(".safetensors") || name.ends_with(".json") => {
                Err(CheckpointError::Unsupported(format!(
                    "{name} is not a checkpoint by itself: give a folder that holds {CONFIG_FILE} and {WEIGHTS_FILE}"
                )))
            }
            _ => foreign::read_lightning(&read_file(path).map_err(failed)?),
        }
    }

    pub fn read(source: &dyn Source) -> Result<Checkpoint, CheckpointError> {
        match source.json(CONFIG_FILE) {
            Ok(config) if config.get("format_version").is_some() => {
                Checkpoint::parse(config, &source.require(WEIGHTS_FILE)?)
            }
            Ok(config) => foreign::read_hugging_face(source, &config),
            Err(missing @ CheckpointError::Missing(_)) => {
                foreign::read_lightning(&source.read("model.ckpt")?.ok_or(missing)?)
            }
            Err(error) => Err(error),
        }
    }

    /// A Llama is written as `transformers` has it. Nothing in the folder is replaced, and a failure adds nothing.
    pub fn save(&self, folder: &Path) -> Result<(), CheckpointError> {
        let own = || vec![(WEIGHTS_FILE, self.to_bundle()), (CONFIG_FILE, self.config_text().into_bytes())];
        write_new_files(folder, &foreign::llama_files(self).unwrap_or_else(own))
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
        let (_, header) = SafeTensors::read_metadata(bundle).map_err(bad_weights)?;
        let config = header.metadata().as_ref().and_then(|metadata| metadata.get(CONFIG_FILE));
        Checkpoint::parse(
            serde_json::from_str(config.map_or("", String::as_str)).map_err(bad_config)?,
            bundle,
        )
    }

    fn config_text(&self) -> String {
        serde_json::to_string_pretty(&self.config).expect("a configuration serialises") + "\n"
    }

    fn parse(config: serde_json::Value, weights: &[u8]) -> Result<Checkpoint, CheckpointError> {
        // The version is read first, because a newer one may not parse as this one.

        if let Some(version) =
            config["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into())
        {
            return Err(CheckpointError::Newer(version));
        }
        let config: Config = serde_json::from_value(config).map_err(bad_config)?;
        config.check()?;

        let file = SafeTensors::deserialize(weights).map_err(bad_weights)?;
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

/// Nothing in the folder is replaced, and a failure adds no file.
pub fn write_new_files(
    folder: &Path,
    files: &[(impl AsRef<Path>, impl AsRef<[u8]>)],
) -> Result<(), CheckpointError> {
    let mut made = Vec::new();
    for (name, contents) in files {
        let path = folder.join(name);
        let mut write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mut file = fs::File::create_new(&path)?;
            made.push(path.clone());
            io::Write::write_all(&mut file, contents.as_ref())?;
            file.sync_all()
        };
        if let Err(cause) = write() {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            return Err(CheckpointError::Io { path, cause });
        }
    }
    Ok(())
}

/// Learned positions start as sines and cosines. From noise, a model is slow to find even the token before.
fn sinusoid(position: usize, column: usize, width: usize) -> f32 {
    let angle = position as f32
        * std::f32::consts::FRAC_PI_2
        * 1000f32.powf(-((column / 2 * 2) as f32) / width as f32);
    if column.is_multiple_of(2) { angle.sin() } else { angle.cos() }
}

pub(crate) fn bad_config(cause: serde_json::Error) -> CheckpointError {
    CheckpointError::Json(CONFIG_FILE.into(), cause)
}

pub(crate) fn bad_weights(cause: SafeTensorError) -> CheckpointError {
    CheckpointError::Safetensors(WEIGHTS_FILE.into(), cause)
}
