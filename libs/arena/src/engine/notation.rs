//! Positions and moves as an engine writes them.

use herd_rules::{Board, Game, Move};

use super::positions::fen_for_engines;

/// A game, and the way that one engine numbers its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Chess,
    /// Ranks 0-9, as in Herd and Pikafish.
    XiangqiFromZero,
    /// Ranks 1-10, as in Fairy-Stockfish.
    XiangqiFromOne,
}

impl Notation {
    pub const ALL: [Notation; 3] = [Notation::XiangqiFromZero, Notation::XiangqiFromOne, Notation::Chess];

    pub fn game(self) -> Game {
        match self {
            Notation::Chess => Game::Chess,
            Notation::XiangqiFromZero | Notation::XiangqiFromOne => Game::Xiangqi,
        }
    }

    /// Holds every move, because an engine needs the history to see repetitions.
    pub fn position_command(self, start: &Board, moves: &[Move]) -> String {
        let mut command = if start.is_start() {
            "position startpos".into()
        } else {
            format!("position fen {}", fen_for_engines(start))
        };
        if !moves.is_empty() {
            command.push_str(" moves");
        }
        for &played in moves {
            command.push(' ');
            command.push_str(&self.move_text(played));
        }
        command
    }

    pub fn move_text(self, played: Move) -> String {
        let from_one = |square: u8| format!("{}{}", char::from(b'a' + square % 9), square / 9 + 1);
        match self {
            Notation::XiangqiFromOne => from_one(played.from()) + &from_one(played.to()),
            Notation::Chess | Notation::XiangqiFromZero => played.to_string(),
        }
    }

    /// Says nothing of legality.
    pub fn read_move(self, text: &str) -> Option<Move> {
        if self != Notation::XiangqiFromOne {
            return Move::parse(self.game(), text);
        }
        let second_file = 1 + text.get(1..)?.find(|c: char| c.is_ascii_alphabetic())?;
        let (from, to) = text.split_at_checked(second_file)?;
        Move::parse(Game::Xiangqi, &(one_rank_lower(from)? + &one_rank_lower(to)?))
    }
}

fn one_rank_lower(square: &str) -> Option<String> {
    let (file, rank) = square.split_at_checked(1)?;
    let rank = rank.parse::<u8>().ok()?.checked_sub(1)?;
    Some(format!("{file}{rank}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_from_one_are_shifted_both_ways() {
        let notation = Notation::XiangqiFromOne;
        let moves = ["h3e3", "h10g8", "a1a10"].map(|text| notation.read_move(text).unwrap());
        assert_eq!(moves.map(|read| read.to_string()), ["h2e2", "h9g7", "a0a9"]);
        let command = notation.position_command(&Board::start(Game::Xiangqi), &moves);
        assert_eq!(command, "position startpos moves h3e3 h10g8 a1a10");
        for text in ["", "a", "a0a1", "a11a1", "j1a1", "a1a2q", "(none)", "é1a1", "a1é1", "a999a1"] {
            assert_eq!(notation.read_move(text), None, "{text}");
        }
    }
}
