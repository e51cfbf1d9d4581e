//! Herd as a library: connect to a cluster or embed one, submit jobs, watch them, read them, publish models.
//!
//! [`Cluster::connect`] takes [`Settings`], and [`Cluster::play_match`] is the shortest way to a [`Report`].
//! Nothing here prints or catches signals: a [`Caller`] hears of progress, and can ask work to stop.

mod book;
mod caller;
mod cluster;
mod contest;
pub mod embedded;
mod error;
mod export;
pub mod games;
pub mod housekeeping;
mod hub;
pub mod metrics;
pub mod models;
mod publisher;
pub mod rating;
pub mod score;
pub mod server;
mod submit;
pub mod tables;
mod transfer;
mod watch;
pub mod weights;
mod worker;

pub use caller::{Caller, Observer, Progress, ProgressBar, Stop};
pub use cluster::{Cluster, Settings, token_in};
pub use contest::{Contest, JobSettings, LadderSettings, TournamentSettings};
pub use error::{Error, Result};
pub use export::Exports;
pub use herd_arena::PlayerSpec;
pub use herd_jobs::{Report, Results};
pub use herd_proto::{COLLECTION_GRACE, Client, ClientError, Games};
pub use herd_rules::{Game, Rules};
pub use publisher::{Publisher, upload_checkpoint};

pub use transfer::is_exported_run;
pub use watch::Role;
pub use worker::{WorkerSettings, threads_or_cores};
