//! What stops a worker, and what only keeps it from one job or one move.

use herd_arena::Failure;
use herd_checkpoint::CheckpointError;
use herd_model::ModelError;
use herd_proto::ClientError;
use herd_rules::{Ending, FenError, MoveError, RulesError};
use tokio::task::JoinError;

use crate::move_service::DEADLINE;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Cluster(#[from] ClientError),
    #[error("a thread could not start, or has died: {0}")]
    Thread(String),
    /// Only a new process can use the device again.
    #[error(transparent)]
    Device(ModelError),
}

/// Why a stored checkpoint did not become a model.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Download(#[from] ClientError),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Panic(#[from] JoinError),
    /// From the loader of one of [`OwnFamilies`](crate::OwnFamilies).
    #[error(transparent)]
    OwnFamily(Box<dyn std::error::Error + Send + Sync>),
}

/// Why a job's games or a single move cannot be played here.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PlayError {
    #[error("the model {label} could not be loaded: {cause}")]
    Model { label: String, cause: Box<LoadError> },
    #[error("the book: {0}")]
    BookDownload(ClientError),
    #[error("the book is not what the job says")]
    WrongBook,
    #[error("in the book, {0}")]
    BookMove(MoveError),
    #[error(transparent)]
    Fen(#[from] FenError),
    #[error(transparent)]
    Move(#[from] MoveError),
    #[error(transparent)]
    Rules(#[from] RulesError),
    #[error(transparent)]
    Player(#[from] Failure),
    #[error("the question names no checkpoint")]
    NoCheckpoint,
    #[error("this worker is still proving its engines")]
    ProvingEngines,
    #[error("there is no move to make: the game has ended in {0}")]
    GameOver(Ending),
    #[error("no move was found within {} seconds", DEADLINE.as_secs())]
    Late,
}
