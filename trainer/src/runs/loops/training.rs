//! A loop's trainer.

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use herd_client::Caller;
use serde::{Deserialize, Deserializer};
use tokio::sync::watch;

use super::{
    LoopFile, LoopRun,
    feed::Window,
    file::{from_folder, player_from_folder, require},
};
use crate::{
    Budget, Changes, Ending,
    runs::{AlphaZeroRun, ClaimedRun, PpoRun, Result, RunError, RunSettings, SupervisedRun, Within},
};

const USUAL_KEEP: u32 = 20;

/// A loop's `[train]` table. Each key is the flag of `herd train` with that name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoopTraining {
    #[serde(deserialize_with = "one_or_more")]
    pub data: Vec<PathBuf>,
    pub epochs: Option<f64>,
    pub minutes: Option<f64>,
    pub steps: Option<u64>,
    pub from: Option<String>,
    #[serde(deserialize_with = "one_or_more")]
    pub devices: Vec<String>,
    pub threads: Option<NonZeroU16>,
    pub seed: Option<u64>,
    pub checkpoints: Option<u32>,
    pub keep: Option<NonZeroU32>,
    pub save_every: Option<f64>,
    pub tensorboard: Option<PathBuf>,
}

fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "give a string, or a list of them")]
    enum Given<T> {
        One(T),
        More(Vec<T>),
    }
    Ok(match Given::deserialize(value)? {
        Given::One(one) => vec![one],
        Given::More(more) => more,
    })
}

impl LoopTraining {
    pub(super) fn check(&self) -> Result<()> {
        let steps = self.steps.map(|steps| steps as f64);
        require(
            [self.epochs, self.minutes, steps].iter().flatten().count() <= 1,
            "give only one of train.epochs, train.minutes and train.steps",
        )?;
        let ranges = [
            ("train.epochs", self.epochs, 1e-6..=1e7),
            ("train.minutes", self.minutes, 1e-6..=1e7),
            ("train.steps", steps, 1.0..=f64::INFINITY),
            ("train.checkpoints", self.checkpoints.map(f64::from), 1.0..=10_000.0),
            ("train.save_every", self.save_every, 1e-6..=1e7),
        ];
        let given: Vec<_> =
            ranges.into_iter().filter_map(|(key, value, range)| Some((key, value?, range))).collect();
        Ok(crate::recipe::check_ranges(&given)?)
    }

    /// The loop always resumes, and its paths start from the file's folder.
    fn settings(&self, file: &LoopFile, folder: &Path, defaults: RunSettings) -> RunSettings {
        let devices =
            self.devices.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned());
        let limits = file.keep.checkpoints.into_iter().chain(self.keep.map(u32::from));
        RunSettings {
            game: defaults.game.or(file.game),
            budget: self
                .minutes
                .map(|minutes| Budget::Seconds(minutes * 60.0))
                .or(self.steps.map(Budget::Steps)),
            resume: true,
            from: self.from.clone().map(|model| from_folder(folder, model)),
            devices: if self.devices.is_empty() { defaults.devices } else { devices.collect() },
            threads: self.threads.or(defaults.threads),
            seed: self.seed,
            checkpoints: self.checkpoints.unwrap_or(defaults.checkpoints),
            // Of two limits the looser holds, and 0 is none.
            keep: limits.max_by_key(|&keep| (keep == 0, keep)),
            save_every: self.save_every.map_or(defaults.save_every, Duration::from_secs_f64),
            tensorboard: self.tensorboard.as_ref().map(|path| folder.join(path)),
        }
    }
}

