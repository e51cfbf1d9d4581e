//! Single moves, which go from any replica to a worker on any other, and back.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use herd_arena::PlayerSpec;
use herd_jobs::{Answer, MAX_PLIES, Question, Wait, Worker};
use herd_proto::Message;
use redis::AsyncCommands;

use super::{Scheduler, placement, specs, verify};
use crate::{
    Error,
    database::{ANSWERS, QUESTIONS},
    error::{invalid, require},
};

const MOVE_TIMEOUT: Duration = Duration::from_secs(120);
/// How often the worker that is thinking is checked for life.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A worker that has only just been started needs a moment to report, and to prove its engines.
const WORKER_TIMEOUT: Duration = Duration::from_secs(5);

impl Scheduler {
    pub async fn ask(&self, mut question: Question) -> Result<Answer, Error> {
        let Question { game, position, player, .. } = &mut question;
        require(
            position.moves.len() <= MAX_PLIES as usize,
            format_args!("a game may have at most {MAX_PLIES} plies"),
        )?;
        let start = position.start(*game).map_err(invalid)?;
        verify::replay(start, &position.moves, |_, _| Ok(())).map_err(invalid)?;
        if let (PlayerSpec::Model(spec), None) = (&player.spec, &player.model) {
            player.model = Some(self.registry.resolve(&spec.model.as_str().into()).await?);
        }
        player.model.iter().try_for_each(|model| specs::check_game(model, *game))?;

        question.id = rand::random();
        let mut answers = self.database.relay.answers.open(question.id);
        let asking = async {
            loop {
                let worker = self.choose_worker(&question).await?;
                let message = [worker.as_bytes(), b" ", &question.encode()].concat();
                self.database.redis().publish::<_, _, ()>(QUESTIONS, message).await?;
                while self.database.redis().hexists("herd:worker-status", &worker).await? {
                    if let Ok(Some(answer)) = tokio::time::timeout(CHECK_INTERVAL, answers.recv()).await {
                        return Ok(answer);
                    }
                }
            }
        };
        let late = |_| Error::Conflict(format!("no move came within {} s", MOVE_TIMEOUT.as_secs()));
        tokio::time::timeout(MOVE_TIMEOUT, asking).await.map_err(late)?
    }

    /// Prefers a worker that has the model loaded.
    async fn choose_worker(&self, Question { game, player, .. }: &Question) -> Result<String, Error> {
        let started = Instant::now();
        let why_not = |worker: &Worker| {
            placement::why_cannot_play(worker, *game, std::slice::from_ref(player), &BTreeMap::new())
        };
        let has_model =
            |worker: &Worker| player.model.iter().any(|model| worker.models.contains(&model.label()));
        loop {
            let workers = self.workers().await?;
            let able = workers.iter().filter(|worker| why_not(worker).is_none());
            if let Some(worker) = able.max_by_key(|worker| has_model(worker)) {
                return Ok(worker.id.clone());
            }
            let may_come = workers.is_empty() || workers.iter().any(|worker| worker.proving_engines);
            if !may_come || started.elapsed() > WORKER_TIMEOUT {
                let reason = workers.first().and_then(|worker| {
                    Some(format!(
                        "no worker can play {}; {} cannot because {}",
                        player.spec,
                        worker.id,
                        why_not(worker)?
                    ))
                });
                return Err(Error::Conflict(reason.unwrap_or(Wait::NoWorker.to_string())));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// Passes a worker's answer on to the replica that waits for it.
    pub async fn reply(&self, answer: &Answer) -> Result<(), Error> {
        Ok(self.database.redis().publish(ANSWERS, answer.encode()).await?)
    }
}
