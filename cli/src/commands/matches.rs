//! `herd match` and `herd selfplay`, and the course that every command that plays games takes.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use herd_arena::PlayerSpec;
use herd_client::{Contest, JobSettings, Results, Role};
use serde_json::json;

use super::{Common, stats::SprtArgs};
use crate::{
    Usage,
    job_args::{ExportArgs, JobArgs},
    output, signals,
};

pub const PLAYERS_HELP: &str = "A player is one of:
  random
  greedy
  alphabeta[:depth=N][,tc=S+I]
  model:MODEL[,temperature=T][,top-k=K][,rank=N][,lookahead=1][,sims=N][,material=SHARE]
             [,movetime=MS][,tc=S+I][,precision=f32|bf16|int8]
  engine:NAME[,nodes=N][,depth=N][,movetime=MS][,tc=S+I][,option.KEY=VALUE]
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
    pub async fn play(&self, contest: &Contest, common: &Common) -> Result<ExitCode> {
        play(contest, &self.sprt.add_to(self.job.settings(common)), &self.job, &self.export, common).await
    }
}

async fn play(
    contest: &Contest,
    settings: &JobSettings,
    job: &JobArgs,
    export: &ExportArgs,
    common: &Common,
) -> Result<ExitCode> {
    contest.check(settings)?;
    if job.detach && export.paths().next().is_some() {
        bail!(Usage(
            "a detached job has no games yet: get them later with `herd report ID --pgn FILE`".into()
        ));
    }
    let exports = export.open(common.json)?;
    let cluster = job.connect(common)?;
    let jobs = cluster.submit(contest, settings).await?;
    let ids: Vec<String> = jobs.iter().map(|job| job.id.clone()).collect();
    if job.detach {
        return common.print(|| json!({ "job": ids[0], "jobs": ids }), || ids.join("\n"));
    }
    output::note(match &ids[..] {
        [first, .., last] => format!("jobs {first} to {last}"),
        _ => format!("job {}", ids.concat()),
    });
    let results = Results { reports: cluster.follow(jobs, Role::Owner).await?, series: contest.series() };
    // The result first, so that it is not lost with a failed export, nor the export with a closed pipe.
    let printed = if export.takes_stdout() {
        output::note(results.summary());
        Ok(ExitCode::SUCCESS)
    } else {
        common.print(|| results.json(), || results.summary())
    };
    exports.write(&cluster.client, &results.reports).await?;
    printed.map(|_| signals::status(results.is_done()))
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
    args.options.play(&Contest::head_to_head(args.a, args.b), common).await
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
    let export = &ExportArgs { pgn: args.out, ..ExportArgs::default() };
    play(&Contest::self_play(args.player), &args.job.settings(common), &args.job, export, common).await
}
