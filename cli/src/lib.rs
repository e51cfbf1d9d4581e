//! The `herd` command: arguments, progress and tables, over `herd_client`.
//!
//! Loading LibTorch takes a third of a second, and only training needs it. So there are two programs: `herd`
//! hands the commands that train to `herd-train`.

pub mod commands;
mod diagram;
mod job_args;
mod logging;
pub mod output;
pub mod signals;
pub mod training;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use herd_client::Error;
use herd_worker::WorkerError;

use crate::commands::Common;

/// Trains and rates transformers that play xiangqi and chess.
#[derive(Parser)]
#[command(name = "herd", bin_name = "herd", version)]
pub struct Cli<T: Subcommand> {
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Command<T>,
}

#[derive(Subcommand)]
pub enum Command<T: Subcommand> {
    #[command(flatten)]
    Training(T),
    #[command(flatten)]
    Other(Box<commands::Command>),
}

/// A mistake in the arguments that `clap` cannot see. It exits with 2, as `clap`'s own do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn run<T: Subcommand>(
    Cli { common, command }: Cli<T>,
    train: impl AsyncFnOnce(T, &Common) -> Result<ExitCode>,
) -> ExitCode {
    logging::start(matches!(&command, Command::Other(other) if other.is_server()), common.log_format);
    let work = async {
        if let Some(address) = common.metrics {
            herd_client::metrics::serve_in_background(address).await?;
        }
        match command {
            Command::Training(command) => train(command, &common).await,
            Command::Other(command) => command.run(&common, Cli::<T>::command).await,
        }
    };
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(work);
        runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        result
    };
    run().unwrap_or_else(|error| {
        let has_lost_device = matches!(error.downcast_ref(), Some(WorkerError::Device(_)))
            || matches!(error.downcast_ref(), Some(Error::Worker(WorkerError::Device(_))));
        let status = fail(error);
        if has_lost_device {
            exit_at_once();
        }
        status
    })
}

/// An ordinary exit runs the GPU driver's clean-up, which can wait for ever on a GPU that has hung.
#[allow(unsafe_code)]
fn exit_at_once() -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(1) }
}

/// Tells of the error, and gives its exit status.
pub fn fail(error: anyhow::Error) -> ExitCode {
    let io_error = match error.downcast_ref() {
        Some(Error::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    // Whoever was reading, such as `head`, has seen enough.
    if io_error.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    output::note(format!("error: {error:#}"));
    let is_usage = error.is::<Usage>()
        || error.downcast_ref().is_some_and(herd_client::ClientError::is_invalid)
        || error.downcast_ref().is_some_and(Error::is_invalid);
    ExitCode::from(if is_usage { 2 } else { 1 })
}
