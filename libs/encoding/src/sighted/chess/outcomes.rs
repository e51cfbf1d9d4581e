//! What attacks and defends what after each of several moves, a move in each lane.
//!
//! The board is as the mover sees it, so that the mover is White.

use fearless_simd::prelude::*;
use herd_rules::chess::bitboards::{Color, Piece};

use super::threats::{Placement, step};
use crate::sighted::{
    lanes::{Lanes, MOST_LANES, out_of_line, store},
    safety::{IS_ATTACKED, IS_DEFENDED, IS_HANGING},
};

/// A set of squares in each lane. It has a quarter as many lanes as [`Lanes`].
type Boards<S> = <S as Simd>::u64s;
/// A value for each move.
type Column = [u16; MOST_LANES];

/// The position before the moves.
pub(super) struct Before {
    pub placement: Placement<u64>,
    pub hanging: u64,
}

/// What each move does to the board.
#[derive(Default)]
pub(super) struct Changes {
    from: Column,
    to: Column,
    /// The kind of piece that then stands there.
    becomes: Column,
    /// The square of a pawn that is taken in passing, or else `to`.
    taken_on: Column,
}

impl Changes {
    #[inline(always)]
    pub fn new<S: Simd>(from: Lanes<S>, to: Lanes<S>, becomes: Lanes<S>, taken_on: Lanes<S>) -> Changes {
        let mut changes = Changes::default();
        store::<S>(from, &mut changes.from);
        store::<S>(to, &mut changes.to);
        store::<S>(becomes, &mut changes.becomes);
        store::<S>(taken_on, &mut changes.taken_on);
        changes
    }

    /// The placements after the moves from `first` on, and the squares moved to.
    #[inline(always)]
    fn apply<S: Simd>(
        &self,
        simd: S,
        before: &Placement<u64>,
        first: usize,
    ) -> (Placement<Boards<S>>, Boards<S>) {
        let one = Boards::<S>::splat(simd, 1);
        let from = one << widen(simd, &self.from, first);
        let to = one << widen(simd, &self.to, first);
        let becomes = widen(simd, &self.becomes, first);
        let stays = !(from | one << widen(simd, &self.taken_on, first));
        let king = from & before.kinds[Piece::King as usize];
        let castles_short = to & king << 2;
        let castles_long = to & king >> 2;
        let rook_ends = castles_short << 1 | castles_short >> 1 | castles_long << 1 | castles_long >> 2;

        let [ours, theirs] = before.colours;
        let mut after =
            Placement { kinds: [stays; _], colours: [((stays & ours) | to) ^ rook_ends, stays & theirs] };
        for (kind, pieces) in after.kinds.iter_mut().enumerate() {
            *pieces &= before.kinds[kind];
            *pieces = becomes.simd_eq(kind as u64).select(*pieces | to, *pieces);
        }
        after.kinds[Piece::Rook as usize] ^= rook_ends;
        (after, to)
    }
}

/// What each move leads to. A best piece is the dearest kind counted from 1, or 0 for none.
#[derive(Default)]
pub(super) struct Outcomes {
    /// The flags of the safety of the piece that moved.
    pub flags: Column,
    /// 1 if the move gives check, and otherwise 0.
    pub checks: Column,
    /// How many moves they plainly have, if they are not in check. With none, they may be stalemated.
    pub plain_replies: Column,
    /// The best piece that hangs.
    pub ours_hanging: Column,
    pub theirs_hanging: Column,
    pub theirs_newly_hanging: Column,
    /// How many squares we attack or defend, and how many they do.
    pub space: [Column; 2],
    /// How many of those are next to the other side's king.
    pub near_king: [Column; 2],
}

impl Outcomes {
    /// Works out the outcomes of the first `count` moves.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, before: &Before, changes: &Changes, count: usize) -> Outcomes {
        let mut outcomes = Outcomes::default();
        for first in (0..count).step_by(Boards::<S>::LEN) {
            out_of_line(
                simd,
                #[inline(always)]
                || outcomes.fill(simd, before, changes, first),
            );
        }
        outcomes
    }

    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, before: &Before, changes: &Changes, first: usize) {
        let (after, to) = changes.apply(simd, &before.placement, first);
        let [ours, theirs] = after.threats();
        let flags = (to & theirs.reach).count_ones() * u64::from(IS_ATTACKED)
            + (to & ours.reach).count_ones() * u64::from(IS_DEFENDED)
            + (to & ours.hanging).count_ones() * u64::from(IS_HANGING);
        // A pawn that we do not attack is not pinned.
        let pushes = step(after.pieces(Color::Black, Piece::Pawn) & !ours.reach, -1, 0) & after.empty();
        let king_steps = theirs.near_king & !ours.reach & !after.colours[Color::Black as usize];

        narrow::<S>(flags, &mut self.flags, first);
        narrow::<S>(
            (ours.reach & after.pieces(Color::Black, Piece::King)).count_ones(),
            &mut self.checks,
            first,
        );
        narrow::<S>((pushes | king_steps).count_ones(), &mut self.plain_replies, first);
        narrow::<S>(best_piece(simd, &after, ours.hanging), &mut self.ours_hanging, first);
        narrow::<S>(best_piece(simd, &after, theirs.hanging), &mut self.theirs_hanging, first);
        narrow::<S>(
            best_piece(simd, &after, theirs.hanging & !before.hanging),
            &mut self.theirs_newly_hanging,
            first,
        );
        for (index, (own, enemy)) in [(ours, theirs), (theirs, ours)].into_iter().enumerate() {
            narrow::<S>(own.reach.count_ones(), &mut self.space[index], first);
            narrow::<S>((own.reach & enemy.near_king).count_ones(), &mut self.near_king[index], first);
        }
    }
}

/// Kings are left out.
#[inline(always)]
fn best_piece<S: Simd>(simd: S, placement: &Placement<Boards<S>>, squares: Boards<S>) -> Boards<S> {
    let mut best = Boards::<S>::splat(simd, 0);
    for (kind, &pieces) in placement.kinds[..Piece::King as usize].iter().enumerate() {
        best = (squares & pieces).simd_ne(0).select(Boards::<S>::splat(simd, kind as u64 + 1), best);
    }
    best
}

#[inline(always)]
fn widen<S: Simd>(simd: S, column: &Column, first: usize) -> Boards<S> {
    let values = &column[first..][..Boards::<S>::LEN];
    Boards::<S>::from_fn(simd, |lane| values[lane].into())
}

#[inline(always)]
fn narrow<S: Simd>(values: Boards<S>, column: &mut Column, first: usize) {
    for (narrow, &wide) in column[first..][..Boards::<S>::LEN].iter_mut().zip(values.as_slice()) {
        *narrow = wide as u16;
    }
}
