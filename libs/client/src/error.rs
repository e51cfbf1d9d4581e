use std::{
    io,
    path::{Path, PathBuf},
};

use herd_checkpoint::CheckpointError;
use herd_proto::ClientError;

use crate::embedded::EmbeddedError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings are wrong in themselves, or contradict each other.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Rpc(#[from] ClientError),
    #[error(transparent)]
    Fen(#[from] herd_rules::FenError),
    #[error(transparent)]
    Embedded(#[from] EmbeddedError),
    #[error(transparent)]
    Orchestrator(#[from] herd_orchestrator::Error),
    #[error(transparent)]
    Worker(#[from] herd_worker::WorkerError),
    #[error(transparent)]
    Model(#[from] herd_model::ModelError),
    #[error(transparent)]
    Engine(#[from] herd_arena::engine::EngineError),

    #[error(transparent)]
    Rules(#[from] herd_rules::RulesError),
    #[error(transparent)]
    Read(#[from] herd_records::ReadError),
    #[error(transparent)]
    Unwritable(#[from] herd_records::Unwritable),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: copy or export it again", .0.display())]
    Damaged(PathBuf),
    #[error("there is no data folder: give --home")]
    NoHome,
    #[error("the home folder {}: {cause}", path.display())]
    Home { path: PathBuf, cause: io::Error },
    #[error("set HERD_TOKEN to the token of the cluster")]
    NoToken,
    #[error("{} is empty: delete it, and a new token will be made", .0.display())]
    EmptyToken(PathBuf),
    #[error("listening on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("the checkpoint {name}: {cause}")]
    Checkpoint { name: String, cause: CheckpointError },
    #[error("the files hold both xiangqi and chess: choose with --game")]
    BothGames,
    #[error(
        "the book is mostly unreadable: {skipped} of its {entries} entries were skipped. Mend them, remove them, \
         or start their lines with #"
    )]
    UnreadableBook { skipped: usize, entries: usize },
    #[error(
        "{model} is of the family {family}, whose weights Herd never opens: `herd.serve` plays them, and \
         `herd.download` returns them"
    )]
    OwnFamily { model: String, family: String },
    #[error("none of the games has a move that this model can score: {0}")]
    NothingToScore(String),
    #[error("there is no opening to play from")]
    EmptyBook,
    #[error("{0}, and --openings has some")]
    UnsuitableBook(herd_encoding::EncodingError),
    /// A job waits for a worker that the embedded cluster will never have.
    #[error("{0}")]
    Stuck(String),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::File { path: path.into(), cause }
    }

    /// Whether what was asked is wrong in itself, whatever the cluster holds.
    pub fn is_invalid(&self) -> bool {
        matches!(self, Error::Invalid(_)) || matches!(self, Error::Rpc(cause) if cause.is_invalid())
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Error::Rpc(cause) if cause.is_not_found())
    }

    /// Whether the cluster is not answering, which may pass.
    pub fn is_away(&self) -> bool {
        matches!(self, Error::Rpc(ClientError::Away { .. }))
    }
}
