//! `herd score` and `herd predict`. They run the model in this process, in f32 unless told otherwise.

use std::{num::NonZeroU16, path::PathBuf, process::ExitCode, sync::Mutex};

use anyhow::{Result, bail};
use herd_checkpoint::Precision;
use herd_model::{Model, Session, softmax};
use herd_records::Record;
use herd_rules::{MoveList, Position};
use serde_json::{Value, json};

use super::{
    Common,
    rules::GameArgs,
    worker::{device_name, threads_or_cores},
};
use crate::{
    games::Games,
    models,
    output::{self, percent, table},
};

/// Positions that a thread scores in one step.
const STEP_POSITIONS: usize = 256;

#[derive(clap::Args)]
struct ModelArgs {
    /// NAME, NAME@TAG or a checkpoint's folder.
    model: String,
    /// auto, cpu or cuda:N.
    #[arg(long, env = "HERD_DEVICE", default_value = "auto", value_parser = device_name)]
    device: String,
    /// f32 or bf16.
    #[arg(long, default_value = "f32")]
    precision: Precision,
}

impl ModelArgs {
    async fn load(&self, common: &Common) -> Result<Model> {
        let (device, checkpoint) = (self.device.parse()?, models::fetch(common, &self.model).await?);
        if let Some(asked) = common.game.filter(|&asked| asked != checkpoint.config().game) {
            bail!("{} plays {}, not {asked}", self.model, checkpoint.config().game);
        }
        Ok(Model::load(&checkpoint, device, self.precision)?)
    }
}

#[derive(clap::Args)]
pub struct ScoreArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Game files or folders.
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// [default: one for each core]
    #[arg(long, env = "HERD_THREADS")]
    threads: Option<NonZeroU16>,
}

#[derive(Default)]
struct Sums {
    positions: u64,
    correct: u64,
    loss: f64,
}

fn score_game(session: &mut Session, record: &Record, sums: &mut Sums) -> Result<()> {
    let (mut sequence, mut board, mut legal) =
        (session.begin(&record.start)?, record.start.clone(), MoveList::new());
    for first in (0..record.moves.len()).step_by(STEP_POSITIONS) {
        let mut asked = Vec::new();
        for (ply, &played) in record.moves.iter().enumerate().skip(first).take(STEP_POSITIONS) {
            board.legal_moves(&mut legal);
            let target = legal.iter().position(|&choice| choice == played).expect("recorded moves are legal");
            asked.push((session.ask(&mut sequence, &record.moves[..ply], &legal), target));
            board.play_unchecked(played);
        }
        session.step()?;
        for (question, target) in asked {
            let logits = session.answer(question).logits;
            sums.positions += 1;
            sums.correct += u64::from(herd_players::most_probable(logits) == target);
            sums.loss -= softmax(logits)[target].max(f64::MIN_POSITIVE).ln();
        }
    }
    session.end(sequence);
    Ok(())
}

pub async fn score(args: ScoreArgs, common: &Common) -> Result<ExitCode> {
    let model = args.model.load(common).await?;
    let games = Mutex::new(Games::open(&args.data, model.config().game));
    let next_game = || games.lock().expect("reading does not panic").next();
    let score_some = || {
        let (mut session, mut sums) = (model.session()?, Sums::default());
        std::iter::from_fn(next_game)
            .try_for_each(|record| score_game(&mut session, &record?, &mut sums))
            .map(|()| sums)
    };
    let shares: Vec<Sums> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads_or_cores(args.threads)).map(|_| scope.spawn(score_some)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("scoring does not panic"))
            .collect::<Result<_>>()
    })?;
    let games = games.into_inner().expect("reading does not panic");
    output::note(games.summary());
    let positions: u64 = shares.iter().map(|sums| sums.positions).sum();
    if positions == 0 {
        bail!("none of the games has a move to score");
    }
    let accuracy = shares.iter().map(|sums| sums.correct).sum::<u64>() as f64 / positions as f64;
    let perplexity = (shares.iter().map(|sums| sums.loss).sum::<f64>() / positions as f64).exp();
    // The sighted family scores legal moves only, so it has no unfiltered output to measure.
    let json = || {
        json!({
            "games": games.read, "positions": positions, "accuracy": accuracy, "perplexity": perplexity,
            "raw_accuracy": null, "raw_perplexity": null, "legal_rate": null,
        })
    };
    common.print(json, || {
        format!("Positions   {positions}\nAccuracy    {accuracy:.4}\nPerplexity  {perplexity:.3}")
    })
}

#[derive(clap::Args)]
pub struct PredictArgs {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    position: GameArgs,
}

pub async fn predict(args: PredictArgs, common: &Common) -> Result<ExitCode> {
    let model = args.model.load(common).await?;
    let game = args.position.replay(model.config().game, |_| {})?;
    if game.legal_moves().is_empty() {
        bail!(
            "there is no move to predict: the game has ended in {}",
            game.board().verdict_without_moves().ending
        );
    }
    let mut session = model.session()?;
    let question = session.ask(&mut session.begin(game.start())?, game.moves(), game.legal_moves());
    session.step()?;
    let answer = session.answer(question);
    let mut moves: Vec<(String, f64)> =
        game.legal_moves().iter().map(ToString::to_string).zip(softmax(answer.logits)).collect();
    moves.sort_by(|a, b| b.1.total_cmp(&a.1));
    let value = softmax(answer.value_logits);
    common.print(
        || json!({ "probabilities": Value::from_iter(moves.clone()), "win": value[2], "draw": value[1], "loss": value[0] }),
        || {
            let rows = moves.iter().map(|(name, probability)| vec![name.clone(), format!("{probability:.4}")]);
            let [loss, draw, win] = [0, 1, 2].map(|outcome| percent(value[outcome]));
            format!("{}\n\nFor the side to move: win {win}, draw {draw}, loss {loss}", table(&["Move", ">Probability"], rows))
        },
    )
}
