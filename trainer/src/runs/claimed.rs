//! A run under a claim on its name: what every command that trains shares.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use herd_checkpoint::{Checkpoint, Config, DataSource, Parent, Preset};
use herd_client::{Cluster, Progress, Publisher, threads_or_cores};
use herd_jobs::{Grant, ModelInfo};
use herd_model::Device;
use herd_rules::Game;
use tokio::sync::mpsc;

use super::{Result, RunError, RunSettings, Within, outbox::Outbox, unpublished::Unpublished};
use crate::{
    Budget, Changes, Controls, Event, Objective, Recipe, Run, Snapshot, Source, State, Summary, TensorBoard,
    open_device,
};

pub struct ClaimedRun<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    pub settings: RunSettings,
    devices: Vec<Device>,
    home: PathBuf,
    publisher: Publisher,
    unpublished: Unpublished,
    /// What the run has saved, now or before.
    state: Option<Arc<State>>,
    /// `--from`, for a run that has no state.
    from: Option<Checkpoint>,
    parent: Option<Parent>,
    latest: Option<ModelInfo>,
    /// The caller's request to stop sets `stop`. Once `pause` is set, each [`ClaimedRun::train`] ends at its
    /// next checkpoint.
    pub controls: Arc<Controls>,
    /// Whether `best` follows the validation loss. With none, it follows `latest`.
    pub moves_best: bool,
    /// Whether a new run publishes `--from` as step 0, and pauses. A loop makes that the first `best`.
    pub publishes_parent: bool,
}

pub struct Trained {
    pub summary: Summary,
    pub latest: ModelInfo,
}

