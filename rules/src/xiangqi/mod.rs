//! Xiangqi, judged as Pikafish judges it. `docs/rules.md` states the rules in full.

mod attacks;
mod chase;
mod evaluation;
mod fen;
mod judge;
mod movegen;
mod piece;
mod placement;
mod position;
mod squares;

pub use piece::{Kind, Piece};
pub use placement::Placement;
pub use position::Position;
pub use squares::{FILES, RANKS, SQUARES, Squares, mirror};
