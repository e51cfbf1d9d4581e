//! How safe a piece is: 0 alone, 1 defended, 2 attacked and defended, 3 attacked by a cheaper piece and defended,
//! 4 attacked and alone.

use fearless_simd::{prelude::*, u8x16};

use super::lanes::{Lanes, Mask, when};

pub(super) const SAFETIES: usize = 5;
pub(super) const DEFENDED: usize = 1;
/// Safeties from this one up mean that the piece is attacked.
pub(super) const ATTACKED: usize = 2;
/// Safeties from this one up mean that taking the piece would gain material.
pub(super) const HANGING: usize = 3;

pub(super) const IS_DEFENDED: u16 = 1;
pub(super) const IS_ATTACKED: u16 = 2;
/// The enemy would gain by taking it.
pub(super) const IS_HANGING: u16 = 4;

/// The safety for each sum of those flags. A piece that hangs is also attacked.
const BY_FLAGS: [u8; 16] = [0, 1, 4, 2, 0, 0, 4, 3, 0, 0, 0, 0, 0, 0, 0, 0];

#[inline(always)]
pub(super) fn flags<S: Simd>(attacked: Mask<S>, defended: Mask<S>, hanging: Mask<S>) -> Lanes<S> {
    when::<S>(attacked, IS_ATTACKED) + when::<S>(defended, IS_DEFENDED) + when::<S>(hanging, IS_HANGING)
}

/// The safety of a piece with each lane's flags.
#[inline(always)]
pub(super) fn safeties<S: Simd>(simd: S, flags: Lanes<S>) -> Lanes<S> {
    let table = S::u8s::block_splat(u8x16::simd_from(simd, BY_FLAGS));
    table.swizzle_dyn_within_blocks(flags.to_bytes()).bitcast()
}
