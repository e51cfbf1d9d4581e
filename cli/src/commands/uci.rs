//! `herd uci`: a model as an engine, for GUIs and match runners.

use std::{io::BufRead, process::ExitCode, sync::atomic::AtomicBool};

use anyhow::{Context, Result, bail};
use herd_arena::{GameRng, Problem, Sampling, Search, Stream, stream};
use herd_model::Model;
use herd_proto::content_hash;
use herd_rules::{Game, Position, Referee, Rules};
use herd_worker::LoadedModel;

use super::{Common, predict::ModelArgs, rules::GameArgs};
use crate::output::print;

/// `Hash` and `Threads` are the most that an engine may use, and GUIs set them unasked. This one keeps no hash table
/// and thinks on one thread, so it is within any values.
const OPTIONS: &str = "option name Hash type spin default 1 min 1 max 65535
option name Threads type spin default 1 min 1 max 1024
option name Temperature type spin default 0 min 0 max 1000
option name TopK type spin default 0 min 0 max 256
option name Rank type spin default 1 min 1 max 256
option name Lookahead type check default false
option name Sims type spin default 0 min 0 max 10000
option name Rules type combo default wxf var wxf var pikafish";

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
    rules: Rules,
    sampling: Sampling,
    lookahead: bool,
    /// None at 0. It overrides `lookahead`.
    simulations: usize,
    rng: GameRng,
    /// The answer to `go infinite` or `go ponder`, kept until it is called for.
    withheld: Option<String>,
}

pub async fn uci(args: UciArgs, common: &Common) -> Result<ExitCode> {
    let checkpoint = common.fetch_model(&args.model.model).await?;
    // The hash tells a match runner which weights these are, since a tag moves.
    let id = format!("Herd {} {:.16}", args.model.model, content_hash(&checkpoint.to_bundle()));
    let model = args.model.prepare(&checkpoint, common)?;
    drop(checkpoint);
    let (game, rng) = (
        Some(GameArgs::default().replay(model.config().game, |_| {})?),
        stream(args.seed.unwrap_or_else(rand::random), Stream::Game(0)),
    );
    let mut engine = Engine {
        model,
        game,
        rules: Rules::default(),
        sampling: Sampling { temperature: Some(0.0), ..Sampling::default() },
        lookahead: false,
        simulations: 0,
        rng,
        withheld: None,
    };
    for line in std::io::stdin().lock().split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let answer = match &line.split_whitespace().collect::<Vec<_>>()[..] {
            ["quit", ..] => break,
            ["uci", ..] => {
                Ok(Some(format!("id name {id}\nid author The Herd maintainers\n{OPTIONS}\nuciok")))
            }
            ["isready", ..] => Ok(Some("readyok".into())),
            ["setoption", "name", name, "value", value] => engine.set(name, value),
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
    /// Returns any remark on the setting.
    fn set(&mut self, name: &str, value: &str) -> Result<Option<String>> {
        let number = || value.parse::<u16>().with_context(|| format!("{name} is a whole number"));
        match name.to_lowercase().as_str() {
            "hash" => _ = number()?,
            "threads" => return Ok((number()? > 1).then(|| "info string Herd thinks on one thread".into())),
            "temperature" => self.sampling.temperature = Some(f32::from(number()?) / 100.0),
            "topk" => self.sampling.top_k = Some(number()?.into()).filter(|&kept| kept > 0),
            "rank" => self.sampling.rank = Some(number()?.into()).filter(|&rank| rank > 1),
            "lookahead" => {
                self.lookahead = value.to_lowercase().parse().context("Lookahead is true or false")?
            }
            "sims" => self.simulations = usize::from(number()?).min(Search::MOST_SIMULATIONS),
            "rules" => self.rules = value.parse()?,
            _ => bail!("no such option: {name}"),
        }
        Ok(None)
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
        let game = &self.game.clone().context("there is no position")?.with_rules(self.rules);
        if game.legal_moves().is_empty() {
            bail!(
                "there is no move to make: the game has ended in {}",
                game.board().verdict_without_moves().ending
            );
        }
        // The position itself is the first node.
        let spare_nodes = node_limit(limits)?.saturating_sub(1);
        let mut sampling = self.sampling;
        let search = match self.simulations {
            0 => self.lookahead.then_some(Search::Lookahead),
            count => Some(Search::Simulations(count.min(spare_nodes).max(1))),
        };
        if search == Some(Search::Lookahead) {
            // Each move that is looked at is a node, unless it is the only one.
            sampling.top_k = Some(sampling.top_k.unwrap_or(usize::MAX).min(spare_nodes.max(1)));
        }
        if search.is_some() && self.sampling.rank.is_some() {
            bail!("Rank names one move, so it cannot go with Lookahead or Sims");
        }
        // Only `searchmoves` puts moves among the limits.
        let only = limits.iter().filter_map(|word| game.board().parse_move(word).ok()).collect();
        let problem = Problem { sampling, search, game, only, abandoned: &AtomicBool::new(false) };
        let choice = problem.solve(&mut *self.model.evaluator()?, &mut self.rng)?.choice;
        let score = choice.value.map(|value| format!(" score cp {}", centipawns(value))).unwrap_or_default();
        Ok(format!("info depth 1 nodes {}{score} pv {1}\nbestmove {1}", choice.evaluations, choice.chosen))
    }
}

fn node_limit(limits: &[&str]) -> Result<usize> {
    let given = limits.iter().skip_while(|&&word| word != "nodes").nth(1);
    given.map_or(Ok(usize::MAX), |nodes| nodes.parse().context("nodes is a whole number"))
}

/// The logistic curve of Elo, read backwards: an expected score of 64% is 100 centipawns.
fn centipawns(value: f32) -> i32 {
    let score = ((1.0 + value) / 2.0).clamp(0.001, 0.999);
    (400.0 * (score / (1.0 - score)).log10()) as i32
}
