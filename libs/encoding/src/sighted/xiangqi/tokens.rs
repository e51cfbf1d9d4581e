//! The rows of the embedding that make a position's token.

use fearless_simd::prelude::*;
use herd_rules::{Position, xiangqi::SQUARES};

use super::{CAPTURES, KINDS, Xiangqi, placement, seen_by};
use crate::{
    Bags,
    sighted::{STREAKS, Table, contents::PieceRows, lanes::splat, safety::SAFETIES, tables},
};

tables! { INPUTS, 0;
    TURN[2, 2, STREAKS]                 // colour, in check
    LAST_FROM[SQUARES]
    LAST_TO[SQUARES]
    LAST_CAPTURE[KINDS, CAPTURES]
    PIECE_ON[2, KINDS, SQUARES]         // the enemy's or not
    PIECE_SAFETY[2, KINDS, SAFETIES]
    ATTACKED_ON[2, 2, SQUARES]          // the enemy's or not, hanging
}

const PIECE_ROWS: PieceRows =
    PieceRows { on: PIECE_ON, safety: PIECE_SAFETY, attacked_on: ATTACKED_ON, tells_defended: false };

#[inline(always)]
pub(super) fn push<S: Simd>(simd: S, game: &Xiangqi, tokens: &mut Bags) {
    let history = &game.history;
    let contents = &game.threats.contents;
    let us = history.board.side_to_move();
    tokens.rows.push(TURN.row([us as usize, history.board.in_check().into(), history.streak]));
    if let Some(last) = history.last {
        for (table, square) in [(LAST_FROM, last.from()), (LAST_TO, last.to())] {
            let seen = seen_by(simd, us, splat(simd, square.into()))[0];
            tokens.rows.push(table.row([seen.into()]));
        }
        tokens.rows.push(LAST_CAPTURE.row([contents.kind_on(last.to()).unwrap_or(0), history.last_capture]));
    }
    let occupied = placement(&history.board).occupied();
    contents.push_pieces(
        simd,
        occupied.bits(),
        us,
        #[inline(always)]
        |square| seen_by(simd, us, square),
        &PIECE_ROWS,
        tokens,
    );
    tokens.close();
}
