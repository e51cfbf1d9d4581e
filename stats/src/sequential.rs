//! An SPRT in progress.

use crate::pairs::Pairs;
use crate::sprt::{Hypothesis, Sprt};

/// Reads a match pair by pair, in the order of their index, and freezes at the first crossing.
///
/// Feed it only the unbroken prefix: short games finish first, and they are not a fair sample.
#[derive(Clone, Debug)]
pub struct SequentialTest {
    sprt: Sprt,
    pairs: Pairs,
    llr: f64,
}

impl SequentialTest {
    /// `openings` is as for [`Pairs::new`].
    pub fn new(sprt: Sprt, openings: Option<usize>) -> Self {
        Self { sprt, pairs: Pairs::new(openings), llr: 0.0 }
    }

    /// Counts the next pair, unless the test has ended.
    pub fn push(&mut self, half_points: usize) {
        if self.verdict().is_none() {
            self.pairs.push(half_points);
            self.llr = self.sprt.llr(&self.pairs.pentanomial()) / self.pairs.design_effect();
        }
    }

    /// The number of pairs counted.
    pub fn pairs(&self) -> u64 {
        self.pairs.len()
    }

    /// The log-likelihood ratio of the pairs counted, discounted where their openings recur.
    pub fn llr(&self) -> f64 {
        self.llr
    }

    pub fn verdict(&self) -> Option<Hypothesis> {
        self.sprt.verdict(self.llr)
    }
}
