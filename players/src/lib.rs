//! Who plays and how: player specs, the built-in players, sampling from a model, and UCI engines.

mod adjudication;
mod alphabeta;
mod builtin;
pub mod engine;
mod openings;
mod sampling;
mod spec;
mod streams;

pub use adjudication::{Adjudication, Adjudicator, DrawRule, ResignRule};
pub use alphabeta::alphabeta;
pub use builtin::{greedy, random};
pub use openings::level_opening;
pub use sampling::{Sampling, most_probable};
pub use spec::{ModelSpec, PlayerSpec, SpecError};
pub use streams::{GameRng, Stream, stream};
