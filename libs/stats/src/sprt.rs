//! The generalized sequential probability ratio test: its hypotheses, bounds and statistic.

use std::fmt;
use std::str::FromStr;

use crate::elo::{NELO_PER_DEVIATION, score_of_elo};
use crate::likelihood::{misfit_of_lead, misfit_of_score};
use crate::pentanomial::{Frequencies, Pentanomial};

/// The solver is tested up to here, where the weaker side scores one point in 100,000.
const MAX_ELO: f64 = 2000.0;

/// The scale on which a test's hypotheses are stated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EloModel {
    /// Elo fixes the mean score.
    #[default]
    Logistic,
    /// Elo fixes the lead in standard deviations, so a test's length does not depend on the draw rate.
    Normalized,
}

impl EloModel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Logistic => "logistic",
            Self::Normalized => "normalized",
        }
    }

    fn misfit(self, observed: &Frequencies, elo: f64) -> f64 {
        match self {
            Self::Logistic => misfit_of_score(observed, score_of_elo(elo)),
            Self::Normalized => misfit_of_lead(observed, elo / NELO_PER_DEVIATION),
        }
    }
}

impl fmt::Display for EloModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown Elo model `{0}`: use `logistic` or `normalized`")]
pub struct ParseEloModelError(String);

impl FromStr for EloModel {
    type Err = ParseEloModelError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Logistic, Self::Normalized]
            .into_iter()
            .find(|model| text.eq_ignore_ascii_case(model.name()))
            .ok_or_else(|| ParseEloModelError(text.to_owned()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hypothesis {
    /// The difference is `elo0`.
    H0,
    /// The difference is `elo1`.
    H1,
}

impl Hypothesis {
    pub fn name(self) -> &'static str {
        match self {
            Self::H0 => "h0",
            Self::H1 => "h1",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum SprtError {
    #[error("the SPRT bound {0} is out of range: use an Elo between -{MAX_ELO} and {MAX_ELO}")]
    EloOutOfRange(f64),
    #[error("the SPRT bounds {elo0},{elo1} are not in order: the first must be below the second")]
    EloOutOfOrder { elo0: f64, elo1: f64 },
    #[error("the SPRT error rates {alpha} and {beta} must each be above 0, and add up to less than 1")]
    ErrorRates { alpha: f64, beta: f64 },
}

/// A test of "the difference is `elo0`" against "the difference is `elo1`".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sprt {
    elo0: f64,
    elo1: f64,
    error_rates: [f64; 2],
    bounds: (f64, f64),
    model: EloModel,
}

impl Sprt {
    /// `alpha` is the chance of accepting H1 when H0 is true, and `beta` that of the opposite error.
    pub fn new(elo0: f64, elo1: f64, alpha: f64, beta: f64, model: EloModel) -> Result<Sprt, SprtError> {
        if let Some(elo) = [elo0, elo1].into_iter().find(|elo| !(-MAX_ELO..=MAX_ELO).contains(elo)) {
            return Err(SprtError::EloOutOfRange(elo));
        }
        if elo0 >= elo1 {
            return Err(SprtError::EloOutOfOrder { elo0, elo1 });
        }
        if !(alpha > 0.0 && beta > 0.0 && alpha + beta < 1.0) {
            return Err(SprtError::ErrorRates { alpha, beta });
        }
        let bounds = (beta.ln() - (1.0 - alpha).ln(), (1.0 - beta).ln() - alpha.ln());
        Ok(Sprt { elo0, elo1, error_rates: [alpha, beta], bounds, model })
    }

    /// The Elo of H0, and that of H1.
    pub fn elos(&self) -> [f64; 2] {
        [self.elo0, self.elo1]
    }

    /// Alpha and beta.
    pub fn error_rates(&self) -> [f64; 2] {
        self.error_rates
    }

    pub fn model(&self) -> EloModel {
        self.model
    }

    /// The log-likelihood ratio of H1 to H0 for independent pairs. Always finite; 0 with no pairs.
    pub fn llr(&self, counts: &Pentanomial) -> f64 {
        if *counts == [0; 5] {
            return 0.0;
        }
        let observed = Frequencies::regularized(counts);
        observed.pairs * (self.model.misfit(&observed, self.elo0) - self.model.misfit(&observed, self.elo1))
    }

    /// The log-likelihoods of H0 and of H1, whose difference is the ratio.
    pub(crate) fn log_likelihoods(&self, counts: &Pentanomial) -> [f64; 2] {
        let observed = Frequencies::regularized(counts);
        let perfect_fit = observed.expectation(observed.shares.map(f64::ln));
        [self.elo0, self.elo1].map(|elo| observed.pairs * (perfect_fit - self.model.misfit(&observed, elo)))
    }

    /// Wald's bounds on the log-likelihood ratio: the lower accepts H0, the upper H1.
    pub fn bounds(&self) -> (f64, f64) {
        self.bounds
    }

    /// The hypothesis that a log-likelihood ratio accepts, if it has reached a bound.
    pub fn verdict(&self, llr: f64) -> Option<Hypothesis> {
        let (lower, upper) = self.bounds;
        (llr <= lower).then_some(Hypothesis::H0).or((llr >= upper).then_some(Hypothesis::H1))
    }
}
