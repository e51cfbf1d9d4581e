//! The flags of every command that trains.

use std::{
    fs,
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use herd::commands::{Common, worker::device_name};
use herd_checkpoint::Preset;
use herd_trainer::{Budget, Changes, runs::RunSettings};

#[derive(Clone, clap::Args)]
pub struct RunArgs {
    /// Train for this long.
    #[arg(long, group = "budget", value_parser = positive)]
    pub minutes: Option<f64>,
    /// Train for this many steps.
    #[arg(long, group = "budget", value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
    /// Go on from the name's saved state, or start afresh if it has none. The budget is of the whole run.
    #[arg(long)]
    pub resume: bool,
    /// Start from this model's weights.
    #[arg(long, value_name = "MODEL")]
    pub from: Option<String>,
    /// auto, cpu or cuda:N. Several share each batch.
    #[arg(long, alias = "device", env = "HERD_DEVICE", value_delimiter = ',', default_value = "auto", value_parser = device_name)]
    pub devices: Vec<String>,
    /// [default: one for each core]
    #[arg(long, env = "HERD_THREADS")]
    pub threads: Option<NonZeroU16>,
    /// Decides new weights, the order of the games and dropout [default: 0].
    #[arg(long)]
    pub seed: Option<u64>,
    /// How many checkpoints to publish, evenly spaced, each with the state to resume from.
    #[arg(long, default_value_t = RunSettings::default().checkpoints, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub checkpoints: u32,
    /// Delete all but the newest N checkpoints, besides those that a tag or a job needs [default: keep all].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub keep: Option<u32>,
    /// Save the state at least this often.
    #[arg(long, value_name = "SECONDS", default_value_t = RunSettings::default().save_every.as_secs_f64(), value_parser = positive)]
    pub save_every: f64,
    /// Write TensorBoard's events in DIR/NAME [default: tensorboard in the home folder].
    #[arg(long, value_name = "DIR")]
    pub tensorboard: Option<PathBuf>,
}

impl RunArgs {
    pub fn settings(self, common: &Common) -> RunSettings {
        let RunArgs {
            minutes,
            steps,
            resume,
            from,
            devices,
            threads,
            seed,
            checkpoints,
            keep,
            save_every,
            tensorboard,
        } = self;
        let budget = minutes.map(|minutes| Budget::Seconds(minutes * 60.0)).or(steps.map(Budget::Steps));
        let save_every = Duration::from_secs_f64(save_every);
        RunSettings {
            game: common.game,
            budget,
            resume,
            from,
            devices,
            threads,
            seed,
            checkpoints,
            keep,
            save_every,
            tensorboard,
        }
    }
}

#[derive(Clone, clap::Args)]
pub struct RecipeArgs {
    #[arg(long, value_parser = Preset::named, help = format!("One of {} [default: {}, or for alphazero tactical-tiny]", Preset::names(), Preset::ALL[0].name))]
    pub preset: Option<Preset>,
    /// A preset with changes, as TOML.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Change a key on top of the preset or the file, such as learning_rate=1e-3 or shape.layers=4.
    #[arg(long, value_name = "KEY=VALUE", value_parser = Changes::from_flag)]
    pub set: Vec<Changes>,
}

impl RecipeArgs {
    pub fn changes(&self) -> Result<Changes> {
        let read = |path: &Path| {
            Ok::<_, anyhow::Error>(Changes::from_toml(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)?)
        };
        let mut changes = match &self.config {
            Some(path) => read(path).with_context(|| path.display().to_string())?,
            None => Changes::default(),
        };
        if let Some(preset) = self.preset {
            changes.add(Changes::from_flag(&format!("preset={}", preset.name))?);
        }
        self.set.iter().for_each(|change| changes.add(change.clone()));
        Ok(changes)
    }
}

pub fn positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number| (1e-6..=1e7).contains(number))
        .ok_or_else(|| "give a positive number".into())
}
