//! Learning from self-play with search.

use std::path::PathBuf;

use herd_arena::{Adjudication, ModelSpec, ResignRule, Sampling, Search, Searched, SelfPlayMix};
use herd_checkpoint::{Checkpoint, Config, Precision};
use herd_client::{Client, Cluster};
use herd_jobs::{Annotations, Job, PlayedGame};
use herd_model::{Device, Model, ModelError, Session};
use herd_rules::{Ending, Game};
use tokio::sync::mpsc;

use super::{
    ClaimedRun, Result, RunError, Trained, data,
    playing::{self, Gate, PATIENCE, POLL, RolloutJob, Supplier, USUAL_BUDGET, job_id, pin_own},
};
use crate::{
    Changes, Corpus, Imitation, PlayedGames, Publishing, Recipe, Snapshot, TrainError,
    alphazero::{AlphaZeroState, Collator, ParentPolicy, ReplayWindow, SearchedGame, Settings},
};

const METHOD: &str = "az";
/// A side resigns when both sides' searches have put it behind for this many moves running.
const RESIGN_MOVES: u32 = 3;

/// What a stretch of self-play learns from.
pub struct AlphaZeroRun<'a> {
    /// Recorded games to mix in.
    pub data: &'a [PathBuf],
    /// To the run's saved settings and recipe, or else the usual ones.
    pub changes: &'a Changes,
}

/// As a checkpoint records them.
#[derive(serde::Serialize)]
struct AllSettings<'a> {
    #[serde(flatten)]
    recipe: &'a Recipe,
    /// It comes last, so that its `max_plies` is the one that is kept.
    #[serde(flatten)]
    own: &'a Settings,
}

impl AlphaZeroRun<'_> {
    /// Trains until the run's budget is spent, or it is stopped or paused. It may be called again.
    pub async fn train(&self, claimed: &mut ClaimedRun<'_>) -> Result<Trained> {
        // A sighted parent becomes tactical: a value head that is not told how the captures end learns too slowly.
        claimed.adapt_parent(Checkpoint::with_tactical_inputs);
        let (mut state, recipe) = self.settle(claimed)?;
        let settings = &state.settings.clone();
        let cluster = claimed.cluster;
        let mut sources = data::sources(self.data, cluster.caller()).await?;
        sources.insert(0, "self-play".into());
        let mut run = claimed.plan(recipe, USUAL_BUDGET, sources)?;
        run.set_own_settings(&AllSettings { own: settings, recipe: &run.recipe.clone() });
        run.is_self_play = true;
        run.parent_self_play = state.earlier_self_play;
        let game = claimed.game()?;
        let recorded = match self.data {
            [] => None,
            files => Some(data::read(files, game, &run.recipe, run.threads, &cluster.settings).await?),
        };
        if recorded.as_ref().is_some_and(|corpus| corpus.stats.training == 0) {
            return Err(TrainError::NoGames.into());
        }
        let game = game.or(recorded.as_ref().map(|corpus: &Corpus| corpus.game)).unwrap_or_default();
        let first = match claimed.start() {
            Some(start) => start.clone(),
            None => Checkpoint::initial(Config::new(game, run.recipe.family, run.recipe.shape)?, run.seed),
        };
        let first = first.with_value_head();

        let (sender, mut receiver) = mpsc::channel(run.recipe.batch_games);
        let arriving = std::iter::from_fn(move || receiver.blocking_recv());
        let seed = crate::seed_from(&[run.seed, run.published.unwrap_or(0)]);
        let (device, precision) = (run.devices[0], run.recipe.precision);
        let session = state.parent.as_ref().map(|parent| open_session(parent, device, precision)).transpose();
        let session = session.map_err(|cause| TrainError::Device(device, cause.to_string()))?;
        let (new_parents, later_parents) = crossbeam_channel::unbounded();
        let parent = ParentPolicy { session, share: settings.parent_share, later_parents };
        let window = ReplayWindow::new(arriving, parent, recorded, settings, &run.recipe, seed);
        let publishing = Publishing { every: settings.publish_every, most_delay: settings.publish_every };
        let collator = Collator { encoding: first.config().encoding() };
        let games = PlayedGames::new(collator, Box::new(window), publishing, state.to_bytes(), &run);

        let mut self_play =
            SelfPlay::new(cluster, &claimed.name, game, settings, run.recipe.precision, sender);
        let gate = Gate {
            cluster,
            name: claimed.name.clone(),
            job: job_id(METHOD, &claimed.name, 0),
            published: games.published.subscribe(),
            steps_between: settings.gate_every,
            games: settings.gate_games,
            max_plies: settings.max_plies,
            rules: settings.rules,
            settings: ModelSpec { sampling: Sampling::default(), ..self_play.learner.clone() },
        };
        let objective = Imitation::over_legal_moves(&run.recipe);
        let saved = games.saved.clone();
        let on_publish = |Snapshot { checkpoint, .. }: &Snapshot| {
            if state.renew_parent(checkpoint) {
                saved.send_replace(state.to_bytes());
                // The window is gone once the last batch has been drawn.
                drop(new_parents.send(open_session(checkpoint, device, precision)));
            }
        };
        let learning = async |claimed: &mut ClaimedRun| {
            playing::learn(claimed, run, &first, games, move |_| objective.clone(), on_publish).await
        };
        playing::while_playing(claimed, &mut self_play, gate, learning).await
    }

    fn settle(&self, claimed: &ClaimedRun) -> Result<(AlphaZeroState, Recipe)> {
        let (saved, mut changes) = match claimed.state() {
            Some(state) => (AlphaZeroState::from_bytes(state.source())?, Changes::default()),
            None => {
                let parent = claimed.start();
                (AlphaZeroState::new(parent.cloned()), Settings::usual_changes(parent.is_some()))
            }
        };
        let (settings, rest) = saved.settings.changed(self.changes)?;
        changes.add(rest);
        Ok((AlphaZeroState { settings, ..saved }, claimed.recipe(&changes)?))
    }
}

