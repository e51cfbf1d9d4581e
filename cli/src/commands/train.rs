use std::{
    fs,
    num::NonZeroU16,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use herd_checkpoint::{Config, Preset};

use herd_proto::{Client, Publisher, wire::ModelInfo};
use herd_rules::Game;
use herd_trainer::{Budget, Corpus, Recipe, Run, Snapshot, Summary};
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    Common,
    worker::{device_name, threads_or_cores},
};
use crate::{
    cluster::{self, Cluster},
    games::Games,
    output::{self, Progress, percent},
    signals,
};

const USUAL_EPOCHS: f64 = 4.0;

#[derive(clap::Args)]
pub struct TrainArgs {
    /// Game files or folders.
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// The model's name, which must be new.
    #[arg(long)]
    name: String,
    #[arg(long, value_parser = Preset::named, help = format!("One of {} [default: the first]", Preset::names()))]
    preset: Option<Preset>,
    /// A preset with changes, as TOML.
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    config: Option<PathBuf>,
    /// Train for this long.
    #[arg(long, group = "budget", value_parser = positive)]
    minutes: Option<f64>,
    /// Train for this many steps.
    #[arg(long, group = "budget", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// Train for this many passes over the games [default: 4].
    #[arg(long, group = "budget", value_parser = positive)]
    epochs: Option<f64>,
    /// auto, cpu or cuda:N. Several share each batch.
    #[arg(long, alias = "device", env = "HERD_DEVICE", value_delimiter = ',', default_value = "auto", value_parser = device_name)]
    devices: Vec<String>,
    /// [default: one for each core]
    #[arg(long, env = "HERD_THREADS")]
    threads: Option<NonZeroU16>,
    /// Decides the first weights and the order of the games.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many checkpoints to publish, evenly spaced.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    checkpoints: u32,
}

pub fn positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number| (1e-6..=1e7).contains(number))
        .ok_or_else(|| "give a positive number".into())
}

pub async fn train(args: TrainArgs, common: &Common) -> Result<ExitCode> {
    let run = args.run()?;
    let cluster = Cluster::connect(common).await?;
    let (summary, model) = args.publish_run(run, &cluster.client, common, |_, _| {}).await?;
    let (at, accuracy) = (summary.progress, summary.validation_accuracy);
    let json = || {
        json!({
            "model": model.label(), "hash": model.hash, "parameters": model.parameters, "steps": at.steps, "positions": at.positions,
            "seconds": at.seconds, "validation_loss": summary.validation_loss, "validation_accuracy": accuracy,
        })
    };
    let text = || {
        format!(
            "{}: {} positions in {:.0} s{}",
            model.label(),
            at.positions,
            at.seconds,
            validation(&model, accuracy)
        )
    };
    common.print(json, text)?;
    Ok(signals::status(at.share >= 1.0))
}

fn validation(model: &ModelInfo, accuracy: Option<f64>) -> String {
    let both = model.validation_loss.zip(accuracy);
    both.map(|(loss, accuracy)| format!(", validation loss {loss:.4}, accuracy {}", percent(accuracy)))
        .unwrap_or_default()
}

impl TrainArgs {
    /// Everything that can be checked before any data is read.
    pub fn run(&self) -> Result<Run> {
        let read = |path: &Path| {
            Ok::<_, anyhow::Error>(Recipe::from_toml(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)?)
        };
        let recipe = match &self.config {
            Some(path) => read(path).with_context(|| path.display().to_string())?,
            None => self.preset.unwrap_or(Preset::ALL[0]).into(),
        };
        let budget = (self.minutes.map(|minutes| Budget::Time(Duration::from_secs_f64(minutes * 60.0))))
            .or(self.steps.map(Budget::Steps))
            .unwrap_or(Budget::Epochs(self.epochs.unwrap_or(USUAL_EPOCHS)));
        let file_name =
            |path: &PathBuf| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        Ok(Run {
            recipe,
            budget,
            devices: self.devices.iter().map(|device| device.parse()).collect::<Result<_, _>>()?,
            threads: threads_or_cores(self.threads),
            seed: self.seed,
            checkpoints: self.checkpoints,
            data: self.data.iter().map(file_name).collect(),
        })
    }

    /// Trains under a claim on the name. `on_publish` hears of each checkpoint and its validation accuracy.
    pub async fn publish_run(
        &self,
        run: Run,
        client: &Client,
        common: &Common,
        on_publish: impl FnMut(&ModelInfo, Option<f64>),
    ) -> Result<(Summary, ModelInfo)> {
        let publisher = Publisher::claim(client, &self.name).await?;
        let trained = self.train(run, &publisher, common, on_publish).await;
        publisher.release().await;
        trained
    }

