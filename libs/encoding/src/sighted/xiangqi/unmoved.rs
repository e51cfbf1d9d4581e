//! A side's pieces that a move leaves in place.
//!
//! Each is on the same rank in every lane, so it costs only the ranks nearby.

use fearless_simd::prelude::*;
use herd_rules::xiangqi::Kind;

use super::{
    attacks::{Boards, NEARBY, Place, RANKS, along_files, for_kinds, nearby},
    piece_list::{PieceList, slots},
    threats::Reach,
};
use crate::sighted::lanes::{Lanes, out_of_line, splat, when};

#[derive(Clone, Copy)]
pub(super) struct Unmoved<'a, S: Simd> {
    pub simd: S,
    /// The side's pieces as they stood before the moves.
    pub piece_list: &'a PieceList,
    /// The square of its piece that moved or was taken.
    pub lifted: Lanes<S>,
}

impl<S: Simd> Unmoved<'_, S> {
    /// Its rank, and its file in the lanes where it stands as before.
    #[inline(always)]
    pub fn piece(&self, slot: usize) -> (usize, Lanes<S>) {
        let stands = self.lifted.simd_ne(self.piece_list.squares[slot]);
        (self.piece_list.ranks[slot].into(), when::<S>(stands, self.piece_list.files[slot]))
    }

    /// Adds what they attack to a reach that is empty.
    #[inline(always)]
    pub fn add_reach(&self, occupied: &Boards<S>, reach: &mut Reach<Boards<S>>) {
        out_of_line(
            self.simd,
            #[inline(always)]
            || self.add_reach_inline(occupied, reach),
        );
    }

    #[inline(always)]
    fn add_reach_inline(self, occupied: &Boards<S>, reach: &mut Reach<Boards<S>>) {
        let simd = self.simd;
        let mut cannons = Boards::empty(simd);
        let mut chariots = Boards::empty(simd);
        for_kinds!(kind in Soldier Advisor Elephant Horse Cannon Chariot General => {
            for slot in slots(kind) {
                let (rank, file) = self.piece(slot);
                let piece = Place { rank: splat(simd, rank as u16), file };
                let attacks = nearby(simd, kind, piece, occupied.around(rank));
                let reach = reach.of_class(kind).around_mut(rank);
                for index in 0..NEARBY {
                    reach[index] |= attacks[index];
                }
                match kind {
                    Kind::Cannon => cannons[rank] |= file,
                    Kind::Chariot => chariots[rank] |= file,
                    _ => {}
                }
            }
        });
        let cannons = along_files(simd, &cannons, occupied).screened;
        let chariots = along_files(simd, &chariots, occupied).open;
        for rank in 0..RANKS {
            reach.medium[rank] |= reach.light[rank] | cannons[rank];
            reach.all[rank] |= reach.medium[rank] | chariots[rank];
        }
    }

    /// The best piece in each of `N` sets of squares, which `wanted` gives for a piece's kind and rank.
    #[inline(always)]
    pub fn best_pieces<const N: usize>(
        &self,
        wanted: impl Fn(Kind, usize) -> [Lanes<S>; N],
    ) -> [Lanes<S>; N] {
        out_of_line(
            self.simd,
            #[inline(always)]
            || {
                let mut best = [splat(self.simd, 0); N];
                for_kinds!(kind in Soldier Advisor Elephant Horse Cannon Chariot => {
                    let mut found = [splat(self.simd, 0); N];
                    for slot in slots(kind) {
                        let (rank, file) = self.piece(slot);
                        let wanted = wanted(kind, rank);
                        for set in 0..N {
                            found[set] |= file & wanted[set];
                        }
                    }
                    for set in 0..N {
                        best[set] = found[set].simd_ne(0).select(splat(self.simd, kind as u16 + 1), best[set]);
                    }
                });
                best
            },
        )
    }
}