impl<'a> ClaimedRun<'a> {
    /// Holds the name while `work` runs.
    pub async fn hold<T>(
        cluster: &'a Cluster,
        name: &str,
        settings: &RunSettings,
        work: impl AsyncFnOnce(&mut ClaimedRun<'a>) -> Result<T>,
    ) -> Result<T> {
        let client = &cluster.client;
        // A device that cannot be used is refused before the games are read.
        let devices = settings.devices.iter().map(|name| open(name)).collect::<Result<_>>()?;
        let home = cluster.settings.open_home()?;
        let (mut publisher, grant) = match settings.resume {
            true => Publisher::resume(client, name).await?,
            false => (Publisher::claim(client, name).await?, Grant::default()),
        };
        publisher.keep = settings.keep.unwrap_or(0);
        let mut claimed = ClaimedRun {
            cluster,
            name: name.to_owned(),
            settings: settings.clone(),
            devices,
            unpublished: Unpublished::new(&home, name),
            home,
            publisher,
            state: None,
            from: None,
            parent: None,
            latest: grant.latest.clone(),
            controls: Arc::default(),
            moves_best: true,
            publishes_parent: false,
        };
        let controls = claimed.controls.clone();
        let signal = cluster.caller().stopped();
        tokio::spawn(async move {
            signal.await;
            controls.stop.store(true, Ordering::Relaxed);
        });
        let result = async {
            tokio::select! {
                fetched = claimed.fetch_start(grant) => fetched?,
                _ = cluster.caller().stopped() => return Err(RunError::StoppedAtStart),
            }
            work(&mut claimed).await
        }
        .await;
        claimed.publisher.release().await;
        result
    }

    async fn fetch_start(&mut self, grant: Grant) -> Result<()> {
        let client = &self.cluster.client;
        let stored = match grant.state {
            Some(saved) => Some(State::from_bytes(&client.download(saved.hash).await?)?),
            None => None,
        };
        let state = self.publish_local_state(stored.as_ref()).await?.or(stored);
        let name = &self.name;
        let Some(mut state) = state else {
            if self.latest.is_some() {
                return Err(RunError::NoState(name.clone()));
            }
            if let Some(model) = &self.settings.from {
                (self.from, self.parent) = Some(self.cluster.fetch_parent(model).await?).unzip();
            }
            return Ok(());
        };
        if let Some(latest) = self.latest.as_ref().filter(|latest| latest.step > state.steps()) {
            let samples = client.run(name).await?.samples;
            let seconds = samples
                .iter()
                .rfind(|sample| sample.step <= latest.step)
                .map_or(0.0, |sample| sample.seconds);
            state.catch_up(Checkpoint::from_bundle(&client.download(latest.hash).await?)?, seconds)?;
        }
        self.cluster.caller().note(format!("resuming {name} from step {}", state.steps()));
        self.parent = state.checkpoint().config().origin.parent.clone();
        self.state = Some(state.into());
        Ok(())
    }

    /// Hands the cluster what the run kept in the home folder, unless the cluster has got further.
    async fn publish_local_state(&mut self, stored: Option<&State>) -> Result<Option<State>> {
        let Some(local) = self.unpublished.state()? else { return Ok(None) };
        let path = self.unpublished.state_path();
        if !self.settings.resume {
            return Err(RunError::EarlierState { name: self.name.clone(), path });
        }
        if !stored.map_or(self.latest.is_none(), |stored| stored.is_of_same_run(&local)) {
            self.cluster
                .caller()
                .note(format!("{} is of another run with this name, and is not used", path.display()));
            return Ok(None);
        }
        let is_newest = stored.is_none_or(|stored| stored.steps() <= local.steps());
        if is_newest {
            self.publisher.save_state(local.steps(), local.to_bytes()).await?;
            let published = self.latest.as_ref().map(|latest| latest.step);
            if let Some(best) =
                self.unpublished.best()?.filter(|best| published < Some(best.config().origin.step))
            {
                self.latest = Some(self.publisher.publish(&best, vec!["best".into()]).await?);
            }
        }
        self.unpublished.remove();
        Ok(is_newest.then_some(local))
    }

    /// Unless `--keep` was given, keeps this many checkpoints. Any that no such default made are spared.
    pub fn keep_by_default(&mut self, checkpoints: u32) {
        self.publisher.keep_is_default = self.settings.keep.is_none();
        self.publisher.keep = self.settings.keep.unwrap_or(checkpoints);
    }

    /// None until the run has saved one.
    pub fn state(&self) -> Option<&State> {
        self.state.as_deref()
    }

    /// The weights that training goes on from: the state's, or else those of `--from`.
    pub fn start(&self) -> Option<&Checkpoint> {
        self.state().map(State::checkpoint).or(self.from.as_ref())
    }

    /// Changes the weights of `--from`, if the run has yet to begin with them.
    pub fn adapt_parent(&mut self, adapt: impl FnOnce(Checkpoint) -> Checkpoint) {
        self.from = self.from.take().map(adapt);
    }

    /// That of the weights to go on from, or else the one that was asked for.
    pub fn game(&self) -> Result<Option<Game>> {
        match (self.start().map(|start| start.config().game), self.settings.game) {
            (Some(plays), Some(asked)) if plays != asked => Err(RunError::OtherGame { plays, asked }),
            (plays, asked) => Ok(plays.or(asked)),
        }
    }

    /// Changes the run's saved recipe, or else the one that suits `--from`, or else the default.
    pub fn recipe(&self, changes: &Changes) -> Result<Recipe> {
        let base = match (self.state(), &self.from) {
            (Some(state), _) => state.recipe()?,
            (None, Some(from)) => Recipe::for_model(from.config()),
            (None, None) => Preset::ALL[0].into(),
        };
        changes.apply(&base).within("the recipe")
    }

    /// Settles a run. What no flag gives is as it was when the state was saved, or else the usual.
    pub fn plan(&self, recipe: Recipe, usual_budget: Budget, data: Vec<DataSource>) -> Result<Run> {
        if let Some(&Config { family, shape, .. }) = self.start().map(Checkpoint::config)
            && (family, shape) != (recipe.family, recipe.shape)
        {
            return Err(RunError::OtherShape { family, width: shape.width, layers: shape.layers });
        }
        recipe.check_memory()?;
        let changed = self.state().map(State::recipe).transpose()?.map(|saved| saved.differences(&recipe));
        if let Some(keys) = changed.filter(|keys| !keys.is_empty()) {
            self.cluster.caller().note(format!("changed since the state was saved: {}", keys.join(", ")));
        }
        Ok(Run {
            recipe,
            budget: self.settings.budget.or(self.state().and_then(State::budget)).unwrap_or(usual_budget),
            devices: self.devices.clone(),
            threads: threads_or_cores(self.settings.threads),
            seed: self.settings.seed.or(self.state().map(State::seed)).unwrap_or(0),
            checkpoints: self.settings.checkpoints,
            save_every: self.settings.save_every,
            data,
            parent: self.parent.clone(),
            own_settings: None,
            parent_self_play: self.start().and_then(|start| start.config().origin.self_play_positions),
            is_self_play: false,
            published: self.latest.as_ref().map(|model| model.step),
        })
    }

    /// Trains until the run ends, is stopped or pauses, and stores all that it gives out. It may be called
    /// again. `first_weights` is for a run that has no state, and is given those of `--from`.
    pub async fn train<S, O>(
        &mut self,
        run: Run,
        first_weights: impl FnOnce(Option<Checkpoint>) -> Result<Checkpoint>,
        mut source: S,
        make_objective: impl Fn(Device) -> O + Send + Sync + 'static,
        on_publish: impl FnMut(&ModelInfo, &Snapshot),
    ) -> Result<Trained>
    where
        S: Source + Send + 'static,
        O: Objective<Targets = S::Targets>,
    {
        let pauses_at_once = self.publishes_parent && self.from.is_some();
        let state = match &self.state {
            Some(state) => state.clone(),
            None if pauses_at_once => State::paused_at(first_weights(self.from.take())?).into(),
            None => State::new(first_weights(self.from.take())?).into(),
        };
        let config = state.checkpoint().config();
        let devices: Vec<String> =
            run.devices.iter().map(|device| device.describe()).collect::<Result<_, _>>()?;
        let mut introduction = Some(format!(
            "training {} for {}, {} parameters, on {}",
            config.family,
            config.game,
            config.parameters(),
            devices.join(" and ")
        ));
        let boards = self.settings.tensorboard.clone().unwrap_or_else(|| self.home.join("tensorboard"));
        let mut board = Some(TensorBoard::new(&boards.join(&self.name))?);

        let (sender, events) = mpsc::unbounded_channel();
        let controls = self.controls.clone();
        let caller = self.cluster.caller().clone();
        let training = tokio::task::spawn_blocking(move || {
            let mut bar = caller.progress_bar();
            run.train(state, &mut source, make_objective, &controls, |event| {
                if let Some(text) = introduction.take() {
                    caller.note(text);
                }
                if let (Event::Sample(sample), Some(writer)) = (&event, &mut board)
                    && let Err(cause) = writer.write(sample)
                {
                    caller.note(format!("no more is written for TensorBoard: {cause}"));
                    board = None;
                }
                match event {
                    Event::Progress(at) => bar(describe(at)),
                    event => drop(sender.send(event)),
                }
            })
        });

        let mut outbox = Outbox::new(self.cluster.caller(), &self.publisher, &self.unpublished, events);
        outbox.moves_best = self.moves_best;
        outbox.waits_for_ever = pauses_at_once || self.controls.pause.load(Ordering::Relaxed);
        let delivered = outbox.deliver(on_publish).await;
        self.controls.stop.fetch_or(delivered.is_err(), Ordering::Relaxed);
        let summary = training.await?;
        self.latest = outbox.latest.take().or(self.latest.take());
        if let Err(cause) = delivered {
            let Some(checkpoint) = outbox.newest_checkpoint() else { return Err(cause) };
            match self.unpublished.export(&checkpoint) {
                Ok(folder) => self.cluster.caller().note(format!(
                    "the last checkpoint is in {}: `herd models import` publishes it",
                    folder.display()
                )),
                Err(cause) => {
                    self.cluster.caller().note(format!("the last checkpoint could not be saved: {cause}"))
                }
            }
            return Err(cause);
        }
        let summary = summary?;
        self.state = Some(summary.state.clone());
        Ok(Trained { summary, latest: self.latest.clone().ok_or(RunError::NoCheckpoint)? })
    }
}

fn open(name: &str) -> Result<Device> {
    let device = name.parse()?;
    open_device(device)?;
    Ok(device)
}

fn describe(at: crate::Progress) -> Progress {
    let speed = at.positions as f64 / at.seconds;
    let message = format!("step {}, loss {:.3}, {speed:.0} positions/s", at.steps, at.loss);
    Progress { share: at.share, seconds_left: at.seconds * (1.0 - at.share) / at.share, message }
}
