//! What stands on each square and how safe it is, in a form that vectors can look up.

use fearless_simd::prelude::*;
use herd_rules::Side;

use super::{
    Table,
    lanes::{Lanes, MOST_LANES, Mask, NO_ROW, load, push_rows, splat, store, when},
    safety::{ATTACKED, DEFENDED, HANGING, IS_ATTACKED, IS_DEFENDED, IS_HANGING, safeties},
};
use crate::Bags;

/// The bits of a square's byte that hold its piece's kind counted from 1, or 0 for none.
const KIND: u8 = 7;
/// Marks a piece of the second player.
pub(super) const SECOND_PLAYER: u8 = 8;
/// Where the flags of the piece's safety start.
const FLAGS: u32 = 4;

/// A byte for each square, padded to whole vectors.
#[derive(Clone)]
pub(super) struct Contents<const SQUARES: usize>([u8; 128]);

/// The piece on each lane's square.
pub(super) struct Occupants<S: Simd> {
    /// For an empty square, it wraps to one below 0.
    pub kind: Lanes<S>,
    pub side: Lanes<S>,
    pub safety: Lanes<S>,
}

/// The rows that tell of a piece in a token. Each table starts with whether it is the enemy's.
pub(super) struct PieceRows {
    /// Indexed by owner, kind and square.
    pub on: Table<3>,
    /// Indexed by owner, kind and safety.
    pub safety: Table<3>,
    /// Indexed by owner, whether it hangs, and square.
    pub attacked_on: Table<3>,
    /// Whether a piece that is merely defended, which is the usual state, has a row for its safety.
    pub tells_defended: bool,
}

impl<const SQUARES: usize> Contents<SQUARES> {
    pub const EMPTY: Contents<SQUARES> = Contents([0; _]);

    #[inline(always)]
    pub fn squares_mut(&mut self) -> &mut [u8] {
        &mut self.0[..SQUARES]
    }

    /// Adds `value` to the byte of each square whose bit is set.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, squares: u128, value: u8) {
        for first in (0..SQUARES).step_by(S::u8s::LEN) {
            let bytes = self.bytes(simd, first);
            let wanted = S::mask8s::from_bitmask(simd, (squares >> first) as u64);
            wanted.select(bytes + value, bytes).store_slice(&mut self.0[first..][..S::u8s::LEN]);
        }
    }

    #[inline(always)]
    pub fn add_safeties<S: Simd>(&mut self, simd: S, attacked: u128, defended: u128, hanging: u128) {
        self.add(simd, attacked, (IS_ATTACKED << FLAGS) as u8);
        self.add(simd, defended, (IS_DEFENDED << FLAGS) as u8);
        self.add(simd, hanging, (IS_HANGING << FLAGS) as u8);
    }

    #[inline(always)]
    pub fn kind_on(&self, square: u8) -> Option<usize> {
        usize::from(self.0[usize::from(square)] & KIND).checked_sub(1)
    }

    /// The dearest kind on these squares counted from 1, or 0 for none. The kind `royal` is left out.
    #[inline(always)]
    pub fn best_piece<S: Simd>(&self, simd: S, squares: u128, royal: u8) -> u16 {
        let mut best = S::u8s::splat(simd, 0);
        for first in (0..SQUARES).step_by(S::u8s::LEN) {
            let kinds = self.bytes(simd, first) & KIND;
            let wanted = S::mask8s::from_bitmask(simd, (squares >> first) as u64) & kinds.simd_ne(royal + 1);
            best = wanted.select(best.max(kinds), best);
        }
        best.reduce_max().into()
    }

    #[inline(always)]
    pub fn on<S: Simd>(&self, simd: S, squares: Lanes<S>) -> Occupants<S> {
        let mut found = S::u8s::splat(simd, 0);
        for first in (0..SQUARES).step_by(S::u8s::LEN) {
            // A square of another vector is out of this one's range, and gives 0.
            found |= self.bytes(simd, first).swizzle_dyn_precise(squares.to_bytes() - first as u8);
        }
        Occupants::read(simd, Lanes::<S>::from_bytes(found) & 0xff)
    }

    /// Adds to the open token the rows of the pieces on these squares, from the lowest.
    #[inline(always)]
    pub fn push_pieces<S: Simd>(
        &self,
        simd: S,
        squares: u128,
        mover: Side,
        seen: impl Fn(Lanes<S>) -> Lanes<S>,
        rows: &PieceRows,
        tokens: &mut Bags,
    ) {
        // A word for each piece: its square, and above that its byte.
        let mut pieces = [0; 4 * MOST_LANES];
        let mut count = 0;
        for first in (0..SQUARES).step_by(Lanes::<S>::LEN) {
            let wanted = Mask::<S>::from_bitmask(simd, (squares >> first) as u64);
            let square = Lanes::<S>::from_fn(simd, |lane| lane as u16) + first as u16;
            let words = self.bytes(simd, first).widen().0 << 8 | square;
            store::<S>(words.compress(wanted), &mut pieces[count..]);
            count += wanted.to_bitmask().count_ones() as usize;
        }

        for first in (0..count).step_by(Lanes::<S>::LEN) {
            let words = load(simd, &pieces[first..]);
            let Occupants { kind, side, safety } = Occupants::read(simd, words >> 8);
            let square = seen(words & 0xff);
            let theirs = side ^ mover as u16;
            let hangs = when::<S>(safety.simd_ge(HANGING as u16), 1);
            let present = words.simd_ne(0);
            let tells_safety =
                if rows.tells_defended { present } else { present & safety.simd_ne(DEFENDED as u16) };
            let attacked = safety.simd_ge(ATTACKED as u16);
            let none = splat(simd, NO_ROW);
            let rows = [
                present.select(rows.on.rows(simd, [theirs, kind, square]), none),
                tells_safety.select(rows.safety.rows(simd, [theirs, kind, safety]), none),
                attacked.select(rows.attacked_on.rows(simd, [theirs, hangs, square]), none),
                none,
            ];
            push_rows::<S>(rows, tokens);
        }
    }

    #[inline(always)]
    fn bytes<S: Simd>(&self, simd: S, first: usize) -> S::u8s {
        S::u8s::from_slice(simd, &self.0[first..][..S::u8s::LEN])
    }
}

impl<S: Simd> Occupants<S> {
    #[inline(always)]
    fn read(simd: S, bytes: Lanes<S>) -> Occupants<S> {
        Occupants {
            kind: (bytes & u16::from(KIND)) - 1,
            side: bytes >> SECOND_PLAYER.ilog2() & 1,
            safety: safeties(simd, bytes >> FLAGS),
        }
    }
}
