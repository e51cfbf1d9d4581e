//! Playing games, and reading and changing the jobs that play them.

use std::{collections::BTreeMap, path::PathBuf, pin::pin};

use arrow_ipc::writer::StreamWriter;
use futures::TryStreamExt;
use herd_arena::PlayerSpec;
use herd_client::{Cluster, Contest, Exports, JobSettings, Results, Role, WorkerSettings, tables::Table};
use herd_jobs::{JobAction, JobState, JobStatus, Report};
use pyo3::prelude::*;
use serde_json::Value;

use crate::{
    error::{HerdError, JobFailedError, invalid, raise},
    interpreter::{run, run_until_stopped},
    keywords::Keywords,
    worker::{OwnWorker, Source, families},
};

/// The id of a job or a series, its JSON and its summary.
type Described = (String, String, String);

fn describe(results: &Results) -> Described {
    let job = &results.reports[0].job;
    let series = job.spec.series().filter(|_| results.series.is_some());
    (series.map_or(&job.id, |series| &series.id).clone(), results.json().to_string(), results.summary())
}

/// As [`describe`], for jobs that were followed until they stopped.
fn conclude(results: &Results) -> PyResult<Described> {
    match results.reports.iter().map(|report| &report.job).find(|job| job.state == JobState::Failed) {
        Some(job) => Err(JobFailedError::new_err(format!("job {} failed: {}", job.id, job.message()))),
        None => Ok(describe(results)),
    }
}

fn take_exports(keywords: &mut Keywords) -> PyResult<[Option<PathBuf>; 3]> {
    Ok([keywords.take("pgn")?, keywords.take("csv")?, keywords.take("parquet")?])
}

fn open([pgn, csv, parquet]: &[Option<PathBuf>; 3]) -> PyResult<Exports> {
    let exports = Exports::create(pgn.as_deref(), csv.as_deref());
    exports.and_then(|exports| exports.with_parquet(parquet.as_deref())).map_err(raise)
}

fn contest(kind: &str, players: Vec<PlayerSpec>, keywords: &mut Keywords) -> PyResult<Contest> {
    match (kind, &players[..]) {
        ("match", [player, opponent]) => Ok(Contest::head_to_head(player.clone(), opponent.clone())),
        ("selfplay", [player]) => Ok(Contest::self_play(player.clone())),
        ("ladder", [player]) => {
            Contest::ladder(player.clone(), &keywords.take_object("series")?).map_err(raise)
        }
        _ => Contest::tournament(players, &keywords.take_object("series")?).map_err(raise),
    }
}

#[pyfunction]
pub fn play(
    console: &Bound<'_, PyAny>,
    keywords: &str,
    kind: &str,
    players: Vec<String>,
    policies: BTreeMap<String, Bound<'_, PyAny>>,
    loaders: BTreeMap<String, Bound<'_, PyAny>>,
) -> PyResult<Described> {
    let mut keywords = Keywords::parse(keywords)?;
    let players: Vec<PlayerSpec> =
        players.iter().map(|text| text.parse().map_err(invalid)).collect::<PyResult<_>>()?;
    let weightless: Vec<String> = policies.keys().cloned().collect();
    let needs_device = players
        .iter()
        .any(|player| matches!(player, PlayerSpec::Model(spec) if !weightless.contains(&spec.model)));
    let mut own = families(policies, Source::Policy)?;
    own.append(&mut families(loaders, Source::Loader)?);
    let contest = contest(kind, players, &mut keywords)?;
    let paths = take_exports(&mut keywords)?;
    let detach = keywords.take("detach")?.unwrap_or(false);
    if detach && (!own.is_empty() || paths.iter().any(Option::is_some)) {
        return Err(invalid("with detach, nothing is left to run a callable or to write a file"));
    }
    run(console, async move |interpreter, caller| {
        let cluster_settings = keywords.take_settings(&caller)?;
        let settings: JobSettings = keywords.into_rest()?;
        contest.check(&settings).map_err(raise)?;
        let exports = open(&paths)?;
        let mut cluster = Cluster::connect(cluster_settings).map_err(raise)?;
        if detach {
            cluster.require_lasting().map_err(raise)?;
            let jobs = cluster.submit(&contest, &settings).await.map_err(raise)?;
            let reports = jobs.into_iter().map(Report::new).collect();
            return Ok(describe(&Results { reports, series: contest.series() }));
        }
        for family in &weightless {
            cluster.add_weightless_model(family).await.map_err(raise)?;
        }
        let playing = async { cluster.play(&contest, &settings).await.map_err(raise) };
        let results = if own.is_empty() {
            playing.await?
        } else {
            // The GPU is left to the policies, unless one of Herd's models may need it.
            let given = cluster.settings.worker.clone();
            let settings =
                if needs_device { given } else { WorkerSettings { device: Some("cpu".into()), ..given } };
            let worker = OwnWorker {
                interpreter: &interpreter,
                families: own,
                settings,
                only_families: true,
                has_engines: contest.has_engine(),
            };
            worker.beside(&cluster, playing).await?
        };
        exports.write(&cluster.client, &results.reports).await.map_err(raise)?;
        conclude(&results)
    })
}

