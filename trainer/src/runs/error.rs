use std::{fmt::Display, io, path::PathBuf};

use herd_client::ClientError;
use herd_jobs::JobState;
use herd_rules::Game;

use crate::TrainError;

pub type Result<T, E = RunError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// What was asked contradicts the run as it stands.
    #[error("{0}")]
    Invalid(String),
    /// A loop's settings are wrong, or do not go together.
    #[error("{0}")]
    LoopSettings(String),
    /// `place` is the setting, file or opponent that failed.
    #[error("{place}: {cause}")]
    Within { place: String, cause: Box<RunError> },
    #[error(transparent)]
    Cluster(#[from] herd_client::Error),
    #[error(transparent)]
    Train(#[from] TrainError),
    #[error(transparent)]
    Model(#[from] herd_model::ModelError),
    #[error(transparent)]
    Config(#[from] herd_checkpoint::ConfigError),
    #[error(transparent)]
    Checkpoint(#[from] herd_checkpoint::CheckpointError),
    #[error(transparent)]
    Player(#[from] herd_arena::SpecError),
    #[error(transparent)]
    Sprt(#[from] herd_stats::SprtError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("stopped before training began")]
    StoppedAtStart,
    #[error("{0} has checkpoints but no state to resume from: train a new name with --from {0}")]
    NoState(String),
    #[error("an earlier run of {name} left its state in {}: go on with --resume, or delete that file", path.display())]
    EarlierState { name: String, path: PathBuf },
    #[error(
        "the weights to go on from, of a {family} model {width} wide and {layers} deep, do not fit the recipe's \
         family and shape: leave out `preset` and `shape`"
    )]
    OtherShape { family: herd_checkpoint::Family, width: usize, layers: usize },
    #[error("the model to go on from plays {plays}, not {asked}")]
    OtherGame { plays: Game, asked: Game },
    #[error("this run has lost its name: {0}")]
    NameLost(String),
    /// `whereabouts` says where the state is kept, if it is.
    #[error("{cause}{whereabouts}")]
    Unpublished { cause: ClientError, whereabouts: String },
    #[error("training made no checkpoint")]
    NoCheckpoint,
    #[error(
        "no games came in time: once `herd workers` lists a worker, go on with --resume and more --minutes"
    )]
    NoRollouts,
    #[error("a rollout {0}")]
    BadRollout(&'static str),
    #[error("job {0} was cancelled")]
    JobCancelled(String),
    #[error("job {id} failed: {message}")]
    JobFailed { id: String, message: String },
    #[error("the match for `best` is {}", .0.name())]
    GateUnfinished(JobState),
    #[error("the games of [feed] were not played: their job is {}", .0.name())]
    FeedUnfinished(JobState),
    #[error(
        "the run ended before the player of [feed] existed, and learnt from none of its games: raise train.checkpoints"
    )]
    FeedUnused,
}

impl From<ClientError> for RunError {
    fn from(cause: ClientError) -> RunError {
        RunError::Cluster(cause.into())
    }
}

impl RunError {
    fn root(&self) -> &RunError {
        match self {
            RunError::Within { cause, .. } => cause.root(),
            root => root,
        }
    }

    /// Whether what was asked is wrong in itself.
    pub fn is_invalid(&self) -> bool {
        match self.root() {
            RunError::Cluster(cause) => cause.is_invalid(),
            root => matches!(root, RunError::Invalid(_) | RunError::OtherGame { .. }),
        }
    }

    pub(super) fn is_away(&self) -> bool {
        matches!(self.root(), RunError::Cluster(cause) if cause.is_away())
    }
}

pub trait Within<T> {
    /// Says where the error arose.
    fn within(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<RunError>> Within<T> for Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|cause| RunError::Within { place: place.to_string(), cause: Box::new(cause.into()) })
    }
}
