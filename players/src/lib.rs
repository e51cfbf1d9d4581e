//! Player specs, built-in players and UCI engines.

pub mod engine;
