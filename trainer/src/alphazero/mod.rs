//! Learning from self-play with search.
//!
//! Workers report each [`SearchedGame`], which becomes a [`TrainingGame`] and waits in the [`ReplayWindow`]. The
//! model learns to give at once what its search found: the improved policy, and a value that mixes the
//! search's with the result. The objective is [`crate::Imitation`].

mod collator;
mod game;
mod parent;
mod settings;
mod state;
mod window;

pub use collator::Collator;
pub use game::{SearchedGame, TrainingGame};
pub use parent::ParentPolicy;
pub use settings::Settings;
pub use state::AlphaZeroState;
pub use window::ReplayWindow;
