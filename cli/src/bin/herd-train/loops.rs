//! `herd loop`, and `herd demo`, which runs the example loops.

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
use herd_jobs::Run;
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
    /// How long to imitate games. Self-play follows, for twice as long [default: 1].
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
    let folder = args.file.parent().unwrap_or(Path::new(""));
    let (run, is_complete) = run(&file, folder, &common.connect()?, common).await?;
    common.print(|| run.history_json(), || run.history_table())?;
    Ok(signals::status(is_complete))
}

pub async fn demo(args: DemoArgs, common: &Common) -> Result<ExitCode> {
    let cluster = common.connect()?;
    let file = LoopFile::demo(&cluster, args.data, args.minutes, args.games).await?;
    let (mut last, mut is_complete) = run(&file, Path::new(""), &cluster, common).await?;
    let mut json = last.history_json();
    let mut tables = last.history_table();
    if is_complete {
        output::note(format!("Now {}@best learns by playing itself.", file.name));
        (last, is_complete) = run(&file.demo_of_self_play()?, Path::new(""), &cluster, common).await?;
        json["self_play"] = last.history_json();
        tables = format!("{}\n\n{}", tables.trim_end(), last.history_table());
    }
    common.print(|| json, || tables)?;
    output::note(format!(
        "Next: herd play model:{}@best,sims=64, or `herd up` for the dashboard",
        last.model.name
    ));
    Ok(signals::status(is_complete))
}

async fn run(file: &LoopFile, folder: &Path, cluster: &Cluster, common: &Common) -> Result<(Run, bool)> {
    // The environment gives the devices and threads that `[train]` leaves out.
    let defaults = parse_alone::<RunArgs>(&[])?.settings(common);
    let loop_run = LoopRun::new(file, folder, cluster).await?;
    if let Some(embedded) = cluster.embedded() {
        output::note(embedded.invitation(&std::io::stderr()));
    }
    Ok(loop_run.run(defaults, |round| output::note(round.line())).await?)
}
