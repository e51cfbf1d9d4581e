//! `herd play`: a game in the terminal, against any player that a worker can run.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use clap::ValueEnum;
use herd_arena::PlayerSpec;
use herd_client::Client;
use herd_jobs::Player;
use herd_records::{Format, Record, Transcript, Writer, spell};
use herd_rules::{Game, Move, Outcome, Position, Referee, Rules, Side};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Common, WorkerArgs, matches::PLAYERS_HELP, replay::game_json, rules::GameArgs};
use crate::{
    Usage,
    diagram::{self, Notation},
    output, signals,
};

const HELP: &str =
    "Type a move, such as h2e2, C2=5 or 炮二平五 (e2e4 or Nf3 in chess), or: moves, undo, resign, quit.";

#[derive(Clone, Copy, ValueEnum)]
enum Colour {
    /// Moves first.
    #[value(alias = "white")]
    Red,
    Black,
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct PlayArgs {
    /// Your opponent.
    player: PlayerSpec,
    /// Yours: red, white or black.
    #[arg(long, alias = "color", value_enum, default_value = "red", hide_possible_values = true)]
    colour: Colour,
    #[command(flatten)]
    position: GameArgs,
    /// Whose rules judge a repetition in xiangqi: wxf or pikafish.
    #[arg(long, default_value_t)]
    rules: Rules,
    #[arg(long, value_enum, default_value = "wxf")]
    notation: Notation,
    /// Write the game here when it ends, or you leave it.
    #[arg(long, value_name = "FILE")]
    pgn: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The embedded cluster's worker")]
    worker: WorkerArgs,
}

struct Sitting {
    game: Referee,
    you: Side,
    opponent: Player,
    notation: Notation,
    has_resigned: bool,
    /// With `--json`, only the result is printed.
    is_quiet: bool,
}

impl Sitting {
    fn record(&self) -> Record {
        let name = |side| if side == self.you { "You".into() } else { self.opponent.spec.to_string() };
        let resignation = self.has_resigned.then(|| Outcome::win_for(!self.you));
        let game = self.game.start().game();
        let mut tags = Vec::from(Side::BOTH.map(|side| (game.colour(side).into(), name(side))));
        if game == Game::Xiangqi {
            tags.push(("Rules".into(), self.game.rules().to_string()));
        }
        Record {
            tags,
            start: self.game.start().clone(),
            moves: self.game.moves().into(),
            outcome: self.game.verdict().map(|verdict| verdict.outcome).or(resignation),
        }
    }

    fn show(&self) -> Result<()> {
        if !self.is_quiet {
            let transcript = Transcript::new(&self.record())?;
            output::print(format!("\n{}", self.notation.numbered(&transcript, self.game.moves().len())))?;
            diagram::print(transcript.last(), self.you)?;
        }
        Ok(())
    }

    /// In any notation. Letter case matters only where it tells two moves apart, as in `bxc3` and `Bxc3`.
    fn read_move(&self, typed: &str) -> Option<Move> {
        let bare = |text: &str| text.trim_end_matches(['+', '#']).to_owned();
        let (board, typed) = (self.game.board(), bare(typed));
        let find = |fits: fn(&str, &str) -> bool| {
            let names = |legal| Format::ALL.map(|format| bare(&spell(board, legal, format)));
            self.game
                .legal_moves()
                .iter()
                .copied()
                .find(|&legal| names(legal).iter().any(|name| fits(name, &typed)))
        };
        find(|name, typed| name == typed).or_else(|| find(str::eq_ignore_ascii_case))
    }

    /// Takes back your last move and the answer to it.
    fn undo(&mut self) -> Result<()> {
        let Some(kept) = self.game.moves().len().checked_sub(2) else {
            output::note("there is no move to take back");
            return Ok(());
        };
        let earlier = Referee::replay(self.game.start().clone(), self.game.moves()[..kept].iter().copied())?;
        self.game = earlier.with_rules(self.game.rules());
        self.show()
    }

    fn list_moves(&self) {
        let name = |&legal: &Move| spell(self.game.board(), legal, self.notation.format());
        output::note(self.game.legal_moves().iter().map(name).collect::<Vec<_>>().join(" "));
    }

    /// Returns at the game's end, or at the end of the input.
    async fn run(&mut self, client: &Client) -> Result<()> {
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        output::note(HELP);
        self.show()?;
        while self.game.verdict().is_none() && !self.has_resigned {
            if self.game.board().side_to_move() != self.you {
                let opinion = client.ask(self.opponent.clone(), &self.game).await?;
                self.game.play_unchecked(opinion.chosen);
                self.show()?;
                continue;
            }
            let Some(line) = lines.next_segment().await? else { break };
            match String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim() {
                "" => {}
                "quit" | "exit" => break,
                "resign" => self.has_resigned = true,
                "undo" => self.undo()?,
                "moves" => self.list_moves(),
                typed => match self.read_move(typed) {
                    Some(legal) => {
                        self.game.play_unchecked(legal);
                        self.show()?;
                    }
                    None => output::note(format!("{typed:.40} is not a legal move here. {HELP}")),
                },
            }
        }
        Ok(())
    }
}

pub async fn play(args: PlayArgs, common: &Common) -> Result<ExitCode> {
    if common.json && args.pgn.as_ref().is_some_and(|path| path.as_os_str() == "-") {
        bail!(Usage("standard output is taken by --json: give --pgn a file".into()));
    }
    let pgn = args.pgn.as_deref().map(|path| Writer::create(path, Format::Pgn)).transpose()?;
    let cluster = common.connect_with(&args.worker)?;
    let opponent = cluster.pin(&args.player, false).await?;
    let models_game = opponent.model.as_ref().and_then(|model| model.game);
    if let Some((asked, plays)) = common.game.zip(models_game).filter(|(asked, plays)| asked != plays) {
        bail!(Usage(format!("{} plays {plays}, not {asked}", opponent.spec)));
    }
    let mut sitting = Sitting {
        game: args
            .position
            .replay(common.game.or(models_game).unwrap_or_default(), |_| {})?
            .with_rules(args.rules),
        you: Side::BOTH[args.colour as usize],
        opponent,
        notation: args.notation,
        has_resigned: false,
        is_quiet: common.json,
    };
    let played = tokio::select! {
        played = sitting.run(&cluster.client) => played,
        _ = signals::CALLER.stopped() => Ok(()),
    };
    // Even after a failure, so that the game so far is not lost.
    let record = sitting.record();
    if let Some(mut pgn) = pgn.filter(|_| !record.moves.is_empty()) {
        pgn.write(&record)?;
        pgn.finish()?;
    }
    played?;
    let transcript = Transcript::new(&record)?;
    common
        .print(|| game_json(&transcript), || transcript.conclusion().unwrap_or("Left unfinished".into()))?;
    Ok(signals::status(signals::CALLER.stop_reason().is_none()))
}
