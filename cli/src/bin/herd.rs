//! The program that users call. It links no LibTorch.

use std::{ffi::OsString, process::ExitCode};

use clap::{Arg, CommandFactory, Parser, Subcommand};
use herd::{Cli, Command, commands, training};

/// Only `herd-train` knows what these mean.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Unread {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

type Commands = training::Training<Unread, Unread, Unread, Unread, Unread>;

/// The command that `herd help COMMAND` asks about.
fn help_topic() -> Option<String> {
    let plain = clap::Command::new("help").arg(Arg::new("topic"));
    let words =
        Cli::<Commands>::command().disable_help_subcommand(true).disable_help_flag(true).subcommand(plain);
    words.try_get_matches().ok()?.subcommand_matches("help")?.get_one("topic").cloned()
}

fn main() -> ExitCode {
    let mut cli = match Cli::<Commands>::try_parse() {
        Ok(cli) => cli,
        Err(_) if help_topic().is_some_and(|topic| Commands::has_subcommand(&topic)) => {
            return herd::fail(training::hand_over());
        }
        Err(error) => error.exit(),
    };
    let wants_completions =
        matches!(&cli.command, Command::Other(other) if matches!(**other, commands::Command::Completions(_)));
    // Completions are whole only there. Without it, they make do with what is here.
    if wants_completions && training::check().is_ok() {
        return herd::fail(training::hand_over());
    }
    // That address is for the program that takes over.
    cli.common.metrics.take_if(|_| matches!(cli.command, Command::Training(_)));
    herd::run(cli, async |_, _| Err(training::hand_over()))
}
