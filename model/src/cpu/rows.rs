//! Arithmetic along one row, written so that the compiler vectorises it.

use herd_checkpoint::Norm;

use super::simd::{Element, LANES};

/// Combines the lanes as a tree.
#[inline(always)]
pub(super) fn reduce(lanes: [f32; LANES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (mut eight, mut four) = ([0.0; 8], [0.0; 4]);
    for lane in 0..8 {
        eight[lane] = combine(lanes[lane], lanes[lane + 8]);
    }
    for lane in 0..4 {
        four[lane] = combine(eight[lane], eight[lane + 4]);
    }
    combine(combine(four[0], four[2]), combine(four[1], four[3]))
}

#[inline(always)]
pub(super) fn sum_of(row: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (whole, rest) = row.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for chunk in whole {
        for lane in 0..LANES {
            sums[lane] += term(chunk[lane]);
        }
    }
    rest.iter().fold(reduce(sums, |a, b| a + b), |sum, &value| sum + term(value))
}

#[inline(always)]
pub(super) fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(super) fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

#[inline(always)]
pub(super) fn narrow<E: Element>(target: &mut [E], source: &[f32]) {
    target.iter_mut().zip(source).for_each(|(slot, &value)| *slot = E::narrow(value));
}

/// Within 3e-7 of the true value, for exponents within ±80; those beyond count as ±80.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number, which lands in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts, the first exact in its product with any whole number here.
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let x = -larger(-larger(x, -80.0), -80.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let whole = shifted - ROUNDER;
    let rest = x - whole * LN_2[0] - whole * LN_2[1];
    let taylor = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .iter()
        .fold(1.0 / 720.0, |sum, term| sum * rest + term);
    f32::from_bits(taylor.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
pub(super) fn normalise(row: &mut [f32], kind: Norm, epsilon: f32, gains: &[f32], shifts: Option<&[f32]>) {
    let size = row.len() as f32;
    let mean = if kind == Norm::Layer { sum_of(row, |value| value) / size } else { 0.0 };
    let scale = (sum_of(row, |value| (value - mean) * (value - mean)) / size + epsilon).sqrt().recip();
    row.iter_mut().zip(gains).for_each(|(value, gain)| *value = (*value - mean) * scale * gain);
    if let Some(shifts) = shifts {
        add(row, shifts);
    }
}

/// `angles` holds half a head of cosines and then of sines.
#[inline(always)]
pub(super) fn rotate(head: &mut [f32], angles: &[f32]) {
    let (first, second) = head.split_at_mut(angles.len() / 2);
    let (cosines, sines) = angles.split_at(angles.len() / 2);
    for (((a, b), cosine), sine) in first.iter_mut().zip(second).zip(cosines).zip(sines) {
        (*a, *b) = (*a * cosine - *b * sine, *a * sine + *b * cosine);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_close_to_the_library_s() {
        for step in -8000..=8000 {
            let x = step as f32 / 100.0;
            assert!((f64::from(super::exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "{x}");
        }
        assert!(super::exp(f32::MIN) < 1e-30 && super::exp(f32::MAX).is_finite());
    }
}
