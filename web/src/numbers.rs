//! Figures as people read them.

use std::time::{Duration, SystemTime};

/// The time since 1970.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A whole number with its thousands marked: `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A number with up to `digits` significant digits: `1.25M`, `40k`, `0.003`.
pub fn compact(number: f64, digits: usize) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) = units.into_iter().find(|&(unit, _)| number.abs() >= unit).unwrap_or((1.0, ""));
    let rounded: f64 = format!("{:.*e}", digits - 1, number / unit).parse().unwrap_or(number);
    if rounded != 0.0 && rounded.abs() < 1e-4 {
        return format!("{rounded:e}");
    }
    // Adding zero turns -0 into 0.
    format!("{}{suffix}", rounded + 0.0)
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

pub fn ago(milliseconds: u64) -> String {
    let seconds = now().saturating_sub(Duration::from_millis(milliseconds)).as_secs_f64();
    if seconds < 120.0 { "just now".into() } else { format!("{} ago", duration(seconds)) }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A difference in strength with its 95% interval. After a sweep there is only one bound.
#[derive(Clone, Copy)]
pub struct Elo {
    pub estimate: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl From<&herd_stats::Rating> for Elo {
    fn from(rating: &herd_stats::Rating) -> Elo {
        Elo { estimate: rating.elo, low: rating.elo_low, high: rating.elo_high }
    }
}

impl From<&herd_jobs::Standing> for Elo {
    fn from(standing: &herd_jobs::Standing) -> Elo {
        Elo { estimate: standing.elo, low: standing.elo_low, high: standing.elo_high }
    }
}

impl Elo {
    /// The same result from the opponent's side.
    pub fn reversed(self) -> Elo {
        // Subtracting from zero never gives -0.
        let negated = |elo: Option<f64>| elo.map(|elo| 0.0 - elo);
        Elo { estimate: negated(self.estimate), low: negated(self.high), high: negated(self.low) }
    }

    fn signed(&self, elo: f64) -> String {
        let is_narrow = self.low.zip(self.high).is_some_and(|(low, high)| high - low < 20.0);
        let (scale, decimals) = if is_narrow { (10.0, 1) } else { (1.0, 0) };
        format!("{:+.decimals$}", (elo * scale).round() / scale + 0.0).replace('-', "−")
    }

    pub fn headline(&self) -> String {
        match (self.estimate, self.low, self.high) {
            (Some(elo), ..) => self.signed(elo),
            (_, Some(low), _) => format!("≥ {}", self.signed(low.floor())),
            (_, _, Some(high)) => format!("≤ {}", self.signed(high.ceil())),
            _ => "–".into(),
        }
    }

    pub fn interval(&self) -> Option<String> {
        Some(format!("{} to {}", self.signed(self.low?), self.signed(self.high?)))
    }
}
