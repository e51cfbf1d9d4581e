//! The arguments of every command that plays games, or exports them.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::value_parser;
use herd_arena::TimeControl;
use herd_client::{Cluster, Exports, JobSettings};
use herd_jobs::{DEFAULT_MAX_PLIES, MAX_GAMES, MAX_PLIES};
use herd_rules::Rules;

use crate::{
    Usage,
    commands::{Common, WorkerArgs, numbers},
};

/// What every command that plays games takes.
#[derive(clap::Args, Clone)]
pub struct JobArgs {
    /// How many games; in a ladder or tournament, for each pairing.
    #[arg(long, value_parser = value_parser!(u64).range(1..=MAX_GAMES))]
    pub games: u64,
    /// A game that reaches this length is a draw.
    #[arg(long, default_value_t = DEFAULT_MAX_PLIES, value_parser = value_parser!(u32).range(1..=i64::from(MAX_PLIES)))]
    pub max_plies: u32,
    /// Whose rules judge a repetition in xiangqi: wxf or pikafish [default: wxf].
    #[arg(long)]
    pub rules: Option<Rules>,
    /// A clock, in seconds, for each player with no time limit of its own, such as 10+0.1.
    #[arg(long, value_name = "BASE+INCREMENT")]
    tc: Option<TimeControl>,
    /// Games, FENs or EPD to start from [default: level openings from the seed, unless a player is `random`].
    #[arg(long, value_name = "FILE")]
    openings: Vec<PathBuf>,
    /// How much of each game in --openings to use.
    #[arg(long, default_value_t = JobSettings::default().opening_plies, requires = "openings")]
    opening_plies: usize,
    /// Decides the openings and every random choice [default: a new one].
    #[arg(long)]
    pub seed: Option<u64>,
    /// A side loses once the engines have put it SCORE centipawns behind for MOVES moves.
    #[arg(long, value_name = "SCORE,MOVES", value_parser = numbers::<u32, 2>)]
    resign: Option<[u32; 2]>,
    /// From ply AFTER, a draw once the engines have scored within SCORE centipawns for MOVES moves.
    #[arg(long, value_name = "SCORE,MOVES,AFTER", value_parser = numbers::<u32, 3>)]
    draw: Option<[u32; 3]>,
    /// Jobs with a higher priority go first; equals share the cluster.
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// The job's id. Submitting it again joins the job that exists.
    #[arg(long, value_name = "KEY")]
    id: Option<String>,
    /// Print the job's id and leave it running. Needs `herd up` or --cluster.
    #[arg(long)]
    pub detach: bool,
    #[command(flatten, next_help_heading = "The embedded cluster's worker")]
    worker: WorkerArgs,
}

impl JobArgs {
    pub fn connect(&self, common: &Common) -> Result<Cluster> {
        let cluster = common.connect_with(&self.worker)?;
        if self.detach {
            cluster.require_lasting()?;
        }
        Ok(cluster)
    }

    pub fn settings(&self, common: &Common) -> JobSettings {
        let JobArgs {
            games,
            max_plies,
            rules,
            tc,
            openings,
            opening_plies,
            seed,
            resign,
            draw,
            priority,
            id,
            ..
        } = self.clone();
        JobSettings {
            game: common.game,
            games,
            max_plies,
            rules,
            tc,
            openings,
            opening_plies,
            seed,
            resign,
            draw,
            priority,
            id,
            ..JobSettings::default()
        }
    }
}

#[derive(clap::Args, Default)]
pub struct ExportArgs {
    /// Write the games as PGN; `.gz` and `.zst` compress [default with no FILE: standard output].
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub pgn: Option<PathBuf>,
    /// Write a row for each game [default with no FILE: standard output].
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub csv: Option<PathBuf>,
    /// Write a row for each move, with its probability, value, engine's score and time where it has them.
    #[arg(long, value_name = "FILE")]
    pub parquet: Option<PathBuf>,
}

impl ExportArgs {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.pgn, &self.csv, &self.parquet].into_iter().flatten()
    }

    fn on_stdout(&self) -> usize {
        self.paths().filter(|path| path.as_os_str() == "-").count()
    }

    pub fn takes_stdout(&self) -> bool {
        self.on_stdout() > 0
    }

    pub fn open(&self, json: bool) -> Result<Exports> {
        if self.on_stdout() + usize::from(json) > 1 {
            bail!(Usage(
                "only one of --json, --pgn, --csv and --parquet can go to standard output: give the others a file"
                    .into()
            ));
        }
        Ok(Exports::create(self.pgn.as_deref(), self.csv.as_deref())?
            .with_parquet(self.parquet.as_deref())?)
    }
}
