//! Learning from the results of games, with PPO.

mod gate;
mod league;
mod rollouts;

use std::{path::PathBuf, sync::atomic::Ordering};

use futures::FutureExt;
use herd_checkpoint::Checkpoint;
use herd_jobs::{ModelInfo, percent};
use tokio::sync::{mpsc, watch};

use self::{gate::Gate, league::League};
use super::{ClaimedRun, Result, RunError, Trained, Within, data};
use crate::{
    Budget, Changes, Run, Snapshot,
    ppo::{ClippedObjective, Critic, Experience, PpoState, Replay, TrajectoryBatches},
};

const USUAL_SECONDS: f64 = 30.0 * 60.0;

/// What a stretch of PPO learns from.
pub struct PpoRun<'a> {
    /// With none, the cluster's workers play.
    pub data: &'a [PathBuf],
    /// To the run's saved settings, or else the usual ones.
    pub changes: &'a Changes,
    pub accept_changed_data: bool,
}

pub struct PpoResult {
    pub trained: Trained,
    /// The learner's recent score against each opponent in the pool.
    pub scores: Vec<(String, f64)>,
}

/// As clauses to add to a line.
pub fn describe_scores(scores: &[(String, f64)]) -> String {
    scores.iter().map(|(opponent, score)| format!(", {} against {opponent}", percent(*score))).collect()
}

impl PpoRun<'_> {
    /// A checkpoint comes every few seconds, and a worker may still be fetching one that is a few behind.
    pub const USUAL_KEEP: u32 = 8;

    /// Trains until the run's budget is spent, or it is stopped or paused. It may be called again.
    pub async fn train(&self, claimed: &mut ClaimedRun<'_>) -> Result<PpoResult> {
        let ppo_state = self.ppo_state(claimed)?;
        let recipe = ppo_state.settings.recipe(ppo_state.reference.config())?;
        let run = claimed.plan(recipe, Budget::Seconds(USUAL_SECONDS), vec!["rollouts".into()])?;
        if ppo_state.is_offline {
            let trained = self.replay(claimed, ppo_state, run).await?;
            return Ok(PpoResult { trained, scores: Vec::new() });
        }
        let result = play(claimed, ppo_state, run).await?;
        let summary = &result.trained.summary;
        if summary.progress.steps == 0 && summary.is_complete() {
            return Err(RunError::NoRollouts);
        }
        Ok(result)
    }

    fn ppo_state(&self, claimed: &ClaimedRun) -> Result<PpoState> {
        let (name, is_offline) = (&claimed.name, !self.data.is_empty());
        let mut ppo_state = match (claimed.state(), claimed.start()) {
            (Some(state), _) => PpoState::from_bytes(state.source())?,
            (None, Some(from)) => PpoState::new(from.clone(), is_offline),
            (None, None) => {
                return Err(RunError::Invalid(format!(
                    "{name} has no state to resume from: give --from MODEL"
                )));
            }
        };
        if ppo_state.is_offline != is_offline {
            let way = if is_offline { "without" } else { "with" };
            return Err(RunError::Invalid(format!(
                "{name} was begun {way} --data, and can only be resumed {way} it"
            )));
        }
        let game = ppo_state.reference.config().game;
        if let Some(asked) = claimed.settings.game.filter(|&asked| asked != game) {
            return Err(RunError::Invalid(format!("the model to go on from plays {game}, not {asked}")));
        }
        ppo_state.settings = ppo_state.settings.changed(self.changes)?;
        Ok(ppo_state)
    }

    async fn replay(
        &self,
        claimed: &mut ClaimedRun<'_>,
        mut ppo_state: PpoState,
        Run { recipe, threads, .. }: Run,
    ) -> Result<Trained> {
        let game = ppo_state.reference.config().game;
        let corpus = data::read(self.data, Some(game), &recipe, threads, &claimed.cluster.settings).await?;
        ppo_state.check_corpus(&corpus, self.accept_changed_data)?;
        let one_pass = Budget::Steps(corpus.stats.training.div_ceil(recipe.batch_games) as u64);
        let run = claimed.plan(recipe, one_pass, data::names(self.data))?;
        let (weights, steps) = match claimed.state() {
            Some(state) => (state.checkpoint().clone().into(), state.steps()),
            None => (ppo_state.reference.clone(), 0),
        };
        let critic = Critic::new(weights);
        let games = Replay::new(corpus, &run, steps, critic.clone())?;
        let on_publish = |_: &ModelInfo, snapshot: &Snapshot| critic.replace(snapshot.checkpoint.clone());
        learn(claimed, ppo_state, run, Box::new(games), on_publish).await
    }
}

async fn play(claimed: &mut ClaimedRun<'_>, ppo_state: PpoState, run: Run) -> Result<PpoResult> {
    let cluster = claimed.cluster;
    let (newest, published) = watch::channel(run.published);
    let mut league = League::new(cluster, &claimed.name, &ppo_state, published.clone()).await?;
    let gate = Gate::new(cluster, &claimed.name, &ppo_state.settings);
    claimed.moves_best = false;
    let (controls, (sender, mut receiver)) = (claimed.controls.clone(), mpsc::channel(1));
    let batches = Box::new(std::iter::from_fn(move || receiver.blocking_recv().map(Ok)));
    let on_publish = |model: &ModelInfo, _: &Snapshot| {
        newest.send_replace(Some(model.step));
    };
    let mut learning = std::pin::pin!(learn(claimed, ppo_state, run, batches, on_publish));
    let trained = tokio::select! {
        trained = &mut learning => trained,
        Err(cause) = async { tokio::try_join!(league.supply(sender), gate.keep(published).map(Ok)) } => {
            // What has been learnt is saved first.
            controls.stop.store(true, Ordering::Relaxed);
            learning.await.and(Err(cause))
        }
    };
    let scores = league.scores();
    let closed = league.close().await;
    let challenged = match &trained {
        Ok(trained) if trained.summary.is_complete() => gate.challenge().await,
        _ => Ok(()),
    };
    if let Err(cause) = closed.and(gate.discard_job().await) {
        cluster.caller().note(format!("the run's jobs may be left for a few minutes: {cause}"));
    }
    challenged.within("the run is trained and saved, but --resume must play its last match")?;
    Ok(PpoResult { trained: trained?, scores })
}

async fn learn(
    claimed: &mut ClaimedRun<'_>,
    ppo_state: PpoState,
    run: Run,
    batches: TrajectoryBatches,
    mut on_publish: impl FnMut(&ModelInfo, &Snapshot),
) -> Result<Trained> {
    let (settings, reference) = (ppo_state.settings.clone(), ppo_state.reference.clone());
    let first_weights = |_| Ok(Checkpoint::clone(&reference));
    let objective = {
        let reference = reference.clone();
        move |device| ClippedObjective::new(&settings, reference.clone(), device)
    };
    let source = Experience::new(ppo_state, &run, batches);
    let published = source.published.clone();
    let on_publish = |model: &ModelInfo, snapshot: &Snapshot| {
        published.store(model.step, Ordering::Relaxed);
        on_publish(model, snapshot);
    };
    claimed.train(run, first_weights, source, objective, on_publish).await
}
