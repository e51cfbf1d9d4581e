//! What a model makes of given positions: `score` and `predict`.

use std::{path::PathBuf, sync::atomic::AtomicBool};

use herd_arena::{PlayerSpec, SingleMove, Stream, stream};
use herd_checkpoint::Precision;
use herd_client::{
    Settings,
    games::Games,
    score::{Score, Scorer, Target},
    threads_or_cores,
};
use herd_encoding::arrays::Arrays;
use herd_model::{Device, Model};
use herd_records::Wanted;
use herd_rules::{Move, MoveList, Position};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::{
    error::{JobFailedError, invalid, raise},
    evaluator::PolicyModel,
    interpreter::{Callable, Interpreter, Pending, Reply, run_until_stopped},
    keywords::Keywords,
    rules::Game,
    worker::{USUAL_BATCH, require_callable},
};

fn failed(cause: impl std::fmt::Display) -> PyErr {
    JobFailedError::new_err(format!("the policy failed: {cause}"))
}

/// Has a policy score one batch while it fills the next.
struct PolicyScorer {
    interpreter: Interpreter,
    policy: Callable,
    arrays: Arrays,
    targets: Vec<Target>,
    submitted: Option<(Pending<Reply>, Vec<Target>)>,
    scorer: Scorer,
}

impl PolicyScorer {
    fn collect(&mut self) -> PyResult<()> {
        let Some((pending, targets)) = self.submitted.take() else { return Ok(()) };
        let reply = pending.wait().map_err(failed)?;
        for (row, target) in targets.into_iter().enumerate() {
            self.scorer.add(target, reply.evaluation(row).logits);
        }
        Ok(())
    }

    fn submit(&mut self) -> PyResult<()> {
        let positions = self.arrays.len();
        let pending = self.interpreter.evaluate(&self.policy, self.arrays.take(), positions);
        self.collect()?;
        self.submitted = Some((pending, std::mem::take(&mut self.targets)));
        Ok(())
    }

    fn score(mut self, mut games: Games, full_batch: usize) -> PyResult<Score> {
        let mut legal = MoveList::new();
        while let Some(record) = games.next_where(|_| Ok(())) {
            let record = record.map_err(raise)?;
            let mut board = record.start;
            self.arrays.game = board.game();
            for (ply, &played) in record.moves.iter().enumerate() {
                board.legal_moves(&mut legal);
                self.arrays.push(&board, &legal, &record.moves[..ply]);
                self.targets.push(Target::new(&board, &legal, played));
                board.play_unchecked(played);
                if self.arrays.len() == full_batch {
                    self.submit()?;
                }
            }
        }
        if !self.arrays.is_empty() {
            self.submit()?;
        }
        self.collect()?;
        Score::new(&games, vec![self.scorer]).map_err(raise)
    }
}

fn read(data: &[PathBuf], game: Option<herd_rules::Game>, settings: &Settings) -> Games {
    Games::read(
        data,
        Wanted { game, moves_column: settings.moves_column.clone(), ..Wanted::default() },
        &settings.caller,
    )
}

#[pyfunction]
pub fn score(console: &Bound<'_, PyAny>, keywords: &str, model: Bound<'_, PyAny>) -> PyResult<String> {
    let mut keywords = Keywords::parse(keywords)?;
    let data: Vec<PathBuf> = keywords.take("data")?.unwrap_or_default();
    let game = keywords.take("game")?;
    let precision: Option<String> = keywords.take("precision")?;
    let precision = precision.map_or(Ok(Precision::F32), |name| name.parse()).map_err(invalid)?;
    let Ok(name) = model.extract::<String>() else {
        let policy = require_callable(model)?;
        return run_until_stopped(console, async move |interpreter, caller| {
            let settings = keywords.into_settings(&caller)?;
            let full_batch = settings.worker.batch_games.unwrap_or(USUAL_BATCH);
            let scorer = PolicyScorer {
                interpreter,
                policy,
                arrays: Arrays::default(),
                targets: Vec::new(),
                submitted: None,
                scorer: Scorer::default(),
            };
            let score = scorer.score(read(&data, game, &settings), full_batch.get().into())?;
            Ok(score.json().to_string())
        });
    };
    run_until_stopped(console, async move |_, caller| {
        let settings = keywords.into_settings(&caller)?;
        let checkpoint = settings.fetch_model(&name).await.map_err(raise)?;
        let plays = checkpoint.config().game;
        if let Some(asked) = game.filter(|&asked| asked != plays) {
            return Err(invalid(format!("{name} plays {plays}, not {asked}")));
        }
        let device: Device = settings.worker.device.as_deref().unwrap_or("auto").parse().map_err(invalid)?;
        let model = Model::load(&checkpoint, device, precision).map_err(raise)?;
        let games = read(&data, Some(plays), &settings);
        let score = Score::of_model(&model, games, threads_or_cores(settings.worker.threads), || {
            caller.stop_reason().is_some()
        });
        Ok(score.map_err(raise)?.json().to_string())
    })
}

fn prediction(chosen: Move, candidates: impl IntoIterator<Item = (Move, f32)>, value: Option<f32>) -> String {
    let probabilities = candidates.into_iter().map(|(legal, probability)| (legal.to_string(), probability));
    json!({ "move": chosen.to_string(), "probabilities": Value::from_iter(probabilities), "value": value })
        .to_string()
}

/// A callable is asked here, and any other player on a worker.
#[pyfunction]
pub fn predict(
    console: &Bound<'_, PyAny>,
    keywords: &str,
    player: &str,
    policy: Option<Bound<'_, PyAny>>,
    game: &Game,
) -> PyResult<String> {
    let keywords = Keywords::parse(keywords)?;
    let player: PlayerSpec = player.parse().map_err(invalid)?;
    let policy = policy.map(require_callable).transpose()?;
    let game = game.referee.clone();
    if game.legal_moves().is_empty() {
        let ending = game.board().verdict_without_moves().ending;
        return Err(invalid(format!("there is no move to make: the game has ended in {ending}")));
    }
    run_until_stopped(console, async move |interpreter, caller| {
        let Some(policy) = policy else {
            let cluster = keywords.connect(&caller)?;
            let player = cluster.pin(&player, false).await.map_err(raise)?;
            let opinion = cluster.client.ask(player, &game).await.map_err(raise)?;
            let candidates =
                opinion.candidates.iter().map(|candidate| (candidate.legal, candidate.probability));
            return Ok(prediction(
                opinion.chosen,
                candidates,
                opinion.chances.map(|[loss, _, win]| win - loss),
            ));
        };
        keywords.into_settings(&caller)?;
        let model = PolicyModel { interpreter, policy, full_batch: USUAL_BATCH.get().into(), _weights: None };
        let abandoned = AtomicBool::new(false);
        let request = SingleMove {
            player: &player,
            game: &game,
            model: Some(&model),
            table: None,
            abandoned: &abandoned,
        };
        let found = request
            .find(&mut stream(rand::random(), Stream::Game(0)))
            .map_err(|failure| failed(failure.cause))?;
        Ok(prediction(found.chosen, found.candidates, found.chances.map(|chances| chances.value())))
    })
}
