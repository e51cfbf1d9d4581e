//! Rotary positions.

use herd_checkpoint::{Positions, Shape};

/// For each position, half a head of cosines and then half a head of sines.
pub fn table(shape: &Shape) -> Option<Vec<f32>> {
    let half = shape.head_width() / 2;
    let pairs = half - shape.padding.head_width / 2;
    let rate = |pair: usize| f64::from(shape.rope_theta).powf(-(pair as f64) / pairs as f64);
    let rates: Vec<f64> = (0..half).map(rate).collect();
    let row = |position: usize| {
        let angles = rates.iter().map(move |rate| position as f64 * rate);
        angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32)
    };
    (shape.positions == Positions::Rope).then(|| (0..shape.context).flat_map(row).collect())
}
