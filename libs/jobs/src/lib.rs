//! The domain: jobs and their results, models and their runs, and workers. It does no I/O and has no wire types.
//!
//! A [`JobSpec`] says what to play, and a [`JobStatus`] how far that has come. Each [`PlayedGame`] leaves a
//! [`GameOutcome`], which a [`Report`] adds up. `herd-proto` carries all of these between processes.

mod games;
mod history;
mod job;
mod models;
mod outcome;
mod provenance;
mod question;
mod report;
mod runs;
mod status;
mod storage;
mod stored_game;
#[cfg(test)]
mod tests;
mod workers;

pub use games::{
    Annotations, Book, FollowedModel, Item, Items, Label, MoveNote, Opening, PlayedGame, Rollouts,
    pack_moves, start_fen, start_from,
};
pub use job::{
    BookChoice, DEFAULT_MAX_PLIES, Job, JobKind, JobSpec, Ladder, MAX_GAMES, MAX_PLIES, Openings, Player,
    Series, SeriesKind, fresh_id,
};
pub use models::{BlobHash, HashError, Model, ModelHash, ModelInfo, ModelRef, known_family};
pub use outcome::GameOutcome;
pub use provenance::{Difference, Provenance};
pub use question::{Answer, Candidate, Opinion, Question};
pub use report::{
    LENGTH_BINS, LengthTest, Report, Results, Tally, WorkerResults, merged, or_dash, percent, table,
};
pub use runs::{Grant, Loop, Round, RoundVerdict, Run, Sample, Standing, TrainingState};
pub use status::{JobAction, JobState, JobStatus, Progress, Wait, WorkerItems};
pub use storage::{Collected, DiskUsage, ModelDeletion, ModelUsage};
pub use stored_game::StoredGame;
pub use workers::{EngineOffer, Lease, Orders, Poll, Refusal, Worker};

/// Of this release of Herd.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
