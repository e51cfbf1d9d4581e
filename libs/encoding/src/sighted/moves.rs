//! The features of moves that are the same in both games.

use fearless_simd::prelude::*;
use herd_rules::Move;

use super::{
    History,
    lanes::{Lanes, MOST_LANES, Mask, load, splat, when},
};

/// A move in each lane. Spare lanes go from square 0 to square 0.
pub(super) struct Moves<'a, S: Simd> {
    simd: S,
    list: &'a [Move],
    pub from: Lanes<S>,
    pub to: Lanes<S>,
}

impl<'a, S: Simd> Moves<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, list: &'a [Move]) -> Moves<'a, S> {
        let mut padded = [Move::from_bits(0); MOST_LANES];
        padded[..list.len()].copy_from_slice(list);
        let mut from = [0; MOST_LANES];
        let mut to = [0; MOST_LANES];
        for lane in 0..Lanes::<S>::LEN {
            from[lane] = padded[lane].from().into();
            to[lane] = padded[lane].to().into();
        }
        Moves { simd, list, from: load(simd, &from), to: load(simd, &to) }
    }

    /// A feature that few moves have, worked out one move at a time. It is 0 for the others.
    #[inline(always)]
    pub fn each_where(&self, wanted: Mask<S>, feature: impl Fn(Move) -> usize) -> Lanes<S> {
        let mut features = [0; MOST_LANES];
        let mut lanes = wanted.to_bitmask() & ((1 << self.list.len()) - 1);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            features[lane] = feature(self.list[lane]) as u16;
            lanes &= lanes - 1;
        }
        load(self.simd, &features)
    }

    /// How often the position after the move has stood, up to 2.
    #[inline(always)]
    pub fn times_seen_after(&self, history: &History) -> Lanes<S> {
        self.each_where(Mask::<S>::splat(self.simd, history.may_repeat()), |legal| {
            history.times_seen_after(legal)
        })
    }

    /// 0 if another piece than last time moves, 1 if the same does again, 2 if it goes back.
    #[inline(always)]
    pub fn sequel(&self, history: &History) -> Lanes<S> {
        let Some(last) = history.our_last else { return splat(self.simd, 0) };
        let goes_back = when::<S>(self.to.simd_eq(u16::from(last.from())), 1);
        when::<S>(self.from.simd_eq(u16::from(last.to())), goes_back + 1)
    }

    #[inline(always)]
    pub fn takes_last_mover(&self, history: &History) -> Lanes<S> {
        let Some(last) = history.last else { return splat(self.simd, 0) };
        when::<S>(self.to.simd_eq(u16::from(last.to())), 1)
    }
}

/// How a count changed, halved so many times toward 0, held within `limit` either way and counted from 0.
#[inline(always)]
pub(super) fn change<S: Simd>(
    simd: S,
    before: usize,
    after: Lanes<S>,
    halvings: u32,
    limit: u16,
) -> Lanes<S> {
    let before = splat(simd, before as u16);
    let gain = after.saturating_sub(before) >> halvings;
    let loss = before.saturating_sub(after) >> halvings;
    gain.min(limit) + limit - loss.min(limit)
}
