//! Whether some of the workers of a match get other results than the rest.

use crate::pentanomial::Pentanomial;

/// The chance that a match has an outlier although its workers are alike.
const FALSE_ALARM_RATE: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutlierTest {
    /// The chance of results so unlike those of the others, if all play alike.
    pub p: f64,
    pub is_outlier: bool,
}

/// The G statistic of one worker against the rest. Pearson's would be far too large where a cell is nearly empty,
/// as it is in every lopsided match.
fn deviance(own: &Pentanomial, all: &Pentanomial) -> f64 {
    let share = own.iter().sum::<u64>() as f64 / all.iter().sum::<u64>() as f64;
    let term = |count: u64, expected: f64| {
        if count == 0 { 0.0 } else { 2.0 * count as f64 * (count as f64 / expected).ln() }
    };
    let cell = |(&own, &all): (&u64, &u64)| {
        term(own, all as f64 * share) + term(all - own, all as f64 * (1.0 - share))
    };
    own.iter().zip(all).map(cell).sum::<f64>().max(0.0)
}

/// The upper tail of the chi-squared distribution with four degrees of freedom.
fn p_value(deviance: f64) -> f64 {
    (-deviance / 2.0).exp() * (1.0 + deviance / 2.0)
}

/// Tests each worker's pairs against those of the others. The worst outlier is left out and the rest are tested
/// again, since it makes them look odd too. Of the last two, both are outliers or neither is.
pub fn outliers(workers: &[Pentanomial]) -> Vec<OutlierTest> {
    let mut tests = vec![OutlierTest { p: 1.0, is_outlier: false }; workers.len()];
    let mut rest = Vec::from_iter(0..workers.len());
    while rest.len() >= 2 {
        let all = std::array::from_fn(|cell| rest.iter().map(|&worker| workers[worker][cell]).sum());
        let deviances = Vec::from_iter(rest.iter().map(|&worker| deviance(&workers[worker], &all)));
        for (&worker, &deviance) in rest.iter().zip(&deviances) {
            tests[worker].p = p_value(deviance);
        }
        let worst = (0..rest.len()).max_by(|&a, &b| deviances[a].total_cmp(&deviances[b])).unwrap_or(0);
        if p_value(deviances[worst]) >= FALSE_ALARM_RATE / workers.len() as f64 {
            break;
        }
        let odd = if rest.len() == 2 { 0..2 } else { worst..worst + 1 };
        rest.drain(odd).for_each(|worker| tests[worker].is_outlier = true);
    }
    tests
}
