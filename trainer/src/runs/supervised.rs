//! Learning from recorded games.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use herd_checkpoint::{Checkpoint, Config, Preset};
use herd_client::{Settings, threads_or_cores};
use herd_jobs::{ModelInfo, percent};

use super::{
    ClaimedRun, Result, RunSettings, Trained,
    data::{self, Games, Request},
};
use crate::{Budget, Changes, Corpus, Ending, GameBatches, Imitation, Score, Snapshot};

const USUAL_EPOCHS: f64 = 4.0;
/// For how long a dry run times the loader. A stream takes a while to reach its pace.
const CACHE_TRIAL: Duration = Duration::from_secs(2);
const STREAM_TRIAL: Duration = Duration::from_secs(10);

/// What a stretch of supervised training learns from.
pub struct SupervisedRun<'a> {
    pub data: &'a [PathBuf],
    pub changes: &'a Changes,
    /// In place of the run's budget.
    pub epochs: Option<f64>,
    pub accept_changed_data: bool,
}

/// As a clause to add to a line, or nothing.
pub fn describe_score(set: &str, score: Option<Score>) -> String {
    let accuracy = |score: Score| score.accuracy.map_or("-".into(), percent);
    score
        .map(|score| format!(", {set} loss {:.4}, accuracy {}", score.loss, accuracy(score)))
        .unwrap_or_default()
}

impl SupervisedRun<'_> {
    /// Reads the files as they are now, and trains on them. After a pause it may be called again.
    pub async fn train(&self, claimed: &mut ClaimedRun<'_>) -> Result<Trained> {
        let caller = claimed.cluster.caller();
        let recipe = claimed.recipe(self.changes)?;
        let mut run = claimed.plan(recipe, Budget::Epochs(USUAL_EPOCHS), Vec::new())?;
        run.budget = self.epochs.map_or(run.budget, Budget::Epochs);
        let start = claimed.start().map(|start| start.config().clone());
        let game = claimed.game()?;
        let state = claimed.state().filter(|_| !self.accept_changed_data);
        let request = Request {
            paths: self.data,
            game,
            recipe: &run.recipe,
            seed: run.seed,
            threads: run.threads,
            pinned: state.map(GameBatches::revisions).unwrap_or_default(),
        };
        let games = data::open(request, &claimed.cluster.settings).await?;
        run.data = match &games {
            Games::Cached(_) => data::sources(self.data, caller).await?,
            Games::Streamed(_, sources) => sources.clone(),
        };
        let config = start
            .map_or_else(|| Config::new(games.corpus().game, run.recipe.family, run.recipe.shape), Ok)?;
        let mut games = games.into_batches(&config, &run.recipe, run.seed)?;
        games.share_cores(&run);
        games.accepts_change = self.accept_changed_data;

        let (seed, warmup_steps) = (run.seed, run.recipe.warmup_steps);
        let steps_before = claimed.state().map(|state| state.steps());
        let objective = Imitation::new(&config, &run.recipe);
        let first_weights =
            |from: Option<Checkpoint>| Ok(from.unwrap_or_else(|| Checkpoint::initial(config, seed)));
        let on_publish = |model: &ModelInfo, snapshot: &Snapshot| {
            caller.note(format!(
                "published {}{}",
                model.label(),
                describe_score("validation", snapshot.validation)
            ));
        };
        let trained =
            claimed.train(run, first_weights, games, move |_| objective.clone(), on_publish).await?;

        let (summary, steps) = (&trained.summary, trained.summary.progress.steps);
        if summary.ending == Ending::NoBetter {
            caller.note("the run has ended early: the validation loss no longer falls");
        } else if summary.is_complete() && steps_before == Some(steps) {
            caller.note("the run is finished: a larger --minutes, --steps or --epochs extends it");
        } else if let Some(warmup) = warmup_steps.filter(|&warmup| summary.is_complete() && warmup > steps) {
            caller.note(format!(
                "the run ended within its {warmup} steps of warm-up, below its learning rate: set `warmup`"
            ));
        }
        Ok(trained)
    }

    /// Only opens the games, and times the loader. It needs no cluster.
    pub async fn dry_run(&self, run: &RunSettings, settings: &Settings) -> Result<DryRun> {
        let recipe = self.changes.apply(&Preset::ALL[0].into())?;
        let started = Instant::now();
        let threads = threads_or_cores(run.threads);
        let request = Request {
            paths: self.data,
            game: run.game,
            recipe: &recipe,
            seed: 0,
            threads,
            pinned: BTreeMap::new(),
        };
        let opened = data::open(request, settings).await?;
        let Corpus { stats, game, .. } = opened.corpus();
        let games = stats.games();
        let positions = stats.positions();
        let config = Config::new(*game, recipe.family, recipe.shape)?;
        let is_streamed = matches!(opened, Games::Streamed(..));
        let mut loader = opened.into_batches(&config, &recipe, 0)?;
        let seconds = started.elapsed().as_secs_f64();
        let threads = if is_streamed { threads } else { 1 };
        loader.threads = threads;
        let rate = loader.loading_rate(if is_streamed { STREAM_TRIAL } else { CACHE_TRIAL })?;
        Ok(DryRun { games, positions, seconds, threads, rate })
    }
}

pub struct DryRun {
    pub games: usize,
    pub positions: usize,
    pub seconds: f64,
    pub threads: usize,
    /// The positions that so many threads load in a second.
    pub rate: f64,
}
