//! Vectors with a lane for each of several moves or squares.
//!
//! A function that uses them must be inlined into a `dispatch!`, or it is compiled without the vector instructions.

use fearless_simd::prelude::*;

use super::Table;
use crate::Bags;

pub(super) type Lanes<S> = <S as Simd>::u16s;
pub(super) type Mask<S> = <S as Simd>::mask16s;

/// The lanes of the widest instruction set.
pub(super) const MOST_LANES: usize = 32;

#[inline(always)]
pub(super) fn splat<S: Simd>(simd: S, value: u16) -> Lanes<S> {
    Lanes::<S>::splat(simd, value)
}

/// The first values, as many as there are lanes.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[u16]) -> Lanes<S> {
    Lanes::<S>::from_slice(simd, &values[..Lanes::<S>::LEN])
}

#[inline(always)]
pub(super) fn store<S: Simd>(lanes: Lanes<S>, values: &mut [u16]) {
    lanes.store_slice(&mut values[..Lanes::<S>::LEN]);
}

/// The value where the condition holds, and 0 elsewhere.
#[inline(always)]
pub(super) fn when<S: Simd>(condition: Mask<S>, value: impl SimdInto<Lanes<S>, S>) -> Lanes<S> {
    condition.select(value.simd_into(condition.token()), splat(condition.token(), 0))
}

impl<const N: usize> Table<N> {
    /// As [`Table::row`], in each lane.
    #[inline(always)]
    pub(super) fn rows<S: Simd>(&self, simd: S, features: [Lanes<S>; N]) -> Lanes<S> {
        let mut row = splat(simd, 0);
        for (index, &size) in self.sizes.iter().enumerate() {
            row = row * size as u16 + features[index];
        }
        row + self.first as u16
    }
}

/// Turns the vectors into one run of values: lane 0 of each, then lane 1 of each, and so on. `N` is a power of 2.
#[inline(always)]
fn transposed<S: Simd, const N: usize>(mut vectors: [Lanes<S>; N]) -> [Lanes<S>; N] {
    for _ in 0..const { N.ilog2() } {
        vectors = halves_interleaved::<S, N>(&vectors);
    }
    vectors
}

#[inline(always)]
fn halves_interleaved<S: Simd, const N: usize>(vectors: &[Lanes<S>; N]) -> [Lanes<S>; N] {
    let mut interleaved = [vectors[0]; N];
    for index in 0..N / 2 {
        (interleaved[2 * index], interleaved[2 * index + 1]) =
            vectors[index].interleave(vectors[index + N / 2]);
    }
    interleaved
}

/// Adds a bag for each of the first `count` lanes, which holds that lane of each of `rows`.
#[inline(always)]
pub(super) fn push_bags<S: Simd, const N: usize>(
    simd: S,
    rows: [Lanes<S>; N],
    count: usize,
    bags: &mut Bags,
) {
    const PADDED: usize = 16;
    const { assert!(N <= PADDED) };
    let mut vectors = [splat(simd, 0); PADDED];
    for index in 0..PADDED {
        vectors[index] = rows[index.min(N - 1)];
    }
    let vectors = transposed::<S, PADDED>(vectors);
    let start = bags.rows.len();
    let lanes = Lanes::<S>::LEN;
    bags.rows.resize(start + lanes * N + PADDED, 0);
    let rows = &mut bags.rows[start..][..lanes * N + PADDED];
    // Each bag is written with its padding, which the next one covers. A narrow vector holds only a part of a bag.
    let part = PADDED.min(lanes);
    for (index, vector) in vectors.iter().enumerate() {
        for offset in (0..lanes).step_by(part) {
            let first = index * lanes + offset;
            rows[first / PADDED * N + first % PADDED..][..part]
                .copy_from_slice(&vector.as_slice()[offset..][..part]);
        }
    }
    bags.rows.truncate(start + count * N);
    let closed = bags.ends.len();
    bags.ends.extend((0..lanes as u32).map(|lane| start as u32 + (lane + 1) * N as u32));
    bags.ends.truncate(closed + count);
}

/// Marks a row that [`push_rows`] is to leave out.
pub(super) const NO_ROW: u16 = u16::MAX;

/// Adds to the open bag lane 0 of each of `rows`, then lane 1 of each, and so on.
#[inline(always)]
pub(super) fn push_rows<S: Simd>(rows: [Lanes<S>; 4], bags: &mut Bags) {
    let start = bags.rows.len();
    bags.rows.resize(start + 4 * Lanes::<S>::LEN, 0);
    let kept = &mut bags.rows[start..];
    let mut count = 0;
    for vector in transposed::<S, 4>(rows) {
        let wanted = vector.simd_ne(NO_ROW);
        store::<S>(vector.compress(wanted), &mut kept[count..]);
        count += wanted.to_bitmask().count_ones() as usize;
    }
    bags.rows.truncate(start + count);
}

/// Runs `work`, which must be inlined, as a function of its own. In one long function the compiler keeps values for
/// later that it has no registers for.
#[inline(never)]
pub(super) fn out_of_line<S: Simd, R>(simd: S, work: impl FnOnce() -> R) -> R {
    simd.vectorize(work)
}
