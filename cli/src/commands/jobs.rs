//! `herd jobs` and `herd report`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use herd_client::{Cluster, Role, housekeeping::JobFilter};
use herd_jobs::{JobAction, JobState, JobStatus, LENGTH_BINS, MAX_PLIES};
use herd_records::Output;
use serde_json::{Value, json};

use super::{
    Common,
    housekeeping::{self, FilterArgs},
};
use crate::{Usage, job_args::ExportArgs, output::table, signals};

#[derive(clap::Args)]
pub struct JobsArgs {
    #[command(flatten)]
    filter: FilterArgs,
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
    /// Discard what one worker has played of a job, and resume the job so that others play it again.
    Void {
        id: String,
        /// As `herd report ID` lists it.
        worker: String,
    },
    /// Delete jobs that are not running, with their games.
    Delete {
        #[command(flatten)]
        filter: FilterArgs,
        /// Do not ask.
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn jobs(args: JobsArgs, common: &Common) -> Result<ExitCode> {
    let filter = JobFilter::from(args.filter);
    if args.action.is_some() && filter != JobFilter::default() {
        bail!(Usage("filters go after `herd jobs delete`, or after `herd jobs` alone".into()));
    }
    let cluster = &common.connect()?;
    let (id, goes_on) = match args.action {
        None => return list(cluster, &filter, common).await,
        Some(JobCommand::Wait { id }) => return wait(cluster, &id, Role::Onlooker, common).await,
        Some(JobCommand::Cancel { id }) => {
            cluster.change_jobs(&id, JobAction::Cancel).await.map(|()| (id, false))?
        }
        Some(JobCommand::Resume { id }) => {
            cluster.change_jobs(&id, JobAction::Resume).await.map(|()| (id, true))?
        }
        Some(JobCommand::Void { id, worker }) => {
            cluster.void_worker(&id, &worker).await.map(|()| (id, true))?
        }
        Some(JobCommand::Delete { filter, yes }) => {
            return housekeeping::delete_jobs(cluster, filter.into(), yes, common).await;
        }
    };
    if goes_on && cluster.is_transient() {
        return wait(cluster, &id, Role::Owner, common).await;
    }
    let mut states = cluster.find_jobs(&id).await?.into_iter().map(|job| job.state);
    let state = states.find(|&state| state != JobState::Done).unwrap_or(JobState::Done).name();
    common.print(|| json!({ "job": id, "state": state }), || format!("job {id} is {state}"))
}

async fn wait(cluster: &Cluster, id: &str, role: Role, common: &Common) -> Result<ExitCode> {
    let results = cluster.wait(id, role).await?;
    common.print(|| results.json(), || results.summary())?;
    Ok(signals::status(results.is_done()))
}

async fn list(cluster: &Cluster, filter: &JobFilter, common: &Common) -> Result<ExitCode> {
    let jobs = cluster.select_jobs(filter).await?;
    common.print(|| json!({ "jobs": Value::from_iter(jobs.iter().map(JobStatus::json)) }), || listing(&jobs))
}

pub(super) fn listing(jobs: &[JobStatus]) -> String {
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
    table(&["Job", "Kind", "State", ">Games", ">Seconds", "Players", ""], jobs.iter().map(row))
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
