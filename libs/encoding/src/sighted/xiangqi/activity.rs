//! The rows by which the `tactical` family is told how active the pieces are, and how safe the generals.

use herd_rules::{
    Position,
    xiangqi::{Kind, Squares},
};

use super::{INPUTS, Xiangqi, placement};
use crate::{
    Bags,
    sighted::{Table, material, tables},
};

const ATTACKERS: [Kind; 3] = [Kind::Horse, Kind::Cannon, Kind::Chariot];

// Each table starts with whether it is of the enemy.
tables! { TACTICAL_INPUTS, INPUTS + material::ROWS;
    PIECE[2, ATTACKERS.len(), 12, 3]    // its safe moves, the squares of the other palace that it attacks
    PALACE[2, 7, 3, 3]                  // its squares that are attacked, advisors, elephants
    ARMY[2, 3, 3, 3, 3]                 // horses, cannons, chariots, soldiers across the river
}

/// Adds to the open token.
#[inline(always)]
pub(super) fn push(game: &Xiangqi, tokens: &mut Bags) {
    material::push(&game.history.board, INPUTS, tokens);
    let board = placement(&game.history.board);
    let us = game.history.board.side_to_move();
    for (theirs, side) in [us, !us].into_iter().enumerate() {
        let attacked = game.threats.reach[!side as usize];
        for (index, kind) in ATTACKERS.into_iter().enumerate() {
            for square in board.of(side, kind) {
                let safe_moves = (board.destinations(side, kind, square) - attacked).len();
                let in_palace = (board.attacks(side, kind, square) & Squares::palace(!side)).len();
                tokens.rows.push(PIECE.row([theirs, index, safe_moves.min(11), in_palace.min(2)]));
            }
        }
        let count = |kind| board.of(side, kind).len().min(2);
        let in_palace = (attacked & Squares::palace(side)).len().min(6);
        let crossed = (board.of(side, Kind::Soldier) - Squares::home(side)).len().min(2);
        tokens.rows.extend([
            PALACE.row([theirs, in_palace, count(Kind::Advisor), count(Kind::Elephant)]),
            ARMY.row([theirs, count(Kind::Horse), count(Kind::Cannon), count(Kind::Chariot), crossed]),
        ]);
    }
}
