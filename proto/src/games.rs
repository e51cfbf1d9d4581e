//! Positions and moves on the wire.

use bytes::Bytes;
use herd_rules::{Board, FenError, Game, Move, Position};

pub fn pack_moves(moves: &[Move]) -> Bytes {
    moves.iter().map(|played| played.bits().to_le_bytes()).collect::<Vec<_>>().into_flattened().into()
}

pub fn unpack_moves(bytes: &[u8]) -> impl ExactSizeIterator<Item = Move> {
    bytes.as_chunks().0.iter().map(|&pair| Move::from_bits(u16::from_le_bytes(pair)))
}

/// Empty for the usual start.
pub fn start_fen(start: &Board) -> String {
    if start.is_start() { String::new() } else { start.fen() }
}

pub fn start_from(game: Game, fen: &str) -> Result<Board, FenError> {
    if fen.is_empty() { Ok(Board::start(game)) } else { Board::from_fen(game, fen) }
}

pub use herd_jobs::GameOutcome;

pub fn content_hash(bytes: &[u8]) -> String {
    herd_jobs::BlobHash::of(bytes).to_string()
}

pub fn outcome_of(game: &crate::wire::PlayedGame) -> Option<GameOutcome> {
    GameOutcome::of(&crate::Convert::from_wire(game.clone()).ok()?)
}
