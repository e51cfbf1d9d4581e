//! Single moves, which go from any replica to a worker on any other, and back.

use std::time::Duration;

use herd_arena::PlayerSpec;
use herd_proto::{
    MAX_PLIES,
    wire::{Answer, Question, Worker},
};
use herd_rules::Game;
use prost::Message;
use redis::AsyncCommands;

use crate::{
    Error, Orchestrator,
    error::invalid,
    placement,
    relay::{ANSWERS, QUESTIONS},
    verify,
};

const LONGEST_THOUGHT: Duration = Duration::from_secs(120);
/// How often the worker that is thinking is checked for life.
const LOOK: Duration = Duration::from_secs(1);
/// A worker that has only just been started needs a moment to report, and to prove its engines.
const LONGEST_WAIT_FOR_WORKER: Duration = Duration::from_secs(5);

impl Orchestrator {
    pub(crate) async fn answer_question(&self, mut question: Question) -> Result<Answer, Error> {
        let game: Game = question.game.parse().map_err(invalid)?;
        let position = question.position.get_or_insert_default();
        if position.moves.len() > 2 * MAX_PLIES as usize {
            return Err(invalid(format!("a game may have at most {MAX_PLIES} plies")));
        }
        verify::replay(game, &position.fen, &position.moves, |_, _| Ok(())).map_err(invalid)?;
        let player = question.player.get_or_insert_default();
        let spec: PlayerSpec = player.spec.parse().map_err(invalid)?;
        if let (PlayerSpec::Model(model), None) = (&spec, &player.model) {
            player.model = Some(self.resolve_model(&model.model).await?);
        }
        if let Some(model) = player.model.as_ref().filter(|model| model.game != game.name()) {
            return Err(invalid(format!("{} plays {}, not {game}", model.label(), model.game)));
        }
        let loaded = player.model.as_ref().map(|model| model.label());

        question.id = rand::random();
        let mut answers = self.relay.answers.open(question.id);
        let asking = async {
            loop {
                let worker = self.find_thinker(game, &spec, loaded.as_ref()).await?;
                let letter = [worker.as_bytes(), b" ", &question.encode_to_vec()].concat();
                self.database.redis().publish::<_, _, ()>(QUESTIONS, letter).await?;
                while self.database.redis().hexists("herd:worker-status", &worker).await? {
                    if let Ok(Some(answer)) = tokio::time::timeout(LOOK, answers.recv()).await {
                        return Ok(answer);
                    }
                }
            }
        };
        let late = |_| Error::Conflict(format!("no move came within {} s", LONGEST_THOUGHT.as_secs()));
        tokio::time::timeout(LONGEST_THOUGHT, asking).await.map_err(late)?
    }

    /// Prefers a worker that has the model loaded.
    async fn find_thinker(
        &self,
        game: Game,
        spec: &PlayerSpec,
        loaded: Option<&String>,
    ) -> Result<String, Error> {
        let started = tokio::time::Instant::now();
        loop {
            let workers = self.workers().await?;
            let lack =
                |worker: &Worker| placement::what_lacks(worker, game.name(), spec, &Default::default());
            let able = workers.iter().filter(|worker| lack(worker).is_none());
            if let Some(worker) =
                able.max_by_key(|worker| loaded.is_some_and(|model| worker.models.contains(model)))
            {
                return Ok(worker.id.clone());
            }
            let may_come = workers.is_empty() || workers.iter().any(|worker| worker.proving_engines);
            if !may_come || started.elapsed() > LONGEST_WAIT_FOR_WORKER {
                let reason = workers.first().and_then(|worker| {
                    Some(format!("no worker can play {spec}; {} cannot because {}", worker.id, lack(worker)?))
                });
                return Err(Error::Conflict(reason.unwrap_or_else(|| "no worker is connected".into())));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub(crate) async fn pass_on(&self, answer: Answer) -> Result<(), Error> {
        Ok(self.database.redis().publish(ANSWERS, answer.encode_to_vec()).await?)
    }
}
