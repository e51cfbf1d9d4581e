//! `herd loop`, and `herd demo`, which runs the example loop.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use herd::{
    commands::{Common, parse_alone},
    output, signals,
};
use herd_client::Cluster;
use herd_trainer::runs::{LoopFile, LoopRun};

use crate::arguments::{RunArgs, positive};

#[derive(clap::Args)]
pub struct LoopArgs {
    /// The loop's settings, as TOML.
    file: PathBuf,
    /// The model's name, in place of the file's.
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Games to train on [default: the cluster plays its own with alphabeta].
    data: Vec<String>,
    /// How long to train [default: 2].
    #[arg(long, value_parser = positive)]
    minutes: Option<f64>,
    /// How many games to play for each checkpoint, when there is no data [default: 2000].
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    games: Option<u64>,
}

pub async fn run_file(args: LoopArgs, common: &Common) -> Result<ExitCode> {
    let read = || anyhow::Ok(LoopFile::parse(&encoding_rs::UTF_8.decode(&fs::read(&args.file)?).0)?);
    let mut file = read().with_context(|| args.file.display().to_string())?;
    file.name = args.name.unwrap_or(file.name);
    run(&file, args.file.parent().unwrap_or(Path::new("")), &common.connect()?, common).await
}

pub async fn demo(args: DemoArgs, common: &Common) -> Result<ExitCode> {
    let cluster = common.connect()?;
    let file = LoopFile::demo(&cluster, args.data, args.minutes, args.games).await?;
    let status = run(&file, Path::new(""), &cluster, common).await?;
    output::note(format!("Next: herd play model:{}@best, or `herd up` for the dashboard", file.name));
    Ok(status)
}

async fn run(file: &LoopFile, folder: &Path, cluster: &Cluster, common: &Common) -> Result<ExitCode> {
    // The environment gives the devices and threads that `[train]` leaves out.
    let defaults = parse_alone::<RunArgs>(&[])?.settings(common);
    let loop_run = LoopRun::new(file, folder, cluster).await?;
    if let Some(embedded) = cluster.embedded() {
        output::note(embedded.invitation(&std::io::stderr()));
    }
    let (run, is_complete) = loop_run.run(defaults, |round| output::note(round.line())).await?;
    common.print(|| run.history_json(), || run.history_table())?;
    Ok(signals::status(is_complete))
}
