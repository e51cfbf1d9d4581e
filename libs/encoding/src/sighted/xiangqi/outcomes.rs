//! What attacks and defends what after each of several moves, a move in each lane. Pins are ignored.
//!
//! Each side counts ranks from its own edge, so that the same code serves both.

use fearless_simd::prelude::*;
use herd_rules::{
    Position, Side,
    xiangqi::{Kind, Squares},
};

use super::{
    Xiangqi,
    attacks::{ALL_FILES, Boards, PALACE_FILES, Place, RANKS, opposite},
    moved::Moved,
    piece_list::{PieceList, slots},
    placement,
    threats::{Exposed, Reach},
    unmoved::Unmoved,
};
use crate::sighted::{
    lanes::{Lanes, Mask, out_of_line, splat, when},
    safety::HANGING,
};

/// The first rank of the other side's palace.
const FAR_PALACE: usize = 7;

/// The position before the moves.
pub(super) struct Before<'a> {
    ours: &'a PieceList,
    theirs: &'a PieceList,
    /// These have a bit for each file of each of our ranks.
    occupied: [u16; RANKS],
    theirs_occupied: [u16; RANKS],
    /// The enemy's hanging pieces, by the enemy's ranks.
    theirs_hanging: [u16; RANKS],
}

impl Before<'_> {
    #[inline(always)]
    pub fn of(game: &Xiangqi) -> Before<'_> {
        let board = placement(&game.history.board);
        let us = game.history.board.side_to_move();
        Before {
            ours: &game.piece_lists[us as usize],
            theirs: &game.piece_lists[!us as usize],
            occupied: by_rank(board.occupied(), us),
            theirs_occupied: by_rank(board.of_side(!us), us),
            theirs_hanging: by_rank(game.threats.hanging, !us),
        }
    }
}

#[inline(always)]
fn by_rank(squares: Squares, side: Side) -> [u16; RANKS] {
    let mut ranks = squares.by_rank();
    if side == Side::Second {
        ranks.reverse();
    }
    ranks
}

/// What each lane's move leads to. A best piece is the dearest kind counted from 1, or 0 for none.
pub(super) struct Outcomes<S: Simd> {
    /// The safety of the piece that moved.
    pub safety: Lanes<S>,
    pub checks: Mask<S>,
    /// The best piece that hangs.
    pub ours_hanging: Lanes<S>,
    pub theirs_hanging: Lanes<S>,
    pub theirs_newly_hanging: Lanes<S>,
    /// The best piece that the one that moved attacks.
    pub best_attacked: Lanes<S>,
    /// How many squares it could go on to that they do not attack.
    pub mobility: Lanes<S>,
    /// How many squares we attack or defend, and how many they do.
    pub space: [Lanes<S>; 2],
    /// How many of those are in the other side's palace.
    pub in_palace: [Lanes<S>; 2],
}

impl<S: Simd> Outcomes<S> {
    #[inline(always)]
    pub fn of(simd: S, before: &Before, kind: Lanes<S>, from: Lanes<S>, to: Lanes<S>) -> Outcomes<S> {
        let ours = Unmoved { simd, piece_list: before.ours, lifted: from };
        let theirs = Unmoved { simd, piece_list: before.theirs, lifted: to };
        let left = Place::of(simd, before.ours.side, from);
        let moved = Moved { simd, kind, place: Place::of(simd, before.ours.side, to) };
        let mut occupied = Boards::empty(simd);
        let mut occupied_for_them = Boards::empty(simd);
        for rank in 0..RANKS {
            occupied[rank] = (!left.on(rank) & before.occupied[rank]) | moved.place.on(rank);
            occupied_for_them[opposite(rank)] = occupied[rank];
        }

        let mut our_reach = Reach::empty(simd);
        let mut their_reach = Reach::empty(simd);
        let mut destinations = [splat(simd, 0); RANKS];
        ours.add_reach(&occupied, &mut our_reach);
        theirs.add_reach(&occupied_for_them, &mut their_reach);
        out_of_line(
            simd,
            #[inline(always)]
            || moved.add_reach(&occupied, &before.theirs_occupied, &mut our_reach, &mut destinations),
        );

        let mut mobility = splat(simd, 0);
        for (rank, &files) in destinations.iter().enumerate() {
            mobility += (files & !their_reach.all[opposite(rank)] & ALL_FILES).count_ones();
        }
        let safety = moved.safety(&our_reach, &their_reach);
        let moved_hangs = safety.simd_ge(HANGING as u16) & kind.simd_ne(Kind::General as u16);
        let [ours_hanging] = ours.best_pieces(
            #[inline(always)]
            |kind, rank| [exposed(&our_reach, &their_reach, rank).for_kind(kind)],
        );
        let [theirs_hanging, theirs_newly_hanging, best_attacked] = theirs.best_pieces(
            #[inline(always)]
            |kind, rank| {
                let exposed = exposed(&their_reach, &our_reach, rank).for_kind(kind);
                let hung_before = splat(simd, before.theirs_hanging[rank]);
                [exposed, exposed & !hung_before, destinations[opposite(rank)]]
            },
        );
        let (general_rank, general) = theirs.piece(slots(Kind::General).start);
        Outcomes {
            safety,
            checks: (general & our_reach.all[opposite(general_rank)]).simd_ne(0),
            ours_hanging: ours_hanging.max(when::<S>(moved_hangs, kind + 1)),
            theirs_hanging,
            theirs_newly_hanging,
            best_attacked,
            mobility,
            space: [count(&our_reach.all, 0, ALL_FILES), count(&their_reach.all, 0, ALL_FILES)],
            in_palace: [
                count(&our_reach.all, FAR_PALACE, PALACE_FILES),
                count(&their_reach.all, FAR_PALACE, PALACE_FILES),
            ],
        }
    }
}

#[inline(always)]
fn exposed<S: Simd>(own: &Reach<Boards<S>>, enemy: &Reach<Boards<S>>, rank: usize) -> Exposed<Lanes<S>> {
    assert!(rank < RANKS);
    Exposed::to(&enemy.on(opposite(rank)), own.all[rank])
}

/// Of the squares on these files, from this rank on.
#[inline(always)]
fn count<S: Simd>(squares: &Boards<S>, first_rank: usize, files: u16) -> Lanes<S> {
    let mut count = (squares[first_rank] & files).count_ones();
    for rank in first_rank + 1..RANKS {
        count += (squares[rank] & files).count_ones();
    }
    count
}
