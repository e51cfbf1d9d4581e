//! One file for each page, or for a large part of one.

mod cluster;
mod download;
mod games;
mod job;
mod jobs;
mod launch;
mod match_form;
mod models;
mod play;
mod replay;
mod run;
mod sprt;
mod stopping;
mod strength;

pub use cluster::cluster;
pub use download::site;
pub use games::pgn;
pub use job::{job, standalone_report};
pub use jobs::jobs;
pub use launch::{launch, launch_form};
pub use models::models;
pub use play::play;
pub use replay::replay;
pub use run::run;
pub use stopping::{back_to_job, cancel, resume};