    async fn train(
        &self,
        run: Run,
        publisher: &Publisher,
        common: &Common,
        mut on_publish: impl FnMut(&ModelInfo, Option<f64>),
    ) -> Result<(Summary, ModelInfo)> {
        let (files, game, recipe) = (self.data.clone(), common.game, run.recipe.clone());
        let (config, corpus) = tokio::select! {
            corpus = tokio::task::spawn_blocking(move || read_corpus(&files, game, &recipe)) => corpus??,
            _ = signals::stop() => bail!("stopped before training began"),
        };
        let devices: Vec<String> =
            run.devices.iter().map(|device| device.describe()).collect::<Result<_, _>>()?;
        output::note(format!(
            "training {} for {}, {} parameters, on {}",
            config.family,
            config.game,
            config.parameters(),
            devices.join(" and ")
        ));

        let (stop, (sender, mut snapshots)) =
            (Arc::new(AtomicBool::new(false)), mpsc::unbounded_channel::<Snapshot>());
        let (stopper, signal) = (stop.clone(), signals::stop());
        tokio::spawn(async move {
            signal.await;
            stopper.store(true, Ordering::Relaxed);
        });
        let warmup_steps = run.recipe.warmup_steps;
        let training = tokio::task::spawn_blocking(move || {
            let mut bar = Progress::new();
            let show = |at: herd_trainer::Progress| {
                let message = format!(
                    "step {}, loss {:.3}, {:.0} positions/s",
                    at.steps,
                    at.loss,
                    at.positions as f64 / at.seconds
                );
                bar.show(at.share, at.seconds * (1.0 - at.share) / at.share, message);
            };
            run.train(&config, corpus, &stop, show, |snapshot| drop(sender.send(snapshot)))
        });

        let (mut last, mut best_loss) = (None, f64::INFINITY);
        while let Some(mut snapshot) = snapshots.recv().await {
            // After an outage, only the newest of those that have piled up is worth another wait.
            while matches!(last, Some(Err(_))) && !snapshots.is_empty() {
                snapshot = snapshots.recv().await.unwrap_or(snapshot);
            }
            let loss = snapshot.checkpoint.config().origin.validation_loss;
            let is_best = loss.is_none_or(|loss| loss < best_loss);
            let published =
                publisher.publish(&snapshot.checkpoint, Vec::from_iter(is_best.then(|| "best".into()))).await;
            match &published {
                Ok(model) => {
                    best_loss = loss.map_or(best_loss, |loss| loss.min(best_loss));
                    output::note(format!(
                        "published {}{}",
                        model.label(),
                        validation(model, snapshot.validation_accuracy)
                    ));
                    on_publish(model, snapshot.validation_accuracy);
                }
                Err(cause) => output::note(format!("a checkpoint was not published: {cause}")),
            }
            last = Some(published.map_err(|_| snapshot.checkpoint));
        }
        let summary = training.await??;
        if let Some(steps) = warmup_steps.filter(|&steps| steps > summary.progress.steps) {
            output::note(format!(
                "the run ended within its {steps} steps of warm-up, below its learning rate: set `warmup` with --config"
            ));
        }
        match last.context("training made no checkpoint")? {
            Ok(model) => Ok((summary, model)),
            Err(checkpoint) => {
                let name = format!("{}-{}-{:08x}", self.name, summary.progress.steps, rand::random::<u32>());
                let folder = cluster::home(common)?.join("unpublished").join(name);
                checkpoint.save(&folder)?;
                bail!(
                    "the last checkpoint is in {} instead: `herd models import` publishes it",
                    folder.display()
                )
            }
        }
    }
}

/// With no game given, the model is for that of the data.
fn read_corpus(files: &[PathBuf], game: Option<Game>, recipe: &Recipe) -> Result<(Config, Corpus)> {
    let (mut games, mut corpus) = (Games::open(files, game), Corpus::default());
    while let Some(record) = games
        .next_where(|record| Games::start_suits(recipe.family, record).and_then(|()| recipe.admits(record)))
    {
        corpus.add(record?);
    }
    let lengths = corpus.lengths();
    let empty = games.read - corpus.duplicates() - lengths.len();
    output::note(format!("{}, {} duplicates, {empty} with no moves", games.summary(), corpus.duplicates()));
    if let Some(last) = lengths.len().checked_sub(1) {
        let [least, low, median, high, most] = [0, 1, 5, 9, 10].map(|tenths| lengths[last * tenths / 10]);
        let positions: usize = lengths.iter().sum();
        output::note(format!(
            "{positions} positions; plies a game: least {least}, 10% {low}, median {median}, 90% {high}, most {most}"
        ));
    }
    Ok((Config::new(games.game.unwrap_or_default(), recipe.family, recipe.shape)?, corpus))
}
