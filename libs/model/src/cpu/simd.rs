//! The few vector operations that the kernels are written in, for each instruction set.

use std::{fmt, marker::PhantomData};

use bytemuck::{Pod, Zeroable};

use super::element::Element;

pub(super) const LANES: usize = 16;

/// A cache line: 16 words, each one f32, two bf16 or four bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u32; LANES]);

/// Holding a value of such a type proves that the processor has its instructions.
pub(super) trait Simd: Copy + Send + Sync + 'static {
    type Element: Element;
    type Vector: Pod;
    /// Whether there are registers for a tile of a product four vectors wide.
    const WIDE: bool = false;
    /// Whether there are registers for only two rows of a tile at a time.
    const NARROW: bool = false;
    /// Whether multiplying and adding is one instruction.
    const FUSES: bool = true;

    /// Adds to each lane of `sum` the product of that word of `a` and of `b`.
    fn dot(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Runs `work`, which must be inlined, compiled for these instructions.
    fn vectorised<R>(self, work: impl FnOnce() -> R) -> R;

    #[inline(always)]
    fn multiply_add(a: f32, b: f32, term: f32) -> f32 {
        if Self::FUSES { a.mul_add(b, term) } else { a * b + term }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Vector {
        bytemuck::cast(line.0)
    }

    #[inline(always)]
    fn splat(self, word: u32) -> Self::Vector {
        bytemuck::cast([word; LANES])
    }

    #[inline(always)]
    fn floats(self, vector: Self::Vector) -> [f32; LANES] {
        bytemuck::cast(vector)
    }

    /// Adds up four sums, which were kept apart so that no product had to wait for the one before.
    #[inline(always)]
    fn total(self, sums: [Self::Vector; 4]) -> [f32; LANES] {
        let [mut a, b, c, d]: [[f32; LANES]; 4] = bytemuck::cast(sums);
        for lane in 0..LANES {
            a[lane] = (a[lane] + b[lane]) + (c[lane] + d[lane]);
        }
        a
    }
}

/// Whatever the compiler makes of plain loops: NEON on Arm.
#[derive(Clone, Copy)]
pub(super) struct Plain<E>(pub PhantomData<E>);

impl<E: Element> Simd for Plain<E> {
    type Element = E;
    type Vector = [u32; LANES];
    const FUSES: bool = cfg!(target_arch = "aarch64");

    #[inline(always)]
    fn dot(self, mut sum: [u32; LANES], a: [u32; LANES], b: [u32; LANES]) -> [u32; LANES] {
        for lane in 0..LANES {
            sum[lane] = E::add_products(sum[lane], a[lane], b[lane]);
        }
        sum
    }

    fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub(super) mod x86 {
    use std::{arch::x86_64::*, mem::transmute};

    use super::{InstructionSet, Simd};
    use crate::cpu::element::{Bf16, Int8};

    macro_rules! instruction_set {
        ($name:ident, $level:ident, [$($feature:tt),+], $element:ty, $vector:ty, $wide:literal, |$sum:ident, $a:ident, $b:ident| $dot:expr) => {
            #[derive(Clone, Copy)]
            pub struct $name(());

            impl $name {
                pub fn within(most: InstructionSet) -> Option<$name> {
                    (most >= InstructionSet::$level $(&& is_x86_feature_detected!($feature))+).then_some($name(()))
                }
            }

            impl Simd for $name {
                type Element = $element;
                type Vector = $vector;
                const WIDE: bool = $wide;

                #[inline(always)]
                fn dot(self, $sum: $vector, $a: $vector, $b: $vector) -> $vector {
                    // SAFETY: `self` comes only from `within`, which found these instructions.
                    unsafe { $dot }
                }

                #[inline(always)]
                fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
                    $(#[target_feature(enable = $feature)])+
                    fn compiled<R>(work: impl FnOnce() -> R) -> R {
                        work()
                    }
                    // SAFETY: as above.
                    unsafe { compiled(work) }
                }
            }
        };
    }

    instruction_set!(Avx2, Avx2, ["avx2", "fma"], f32, [__m256; 2], false, |sum, a, b| {
        [_mm256_fmadd_ps(a[0], b[0], sum[0]), _mm256_fmadd_ps(a[1], b[1], sum[1])]
    });
    instruction_set!(Avx512, Avx512, ["avx512f", "avx512bw", "avx512vl"], f32, __m512, true, |sum, a, b| {
        _mm512_fmadd_ps(a, b, sum)
    });
    instruction_set!(
        Avx512Bf16,
        Avx512Bf16,
        ["avx512f", "avx512bw", "avx512vl", "avx512bf16"],
        Bf16,
        __m512,
        true,
        |sum, a, b| _mm512_dpbf16_ps(sum, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b))
    );
    instruction_set!(AvxVnni, Avx2, ["avx2", "fma", "avxvnni"], Int8, [__m256i; 2], false, |sum, a, b| {
        [_mm256_dpbusd_avx_epi32(sum[0], a[0], b[0]), _mm256_dpbusd_avx_epi32(sum[1], a[1], b[1])]
    });
    instruction_set!(
        Avx512Vnni,
        Avx512,
        ["avx512f", "avx512bw", "avx512vl", "avx512vnni"],
        Int8,
        __m512i,
        true,
        |sum, a, b| _mm512_dpbusd_epi32(sum, a, b)
    );
}

#[cfg(target_feature = "simd128")]
pub(super) mod wasm {
    use std::{arch::wasm32::*, marker::PhantomData};

    use super::Simd;
    use crate::cpu::element::Int8;

    /// WebAssembly's vectors of 128 bits, which every current browser has.
    #[derive(Clone, Copy)]
    pub struct Simd128<E>(pub PhantomData<E>);

    macro_rules! simd128 {
        ($element:ty, $products:ident, $add:ident) => {
            impl Simd for Simd128<$element> {
                type Element = $element;
                type Vector = [v128; 4];
                const NARROW: bool = true;
                const FUSES: bool = false;

                #[inline(always)]
                fn dot(self, mut sum: [v128; 4], a: [v128; 4], b: [v128; 4]) -> [v128; 4] {
                    for part in 0..4 {
                        sum[part] = $add(sum[part], $products(a[part], b[part]));
                    }
                    sum
                }

                #[inline(always)]
                fn splat(self, word: u32) -> [v128; 4] {
                    [u32x4_splat(word); 4]
                }

                #[inline(always)]
                fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
                    work()
                }
            }
        };
    }

    simd128!(f32, f32x4_mul, f32x4_add);
    simd128!(Int8, byte_products, i32x4_add);

    /// WebAssembly multiplies only pairs of 16 bits into 32, so the even and the odd bytes are widened in place.
    #[inline(always)]
    fn byte_products(unsigned: v128, signed: v128) -> v128 {
        let even = i32x4_dot_i16x8(v128_and(unsigned, u16x8_splat(0xff)), i16x8_shr(i16x8_shl(signed, 8), 8));
        let odd = i32x4_dot_i16x8(u16x8_shr(unsigned, 8), i16x8_shr(signed, 8));
        i32x4_add(even, odd)
    }
}

/// The widest instructions that the CPU kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    Plain,
    Avx2,
    Avx512,
    Avx512Bf16,
}

impl InstructionSet {
    pub const ALL: [InstructionSet; 4] =
        [InstructionSet::Plain, InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Avx512Bf16];

    pub fn best() -> InstructionSet {
        #[cfg(target_arch = "x86_64")]
        {
            let any = InstructionSet::Avx512Bf16;
            let found = [
                true,
                x86::Avx2::within(any).is_some(),
                x86::Avx512::within(any).is_some(),
                x86::Avx512Bf16::within(any).is_some(),
            ];
            InstructionSet::ALL[found.iter().rposition(|&found| found).unwrap_or(0)]
        }
        #[cfg(not(target_arch = "x86_64"))]
        InstructionSet::Plain
    }

    pub(crate) fn has_bf16(self) -> bool {
        self == InstructionSet::Avx512Bf16
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["portable", "AVX2", "AVX-512", "AVX-512 with bf16"][*self as usize])
    }
}
