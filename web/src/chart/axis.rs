//! From values to places along an axis, and the round values that label it.

use crate::numbers::compact;

const TICKS_WANTED: f64 = 5.0;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Linear,
    /// Linear, and never labelled between whole numbers.
    Count,
    Logarithmic,
    Percent,
}

pub struct Axis {
    scale: Scale,
    /// These three are in powers of two on a logarithmic scale.
    low: f64,
    high: f64,
    step: f64,
}

impl Scale {
    /// The value on an axis whose equal steps are equally far apart.
    fn to_linear(self, value: f64) -> f64 {
        if self == Scale::Logarithmic { value.max(1.0).log2() } else { value }
    }

    pub fn label(self, value: f64) -> String {
        match self {
            Scale::Percent => compact(100.0 * value, 4) + "%",
            Scale::Logarithmic if value < 1e5 => format!("{value:.0}"),
            Scale::Linear if (1e3..1e4).contains(&value.abs()) => format!("{value:.0}").replacen('-', "−", 1),
            _ => compact(value, 4).replacen('-', "−", 1),
        }
    }
}

impl Axis {
    /// An axis that is just long enough for `values`. There must be some, and all of them finite.
    pub fn around(scale: Scale, values: impl Iterator<Item = f64>) -> Axis {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (mut low, mut high) =
            values.map(|value| scale.to_linear(value)).fold((f64::MAX, f64::MIN), widen);
        let is_whole = matches!(scale, Scale::Count | Scale::Logarithmic);
        if high - low <= high.abs() * 1e-6 {
            let margin = if high == 0.0 { 1.0 } else { (high.abs() / 10.0).max(u8::from(is_whole).into()) };
            (low, high) = (low - margin, high + margin);
        }
        let rough = (high - low) / TICKS_WANTED;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= rough).unwrap_or(10.0) * power;
        let step = match scale {
            Scale::Logarithmic => rough.ceil(),
            Scale::Count => step.max(1.0),
            Scale::Linear | Scale::Percent => step,
        };
        Axis { scale, low, high, step }
    }

    /// Lengthens it to start and end on a label.
    pub fn rounded(self) -> Axis {
        let (low, high) = ((self.low / self.step).floor(), (self.high / self.step).ceil());
        Axis { low: low * self.step, high: high * self.step, ..self }
    }

    /// How far along the axis the value lies, from 0 to 100.
    pub fn place(&self, value: f64) -> f64 {
        (100.0 * (self.scale.to_linear(value) - self.low) / (self.high - self.low)).clamp(0.0, 100.0)
    }

    /// The place and the label of each tick.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let (first, last) = ((self.low / self.step - 1e-6).ceil(), (self.high / self.step + 1e-6).floor());
        (first as i64..=last as i64).take(12).map(|tick| {
            let linear = tick as f64 * self.step;
            let value = if self.scale == Scale::Logarithmic { linear.exp2() } else { linear };
            (self.place(value), self.scale.label(value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn labels_are_round_whatever_the_values() {
        let around = |scale, values: &[f64]| Axis::around(scale, values.iter().copied());
        assert_eq!(labels(around(Scale::Count, &[0.0, 41_000.0])), "0 10k 20k 30k 40k");
        assert_eq!(labels(around(Scale::Count, &[1.0])), "0 1 2");
        assert_eq!(labels(around(Scale::Percent, &[0.13, 0.47]).rounded()), "10% 20% 30% 40% 50%");
        assert_eq!(labels(around(Scale::Linear, &[-2.9, 2.9]).rounded()), "−4 −2 0 2 4");
        assert_eq!(labels(around(Scale::Logarithmic, &[16.0, 4096.0])), "16 64 256 1024 4096");
        assert!(around(Scale::Linear, &[f64::MIN, f64::MAX]).rounded().ticks().count() <= 12);
    }
}
