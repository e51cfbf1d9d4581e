//! What a board's scripts are told. They know no rules: each request carries the whole game.
//!
//! The dashboard calls this crate on its server. An exported site runs it in the browser, as the WebAssembly
//! module that `scripts/wasm.sh` builds, and there it also plays the model.

mod compact;
#[cfg(target_arch = "wasm32")]
mod exports;
mod opponent;
mod so_far;
mod views;

pub use compact::{WEIGHTS_FILE, from_compact, to_compact};
pub use opponent::Opponent;
pub use so_far::SoFar;
pub use views::{describe_answer, describe_game};

#[derive(Debug, thiserror::Error)]
pub enum PlayError {
    #[error("a game may have up to {} plies", so_far::MOST_PLIES)]
    TooLong,
    #[error("the game has ended by {0}")]
    Ended(herd_rules::Ending),
    #[error(transparent)]
    Fen(#[from] herd_rules::FenError),
    #[error(transparent)]
    Move(#[from] herd_rules::MoveError),
    #[error(transparent)]
    Unwritable(#[from] herd_records::Unwritable),
    #[error(transparent)]
    Request(#[from] serde_json::Error),
    #[error(transparent)]
    Player(#[from] herd_arena::SpecError),
    #[error(transparent)]
    Weights(#[from] herd_checkpoint::CheckpointError),
    #[error(transparent)]
    Model(#[from] herd_model::ModelError),
    #[error(transparent)]
    Evaluator(#[from] herd_arena::EvaluatorError),
    #[error(transparent)]
    NoMove(#[from] herd_arena::Failure),
}
