//! The subcommands, and the arguments that they share.

mod completions;
mod convert;
mod doctor;
mod housekeeping;
mod jobs;
mod label;
mod matches;
mod models;
mod play;
mod predict;
mod replay;
mod rules;
mod score;
mod series;
mod servers;
mod stats;
mod uci;
pub mod worker;

use std::{fmt::Display, net::SocketAddr, path::PathBuf, process::ExitCode, str::FromStr};

use anyhow::Result;
use herd_checkpoint::Checkpoint;
use herd_client::{Cluster, Settings, embedded::Hosting, token_in};
use herd_records::Wanted;
use herd_rules::Game;
use serde_json::Value;
pub use worker::WorkerArgs;

use crate::{Usage, logging, output, signals, training};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "For every command")]
pub struct Common {
    /// Where the embedded cluster keeps its models and jobs [default: ~/.local/share/herd].
    #[arg(long, global = true, env = "HERD_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// An orchestrator to use instead of the embedded cluster. Its token goes in HERD_TOKEN.
    #[arg(long, global = true, env = "HERD_CLUSTER", value_name = "URL")]
    cluster: Option<String>,
    /// xiangqi or chess [default: that of the model or the files, else xiangqi].
    #[arg(long, global = true)]
    pub game: Option<Game>,
    /// The heading of the moves in a table [default: found by its name or content].
    #[arg(long, global = true, value_name = "NAME")]
    pub moves_column: Option<String>,
    /// Print the result as one JSON object.
    #[arg(long, global = true)]
    pub json: bool,
    /// Serve this process's /metrics and /healthz here.
    #[arg(long, global = true, env = "HERD_METRICS", value_name = "ADDR")]
    pub metrics: Option<SocketAddr>,
    #[arg(long, global = true, env = "HERD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
}

impl Common {
    pub fn cluster(&self) -> Option<&str> {
        self.cluster.as_deref().filter(|address| !address.is_empty())
    }

    /// What is asked of the games that a command reads.
    pub fn wanted(&self) -> Wanted {
        Wanted { game: self.game, moves_column: self.moves_column.clone(), ..Wanted::default() }
    }

    /// With the worker's defaults.
    pub fn settings(&self) -> Settings {
        Settings {
            home: self.home.clone(),
            address: self.cluster().map(Into::into),
            token: token_in("HERD_TOKEN"),
            moves_column: self.moves_column.clone(),
            caller: signals::CALLER.clone(),
            ..Settings::default()
        }
    }

    /// `worker` sets up the embedded cluster, if this command is the one to start it.
    pub fn settings_with(&self, worker: &WorkerArgs) -> Result<Settings> {
        Ok(Settings {
            worker: worker.settings(),
            hosting: Hosting::Program(training::herd()?),
            ..self.settings()
        })
    }

    pub fn connect(&self) -> Result<Cluster> {
        self.connect_with(&WorkerArgs::from_environment()?)
    }

    pub fn connect_with(&self, worker: &WorkerArgs) -> Result<Cluster> {
        Ok(Cluster::connect(self.settings_with(worker)?)?)
    }

    /// A path needs no cluster.
    pub async fn fetch_model(&self, model: &str) -> Result<Checkpoint> {
        Ok(self.settings_with(&WorkerArgs::from_environment()?)?.fetch_model(model).await?)
    }

