//! What pieces attack, on a different board in each lane. `herd_rules` does the same for one board.

use std::ops::{Index, IndexMut};

use fearless_simd::prelude::*;
use herd_rules::{
    Side,
    xiangqi::{FILES, Kind},
};

use super::threats::Reach;
use crate::sighted::lanes::{Lanes, Mask, splat, when};

pub(super) const RANKS: usize = herd_rules::xiangqi::RANKS as usize;
pub(super) const ALL_FILES: u16 = (1 << FILES) - 1;
pub(super) const PALACE_FILES: u16 = 0b111 << 3;
/// The most ranks that a piece crosses in one leap.
pub(super) const LEAP: usize = 2;
/// A rank and those within a leap of it.
pub(super) const NEARBY: usize = 2 * LEAP + 1;

/// A loop over kinds, written out so that each is compiled for its own kind.
macro_rules! for_kinds {
    ($kind:ident in $($each:ident)+ => $body:block) => {$({
        let $kind = Kind::$each;
        $body
    })+};
}
pub(super) use for_kinds;

/// The same rank as the other side counts it.
#[inline(always)]
pub(super) const fn opposite(rank: usize) -> usize {
    RANKS - 1 - rank
}

/// A set of squares in each lane: a vector for each rank, with a bit for each file.
///
/// Spare ranks beyond both edges take the leaps that leave the board.
#[derive(Clone, Copy)]
pub(super) struct Boards<S: Simd>([Lanes<S>; RANKS + 2 * LEAP]);

impl<S: Simd> Boards<S> {
    #[inline(always)]
    pub fn empty(simd: S) -> Boards<S> {
        Boards([splat(simd, 0); _])
    }

    /// The ranks within a leap of this one.
    #[inline(always)]
    pub fn around(&self, rank: usize) -> &[Lanes<S>; NEARBY] {
        self.0[rank..].first_chunk().expect("the rank is on the board")
    }

    #[inline(always)]
    pub fn around_mut(&mut self, rank: usize) -> &mut [Lanes<S>; NEARBY] {
        self.0[rank..].first_chunk_mut().expect("the rank is on the board")
    }
}

impl<S: Simd> Index<usize> for Boards<S> {
    type Output = Lanes<S>;

    #[inline(always)]
    fn index(&self, rank: usize) -> &Lanes<S> {
        &self.0[rank + LEAP]
    }
}

impl<S: Simd> IndexMut<usize> for Boards<S> {
    #[inline(always)]
    fn index_mut(&mut self, rank: usize) -> &mut Lanes<S> {
        &mut self.0[rank + LEAP]
    }
}

impl<S: Simd> Reach<Boards<S>> {
    #[inline(always)]
    pub fn empty(simd: S) -> Reach<Boards<S>> {
        Reach { light: Boards::empty(simd), medium: Boards::empty(simd), all: Boards::empty(simd) }
    }

    #[inline(always)]
    pub fn on(&self, rank: usize) -> Reach<Lanes<S>> {
        Reach { light: self.light[rank], medium: self.medium[rank], all: self.all[rank] }
    }
}

/// A square in each lane.
#[derive(Clone, Copy)]
pub(super) struct Place<S: Simd> {
    pub rank: Lanes<S>,
    /// The file as a bit, or 0 for no square.
    pub file: Lanes<S>,
}

impl<S: Simd> Place<S> {
    /// The square, with its rank counted from this side's edge.
    #[inline(always)]
    pub fn of(simd: S, side: Side, square: Lanes<S>) -> Place<S> {
        // This divides any square's number by 9.
        let rank = (square * 57) >> 9;
        let file = splat(simd, 1) << (square - rank * u16::from(FILES));
        Place { rank: if side == Side::First { rank } else { splat(simd, RANKS as u16 - 1) - rank }, file }
    }

    #[inline(always)]
    pub fn is_on(&self, rank: usize) -> Mask<S> {
        self.rank.simd_eq(rank as u16)
    }

    /// Its part of a [`Boards`].
    #[inline(always)]
    pub fn on(&self, rank: usize) -> Lanes<S> {
        when::<S>(self.is_on(rank), self.file)
    }
}

