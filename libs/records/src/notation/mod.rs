//! Single moves as text: what a word says, which legal move that is, and how a move is spelled.

mod algebraic;
pub mod coordinates;
mod flaw;
mod relative;
pub mod san;
pub mod spelling;

pub use algebraic::{Algebraic, Reading};
pub use flaw::Flaw;
use herd_rules::{Board, Game, Move, Position};
pub use relative::Relative;

use crate::NULL_MOVE;

/// Kept before a move that follows a lone `N`, which may mark a novelty or be this move's knight.
pub const LONE_N: &str = "N ";

/// What a word says, before any position is consulted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    /// Has the shape of ICCS, which a chess move in UCI has too.
    Coordinates(Move),
    /// WXF or Chinese.
    Relative(Relative),
    Algebraic(Algebraic),
    Null,
    /// Stands where a move should, and is none.
    Junk,
}

/// How one game's words are to be taken. `e4` and `h3e3` mean different moves in different ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// ICCS, WXF and Chinese, which cannot be mistaken for one another and so may be mixed.
    Native,
    Algebraic(Reading),
}

impl Written {
    #[inline]
    pub fn parse(word: &str) -> Written {
        if let Some(candidate) = Move::parse(Game::Xiangqi, word) {
            Written::Coordinates(candidate)
        } else if let Some(algebraic) = Algebraic::parse(word) {
            Written::Algebraic(algebraic)
        } else if let Some(relative) = spelling::parse(word) {
            Written::Relative(relative)
        } else if matches!(word, "--" | "Z0" | "z0" | "0000" | "@@@@") {
            Written::Null
        } else {
            Written::Junk
        }
    }

    /// The one legal move that `word`, from which this was parsed, names.
    #[inline]
    pub fn resolve(self, word: &str, dialect: Dialect, board: &Board) -> Result<Move, Flaw> {
        match (self, dialect, board) {
            (Written::Coordinates(candidate), Dialect::Native, _) => {
                if board.is_legal(candidate) {
                    Ok(candidate)
                } else {
                    Err(Flaw::Illegal)
                }
            }
            (Written::Relative(relative), Dialect::Native, Board::Xiangqi(position)) => {
                relative.resolve(position)
            }
            (Written::Algebraic(algebraic), Dialect::Algebraic(reading), _) => {
                let legal = algebraic.resolve(reading, board)?;
                let knights =
                    word.strip_prefix(LONE_N).and_then(|rest| Algebraic::parse(&format!("N{rest}")));
                match knights.map(|knights| knights.resolve(reading, board)) {
                    Some(Ok(other) | Err(Flaw::Ambiguous(other, _))) if other != legal => {
                        Err(Flaw::Ambiguous(legal, other))
                    }
                    _ => Ok(legal),
                }
            }
            (Written::Coordinates(_), Dialect::Algebraic(reading), _) => {
                Algebraic::parse(word).ok_or(Flaw::Unreadable)?.resolve(reading, board)
            }
            (Written::Null, ..) => Err(Flaw::Null),
            _ => Err(Flaw::Unreadable),
        }
    }
}

/// Passes the turn if `played` is the null move and the position allows that.
pub fn pass(board: &Board, played: Move) -> Option<Board> {
    match board {
        Board::Chess(position) if played == NULL_MOVE => position.passed().map(Board::Chess),
        _ => None,
    }
}

/// Gathers the legal moves that fit a written one.
struct Fits(Result<Move, Flaw>);

impl Fits {
    const NONE: Fits = Fits(Err(Flaw::Illegal));

    #[inline]
    fn consider(&mut self, position: &impl Position, candidate: Move) {
        if position.is_legal(candidate) {
            match self.0 {
                Ok(first) if first != candidate => self.0 = Err(Flaw::Ambiguous(first, candidate)),
                Err(Flaw::Illegal) => self.0 = Ok(candidate),
                _ => {}
            }
        }
    }
}
