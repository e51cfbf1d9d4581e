use herd_checkpoint::{Config, Family, Precision, Preset, Shape};
use herd_records::{Filter, StreamOptions};
use herd_rules::{Game, Outcome};
use serde::{Deserialize, Serialize};

use crate::TrainError;

/// A PPO run's state has 16 bytes for each parameter, and the store takes objects of up to 32 GiB.
const MOST_PARAMETERS: usize = 2_000_000_000;
/// Saving a state alone needs this much of the host's memory, whatever the device: the state, and its bytes.
const LEAST_BYTES_PER_PARAMETER: usize = 28;

/// What to train, on which games, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub family: Family,
    pub shape: Shape,
    /// The games in a step, shared among the devices. With `pack`, it counts rows of several games.
    pub batch_games: usize,
    /// The most tokens that a replica takes at once; a larger share is worked through in parts. When left
    /// out, what fits in half the free memory.
    pub micro_batch_tokens: Option<usize>,
    /// Whether games follow one another in rows as long as the context.
    pub pack: bool,
    pub optimiser: OptimiserKind,
    pub learning_rate: f64,
    /// The share of the run in which the rate rises from nothing.
    pub warmup: f64,
    /// A number of steps to warm up for, in place of `warmup`.
    pub warmup_steps: Option<u64>,
    pub decay: Decay,
    /// The share of the rate that is left at the end.
    pub final_rate: f64,
    pub betas: [f64; 2],
    pub weight_decay: f64,
    /// The largest norm of a step's gradient.
    pub clip: f64,
    pub dropout: f64,
    /// The weight of the win/draw/loss head's loss, beside that of the moves.
    pub value_weight: f64,
    /// Whether half the xiangqi games, at random, have left and right swapped.
    pub mirror: bool,
    /// Keeps only games in which both players are rated this or more. 0 keeps unrated ones too.
    pub min_rating: u32,
    pub only_mates: bool,
    /// Keeps only games with a winner, and learns only the winner's moves.
    pub only_winners: bool,
    /// Keeps only games with one of these results.
    pub results: Vec<String>,
    pub min_plies: usize,
    pub max_plies: usize,
    /// The share of the games that is used, chosen by their hashes.
    pub fraction: f64,
    /// Whether local files are streamed, as remote ones are, and not cached.
    pub stream: bool,
    /// Each source's share of the games. With any, the sources are streamed.
    pub weights: Vec<f64>,
    /// How many games of a stream are shuffled together.
    pub shuffle_games: usize,
    /// The share of the games that is held out to score each checkpoint.
    pub validation: f64,
    /// The share that is held out to score only the last.
    pub test: f64,
    /// The run ends after this many checkpoints in a row with no lower validation loss. 0 never ends it.
    pub patience: u32,
    /// Where a game has an engine's labels: their share of the targets, beside its own moves and result.
    pub label_weight: f64,
    /// A move that scores this many centipawns less than another is e times less probable.
    pub label_temperature: f64,
    /// `f32` or `bf16`; when left out, the device's fastest.
    pub precision: Option<Precision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decay {
    Linear,
    Cosine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptimiserKind {
    Adamw,
    /// Muon for the blocks' matrices, and AdamW for the rest.
    Muon,
}

/// As PGN writes it.
pub(crate) fn result_name(outcome: Option<Outcome>) -> &'static str {
    outcome.map_or("*", Outcome::name)
}

fn result_names() -> impl Iterator<Item = &'static str> {
    Outcome::ALL.into_iter().map(Some).chain([None]).map(result_name)
}

