//! `herd jobs` and `herd report`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use herd_client::{Cluster, Role};
use herd_jobs::{JobAction, JobState, JobStatus, LENGTH_BINS, MAX_PLIES, Results};
use herd_records::Output;
use serde_json::{Value, json};

use super::Common;
use crate::{Usage, job_args::ExportArgs, output::table, signals};

#[derive(clap::Args)]
pub struct JobsArgs {
    /// Show only this job, or the matches of this ladder or tournament.
    id: Option<String>,
    #[command(subcommand)]
    action: Option<JobCommand>,
}

#[derive(clap::Subcommand)]
enum JobCommand {
    /// Follow a job until it stops, and print its result. Ctrl-C leaves it running.
    Wait { id: String },
    /// Stop a job, keeping the games that it has.
    Cancel { id: String },
    /// Go on with a paused, cancelled or failed job. Without `herd up` or --cluster, also wait for it.
    Resume { id: String },
    /// Remove a job that is not running, with its games.
    Delete { id: String },
}

pub async fn jobs(args: JobsArgs, common: &Common) -> Result<ExitCode> {
    let cluster = &common.connect()?;
    let (id, action) = match args.action {
        None => return list(cluster, args.id, common).await,
        Some(JobCommand::Wait { id }) => return wait(cluster, &id, Role::Onlooker, common).await,
        Some(JobCommand::Cancel { id }) => (id, JobAction::Cancel),
        Some(JobCommand::Resume { id }) => (id, JobAction::Resume),
        Some(JobCommand::Delete { id }) => (id, JobAction::Delete),
    };
    let mut jobs = cluster.find_jobs(&id).await?;
    // Running jobs go first, so that a series that cannot be deleted loses nothing.
    jobs.sort_by_key(|job| job.state != JobState::Running);
    for job in jobs {
        cluster.client.change_job(&job.id, action).await?;
    }
    let state = match action {
        JobAction::Resume if cluster.is_transient() => return wait(cluster, &id, Role::Owner, common).await,
        JobAction::Delete => "deleted",
        _ => {
            let mut states = cluster.find_jobs(&id).await?.into_iter().map(|job| job.state);
            states.find(|&state| state != JobState::Done).unwrap_or(JobState::Done).name()
        }
    };
    common.print(|| json!({ "job": id, "state": state }), || format!("job {id} is {state}"))
}

async fn wait(cluster: &Cluster, id: &str, role: Role, common: &Common) -> Result<ExitCode> {
    let results = Results::named(id, cluster.follow(cluster.find_jobs(id).await?, role).await?);
    common.print(|| results.json(), || results.summary())?;
    Ok(signals::status(results.is_done()))
}

async fn list(cluster: &Cluster, only: Option<String>, common: &Common) -> Result<ExitCode> {
    let jobs: Vec<JobStatus> = match only {
        Some(id) => cluster.find_jobs(&id).await?,
        None => cluster.client.jobs().await?,
    };
    let row = |job: &JobStatus| {
        vec![
            job.id.clone(),
            job.spec.kind().name().into(),
            job.state.name().into(),
            format!("{} of {}", job.games_done(), job.spec.games()),
            format!("{:.1}", job.seconds),
            job.spec.title(),
            job.message(),
        ]
    };
    common.print(
        || json!({ "jobs": Value::from_iter(jobs.iter().map(JobStatus::json)) }),
        || table(&["Job", "Kind", "State", ">Games", ">Seconds", "Players", ""], jobs.iter().map(row)),
    )
}

#[derive(clap::Args)]
pub struct ReportArgs {
    id: String,
    /// The last ply of each bin of game length.
    #[arg(long, value_delimiter = ',', default_values_t = LENGTH_BINS, value_parser = clap::value_parser!(u16).range(..=i64::from(MAX_PLIES)))]
    bins: Vec<u16>,
    /// Write the job's page as one self-contained file; - is standard output.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    export: ExportArgs,
}

pub async fn report(args: ReportArgs, common: &Common) -> Result<ExitCode> {
    if !args.bins.is_sorted_by(|a, b| a < b) {
        bail!(Usage("--bins must rise".into()));
    }
    let exports = args.export.open(common.json)?;
    let page_takes_stdout = args.html.as_ref().is_some_and(|path| path.as_os_str() == "-");
    if page_takes_stdout && (common.json || args.export.takes_stdout()) {
        bail!(Usage("standard output is taken: give --html a file".into()));
    }
    let page = args.html.as_deref().map(Output::create).transpose()?;
    let cluster = common.connect()?;
    let mut results = cluster.results(&args.id).await?;
    results.reports.iter_mut().for_each(|report| report.length_bins = args.bins.clone());
    let reports = &results.reports;
    if let Some(mut page) = page {
        let [report] = &reports[..] else {
            bail!(Usage(format!("--html writes the page of one match, such as {}", reports[0].job.id)));
        };
        page.write_all(herd_web::standalone_report(report).as_bytes())?;
        page.finish()?;
    }
    let takes_stdout = args.export.takes_stdout() || page_takes_stdout;
    exports.write(&cluster.client, reports).await?;
    if takes_stdout { Ok(ExitCode::SUCCESS) } else { common.print(|| results.json(), || results.in_full()) }
}
