//! Positions, legal moves and the referee, for xiangqi and chess. No I/O.
//!
//! Each game implements [`Position`]. [`Board`] holds a position of either, and [`Referee`] follows a
//! whole game and says when it has ended.
//!
//! ```
//! use herd_rules::{Board, Game, Referee};
//!
//! let mut referee = Referee::new(Board::start(Game::Xiangqi));
//! let cannon = referee.board().parse_move("h2e2")?;
//! referee.play(cannon)?;
//! assert_eq!(referee.legal_moves().len(), 45);
//! assert_eq!(referee.verdict(), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod board;
pub mod chess;
mod exchanges;
mod forfeits;
mod game;
mod moves;
mod position;
mod referee;
mod rule_set;
mod verdict;
pub mod xiangqi;

pub use board::Board;
pub use game::{Game, Side, UnknownGame};
pub use moves::{Move, MoveError, MoveList};
pub use position::{FenError, Position, perft};
pub use referee::{History, Referee, ReplayError};
pub use rule_set::{Rules, RulesError};
pub use verdict::{Ending, Outcome, Verdict};
