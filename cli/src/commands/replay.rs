//! `herd replay`: a recorded game on a board in the terminal.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, bail};
use console::{Key, Term};
use herd_records::{Format, ReadError, Record, Transcript, files, read_files};
use herd_rules::{Position, Side};
use serde_json::{Value, json};

use super::Common;
use crate::{
    Usage,
    diagram::{self, Notation},
    output,
};

const KEYS: &str = "Left and Right step, Home and End jump, f turns the board, q quits.";

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Any file that `herd convert` reads.
    file: PathBuf,
    /// Which of the file's games.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    number: u64,
    /// Print only the position after this many plies [default: step with the keys, or with no terminal, all].
    #[arg(long)]
    ply: Option<usize>,
    #[arg(long, value_enum, default_value = "wxf")]
    notation: Notation,
}

struct Replay {
    record: Record,
    transcript: Transcript,
    notation: Notation,
}

/// The outcome's fields that `herd play` and `herd replay` share.
pub fn game_json(transcript: &Transcript) -> Value {
    json!({
        "moves": Value::from_iter((1..transcript.scenes.len()).map(|ply| transcript.spell(ply, Format::Moves))),
        "result": transcript.outcome.map_or("*", |outcome| outcome.name()),
        "reason": transcript.ending.map(|ending| ending.name()),
        "conduct": transcript.conduct,
        "fen": transcript.last().board.fen(),
    })
}

impl Replay {
    fn print_players(&self) -> io::Result<()> {
        let player = |side| {
            let colour = self.record.start.game().colour(side);
            format!("{colour}: {}", self.record.tag(colour).unwrap_or("?"))
        };
        output::print(Side::BOTH.map(player).join("\n"))
    }

    fn print(&self, ply: usize, bottom: Side) -> io::Result<()> {
        let repeated = if self.transcript.repeated().contains(&ply) { " (repeated)" } else { "" };
        let (played, plies) = (self.notation.numbered(&self.transcript, ply), self.record.moves.len());
        output::print(format!("\n{played}{repeated}, ply {ply} of {plies}"))?;
        diagram::print(&self.transcript.scenes[ply], bottom)?;
        if let Some(conduct) = self.transcript.conduct.iter().find(|conduct| conduct.ply == ply) {
            output::print(format!("This move {conduct}."))?;
        }
        self.transcript.conclusion().filter(|_| ply == plies).map_or(Ok(()), output::print)
    }

    fn step_by_keys(&self, terminal: &Term) -> io::Result<()> {
        let (mut ply, mut bottom, end) = (0, Side::First, self.record.moves.len());
        loop {
            terminal.clear_screen()?;
            self.print_players()?;
            self.print(ply, bottom)?;
            output::print(format!("\n{KEYS}"))?;
            match terminal.read_key()? {
                Key::ArrowRight | Key::Enter | Key::Char(' ') => ply = end.min(ply + 1),
                Key::ArrowLeft | Key::Backspace => ply = ply.saturating_sub(1),
                Key::Home | Key::ArrowUp => ply = 0,
                Key::End | Key::ArrowDown => ply = end,
                Key::Char('f') => bottom = !bottom,
                Key::Char('q') | Key::Escape => return Ok(()),
                _ => {}
            }
        }
    }
}

/// A game that cannot be read keeps its number, so that the others keep theirs.
fn find(args: &ReplayArgs, common: &Common) -> Result<Record> {
    let mut games = 0;
    let read = read_files(files(std::slice::from_ref(&args.file)), common.wanted());
    for record in read.filter(|game| !game.as_ref().is_err_and(ReadError::is_note)) {
        games += 1;
        match record {
            Err(error) if games == args.number || error.is_whole_file() => bail!("{error}"),
            Ok(record) if games == args.number => return Ok(record),
            _ => {}
        }
    }
    bail!(Usage(format!("there is no game {}: {} has {games}", args.number, args.file.display())))
}

pub fn replay(args: ReplayArgs, common: &Common) -> Result<ExitCode> {
    let record = find(&args, common)?;
    let plies = record.moves.len();
    if args.ply.is_some_and(|ply| ply > plies) {
        bail!(Usage(format!("--ply is past the game's end, which is at {plies}")));
    }
    let replay = Replay { transcript: Transcript::new(&record)?, record, notation: args.notation };
    let terminal = Term::stdout();
    if common.json {
        let mut json = game_json(&replay.transcript);
        json["tags"] = Value::from_iter(replay.record.tags.clone());
        json["repeated_plies"] = Value::from_iter(replay.transcript.repeated());
        output::print(json)?;
    } else if args.ply.is_none() && terminal.is_term() && io::stdin().is_terminal() {
        replay.step_by_keys(&terminal)?;
    } else {
        replay.print_players()?;
        args.ply.map_or(0..=plies, |ply| ply..=ply).try_for_each(|ply| replay.print(ply, Side::First))?;
    }
    Ok(ExitCode::SUCCESS)
}
