//! Learning from the results of games, with PPO.

mod league;
mod opponent;

use std::path::PathBuf;

use herd_arena::ModelSpec;
use herd_jobs::percent;
use tokio::sync::mpsc;

use self::league::League;
use super::{
    ClaimedRun, Result, RunError, Trained, data,
    playing::{self, Gate, USUAL_BUDGET, job_id},
};
use crate::{
    Batches, Budget, Changes, PlayedGames, Publishing, Run, Snapshot,
    ppo::{ClippedObjective, Collator, Critic, PpoState, Replay, Settings, Trajectory},
};

const METHOD: &str = "ppo";
/// A match for `best` has as many games as this many steps, and so adds a twelfth to the workers' games.
const MATCH_STEPS: u64 = 16;
const STEPS_BETWEEN_MATCHES: u64 = 200;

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
    /// Trains until the run's budget is spent, or it is stopped or paused. It may be called again.
    pub async fn train(&self, claimed: &mut ClaimedRun<'_>) -> Result<PpoResult> {
        let ppo_state = self.ppo_state(claimed)?;
        let recipe = ppo_state.settings.recipe(ppo_state.reference.config())?;
        let run = claimed.plan(recipe, USUAL_BUDGET, vec!["rollouts".into()])?;
        if ppo_state.is_offline {
            let trained = self.replay(claimed, ppo_state, run).await?;
            return Ok(PpoResult { trained, scores: Vec::new() });
        }
        play(claimed, ppo_state, run).await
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
        claimed.game()?;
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
        let run =
            claimed.plan(recipe, one_pass, data::sources(self.data, claimed.cluster.caller()).await?)?;
        let (weights, steps) = match claimed.state() {
            Some(state) => (state.checkpoint().clone().into(), state.steps()),
            None => (ppo_state.reference.clone(), 0),
        };
        let critic = Critic::new(weights);
        let games = Replay::new(corpus, &run, steps, critic.clone())?;
        let games = played_games(&ppo_state, &run, Box::new(games));
        learn(claimed, ppo_state, run, games, |snapshot| critic.replace(snapshot.checkpoint.clone())).await
    }
}

async fn play(claimed: &mut ClaimedRun<'_>, ppo_state: PpoState, run: Run) -> Result<PpoResult> {
    let (sender, mut receiver) = mpsc::channel(1);
    let batches = Box::new(std::iter::from_fn(move || receiver.blocking_recv().map(Ok)));
    let games = played_games(&ppo_state, &run, batches);
    let published = games.published.subscribe();
    let mut league =
        League::new(claimed.cluster, &claimed.name, &ppo_state, published.clone(), sender).await?;
    let gate = Gate {
        cluster: claimed.cluster,
        name: claimed.name.clone(),
        job: job_id(METHOD, &claimed.name, 0),
        published,
        steps_between: STEPS_BETWEEN_MATCHES,
        games: MATCH_STEPS * ppo_state.settings.batch_games as u64,
        max_plies: ppo_state.settings.max_plies,
        rules: ppo_state.settings.rules,
        settings: ModelSpec::default(),
    };
    let learning = async |claimed: &mut ClaimedRun| learn(claimed, ppo_state, run, games, |_| {}).await;
    let trained = playing::while_playing(claimed, &mut league, gate, learning).await?;
    Ok(PpoResult { trained, scores: league.scores() })
}

fn played_games(ppo_state: &PpoState, run: &Run, batches: Batches<Trajectory>) -> PlayedGames<Collator> {
    let Settings { publish_every, max_staleness, .. } = ppo_state.settings;
    // Staleness is counted from the published step, so training may not run far ahead of that.
    let publishing = Publishing { every: publish_every, most_delay: max_staleness };
    PlayedGames::new(Collator::new(ppo_state), batches, publishing, ppo_state.to_bytes(), run)
}

async fn learn(
    claimed: &mut ClaimedRun<'_>,
    PpoState { settings, reference, .. }: PpoState,
    mut run: Run,
    games: PlayedGames<Collator>,
    on_publish: impl FnMut(&Snapshot),
) -> Result<Trained> {
    run.set_own_settings(&settings);
    let first = reference.clone();
    let objective = move |device| ClippedObjective::new(&settings, reference.clone(), device);
    playing::learn(claimed, run, &first, games, objective, on_publish).await
}
