//! What a GUI says to an engine.

use std::time::Duration;

use herd_rules::{Board, Game, Move, Position, Referee};

use super::UciError;
use crate::TimeLeft;

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    Uci,
    IsReady,
    NewGame,
    SetOption {
        name: String,
        value: String,
    },
    /// The words that follow. They are read in their turn, as are those of `Go`, which depend on the position.
    Position(Vec<String>),
    Go(Vec<String>),
    Stop,
    PonderHit,
    Quit,
}

impl Command {
    /// The protocol has engines pass over what they do not know.
    pub fn parse(line: &str) -> Option<Command> {
        let words: Vec<&str> = line.trim_start_matches('\u{feff}').split_whitespace().collect();
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        Some(match &words[..] {
            ["uci", ..] => Command::Uci,
            ["isready", ..] => Command::IsReady,
            ["ucinewgame", ..] => Command::NewGame,
            ["setoption", "name", rest @ ..] => {
                let (name, value) = split_at_word(rest, "value");
                Command::SetOption { name: name.join(" "), value: value.join(" ") }
            }
            ["position", rest @ ..] => Command::Position(owned(rest)),
            ["go", rest @ ..] => Command::Go(owned(rest)),
            ["stop", ..] => Command::Stop,
            ["ponderhit", ..] => Command::PonderHit,
            ["quit", ..] => Command::Quit,
            _ => return None,
        })
    }
}

fn split_at_word<'a, T: AsRef<str>>(words: &'a [T], separator: &str) -> (&'a [T], &'a [T]) {
    match words.iter().position(|word| word.as_ref() == separator) {
        Some(index) => (&words[..index], &words[index + 1..]),
        None => (words, &[]),
    }
}

pub(super) fn read_position(game: Game, words: &[String]) -> Result<Referee, UciError> {
    let (start, moves) = split_at_word(words, "moves");
    let mut referee = Referee::new(match start {
        [word] if word == "startpos" => Board::start(game),
        [word, fields @ ..] if word == "fen" => Board::from_fen(game, &fields.join(" "))?,
        _ => return Err(UciError::NoStart),
    });
    for (ply, text) in (1..).zip(moves) {
        let legal = referee.board().parse_move(text).map_err(|cause| UciError::Move { ply, cause })?;
        referee.play_unchecked(legal);
    }
    Ok(referee)
}

/// What follows `go`.
#[derive(Default)]
pub(super) struct Limits {
    pub nodes: Option<usize>,
    /// The length of the main line.
    pub depth: Option<usize>,
    pub movetime: Option<Duration>,
    pub clock: Option<TimeLeft>,
    /// Any search ends when it proves a mate, so this only takes the place of other limits.
    pub seeks_mate: bool,
    pub is_infinite: bool,
    pub is_pondering: bool,
    pub searchmoves: Vec<Move>,
}

impl Limits {
    pub fn read(board: &Board, words: &[String]) -> Result<Limits, UciError> {
        let has = |name: &str| words.iter().any(|word| word == name);
        let number = |name: &'static str| {
            // A clock that has run out is sent as a negative number.
            let parsed = split_at_word(words, name).1.first().and_then(|text| text.parse::<i64>().ok());
            let parsed = parsed.map(|number| number.clamp(0, u32::MAX.into()) as u32);
            has(name).then(|| parsed.ok_or(UciError::Limit(name))).transpose()
        };
        let time = |name| number(name).map(|given| given.map(|ms| Duration::from_millis(ms.into())));
        let [own_time, own_increment] = [["wtime", "winc"], ["btime", "binc"]][board.side_to_move() as usize];
        let increment = time(own_increment)?.unwrap_or_default();
        let moves_to_go = number("movestogo")?;
        let searchmoves = split_at_word(words, "searchmoves").1;
        Ok(Limits {
            nodes: number("nodes")?.map(|nodes| nodes as usize),
            depth: number("depth")?.map(|depth| depth as usize),
            movetime: time("movetime")?,
            clock: time(own_time)?.map(|remaining| TimeLeft { remaining, increment, moves_to_go }),
            seeks_mate: has("mate"),
            is_infinite: has("infinite"),
            is_pondering: has("ponder"),
            searchmoves: searchmoves.iter().filter_map(|word| board.parse_move(word).ok()).collect(),
        })
    }

    /// Whether `go` says anything about when to stop.
    pub fn are_given(&self) -> bool {
        let has_number =
            self.nodes.or(self.depth).is_some() || self.movetime.is_some() || self.clock.is_some();
        has_number || self.seeks_mate || self.is_infinite || self.is_pondering
    }
}
