use herd_checkpoint::{Family, Precision, Preset, Shape};
use serde::{Deserialize, Serialize};

use crate::TrainError;

/// What to train, on which games, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub family: Family,
    pub shape: Shape,
    /// Of a step, shared among the devices. With `pack`, rows of several games.
    pub batch_games: usize,
    /// Whether games follow one another in rows as long as the context.
    pub pack: bool,
    pub learning_rate: f64,
    /// The share of the run in which the rate rises from nothing.
    pub warmup: f64,
    /// Instead of `warmup`.
    pub warmup_steps: Option<u64>,
    pub decay: Decay,
    /// The share of the rate that is left at the end.
    pub final_rate: f64,
    pub betas: [f64; 2],
    pub weight_decay: f64,
    /// The largest norm of a step's gradient.
    pub clip: f64,
    pub dropout: f64,
    /// Of the win/draw/loss head's loss, beside the moves'.
    pub value_weight: f64,
    /// Whether half the xiangqi games, at random, have left and right swapped.
    pub mirror: bool,
    /// Keeps only games in which both players are rated this or more. 0 keeps unrated ones too.
    pub min_rating: u32,
    pub only_mates: bool,
    /// The share of the games that is held out.
    pub validation: f64,
    /// `f32` or `bf16`; when left out, the device's fastest.
    pub precision: Option<Precision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decay {
    Linear,
    Cosine,
}

impl From<Preset> for Recipe {
    fn from(preset: Preset) -> Recipe {
        let tiny = Recipe {
            family: preset.family,
            shape: preset.shape,
            batch_games: 16,
            pack: false,
            learning_rate: 2e-3,
            warmup: 0.03,
            warmup_steps: None,
            decay: Decay::Linear,
            final_rate: 0.0,
            betas: [0.9, 0.98],
            weight_decay: 0.1,
            clip: 1.0,
            dropout: 0.0,
            value_weight: 0.1,
            mirror: true,
            min_rating: 0,
            only_mates: false,
            validation: 0.02,
            precision: None,
        };
        match preset.name {
            "sighted-small" => Recipe { batch_games: 48, learning_rate: 1.5e-3, ..tiny },
            "sighted-base" => Recipe { batch_games: 256, learning_rate: 8e-4, ..tiny },
            "elephantformer" => Recipe {
                batch_games: 32,
                learning_rate: 1e-4,
                betas: [0.9, 0.999],
                weight_decay: 0.01,
                dropout: 0.1,
                ..tiny
            },
            "chess-llama" => Recipe { batch_games: 128, learning_rate: 5e-4, only_mates: true, ..tiny },
            "chessgpt" => Recipe {
                batch_games: 256,
                pack: true,
                learning_rate: 3e-4,
                warmup_steps: Some(9300),
                decay: Decay::Cosine,
                final_rate: 0.1,
                betas: [0.9, 0.95],
                min_rating: 1800,
                precision: Some(Precision::Bf16),
                ..tiny
            },
            _ => tiny,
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
        if changes.contains_key("family") {
            return Err(TrainError::Recipe("the family comes with the preset: set `preset` instead".into()));
        }
        let mut settings = toml::Table::try_from(Recipe::from(preset)).map_err(|cause| refuse(&cause))?;
        if changes.contains_key("warmup") {
            settings.remove("warmup_steps");
        }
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
            ("final_rate", self.final_rate, 0.0..=1.0),
            ("the first of betas", self.betas[0], 0.0..=0.9999),
            ("the second of betas", self.betas[1], 0.0..=0.99999),
            ("weight_decay", self.weight_decay, 0.0..=10.0),
            ("clip", self.clip, 1e-6..=1e6),
            ("dropout", self.dropout, 0.0..=0.9),
            ("value_weight", self.value_weight, 0.0..=100.0),
            ("validation", self.validation, 0.0..=0.5),
        ];
        match ranges.iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => Err(TrainError::Recipe(format!(
                "{key} is {value}, not from {} to {}",
                range.start(),
                range.end()
            ))),
            None => Ok(self.shape.check()?),
        }
    }
}