/// Returns whether the run has come to its end.
pub async fn train(loop_run: &LoopRun<'_>, table: &LoopTraining, defaults: RunSettings) -> Result<bool> {
    let file = loop_run.file;
    let caller = loop_run.cluster.caller();
    let settings = table.settings(file, loop_run.folder, defaults);
    let from_folder =
        |path: &PathBuf| if herd_records::is_url(path) { path.clone() } else { loop_run.folder.join(path) };
    let data: Vec<PathBuf> = table.data.iter().map(from_folder).collect();
    let changes = file.recipe.clone().unwrap_or_default();
    require(
        !data.is_empty() || file.feed.is_some() || file.learns_by_playing(),
        "there is nothing to train on: give train.data, [feed], [ppo] or [alphazero]",
    )?;
    require(
        file.feed.is_none() || settings.budget.is_some(),
        "with [feed], give train.minutes or train.steps",
    )?;

    let work = async |claimed: &mut ClaimedRun| {
        claimed.moves_best = false;
        claimed.keep_by_default(USUAL_KEEP);
        claimed.publishes_parent = true;
        claimed.recipe(&changes).within("[recipe]")?;
        loop_run.rating.activate().await?;
        let with_rules = |given: &Changes| {
            let mut changes = Changes::from_flag(&format!("rules={}", file.rules))?;
            changes.add(given.clone());
            Ok::<_, RunError>(changes)
        };
        if let Some(given) = &file.alphazero {
            let run = AlphaZeroRun { data: &data, changes: &with_rules(given)? };
            return through_pauses(caller, async || Ok(run.train(claimed).await?.summary.ending)).await;
        }
        if let Some(given) = &file.ppo {
            let changes = &with_rules(given)?;
            let ppo = PpoRun { data: &data, changes, accept_changed_data: true };
            let stretch = async || Ok(ppo.train(claimed).await?.trained.summary.ending);
            return through_pauses(caller, stretch).await;
        }
        let supervised =
            SupervisedRun { data: &data, changes: &changes, epochs: table.epochs, accept_changed_data: true };
        let Some(feed) = &file.feed else {
            return through_pauses(caller, async || Ok(supervised.train(claimed).await?.summary.ending))
                .await;
        };
        let start = claimed.start().map(|start| start.config().game);
        let window = Window {
            feed,
            player: player_from_folder(loop_run.folder, &feed.player)?,
            folder: loop_run.cluster.settings.open_home()?.join("feeds").join(&file.name),
            game: start.or(settings.game),
            rules: file.rules,
            cluster: loop_run.cluster,
            wants_batch: Default::default(),
            job: format!("loop.{}.feed", file.name),
        };
        let trained = train_on_window(&window, supervised, claimed).await;
        window
            .discard_job()
            .await
            .err()
            .into_iter()
            .for_each(|cause| caller.note(format!("the feed's last job stays: {cause}")));
        trained
    };
    ClaimedRun::hold(loop_run.cluster, &file.name, &settings, work).await
}

/// Goes on after each pause. Returns whether the run has come to its end.
async fn through_pauses(caller: &Caller, mut stretch: impl AsyncFnMut() -> Result<Ending>) -> Result<bool> {
    while caller.stop_reason().is_none() {
        match stretch().await {
            Ok(Ending::Paused) => {}
            // Each stretch reads its games again, and a stop meanwhile is like any other.
            Err(RunError::StoppedAtStart) => break,
            ending => return Ok(ending? != Ending::Stopped),
        }
    }
    Ok(false)
}

/// Pauses at each checkpoint, to take in the games that have been played meanwhile.
async fn train_on_window(
    window: &Window<'_>,
    supervised: SupervisedRun<'_>,
    claimed: &mut ClaimedRun<'_>,
) -> Result<bool> {
    let caller = window.cluster.caller();
    let controls = claimed.controls.clone();
    let name = claimed.name.clone();
    controls.pause.store(true, Ordering::Relaxed);
    let awaits_model = window.awaits_model(&name).await?;
    let mut has_games = !window.slide()?.is_empty();
    require(
        has_games || !awaits_model || !supervised.data.is_empty(),
        "the feed's player is a model that has yet to be trained: give train.data to begin with",
    )?;
    let (tell_of_batch, mut new_batch) = watch::channel(false);
    // Until the feed has shown that it works, there is at most one stretch of training.
    let mut may_go_ahead = has_games || awaits_model;
    let stretch = async || {
        if !std::mem::take(&mut may_go_ahead) {
            let is_fed = tokio::select! {
                biased;
                _ = caller.stopped() => false,
                fed = new_batch.wait_for(|&is_there| is_there) => fed.is_ok(),
            };
            if !is_fed {
                return Ok(Ending::Stopped);
            }
        }
        let batches = window.slide()?;
        has_games |= !batches.is_empty();
        let data = [supervised.data, &batches].concat();
        Ok(SupervisedRun { data: &data, ..supervised }.train(claimed).await?.summary.ending)
    };
    let is_complete = {
        let mut training = std::pin::pin!(through_pauses(caller, stretch));
        tokio::select! {
            biased;
            failure = window.supply(&name, tell_of_batch) => {
                // What has been learnt is saved first.
                controls.stop.store(true, Ordering::Relaxed);
                return training.await.and(Err(failure));
            }
            trained = &mut training => trained?,
        }
    };
    if is_complete && !has_games {
        return Err(RunError::FeedUnused);
    }
    Ok(is_complete)
}