impl From<Preset> for Recipe {
    fn from(preset: Preset) -> Recipe {
        let tiny = Recipe {
            family: preset.family,
            shape: preset.shape,
            batch_games: 16,
            micro_batch_tokens: None,
            pack: false,
            optimiser: OptimiserKind::Adamw,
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
            only_winners: false,
            results: result_names().map(String::from).collect(),
            min_plies: 1,
            max_plies: herd_records::limits::PLIES,
            fraction: 1.0,
            stream: false,
            weights: Vec::new(),
            shuffle_games: StreamOptions::SHUFFLE_GAMES,
            validation: 0.02,
            test: 0.0,
            patience: 0,
            label_weight: 1.0,
            label_temperature: 40.0,
            precision: None,
        };
        match preset.name {
            "tactical-tiny" => Recipe { batch_games: 64, ..tiny },
            "sighted-small" => Recipe { batch_games: 48, learning_rate: 1.5e-3, ..tiny },
            "sighted-base" | "board-base" => Recipe { batch_games: 256, learning_rate: 8e-4, ..tiny },
            "elephantformer" => Recipe {
                batch_games: 32,
                learning_rate: 1e-4,
                betas: [0.9, 0.999],
                weight_decay: 0.01,
                dropout: 0.1,
                ..tiny
            },
            "elephantformer-small" => {
                Recipe { mirror: false, optimiser: OptimiserKind::Muon, learning_rate: 3e-3, ..tiny }
            }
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
    /// For going on from a model: the recipe of the nearest preset, with the model's shape.
    pub fn for_model(config: &Config) -> Recipe {
        let size = |shape: Shape| shape.layers * shape.width * shape.width;
        let nearest = Preset::ALL.into_iter().min_by_key(|preset| {
            (preset.family != config.family, size(preset.shape).abs_diff(size(config.shape)))
        });
        Recipe { family: config.family, shape: config.shape, ..nearest.unwrap_or(Preset::ALL[0]).into() }
    }

    pub fn filter(&self) -> Filter {
        let mut results = Filter::default().results;
        results.retain(|&outcome| self.results.iter().any(|name| name == result_name(outcome)));
        Filter {
            min_rating: self.min_rating,
            only_mates: self.only_mates,
            only_winners: self.only_winners || self.family.is_told_the_winner(),
            only_usual_start: !self.family.sees_the_board(),
            results,
            min_plies: self.min_plies,
            max_plies: self.max_plies,
            fraction: self.fraction,
        }
    }

    pub fn check(&self) -> Result<(), TrainError> {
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
            ("fraction", self.fraction, 1e-9..=1.0),
            ("shuffle_games", self.shuffle_games as f64, 1.0..=1e6),
            ("validation", self.validation, 0.0..=0.5),
            ("test", self.test, 0.0..=0.4),
            ("label_weight", self.label_weight, 0.0..=1.0),
            ("label_temperature", self.label_temperature, 0.01..=10_000.0),
            ("micro_batch_tokens", self.micro_batch_tokens.unwrap_or(1) as f64, 1.0..=1e9),
        ];
        if let Some(unknown) = self.results.iter().find(|result| result_names().all(|name| name != *result)) {
            let known = result_names().collect::<Vec<_>>().join(", ");
            return Err(TrainError::Recipe(format!("results holds {unknown:?}, which is none of {known}")));
        }
        check_ranges(&ranges)?;
        check_precision(self.precision)?;
        match self.parameters()? {
            ..=MOST_PARAMETERS => Ok(()),
            parameters => Err(TrainError::Recipe(format!(
                "the shape has {parameters} parameters, and Herd trains up to {MOST_PARAMETERS}"
            ))),
        }
    }

    /// Refuses a shape that the system would kill the trainer for.
    pub fn check_memory(&self) -> Result<(), TrainError> {
        self.check_fits(physical_memory())
    }

    fn check_fits(&self, memory: usize) -> Result<(), TrainError> {
        let parameters = self.parameters()?;
        let needed = parameters * LEAST_BYTES_PER_PARAMETER;
        if needed <= memory {
            return Ok(());
        }
        Err(TrainError::Recipe(format!(
            "training {parameters} parameters needs at least {:.1} GB of memory, and this machine has {:.1}: \
             choose a smaller preset or shape",
            needed as f64 / 1e9,
            memory as f64 / 1e9
        )))
    }

    /// For xiangqi, which every family plays. The game changes only the embedding and the head.
    fn parameters(&self) -> Result<usize, TrainError> {
        Ok(Config::new(Game::Xiangqi, self.family, self.shape)?.parameters())
    }
}

#[allow(unsafe_code)]
fn physical_memory() -> usize {
    // SAFETY: `sysconf` takes a plain number, and may be called at any time.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize * libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(crate) fn check_precision(precision: Option<Precision>) -> Result<(), TrainError> {
    match precision {
        Some(Precision::Int8) => {
            Err(TrainError::Recipe("precision int8 is for play: train in f32 or bf16".into()))
        }
        _ => Ok(()),
    }
}

/// Each is a key, its value, and what that may be.
pub(crate) fn check_ranges(ranges: &[(&str, f64, std::ops::RangeInclusive<f64>)]) -> Result<(), TrainError> {
    match ranges.iter().find(|(_, value, range)| !range.contains(value)) {
        Some((key, value, range)) => Err(TrainError::Recipe(format!(
            "{key} is {value}, not from {} to {}",
            range.start(),
            range.end()
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_too_large_for_herd_or_for_the_machine_is_refused() {
        let tiny = Recipe::from(Preset::ALL[0]);
        let shape = Shape { width: 16_384, layers: 256, heads: 128, ..tiny.shape };
        let refusal = Recipe { shape, ..tiny.clone() }.check().unwrap_err().to_string();
        assert!(refusal.contains("Herd trains up to 2000000000"), "{refusal}");
        assert!(tiny.check_memory().is_ok());

        let largest = Recipe::from(Preset::named("chessgpt").unwrap());
        assert!(largest.check().is_ok() && largest.check_fits(16 << 30).is_ok());
        assert!(largest.check_fits(8 << 30).unwrap_err().to_string().contains("this machine has 8.6"));
    }
}
