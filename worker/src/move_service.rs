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
    GameRng, ModelSpec, PlayerSpec, Problem, Stream, alphabeta,
    engine::{EngineSpec, Engines},
    greedy, random, softmax_in_place, stream,
};
use herd_proto::{
    rpc, start_from, unpack_moves,
    wire::{Answer, Candidate, ModelInfo, Question},
};
use herd_rules::{Move, Position, Referee, Rules};
use tokio::sync::Semaphore;

use crate::{
    failure::catch_panic_in,
    host::LoadedModel,
    model_cache::{ModelCache, Version},
    queues::locked,
};

const DEADLINE: Duration = Duration::from_secs(30);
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
        let late = |_| Err(format!("no move was found within {} seconds", DEADLINE.as_secs()));
        let answering = async { catch_panic_in(self.answer(question)).await.map_err(|panic| panic.cause)? };
        let answer = tokio::time::timeout(DEADLINE, answering).await.unwrap_or_else(late);
        let answer =
            Answer { id, ..answer.unwrap_or_else(|failure| Answer { failure, ..Answer::default() }) };
        let client = self.model_cache.client.with_patience(DEADLINE);
        if let Err(cause) = rpc!(client, reply, answer).await {
            tracing::warn!("an answer was not delivered: {cause}");
        }
    }

    async fn answer(&self, question: Question) -> Result<Answer, String> {
        let game = position(&question)?;
        let player = question.player.unwrap_or_default();
        let mut rng = stream(question.seed, Stream::Game(game.moves().len() as u64));
        match player.spec.parse::<PlayerSpec>().map_err(|cause| cause.to_string())? {
            PlayerSpec::Random => Ok(plain(random(&game, &mut rng))),
            PlayerSpec::Greedy => Ok(plain(greedy(&game, &mut rng))),
            PlayerSpec::AlphaBeta { depth } => {
                self.on_a_thread(move |abandoned| Ok(plain(alphabeta(&game, depth, &mut rng, abandoned))))
                    .await
            }
            PlayerSpec::Engine(spec) => self.ask_engine(&spec, &game).await.map(plain),
            PlayerSpec::Model(spec) => {
                let model =
                    self.fetch(player.model.ok_or("the question names no checkpoint")?, &spec).await?;
                self.on_a_thread(move |abandoned| ask_model(&*model, &spec, &game, &mut rng, abandoned)).await
            }
        }
    }

    async fn on_a_thread(
        &self,
        think: impl FnOnce(&AtomicBool) -> Result<Answer, String> + Send + 'static,
    ) -> Result<Answer, String> {
        let _thread = self.threads.acquire().await;
        let guard = AbandonOnDrop(Arc::default());
        let abandoned = guard.0.clone();
        tokio::task::spawn_blocking(move || think(&abandoned)).await.map_err(|cause| cause.to_string())?
    }

    async fn fetch(&self, info: ModelInfo, spec: &ModelSpec) -> Result<Arc<dyn LoadedModel>, String> {
        let version = self.model_cache.load(info, spec.precision).await?;
        let mut recent = locked(&self.recent);
        recent.retain(|earlier| !Arc::ptr_eq(&earlier.model, &version.model));
        recent.push_front(version.clone());
        recent.truncate(RECENT_MODELS);
        Ok(version.model)
    }

    async fn ask_engine(&self, spec: &EngineSpec, game: &Referee) -> Result<Move, String> {
        let mut table = self.engines.get().ok_or("this worker is still proving its engines")?.table().await;
        let reply =
            table.search(0, spec, game.start(), game.moves()).await.map_err(|cause| cause.to_string())?;
        let legal =
            reply.choice.and_then(|choice| game.board().check(choice).map_err(|_| choice.to_string()));
        legal.map_err(|text| format!("the engine {} answered {text:?}, which is no legal move", spec.name))
    }
}

/// As in a recorded game, play may have gone on past a repetition.
fn position(question: &Question) -> Result<Referee, String> {
    let opening = question.position.clone().unwrap_or_default();
    let game = question.game.parse().map_err(|cause| format!("{cause}"))?;
    let mut referee = Referee::new(start_from(game, &opening.fen).map_err(|cause| cause.to_string())?);
    unpack_moves(&opening.moves)
        .try_for_each(|next| referee.play(next))
        .map_err(|cause| cause.to_string())?;
    if referee.legal_moves().is_empty() {
        let ending = referee.board().verdict_without_moves().ending;
        return Err(format!("there is no move to make: the game has ended in {ending}"));
    }
    let rules = Rules::of_referee(game, &question.referee).map_err(|cause| cause.to_string())?;
    Ok(referee.with_rules(rules))
}

fn plain(chosen: Move) -> Answer {
    Answer { r#move: chosen.bits().into(), ..Answer::default() }
}

fn ask_model(
    model: &dyn LoadedModel,
    spec: &ModelSpec,
    game: &Referee,
    rng: &mut GameRng,
    abandoned: &AtomicBool,
) -> Result<Answer, String> {
    let problem = Problem { sampling: spec.sampling, search: spec.search, game, only: Vec::new(), abandoned };
    let solved = model.evaluator().and_then(|mut evaluator| problem.solve(&mut *evaluator, rng));
    let solution = solved.map_err(|cause| cause.to_string())?;
    let mut probabilities = solution.logits;
    softmax_in_place(&mut probabilities);
    let candidate =
        |(legal, probability): (&Move, f32)| Candidate { r#move: legal.bits().into(), probability };
    let mut candidates: Vec<Candidate> =
        game.legal_moves().iter().zip(probabilities).map(candidate).collect();
    candidates.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    let chances =
        solution.chances.map_or(Vec::new(), |chances| vec![chances.loss, chances.draw, chances.win]);
    Ok(Answer { candidates, chances, ..plain(solution.choice.chosen) })
}
