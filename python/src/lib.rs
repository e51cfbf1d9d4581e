//! The extension inside Herd's Python package, which is in `python/herd`. It is a thin layer over `herd-client`.
//!
//! A function takes a `herd._console.Console` and its keywords as JSON, and most return JSON.

mod batch;
mod data;
mod error;
mod evaluator;
mod interpreter;
mod jobs;
mod keywords;
mod models;
mod policy;
mod positions;
mod rules;
mod shuffle;
mod worker;

#[pyo3::pymodule]
mod _herd {
    #[pymodule_export]
    use crate::{
        batch::{Batch, TrainingBatch},
        data::{batches, job_batches},
        jobs::{change_job, jobs, play, report, table},
        models::{download, models, publish, rate, tag},
        positions::{predict, score},
        rules::Game,
        worker::{serve, workers},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = herd_jobs::VERSION;
}
