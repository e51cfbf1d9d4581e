//! The features for chess, which follow those for xiangqi.

mod activity;
mod choices;
mod outcomes;
mod threats;
mod tokens;

use std::ops::BitXor;

use fearless_simd::prelude::*;
use herd_rules::{Board, Move, Position as _, Side, chess::Position};

use self::threats::{Placement, Threats};
pub(super) use self::{activity::TACTICAL_INPUTS, choices::OUTPUTS, tokens::INPUTS};
use super::{
    Features, History,
    contents::{Contents, SECOND_PLAYER},
};
use crate::Bags;

const SQUARES: usize = 64;
const KINDS: usize = 6;
/// Nothing, or any kind but the king.
const VICTIMS: usize = 6;

#[derive(Clone)]
pub(super) struct Chess {
    history: History,
    /// The threats of each side.
    threats: [Threats<u64>; 2],
    contents: Contents<SQUARES>,
}

impl Chess {
    #[inline(always)]
    fn position(&self) -> &Position {
        let Board::Chess(position) = &self.history.board else { unreachable!("made for chess only") };
        position
    }

    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S) {
        let placement = Placement::of(self.position());
        self.threats = placement.threats();
        let [white, black] = placement.colours;
        let [by_white, by_black] = self.threats;
        let mut contents = Contents::EMPTY;
        for (kind, &pieces) in placement.kinds.iter().enumerate() {
            contents.add(simd, pieces.into(), kind as u8 + 1);
        }
        contents.add(simd, black.into(), SECOND_PLAYER);
        let attacked = (white & by_black.reach) | (black & by_white.reach);
        let defended = (white & by_white.reach) | (black & by_black.reach);
        contents.add_safeties(
            simd,
            attacked.into(),
            defended.into(),
            (by_white.hanging | by_black.hanging).into(),
        );
        self.contents = contents;
    }
}

impl Features for Chess {
    #[inline(always)]
    fn new<S: Simd>(simd: S, board: Board) -> Chess {
        let mut game =
            Chess { history: History::new(board), threats: Default::default(), contents: Contents::EMPTY };
        game.update(simd);
        game
    }

    fn history(&self) -> &History {
        &self.history
    }

    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, legal: Move) {
        // A pawn taken in passing is not on the square moved to.
        let in_passing = || usize::from(self.position().captured_value(legal) > 0);
        let victim = self.contents.kind_on(legal.to()).map_or_else(in_passing, |kind| kind + 1);
        self.history.advance(legal, victim);
        self.update(simd);
    }

    #[inline(always)]
    fn push_tactical_rows(&self, tokens: &mut Bags) {
        activity::push(self, tokens);
    }

    #[inline(always)]
    fn push_tokens<S: Simd>(&self, simd: S, tokens: &mut Bags) {
        tokens::push(simd, self, tokens);
    }

    #[inline(always)]
    fn push_choices<S: Simd>(&self, simd: S, legal: &[Move], choices: &mut Bags) {
        choices::push(simd, self, legal, choices);
    }
}

/// The square as a player sees it, sitting at the bottom with the queen's side on the left.
#[inline(always)]
fn seen_by<T: BitXor<u16, Output = T>>(side: Side, square: T) -> T {
    square ^ (56 * side as u16)
}
