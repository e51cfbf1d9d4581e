//! Single moves, for someone who is waiting. They are worked out on threads of their own, so no job's batch
//! or search is ahead of them.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use herd_arena::{
    Failure, LoadedModel, ModelSpec, Pace, PlayerSpec, SingleMove, Stream, catch_panic, engine::Engines,
    stream,
};
use herd_jobs::{Answer, Candidate, ModelInfo, Opinion, Question};
use herd_rules::{Position, Referee, Rules};
use tokio::sync::Semaphore;

use crate::{
    error::PlayError,
    model_cache::{ModelCache, Version},
    queues::locked,
};

pub(crate) const DEADLINE: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 4;
/// How many of the models last asked stay loaded.
const RECENT_MODELS: usize = 4;

pub(crate) struct MoveService {
    model_cache: ModelCache,
    /// Apart from the jobs' engines, which may all be taken for minutes.
    engines: OnceLock<Engines>,
    threads: Semaphore,
    /// The latest comes first.
    recent: Mutex<VecDeque<Version>>,
}

/// Stops a search once nobody waits for it.
struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl MoveService {
    pub fn new(model_cache: ModelCache) -> MoveService {
        MoveService {
            model_cache,
            engines: OnceLock::new(),
            threads: Semaphore::new(AT_ONCE),
            recent: Mutex::default(),
        }
    }

    pub fn use_engines(&self, engines: &Engines) {
        let _ = self.engines.set(engines.beside(1));
    }

    pub fn recent_models(&self) -> Vec<Version> {
        locked(&self.recent).iter().cloned().collect()
    }

    pub async fn reply_to(&self, question: Question) {
        let id = question.id;
        let answered = tokio::time::timeout(DEADLINE, self.answer(question)).await;
        let opinion = answered.unwrap_or(Err(PlayError::Late)).map_err(|cause| cause.to_string());
        if let Err(cause) = self.model_cache.link.reply(Answer { id, opinion }).await {
            tracing::warn!("an answer was not delivered: {cause}");
        }
    }

    async fn answer(&self, question: Question) -> Result<Opinion, PlayError> {
        let game = catch_panic(|| position(&question))??;
        let spec = question.player.spec;
        let model = match &spec {
            PlayerSpec::Model(spec) => {
                Some(self.fetch(question.player.model.ok_or(PlayError::NoCheckpoint)?, spec).await?)
            }
            _ => None,
        };
        let (table, _thread) = match spec.player().pace() {
            Pace::Instant => (None, None),
            Pace::Search | Pace::Model => (None, self.threads.acquire().await.ok()),
            Pace::Engine => (Some(self.engines.get().ok_or(PlayError::ProvingEngines)?.table().await), None),
        };
        let guard = AbandonOnDrop(Arc::default());
        let abandoned = guard.0.clone();
        let mut rng = stream(question.seed, Stream::Game(game.moves().len() as u64));
        let finding = tokio::task::spawn_blocking(move || {
            let request = SingleMove {
                player: &spec,
                game: &game,
                model: model.as_deref(),
                table,
                abandoned: &abandoned,
            };
            catch_panic(|| request.find(&mut rng))?
        });
        let found = finding.await.map_err(Failure::permanent)??;
        let candidates =
            found.candidates.into_iter().map(|(legal, probability)| Candidate { legal, probability });
        let chances = found.chances.map(|chances| [chances.loss, chances.draw, chances.win]);
        Ok(Opinion { chosen: found.chosen, candidates: candidates.collect(), chances })
    }

    async fn fetch(&self, info: ModelInfo, spec: &ModelSpec) -> Result<Arc<dyn LoadedModel>, PlayError> {
        let version = self.model_cache.load(info, spec.precision).await?;
        let mut recent = locked(&self.recent);
        recent.retain(|earlier| !Arc::ptr_eq(&earlier.model, &version.model));
        recent.push_front(version.clone());
        recent.truncate(RECENT_MODELS);
        Ok(version.model)
    }
}

/// As in a recorded game, play may have gone on past a repetition.
fn position(question: &Question) -> Result<Referee, PlayError> {
    let Question { game, ref position, .. } = *question;
    let mut referee = Referee::new(position.start(game)?);
    position.moves.iter().try_for_each(|&next| referee.play(next))?;
    if referee.legal_moves().is_empty() {
        return Err(PlayError::GameOver(referee.board().verdict_without_moves().ending));
    }
    let rules = Rules::of_referee(game, &question.referee)?;
    Ok(referee.with_rules(rules))
}