fn open_session(
    checkpoint: &Checkpoint,
    device: Device,
    precision: Option<Precision>,
) -> Result<Session, ModelError> {
    Model::load(checkpoint, device, precision.unwrap_or(device.fastest_precision()))?.session()
}

/// The job in which the newest checkpoint plays itself.
struct SelfPlay<'a> {
    cluster: &'a Cluster,
    client: Client,
    game: Game,
    learner: ModelSpec,
    mix: SelfPlayMix,
    games_ahead: u64,
    job: RolloutJob,
    games: mpsc::Sender<SearchedGame>,
}

impl<'a> SelfPlay<'a> {
    fn new(
        cluster: &'a Cluster,
        name: &str,
        game: Game,
        settings: &Settings,
        precision: Option<Precision>,
        games: mpsc::Sender<SearchedGame>,
    ) -> SelfPlay<'a> {
        let Settings { full_share, cheap_sims, played_out_share, max_plies, rules, .. } = *settings;
        let mut job = RolloutJob::new(job_id(METHOD, name, 1), max_plies, rules, cluster.caller());
        let resign = ResignRule { score: Searched::score(settings.resign_value) as u32, moves: RESIGN_MOVES };
        job.adjudication = Adjudication { resign: Some(resign), draw: None };
        SelfPlay {
            cluster,
            client: cluster.client.with_patience(PATIENCE),
            game,
            learner: ModelSpec {
                model: format!("{name}@latest"),
                sampling: Sampling { temperature: Some(settings.temperature), ..Sampling::default() },
                search: Some(Search::Simulations(settings.sims as usize)),
                precision,
                ..ModelSpec::default()
            },
            mix: SelfPlayMix { full_share, cheap_sims, played_out_share },
            games_ahead: settings.games_ahead.into(),
            job,
            games,
        }
    }

    async fn submit(&mut self) -> Result<()> {
        let player = pin_own(&self.client, &self.learner, true).await?;
        self.job.submit(&self.client, Job::SelfPlayRollout { player, mix: self.mix }).await
    }
}

impl Supplier for SelfPlay<'_> {
    async fn supply(&mut self) -> Result<()> {
        self.submit().await?;
        loop {
            // No game is too old: a search's targets do not depend on the weights that learn from them.
            let taken = self.job.take(&self.client, self.games_ahead, 0, self.cluster.is_transient()).await?;
            let Some(taken) = taken else {
                self.submit().await?;
                continue;
            };
            for played in taken.items.into_iter().flat_map(|item| item.games) {
                // While the trainer is behind, this waits, and so no more games are allowed.
                if self.games.send(searched_game(self.game, played)?).await.is_err() {
                    return Ok(());
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn close(&mut self) -> Result<()> {
        self.job.delete(&self.cluster.client).await
    }
}

/// The orchestrator has replayed the game, and checked what its searches found.
fn searched_game(game: Game, played: PlayedGame) -> Result<SearchedGame> {
    let start = played.start(game).map_err(|_| RunError::BadRollout("has an unreadable FEN"))?;
    let searches = match played.annotations {
        Annotations::Searches(searches) => searches,
        _ => Vec::new(),
    };
    let outcome = (played.verdict.ending != Ending::MaxPlies).then_some(played.verdict.outcome);
    Ok(SearchedGame { start, moves: played.moves, outcome, searches })
}
