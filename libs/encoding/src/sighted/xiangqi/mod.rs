//! The features for xiangqi.

mod activity;
mod attacks;
mod choices;
mod moved;
mod outcomes;
mod piece_list;
mod threats;
mod tokens;
mod unmoved;

use fearless_simd::prelude::*;
use herd_rules::{
    Board, Move, Position, Side,
    xiangqi::{Placement, SQUARES},
};

pub(super) use self::{activity::TACTICAL_INPUTS, choices::OUTPUTS, tokens::INPUTS};
use self::{piece_list::PieceList, threats::Threats};
use super::{
    Features, History,
    lanes::{Lanes, splat},
};
use crate::Bags;

const KINDS: usize = 7;
/// Nothing, or any kind but the general.
const CAPTURES: usize = 7;

#[derive(Clone)]
pub(super) struct Xiangqi {
    history: History,
    piece_lists: [PieceList; 2],
    threats: Threats,
}

impl Features for Xiangqi {
    #[inline(always)]
    fn new<S: Simd>(simd: S, board: Board) -> Xiangqi {
        let piece_lists = Side::BOTH.map(|side| PieceList::of(placement(&board), side));
        let mut threats = Threats::NONE;
        threats.update(simd, placement(&board), &piece_lists);
        Xiangqi { history: History::new(board), piece_lists, threats }
    }

    fn history(&self) -> &History {
        &self.history
    }

    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, legal: Move) {
        let mover = self.history.board.side_to_move();
        let captured = self.threats.contents.kind_on(legal.to());
        self.history.advance(legal, captured.map_or(0, |kind| kind + 1));
        self.piece_lists[mover as usize].shift(simd, legal.from(), legal.to());
        if captured.is_some() {
            self.piece_lists[!mover as usize].remove(simd, legal.to());
        }
        self.threats.update(simd, placement(&self.history.board), &self.piece_lists);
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

#[inline(always)]
fn placement(board: &Board) -> &Placement {
    let Board::Xiangqi(position) = board else { unreachable!("made for xiangqi only") };
    position.placement()
}

/// The square as a player sees it, sitting at the bottom.
#[inline(always)]
fn seen_by<S: Simd>(simd: S, side: Side, square: Lanes<S>) -> Lanes<S> {
    let last = splat(simd, SQUARES as u16 - 1);
    splat(simd, side as u16).simd_eq(Side::First as u16).select(square, last - square)
}
