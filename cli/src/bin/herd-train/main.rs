//! `herd` with the commands that train, and so with LibTorch.

mod alphazero;
mod arguments;
mod loops;
mod ppo;
mod train;

use std::process::ExitCode;

use clap::Parser;
use herd::{Cli, Usage, training::Training};
use herd_trainer::runs::RunError;

fn main() -> ExitCode {
    herd::run(Cli::parse(), async |command, common| {
        let result = match command {
            Training::Train(args) => train::train(args, common).await,
            Training::Ppo(args) => ppo::ppo(args, common).await,
            Training::Alphazero(args) => alphazero::alphazero(args, common).await,
            Training::Loop(args) => loops::run_file(args, common).await,
            Training::Demo(args) => loops::demo(args, common).await,
        };
        // Sorted here, because any use of the trainer in the shared code would link LibTorch into `herd`.
        result.map_err(|error| match error.downcast_ref().is_some_and(RunError::is_invalid) {
            true => Usage(format!("{error:#}")).into(),
            false => error,
        })
    })
}
