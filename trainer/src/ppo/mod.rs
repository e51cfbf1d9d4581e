//! Proximal policy optimisation.
//!
//! One side's play in a game is a [`Trajectory`]. Workers make them against a [`Pool`] of opponents, or
//! [`Replay`] makes them from stored games. The [`Collator`] turns batches of them into micro-batches, with an advantage
//! for each move, and [`ClippedObjective`] is the objective.

mod advantage;
mod collator;
mod objective;
mod pool;
mod reference;
mod replay;
mod settings;
mod state;
mod trajectory;

pub use collator::Collator;
pub use objective::ClippedObjective;
pub use pool::{Pool, Seat};
pub use replay::{Critic, Replay};
pub use settings::Settings;
pub use state::PpoState;
pub use trajectory::Trajectory;
