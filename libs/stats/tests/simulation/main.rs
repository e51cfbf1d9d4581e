//! Seeded simulations of error rates and coverage. Run with `--nocapture` to see the figures.

mod coverage;
mod error_rates;
mod outliers;
mod world;