/// What a piece attacks, but for a chariot's or a cannon's file, which [`along_files`] gives.
///
/// Ranks count from its owner's edge. The result and `occupied` are those from two behind the piece to two ahead.
/// The result may have bits beyond the last file.
#[inline(always)]
pub(super) fn nearby<S: Simd>(
    simd: S,
    kind: Kind,
    piece: Place<S>,
    occupied: &[Lanes<S>; NEARBY],
) -> [Lanes<S>; NEARBY] {
    let Place { rank, file } = piece;
    let [_, behind, level, ahead, _] = *occupied;
    let none = splat(simd, 0);
    match kind {
        Kind::Soldier => [none, none, when::<S>(rank.simd_ge(5), one_aside::<S>(file)), file, none],
        Kind::Advisor => {
            let aside = one_aside::<S>(file) & PALACE_FILES;
            [none, aside, none, when::<S>(rank.simd_lt(2), aside), none]
        }
        Kind::Elephant => {
            let forward = when::<S>(rank.simd_lt(3), two_aside::<S>(file, ahead));
            [two_aside::<S>(file, behind), none, none, none, forward]
        }
        Kind::Horse => {
            let wide = two_aside::<S>(file, level);
            [one_aside::<S>(file & !behind), wide, none, wide, one_aside::<S>(file & !ahead)]
        }
        Kind::Cannon => [none, none, along_rank(simd, file, level).screened, none, none],
        Kind::Chariot => [none, none, along_rank(simd, file, level).open, none, none],
        Kind::General => {
            [none, file, one_aside::<S>(file) & PALACE_FILES, when::<S>(rank.simd_lt(2), file), none]
        }
    }
}

#[inline(always)]
fn one_aside<S: Simd>(file: Lanes<S>) -> Lanes<S> {
    file << 1 | file >> 1
}

/// A leap counts unless the file between is blocked.
#[inline(always)]
fn two_aside<S: Simd>(file: Lanes<S>, blocked: Lanes<S>) -> Lanes<S> {
    (file << 1 & !blocked) << 1 | (file >> 1 & !blocked) >> 1
}

/// What lies in line with a piece.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    /// Up to and including the first piece in each direction, which a chariot attacks.
    pub open: T,
    /// From there up to and including the second, which a cannon attacks.
    pub screened: T,
}

#[inline(always)]
fn along_rank<S: Simd>(simd: S, file: Lanes<S>, occupied: Lanes<S>) -> Lines<Lanes<S>> {
    let past_none = [below_highest::<S>(file), above_lowest(simd, file)];
    let past_one = [below_highest::<S>(past_none[0] & occupied), above_lowest(simd, past_none[1] & occupied)];
    let past_two = [below_highest::<S>(past_one[0] & occupied), above_lowest(simd, past_one[1] & occupied)];
    Lines {
        open: (past_none[0] | past_none[1]) ^ (past_one[0] | past_one[1]),
        screened: (past_one[0] | past_one[1]) ^ (past_two[0] | past_two[1]),
    }
}

/// The bits below the highest of nine that is set, or none if none is.
#[inline(always)]
fn below_highest<S: Simd>(files: Lanes<S>) -> Lanes<S> {
    let mut below = files >> 1;
    below |= below >> 1;
    below |= below >> 2;
    below | below >> 4
}

/// The bits above the lowest that is set, or none if none is.
#[inline(always)]
fn above_lowest<S: Simd>(simd: S, files: Lanes<S>) -> Lanes<S> {
    files ^ (splat(simd, 0) - files)
}

/// What lies on the files of any number of pieces.
#[inline(always)]
pub(super) fn along_files<S: Simd>(simd: S, pieces: &Boards<S>, occupied: &Boards<S>) -> Lines<Boards<S>> {
    let mut lines = Lines { open: Boards::empty(simd), screened: Boards::empty(simd) };
    let mut rays = [Lines { open: splat(simd, 0), screened: splat(simd, 0) }; 2];
    for step in 0..RANKS {
        // One ray goes up the board as the other comes down.
        for (ray, rank) in rays.iter_mut().zip([step, RANKS - 1 - step]) {
            lines.open[rank] |= ray.open;
            lines.screened[rank] |= ray.screened;
            ray.screened = (ray.screened & !occupied[rank]) | (ray.open & occupied[rank]);
            ray.open = (ray.open & !occupied[rank]) | pieces[rank];
        }
    }
    lines
}
