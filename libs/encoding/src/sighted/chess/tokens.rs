//! The rows of the embedding that make a position's token.

use fearless_simd::prelude::*;
use herd_rules::{Position, chess::bitboards::Color};

use super::{Chess, KINDS, SQUARES, VICTIMS, seen_by};
use crate::{
    Bags,
    sighted::{STREAKS, Table, contents::PieceRows, safety::SAFETIES, tables},
};

tables! { INPUTS, 0;
    TURN[2, 2, STREAKS]                 // colour, in check
    CASTLING[2, 4]                      // the enemy's or not
    LAST_FROM[SQUARES]
    LAST_TO[SQUARES]
    LAST_CAPTURE[KINDS, VICTIMS]
    PIECE_ON[2, KINDS, SQUARES]         // the enemy's or not
    PIECE_SAFETY[2, KINDS, SAFETIES]
    ATTACKED_ON[2, 2, SQUARES]          // the enemy's or not, hanging
}

const PIECE_ROWS: PieceRows =
    PieceRows { on: PIECE_ON, safety: PIECE_SAFETY, attacked_on: ATTACKED_ON, tells_defended: true };

#[inline(always)]
pub(super) fn push<S: Simd>(simd: S, game: &Chess, tokens: &mut Bags) {
    let Chess { history, contents, .. } = game;
    let board = game.position().bitboards();
    let us = history.board.side_to_move();
    tokens.rows.push(TURN.row([us as usize, history.board.in_check().into(), history.streak]));
    if let Some(last) = history.last {
        tokens.rows.extend([
            LAST_FROM.row([seen_by(us, u16::from(last.from())).into()]),
            LAST_TO.row([seen_by(us, u16::from(last.to())).into()]),
            LAST_CAPTURE.row([contents.kind_on(last.to()).unwrap_or(0), history.last_capture]),
        ]);
    }
    for (theirs, side) in [us, !us].into_iter().enumerate() {
        let colour = Color::ALL[side as usize];
        let rights = board.castle_rights(colour);
        let castling = 2 * usize::from(rights.long.is_some()) + usize::from(rights.short.is_some());
        tokens.rows.push(CASTLING.row([theirs, castling]));
        contents.push_pieces(
            simd,
            board.colors(colour).0.into(),
            us,
            #[inline(always)]
            |square| seen_by(us, square),
            &PIECE_ROWS,
            tokens,
        );
    }
    tokens.close();
}
