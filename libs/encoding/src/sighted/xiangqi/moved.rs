//! The piece that moved, whose kind and rank differ from lane to lane.

use fearless_simd::prelude::*;
use herd_rules::xiangqi::Kind;

use super::{
    attacks::{Boards, LEAP, NEARBY, Place, RANKS, along_files, for_kinds, nearby, opposite},
    threats::{Exposed, Reach},
};
use crate::sighted::{
    lanes::{Lanes, Mask, splat, when},
    safety::{flags, safeties},
};

#[derive(Clone, Copy)]
pub(super) struct Moved<S: Simd> {
    pub simd: S,
    pub kind: Lanes<S>,
    pub place: Place<S>,
}

impl<S: Simd> Moved<S> {
    /// Adds what it attacks to its side's reach, and gives where it could go next.
    #[inline(always)]
    pub fn add_reach(
        self,
        occupied: &Boards<S>,
        enemies: &[u16; RANKS],
        reach: &mut Reach<Boards<S>>,
        destinations: &mut [Lanes<S>; RANKS],
    ) {
        let Moved { simd, place, .. } = self;
        // Sets that share no square are added here, because AVX-512 can mask a sum of words but not an or.
        let mut around = [splat(simd, 0); NEARBY];
        let mut square = Boards::empty(simd);
        for rank in 0..RANKS {
            square[rank] = place.on(rank);
            for (all, &files) in around.iter_mut().zip(occupied.around(rank)) {
                *all += when::<S>(place.is_on(rank), files);
            }
        }
        let mut attacked = [splat(simd, 0); NEARBY];
        for_kinds!(kind in Soldier Advisor Elephant Horse Cannon Chariot General => {
            for (all, &files) in attacked.iter_mut().zip(&nearby(simd, kind, place, &around)) {
                *all += when::<S>(self.is(kind), files);
            }
        });
        let mut attacks = Boards::empty(simd);
        for rank in 0..RANKS {
            for (all, &files) in attacks.around_mut(rank).iter_mut().zip(&attacked) {
                *all += when::<S>(place.is_on(rank), files);
            }
        }

        let open_rank = nearby(simd, Kind::Chariot, place, &around)[LEAP];
        let file = along_files(simd, &square, occupied);
        for rank in 0..RANKS {
            attacks[rank] += when::<S>(self.is(Kind::Cannon), file.screened[rank]);
            attacks[rank] += when::<S>(self.is(Kind::Chariot), file.open[rank]);
            // A cannon steps as a chariot does, though it does not capture so.
            let open = place.is_on(rank).select(open_rank, file.open[rank]);
            let steps = self.is(Kind::Cannon).select(open, attacks[rank]);
            destinations[rank] = (attacks[rank] & enemies[rank]) | (steps & !occupied[rank]);
        }
        for rank in 0..RANKS {
            reach.light[rank] |= when::<S>(self.kind.simd_le(Kind::Elephant as u16), attacks[rank]);
            reach.medium[rank] |= when::<S>(self.kind.simd_le(Kind::Cannon as u16), attacks[rank]);
            reach.all[rank] |= attacks[rank];
        }
    }

    #[inline(always)]
    pub fn safety(&self, own: &Reach<Boards<S>>, enemy: &Reach<Boards<S>>) -> Lanes<S> {
        let none = splat(self.simd, 0);
        let mut defended = none;
        let mut attacked = Reach { light: none, medium: none, all: none };
        for rank in 0..RANKS {
            let square = self.place.on(rank);
            let enemy = enemy.on(opposite(rank));
            defended |= square & own.all[rank];
            attacked.light |= square & enemy.light;
            attacked.medium |= square & enemy.medium;
            attacked.all |= square & enemy.all;
        }
        let exposed = Exposed::to(&attacked, defended);
        let mut hangs = exposed.any;
        for_kinds!(kind in Horse Cannon Chariot => {
            hangs = self.is(kind).select(exposed.for_kind(kind), hangs);
        });
        safeties(self.simd, flags::<S>(attacked.all.simd_ne(0), defended.simd_ne(0), hangs.simd_ne(0)))
    }

    #[inline(always)]
    fn is(&self, kind: Kind) -> Mask<S> {
        self.kind.simd_eq(kind as u16)
    }
}