    /// Prints a command's result in the form asked for.
    pub fn print(&self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> Result<ExitCode> {
        output::print(if self.json { json().to_string() } else { text() })?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Play two players against each other, and rate the first.
    Match(matches::MatchArgs),
    /// Find the nodes, time, depth or option value at which an engine is level with a player.
    Ladder(series::LadderArgs),
    /// Play several players against each other, and rate them all.
    Tournament(series::TournamentArgs),
    /// Have one player play both sides, and write the games.
    Selfplay(matches::SelfplayArgs),
    /// Have an engine score the best moves in every position of recorded games, to train on.
    Label(label::LabelArgs),
    /// List jobs, or wait for, cancel, resume or delete them.
    Jobs(jobs::JobsArgs),
    /// Break a job's results down by colour, ending and length, or export its games.
    Report(jobs::ReportArgs),
    /// List the workers.
    Workers,
    /// List models, or import, export, tag or delete one.
    Models(models::ModelsArgs),
    /// Measure a model's accuracy and perplexity on recorded games.
    Score(score::ScoreArgs),
    /// Show a model's probability for each legal move.
    Predict(predict::PredictArgs),
    /// Run a model as a UCI engine.
    Uci(uci::UciArgs),
    /// Play a game in the terminal, against a model or any other player.
    Play(play::PlayArgs),
    /// Step through a recorded game in the terminal.
    Replay(replay::ReplayArgs),
    /// Rewrite games in another notation, or as Parquet.
    Convert(convert::ConvertArgs),
    /// Give the referee's verdict on a game.
    Judge(rules::JudgeArgs),
    /// Count the sequences of legal moves to a depth.
    Perft(rules::PerftArgs),
    /// Work out Elo and tests of significance from counts.
    Stats(stats::StatsArgs),
    /// Keep the embedded cluster running, in the foreground.
    Up(servers::UpArgs),
    /// Say what holds the space.
    Du,
    /// Delete stored objects that nothing refers to.
    Gc(servers::GcArgs),
    /// Run an orchestrator.
    Orchestrator(servers::OrchestratorArgs),
    /// Run a worker for the orchestrator at --cluster.
    Worker(WorkerArgs),
    /// Say what this machine has of what Herd uses, and how to mend what is missing.
    Doctor(doctor::DoctorArgs),
    /// Print a shell's completions.
    Completions(completions::CompletionsArgs),
    #[command(hide = true)]
    EmbeddedHost(servers::HostArgs),
}

impl Command {
    pub fn is_server(&self) -> bool {
        matches!(self, Command::Orchestrator(_) | Command::Worker(_) | Command::EmbeddedHost(_))
    }

    /// `all` describes every command.
    pub async fn run(self, common: &Common, all: fn() -> clap::Command) -> Result<ExitCode> {
        match self {
            Command::Match(args) => matches::play_match(args, common).await,
            Command::Ladder(args) => series::ladder(args, common).await,
            Command::Tournament(args) => series::tournament(args, common).await,
            Command::Selfplay(args) => matches::selfplay(args, common).await,
            Command::Label(args) => label::label(args, common).await,
            Command::Jobs(args) => jobs::jobs(args, common).await,
            Command::Report(args) => jobs::report(args, common).await,
            Command::Workers => worker::list(common).await,
            Command::Models(args) => models::models(args, common).await,
            Command::Score(args) => score::score(args, common).await,
            Command::Predict(args) => predict::predict(args, common).await,
            Command::Uci(args) => uci::uci(args, common).await,
            Command::Play(args) => play::play(args, common).await,
            Command::Replay(args) => replay::replay(args, common),
            Command::Convert(args) => convert::convert(args, common),
            Command::Judge(args) => rules::judge(args, common),
            Command::Perft(args) => rules::perft(args, common),
            Command::Stats(args) => stats::stats(args, common),
            Command::Du => housekeeping::du(common).await,
            Command::Gc(args) => servers::gc(args, common).await,
            Command::Up(args) => servers::up(args, common).await,
            Command::Orchestrator(args) => servers::orchestrator(args, common).await,
            Command::Worker(args) => worker::work(args, common).await,
            Command::Doctor(args) => doctor::doctor(args, common).await,
            Command::Completions(args) => completions::completions(args, all()),
            Command::EmbeddedHost(args) => servers::host(args, common).await,
        }
    }
}

/// Parses exactly `N` numbers with commas between them.
pub fn numbers<T: FromStr<Err: Display>, const N: usize>(text: &str) -> Result<[T; N], String> {
    let parse = |field: &str| field.trim().parse().map_err(|cause| format!("{field:?}: {cause}"));
    let numbers: Vec<T> = text.trim_matches(['[', ']']).split(',').map(parse).collect::<Result<_, _>>()?;
    numbers
        .try_into()
        .map_err(|found: Vec<T>| format!("give {N} numbers with commas between them, not {}", found.len()))
}

/// A group of arguments from these words, its defaults and the environment.
pub fn parse_alone<T: clap::Args + clap::FromArgMatches>(words: &[&str]) -> Result<T> {
    let matches =
        T::augment_args(clap::Command::new("herd").no_binary_name(true)).try_get_matches_from(words);
    let parsed = matches.and_then(|matches| T::from_arg_matches(&matches));
    Ok(parsed.map_err(|cause| {
        Usage(cause.to_string().lines().next().unwrap_or_default().replace("error: ", ""))
    })?)
}
