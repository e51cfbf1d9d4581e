//! `herd match` and `herd selfplay`, and the course that every command that plays games takes.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use herd_arena::PlayerSpec;
use herd_client::{JobSettings, Report, Role};
use herd_proto::wire::{Series, Sprt};
use serde_json::json;

use super::{Common, series, stats::SprtArgs};
use crate::{
    Usage,
    job_args::{ExportArgs, JobArgs},
    output, signals,
};

pub const PLAYERS_HELP: &str = "A player is one of:
  random
  greedy
  alphabeta[:depth=N]
  model:MODEL[,temperature=T][,top-k=K][,rank=N][,lookahead=1][,sims=N][,precision=f32|bf16|int8]
  engine:NAME[,nodes=N][,depth=N][,movetime=MS][,option.KEY=VALUE]
MODEL is NAME, NAME@TAG (latest, best, a step or a hash), a checkpoint's path or hf:OWNER/NAME.";

#[derive(clap::Args)]
pub struct MatchOptions {
    #[command(flatten)]
    sprt: SprtArgs,
    #[command(flatten)]
    export: ExportArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl MatchOptions {
    /// Plays a match for each lineup of two `players`, and prints the result.
    pub async fn play(
        &self,
        common: &Common,
        players: &[PlayerSpec],
        lineups: &[Vec<usize>],
        series: Option<Series>,
    ) -> Result<ExitCode> {
        self.job.settings(common).require_pairs()?;
        Contest { job: &self.job, export: &self.export, sprt: self.sprt.wire()?, players, lineups, series }
            .play(common)
            .await
    }
}

struct Contest<'a> {
    job: &'a JobArgs,
    export: &'a ExportArgs,
    sprt: Option<Sprt>,
    players: &'a [PlayerSpec],
    lineups: &'a [Vec<usize>],
    series: Option<Series>,
}

impl Contest<'_> {
    async fn play(self, common: &Common) -> Result<ExitCode> {
        if self.job.detach && (self.export.pgn.is_some() || self.export.csv.is_some()) {
            bail!(Usage(
                "a detached job has no games yet: get them later with `herd report ID --pgn FILE`".into()
            ));
        }
        let exports = self.export.open(common.json)?;
        let cluster = self.job.connect(common)?;
        let settings =
            JobSettings { sprt: self.sprt, series: self.series.clone(), ..self.job.settings(common) };
        let jobs = cluster.submit(&settings, self.players, self.lineups).await?;
        let ids: Vec<String> = jobs.iter().map(|job| job.id.clone()).collect();
        if self.job.detach {
            return common.print(|| json!({ "job": ids[0], "jobs": ids }), || ids.join("\n"));
        }
        output::note(match &ids[..] {
            [first, .., last] => format!("jobs {first} to {last}"),
            _ => format!("job {}", ids.concat()),
        });
        let reports = cluster.follow(jobs, Role::Owner).await?;
        let (json, text) = match &self.series {
            Some(series) => series::conclude(series, self.lineups, &reports),
            None => (reports[0].json(), reports[0].summary()),
        };
        // The result first, so that it is not lost with a failed export, nor the export with a closed pipe.
        let printed = if self.export.takes_stdout() {
            output::note(text);
            Ok(ExitCode::SUCCESS)
        } else {
            common.print(|| json, || text)
        };
        exports.write(&cluster.client, &reports).await?;
        printed.map(|_| signals::status(reports.iter().all(Report::is_done)))
    }
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct MatchArgs {
    /// The player that the result is for.
    a: PlayerSpec,
    /// Its opponent.
    b: PlayerSpec,
    #[command(flatten)]
    options: MatchOptions,
}

pub async fn play_match(args: MatchArgs, common: &Common) -> Result<ExitCode> {
    args.options.play(common, &[args.a, args.b], &[vec![0, 1]], None).await
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct SelfplayArgs {
    /// A model named by a tag follows it, switching between games.
    player: PlayerSpec,
    /// Where the games go, as PGN; `.gz` and `.zst` compress.
    #[arg(long, value_name = "FILE", required_unless_present = "detach")]
    out: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
}

pub async fn selfplay(args: SelfplayArgs, common: &Common) -> Result<ExitCode> {
    let export = &ExportArgs { pgn: args.out, csv: None };
    Contest { job: &args.job, export, sprt: None, players: &[args.player], lineups: &[vec![0]], series: None }
        .play(common)
        .await
}
