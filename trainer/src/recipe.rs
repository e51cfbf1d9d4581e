use herd_checkpoint::{Family, Precision, Preset, Shape};
use serde::{Deserialize, Serialize};

use crate::TrainError;

/// What to train, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub family: Family,
    pub shape: Shape,
    /// Of a step, shared among the devices.
    pub batch_games: usize,
    pub learning_rate: f64,
    /// The share of the run in which the rate rises from nothing. It then falls in a line to the end.
    pub warmup: f64,
    pub weight_decay: f64,
    /// The largest norm of a step's gradient.
    pub clip: f64,
    /// Of the win/draw/loss head's loss, beside the moves'.
    pub value_weight: f64,
    /// Whether half the games, at random, have left and right swapped.
    pub mirror: bool,
    /// The share of the games that is held out.
    pub validation: f64,
    /// `f32` or `bf16`; when left out, the device's fastest.
    pub precision: Option<Precision>,
}

impl From<Preset> for Recipe {
    fn from(preset: Preset) -> Recipe {
        Recipe {
            family: preset.family,
            shape: preset.shape,
            batch_games: preset.batch_games,
            learning_rate: preset.learning_rate,
            warmup: 0.03,
            weight_decay: 0.1,
            clip: 1.0,
            value_weight: 0.1,
            mirror: true,
            validation: 0.02,
            precision: None,
        }
    }
}

impl Recipe {
    /// Reads TOML that names a `preset`, or leaves the default, and changes some of its settings.
    pub fn from_toml(text: &str) -> Result<Recipe, TrainError> {
        let refuse =
            |cause: &dyn std::fmt::Display| TrainError::Recipe(cause.to_string().trim().replace('\n', " "));
        let mut changes: toml::Table =
            text.parse().map_err(|cause: toml::de::Error| TrainError::Recipe(cause.to_string()))?;
        let preset = match changes.remove("preset") {
            Some(name) => Preset::named(name.as_str().unwrap_or_default())?,
            None => Preset::ALL[0],
        };
        let mut settings = toml::Table::try_from(Recipe::from(preset)).map_err(|cause| refuse(&cause))?;
        for (key, change) in changes {
            match (settings.get_mut(&key), change) {
                (Some(toml::Value::Table(table)), toml::Value::Table(changes)) => table.extend(changes),
                (_, change) => drop(settings.insert(key, change)),
            }
        }
        let recipe: Recipe = settings.try_into().map_err(|cause| refuse(&cause))?;
        recipe.check().map(|()| recipe)
    }

    fn check(&self) -> Result<(), TrainError> {
        let ranges = [
            ("batch_games", self.batch_games as f64, 1.0..=65_536.0),
            ("learning_rate", self.learning_rate, 1e-9..=1e9),
            ("warmup", self.warmup, 0.0..=0.9),
            ("weight_decay", self.weight_decay, 0.0..=10.0),
            ("clip", self.clip, 1e-6..=1e6),
            ("value_weight", self.value_weight, 0.0..=100.0),
            ("validation", self.validation, 0.0..=0.5),
        ];
        match ranges.iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => Err(TrainError::Recipe(format!(
                "{key} is {value}, not from {} to {}",
                range.start(),
                range.end()
            ))),
            None => Ok(()),
        }
    }

    /// The learning rate at this share of the run.
    pub(crate) fn rate_at(&self, progress: f64) -> f64 {
        let (rising, falling) = (progress / self.warmup.max(1e-9), (1.0 - progress) / (1.0 - self.warmup));
        self.learning_rate * rising.min(falling).clamp(0.01, 1.0)
    }
}