#[pyfunction]
pub fn report(console: &Bound<'_, PyAny>, keywords: &str, id: String, waits: bool) -> PyResult<Described> {
    let mut keywords = Keywords::parse(keywords)?;
    let exports = open(&take_exports(&mut keywords)?)?;
    run(console, async move |_, caller| {
        let cluster = keywords.connect(&caller)?;
        let results =
            if waits { cluster.wait(&id, Role::Onlooker).await } else { cluster.results(&id).await };
        let results = results.map_err(raise)?;
        exports.write(&cluster.client, &results.reports).await.map_err(raise)?;
        if waits { conclude(&results) } else { Ok(describe(&results)) }
    })
}

/// In Arrow's streaming format.
#[pyfunction]
pub fn table(console: &Bound<'_, PyAny>, keywords: &str, id: String, rows: &str) -> PyResult<Vec<u8>> {
    let keywords = Keywords::parse(keywords)?;
    let table = if rows == "moves" { Table::Moves } else { Table::Games };
    run_until_stopped(console, async move |_, caller| {
        let failed = |cause| HerdError::new_err(format!("the table could not be written: {cause}"));
        let cluster = keywords.connect(&caller)?;
        let results = cluster.results(&id).await.map_err(raise)?;
        let mut writer = StreamWriter::try_new(Vec::new(), &table.schema()).map_err(failed)?;
        let mut batches = pin!(table.batches(&cluster.client, &results.reports));
        while let Some(batch) = batches.try_next().await.map_err(raise)? {
            writer.write(&batch).map_err(failed)?;
        }
        writer.into_inner().map_err(failed)
    })
}

#[pyfunction]
pub fn jobs(console: &Bound<'_, PyAny>, keywords: &str) -> PyResult<String> {
    let keywords = Keywords::parse(keywords)?;
    run_until_stopped(console, async move |_, caller| {
        let jobs = keywords.connect(&caller)?.client.jobs().await.map_err(raise)?;
        Ok(Value::from_iter(jobs.iter().map(JobStatus::json)).to_string())
    })
}

#[pyfunction]
pub fn change_job(console: &Bound<'_, PyAny>, keywords: &str, id: String, action: &str) -> PyResult<()> {
    let keywords = Keywords::parse(keywords)?;
    let action = match action {
        "cancel" => JobAction::Cancel,
        "resume" => JobAction::Resume,
        _ => JobAction::Delete,
    };
    run(console, async move |_, caller| {
        let cluster = keywords.connect(&caller)?;
        cluster.change_jobs(&id, action).await.map_err(raise)?;
        if action == JobAction::Resume && cluster.is_transient() {
            conclude(&cluster.wait(&id, Role::Owner).await.map_err(raise)?)?;
        }
        Ok(())
    })
}
