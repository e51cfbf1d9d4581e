//! Perpetual chase: one and the same piece is newly threatened by every move of a player.

use super::{Kind, Placement, Squares};
use crate::{Move, Side};

/// Whether `opener` and its opponent each chase throughout `moves`, none of which captures or checks.
pub(super) fn perpetual(start: &Placement, opener: Side, moves: &[Move]) -> [bool; 2] {
    let mut board = start.clone();
    // The squares of the pieces that each player has chased with every move so far.
    let mut chased = [Squares::ALL; 2];
    for (ply, played) in moves.iter().enumerate() {
        let (turn, mover) = if ply % 2 == 0 { (0, opener) } else { (1, !opener) };
        let before = victims(&board, mover);
        board.shift(played.from(), played.to());
        chased[turn] &= victims(&board, mover) - before;
        // A chased piece keeps its identity as it flees.
        if chased[1 - turn].has(played.from()) {
            chased[1 - turn] = (chased[1 - turn] - Squares::only(played.from())) | Squares::only(played.to());
        }
    }
    chased.map(|pieces| !pieces.is_empty())
}

fn victims(board: &Placement, side: Side) -> Squares {
    let exempt = board.of_kind(Kind::General) | (board.of_kind(Kind::Soldier) & Squares::home(!side));
    let mut victims = Squares::NONE;
    for kind in [Kind::Advisor, Kind::Elephant, Kind::Horse, Kind::Cannon, Kind::Chariot] {
        for from in board.of(side, kind) {
            for to in board.attacks(side, kind, from) & (board.of_side(!side) - exempt) {
                if board.is_safe(side, from, to) && is_threat(board, side, kind, from, to) {
                    victims |= Squares::only(to);
                }
            }
        }
    }
    victims
}

fn is_threat(board: &Placement, side: Side, capturer: Kind, from: u8, to: u8) -> bool {
    let target = board.piece_on(to).map(|piece| piece.kind());
    let gains_even_if_recaptured = match capturer {
        Kind::Horse | Kind::Cannon => target == Some(Kind::Chariot),
        Kind::Advisor | Kind::Elephant => matches!(target, Some(Kind::Chariot | Kind::Horse | Kind::Cannon)),
        _ => false,
    };
    if gains_even_if_recaptured {
        return true;
    }
    let mut after = board.clone();
    after.shift(from, to);
    let protected = after.of_side(!side).any(|defender| after.allows(defender, to));
    let offers_exchange = target == Some(capturer) && board.allows(to, from);
    !protected && !offers_exchange
}
