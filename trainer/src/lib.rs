//! Supervised training on recorded games, with a loss at every ply, making checkpoints as it goes.
//!
//! Games flow from a [`Corpus`] through the loader, which encodes them into lessons, to one replica of the
//! model for each device. Their gradients are summed, and one optimiser steps the one set of weights.

mod corpus;
mod crew;
mod lesson;
mod loader;
mod optimiser;
mod recipe;
mod replica;
mod run;
mod schedule;

pub use corpus::Corpus;
pub use recipe::Recipe;
pub use run::{Budget, Progress, Run, Snapshot, Summary};

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error(transparent)]
    Config(#[from] herd_checkpoint::ConfigError),
    #[error("{0}")]
    Recipe(String),
    #[error("none of the games has a move to learn from")]
    NoGames,
    #[error(
        "the loss is not finite at step {0}, and nothing from there on was published: lower learning_rate"
    )]
    Diverged(u64),
    #[error("{0} is out of memory: free some, lower batch_games, or choose a smaller preset")]
    OutOfMemory(herd_model::Device),
    #[error("training failed on {0}: {1}")]
    Device(herd_model::Device, String),
}
