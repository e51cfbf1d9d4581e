//! Elo, intervals and tests of significance, as pure functions.
//!
//! The unit of play is the pair: one opening played twice with colours swapped. [`Pairs`] collects a
//! match and gives its [`Rating`]; a [`SequentialTest`] says when it may stop; [`pool_ratings`] and
//! [`crossing`] combine matches into a tournament or a ladder. `docs/statistics.md` has the formulas.
//!
//! ```
//! use herd_stats::Rating;
//!
//! let close = Rating::new(&[4, 20, 45, 25, 6]).unwrap();
//! assert_eq!(close.to_string(), "+15.6 (95%: -15.6 to +47.2)");
//!
//! let sweep = Rating::new(&[0, 0, 0, 0, 500]).unwrap();
//! assert_eq!(sweep.to_string(), "at least +845 (95%)");
//! ```

mod book;
mod elo;
mod envelope;
mod evidence;
mod fisher;
mod interval;
mod ladder;
mod likelihood;
mod outliers;
mod pairs;
mod pentanomial;
mod pool;
mod rating;
mod sequential;
mod solve;
mod sprt;

pub use fisher::{Fisher, fisher};
pub use interval::wilson;
pub use ladder::{Crossing, Scale, anchored_rating, crossing};
pub use outliers::{OutlierTest, outliers};
pub use pairs::Pairs;
pub use pentanomial::Pentanomial;
pub use pool::{Encounter, PoolRating, pool_ratings};
pub use rating::Rating;
pub use sequential::SequentialTest;
pub use sprt::{EloModel, Hypothesis, ParseEloModelError, Sprt, SprtError};
