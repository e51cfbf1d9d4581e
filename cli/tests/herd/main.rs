//! The `herd` binary as users run it: real processes, a real Redis, real engines.

mod cluster;
mod embedded;
mod engines;
#[cfg(feature = "models")]
mod families;
mod files;
mod harness;
#[cfg(feature = "models")]
mod models;
mod protocol;
mod ratings;
