//! `herd uci`: a model as an engine, for GUIs and match runners.

use std::{io::BufRead, process::ExitCode};

use anyhow::{Context, Result, bail};
use herd_model::{Model, softmax};
use herd_players::{GameRng, Sampling, Stream, stream};
use herd_rules::{Game, Move, Referee};

use super::{Common, predict::ModelArgs, rules::GameArgs};
use crate::output::print;

const OPTIONS: &str = "option name Temperature type spin default 0 min 0 max 1000
option name TopK type spin default 0 min 0 max 256
option name Rank type spin default 1 min 1 max 256";

#[derive(clap::Args)]
pub struct UciArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// For sampling [default: a new one].
    #[arg(long)]
    seed: Option<u64>,
}

struct Engine {
    model: Model,
    /// None after a position that could not be read: a move for the one before would be wrong.
    game: Option<Referee>,
    sampling: Sampling,
    rng: GameRng,
    /// The answer to `go infinite` or `go ponder`, kept until it is called for.
    withheld: Option<String>,
}

pub async fn uci(args: UciArgs, common: &Common) -> Result<ExitCode> {
    let model = args.model.load(common).await?;
    let (game, rng) = (
        Some(GameArgs::default().replay(model.config().game, |_| {})?),
        stream(args.seed.unwrap_or_else(rand::random), Stream::Game(0)),
    );
    let mut engine = Engine {
        model,
        game,
        sampling: Sampling { temperature: Some(0.0), ..Sampling::default() },
        rng,
        withheld: None,
    };
    for line in std::io::stdin().lock().split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let answer = match &line.split_whitespace().collect::<Vec<_>>()[..] {
            ["quit", ..] => break,
            ["uci", ..] => Ok(Some(format!(
                "id name Herd {}\nid author The Herd maintainers\n{OPTIONS}\nuciok",
                args.model.model
            ))),
            ["isready", ..] => Ok(Some("readyok".into())),
            ["setoption", "name", name, "value", value] => engine.set(name, value).map(|()| None),
            ["position", words @ ..] => engine.place(words).map(|()| None),
            ["go", limits @ ..] => Ok(engine.go(limits)),
            ["stop" | "ponderhit", ..] => Ok(engine.withheld.take()),
            // The protocol has engines pass over what they do not know.
            _ => Ok(None),
        };
        answer.unwrap_or_else(|error| Some(complaint(&error))).map(print).transpose()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn complaint(error: &anyhow::Error) -> String {
    format!("info string error: {error:#}")
}

impl Engine {
    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let number = || value.parse::<u16>().with_context(|| format!("{name} is a whole number"));
        match name.to_lowercase().as_str() {
            "temperature" => self.sampling.temperature = Some(f32::from(number()?) / 100.0),
            "topk" => self.sampling.top_k = Some(number()?.into()).filter(|&kept| kept > 0),
            "rank" => self.sampling.rank = Some(number()?.into()).filter(|&rank| rank > 1),
            _ => bail!("no such option: {name}"),
        }
        Ok(())
    }

    fn place(&mut self, words: &[&str]) -> Result<()> {
        self.game = None;
        let (start, moves) =
            words.split_at(words.iter().position(|&word| word == "moves").unwrap_or(words.len()));
        let fen = match start {
            ["startpos"] => None,
            ["fen", fields @ ..] => Some(fields.join(" ")),
            _ => bail!("a position is startpos or fen"),
        };
        let moves = moves.get(1..).unwrap_or_default().join(" ");
        self.game = Some(GameArgs { fen, moves }.replay(self.model.config().game, |_| {})?);
        Ok(())
    }

    fn go(&mut self, limits: &[&str]) -> Option<String> {
        let withhold = limits.contains(&"infinite") || limits.contains(&"ponder");
        let none = if self.model.config().game == Game::Chess { "0000" } else { "(none)" };
        let answer =
            self.choose(limits).unwrap_or_else(|error| format!("{}\nbestmove {none}", complaint(&error)));
        self.withheld = Some(answer);
        self.withheld.take_if(|_| !withhold)
    }

    fn choose(&mut self, limits: &[&str]) -> Result<String> {
        let game = self.game.as_ref().context("there is no position")?;
        let (logits, values) = super::predict::evaluate(&self.model, game)?;
        // Only `searchmoves` puts moves among the limits.
        let named: Vec<_> = limits.iter().filter_map(|word| game.board().parse_move(word).ok()).collect();
        let allowed = game
            .legal_moves()
            .iter()
            .zip(logits)
            .filter(|(legal, _)| named.is_empty() || named.contains(legal));
        let (moves, logits): (Vec<Move>, Vec<f32>) = allowed.unzip();
        let choice = moves[self.sampling.choose(&logits, &mut self.rng)];
        // The logistic curve of Elo, read backwards: an expected score of 64% is 100 centipawns.
        let score =
            values.map(|values| softmax(&values)).map(|odds| (odds[2] + odds[1] / 2.0).clamp(0.001, 0.999));
        let score =
            score.map(|score| format!(" score cp {}", (400.0 * (score / (1.0 - score)).log10()) as i32));
        Ok(format!("info depth 1 nodes 1{} pv {choice}\nbestmove {choice}", score.unwrap_or_default()))
    }
}
