//! A side's pieces as a list of fixed length, so that a loop over them has no branch to mispredict.

use std::ops::Range;

use fearless_simd::{prelude::*, u16x16};
use herd_rules::{
    Side,
    xiangqi::{FILES, Kind, Placement, RANKS},
};

const SLOTS: usize = 16;
/// In place of the square of a piece that is off the board.
pub(super) const ABSENT: u16 = u16::MAX;

/// Where the pieces of this kind are in the list.
#[inline(always)]
pub(super) const fn slots(kind: Kind) -> Range<usize> {
    let starts = [0, 5, 7, 9, 11, 13, 15, SLOTS];
    starts[kind as usize]..starts[kind as usize + 1]
}

#[derive(Clone)]
pub(super) struct PieceList {
    pub side: Side,
    pub squares: [u16; SLOTS],
    /// The pieces' ranks, counted from the side's own edge.
    pub ranks: [u8; SLOTS],
    /// Each piece's file as a bit, or 0 if the piece is absent.
    pub files: [u16; SLOTS],
}

impl PieceList {
    pub fn of(board: &Placement, side: Side) -> PieceList {
        let mut piece_list = PieceList { side, squares: [ABSENT; _], ranks: [0; _], files: [0; _] };
        for kind in Kind::ALL {
            for (slot, square) in slots(kind).zip(board.of(side, kind)) {
                piece_list.put(slot, square);
            }
        }
        piece_list
    }

    #[inline(always)]
    pub fn shift<S: Simd>(&mut self, simd: S, from: u8, to: u8) {
        self.put(self.slot_on(simd, from), to);
    }

    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, square: u8) {
        let slot = self.slot_on(simd, square);
        self.squares[slot] = ABSENT;
        self.files[slot] = 0;
    }

    #[inline(always)]
    fn slot_on<S: Simd>(&self, simd: S, square: u8) -> usize {
        u16x16::simd_from(simd, self.squares).simd_eq(u16::from(square)).to_bitmask().trailing_zeros()
            as usize
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, square: u8) {
        let rank = square / FILES;
        self.squares[slot] = square.into();
        self.ranks[slot] = if self.side == Side::First { rank } else { RANKS - 1 - rank };
        self.files[slot] = 1 << (square % FILES);
    }
}
