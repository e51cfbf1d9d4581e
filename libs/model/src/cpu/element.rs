//! Numbers as the operands of products hold them.

use bytemuck::{Pod, Zeroable};

use super::{
    rows,
    simd::{LANES, Plain, Simd},
};

pub(super) trait Element: Pod + Send + Sync {
    const PER_WORD: usize = 4 / size_of::<Self>();
    const PER_LINE: usize = LANES * Self::PER_WORD;
    /// Whether sums of its products are i32, and not f32.
    const IS_INTEGER: bool = false;

    /// Rounds to nearest, with no branch so that loops of it vectorise.
    fn narrow(value: f32) -> Self;
    fn widen(self) -> f32;
    fn bits(self) -> u32;
    /// The sum plus the product of each element of `a` with that of `b`.
    fn add_products(sum: u32, a: u32, b: u32) -> u32;

    /// The word with its element in this place replaced.
    #[inline(always)]
    fn put(word: u32, place: usize, value: f32) -> u32 {
        let size = 8 * size_of::<Self>();
        let (mask, shift) = (u32::MAX >> (32 - size), (size * place) as u32);
        word & !(mask << shift) | Self::narrow(value).bits() << shift
    }
}

impl Element for f32 {
    #[inline(always)]
    fn narrow(value: f32) -> f32 {
        value
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self.to_bits()
    }

    #[inline(always)]
    fn add_products(sum: u32, a: u32, b: u32) -> u32 {
        Plain::<f32>::multiply_add(f32::from_bits(a), f32::from_bits(b), f32::from_bits(sum)).to_bits()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
#[cfg_attr(target_feature = "simd128", allow(dead_code))]
pub(super) struct Bf16(u16);

impl Element for Bf16 {
    #[inline(always)]
    fn narrow(value: f32) -> Bf16 {
        Bf16((value.to_bits().wrapping_add(0x8000) >> 16) as u16)
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(self.bits() << 16)
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self.0.into()
    }

    #[inline(always)]
    fn add_products(sum: u32, a: u32, b: u32) -> u32 {
        f32::add_products(f32::add_products(sum, a << 16, b << 16), a & 0xffff_0000, b & 0xffff_0000)
    }
}

/// A weight. What it is multiplied with, the `a` of a product, is unsigned.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Int8(i8);

impl Element for Int8 {
    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn narrow(value: f32) -> Int8 {
        Int8(rows::round(value) as i8)
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.0.into()
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self.0.cast_unsigned().into()
    }

    #[inline(always)]
    fn add_products(sum: u32, a: u32, b: u32) -> u32 {
        let product = |shift: u32| i32::from((a >> shift) as u8) * i32::from((b >> shift) as i8);
        sum.wrapping_add_signed(product(0) + product(8) + product(16) + product(24))
    }
}
