//! `herd predict`, and running a model in this process: in f32 unless told otherwise.

use std::process::ExitCode;

use anyhow::{Result, bail};
use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model, softmax};
use herd_rules::{Position, Referee};
use serde_json::{Value, json};

use super::{Common, rules::GameArgs, worker::OneDevice};
use crate::{
    Usage,
    output::{percent, table},
};

#[derive(clap::Args)]
pub struct ModelArgs {
    /// NAME, NAME@TAG, a checkpoint's path or hf:OWNER/NAME.
    pub model: String,
    /// auto, cpu or cuda:N.
    #[arg(long, env = "HERD_DEVICE", default_value = "auto", value_parser = OneDevice)]
    device: String,
    /// f32, bf16 or int8 [default: f32, but for uci the device's fastest].
    #[arg(long)]
    precision: Option<Precision>,
}

impl ModelArgs {
    pub async fn load(&self, common: &Common) -> Result<Model> {
        let checkpoint = self.fetch(common).await?;
        Ok(Model::load(
            &checkpoint,
            self.device.parse::<Device>()?,
            self.precision.unwrap_or(Precision::F32),
        )?)
    }

    /// As a worker would load it.
    pub fn load_for_play(&self, checkpoint: &Checkpoint) -> Result<Model> {
        Ok(herd_model::load_checked(checkpoint, self.device.parse()?, self.precision)?)
    }

    pub async fn fetch(&self, common: &Common) -> Result<Checkpoint> {
        let checkpoint = common.fetch_model(&self.model).await?;
        if let Some(asked) = common.game.filter(|&asked| asked != checkpoint.config().game) {
            bail!(Usage(format!("{} plays {}, not {asked}", self.model, checkpoint.config().game)));
        }
        Ok(checkpoint)
    }
}

/// The logits of the legal moves, and of a loss, a draw and a win if the model has a value head.
pub fn evaluate(model: &Model, game: &Referee) -> Result<(Vec<f32>, Option<Vec<f32>>)> {
    if game.legal_moves().is_empty() {
        bail!(
            "there is no move to make: the game has ended in {}",
            game.board().verdict_without_moves().ending
        );
    }
    let mut session = model.session()?;
    let question = session.ask(&mut session.begin(game.start())?, game.moves(), game.legal_moves());
    session.step()?;
    let answer = session.answer(question);
    Ok((answer.logits.into(), answer.values.map(Vec::from)))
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
    let (logits, values) = evaluate(&model, &game)?;
    let mut moves: Vec<(String, f64)> =
        game.legal_moves().iter().map(ToString::to_string).zip(softmax(&logits)).collect();
    moves.sort_by(|a, b| b.1.total_cmp(&a.1));
    let [loss, draw, win] = [0, 1, 2].map(|outcome| values.as_ref().map(|values| softmax(values)[outcome]));
    common.print(
        || json!({ "probabilities": Value::from_iter(moves.clone()), "win": win, "draw": draw, "loss": loss }),
        || {
            let rows = moves.iter().map(|(name, probability)| vec![name.clone(), format!("{probability:.4}")]);
            let odds = win.zip(draw).zip(loss).map(|((win, draw), loss)| {
                format!("\n\nFor the side to move: win {}, draw {}, loss {}", percent(win), percent(draw), percent(loss))
            });
            table(&["Move", ">Probability"], rows) + &odds.unwrap_or_default()
        },
    )
}
