//! A worker in this process, which runs Python's policies.

use std::{collections::BTreeMap, io::Write, net::SocketAddr, num::NonZeroU16, sync::Arc};

use herd_arena::{LoadedModel, engine::EngineConfig};
use herd_checkpoint::Precision;
use herd_client::{Cluster, Stop, WorkerSettings, weights::check_family};
use herd_jobs::Worker;
use herd_worker::{LoadError, ModelLoader, OwnFamilies};
use pyo3::{exceptions::PyTypeError, prelude::*};
use serde_json::Value;
use tempfile::TempPath;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::{
    error::{HerdError, raise},
    evaluator::PolicyModel,
    interpreter::{Callable, Interpreter, run, run_until_stopped},
    keywords::Keywords,
};

pub const USUAL_BATCH: NonZeroU16 = NonZeroU16::new(256).unwrap();

/// How a family's checkpoint becomes a policy.
pub enum Source {
    /// It is given the path of the checkpoint's file.
    Loader(Callable),
    /// The family has this one model.
    Policy(Callable),
}

pub type Families = BTreeMap<String, Source>;

pub fn families(
    callables: BTreeMap<String, Bound<'_, PyAny>>,
    source: fn(Callable) -> Source,
) -> PyResult<Families> {
    let checked = |(family, callable): (String, Bound<'_, PyAny>)| {
        check_family(&family).map_err(raise)?;
        Ok((family, source(require_callable(callable)?)))
    };
    callables.into_iter().map(checked).collect()
}

pub fn require_callable(object: Bound<'_, PyAny>) -> PyResult<Callable> {
    if !object.is_callable() {
        return Err(PyTypeError::new_err(format!("a callable is needed, not {}", object.get_type().name()?)));
    }
    Ok(Arc::new(object.unbind()))
}

struct FamilyLoader {
    interpreter: Interpreter,
    source: Source,
    full_batch: usize,
}

fn save(weights: &[u8]) -> std::io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix("herd-weights-").tempfile()?;
    file.write_all(weights)?;
    Ok(file.into_temp_path())
}

impl ModelLoader for FamilyLoader {
    fn load(&self, weights: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, LoadError> {
        if precision.is_some() {
            return Err(LoadError::OwnFamily(
                "a policy computes as it likes, so it takes no precision".into(),
            ));
        }
        let (policy, file) = match &self.source {
            Source::Policy(policy) => (policy.clone(), None),
            Source::Loader(load) => {
                let file = save(weights).map_err(|cause| {
                    LoadError::OwnFamily(format!("its file could not be written: {cause}").into())
                })?;
                let path = file.to_path_buf();
                let load = load.clone();
                let loading =
                    self.interpreter.call(move |py| require_callable(load.bind(py).call1((path,))?));
                (loading.wait().map_err(|cause| LoadError::OwnFamily(cause.into()))?, Some(file))
            }
        };
        let interpreter = self.interpreter.clone();
        Ok(Arc::new(PolicyModel { interpreter, policy, full_batch: self.full_batch, _weights: file }))
    }
}

pub struct OwnWorker<'a> {
    pub interpreter: &'a Interpreter,
    pub families: Families,
    pub settings: WorkerSettings,
    /// Whether it leaves alone the jobs that need none of its families.
    pub only_families: bool,
    /// Proving the engines takes a moment, which is saved where no job needs one.
    pub has_engines: bool,
}

impl OwnWorker<'_> {
    /// Runs the worker for as long as `work`, which begins once the orchestrator knows of it.
    pub async fn beside<T>(self, cluster: &Cluster, work: impl Future<Output = PyResult<T>>) -> PyResult<T> {
        let batch_games = self.settings.batch_games.unwrap_or(USUAL_BATCH);
        let loader = |(family, source)| {
            let interpreter = self.interpreter.clone();
            let loader = FamilyLoader { interpreter, source, full_batch: batch_games.get().into() };
            (family, Arc::new(loader) as Arc<dyn ModelLoader>)
        };
        let offered = CancellationToken::new();
        let mut settings = herd_worker::Settings {
            own_families: OwnFamilies {
                loaders: self.families.into_iter().map(loader).collect(),
                only: self.only_families,
                offered: offered.clone(),
            },
            ..WorkerSettings { batch_games: Some(batch_games), ..self.settings }.open().map_err(raise)?
        };
        if !self.has_engines {
            settings.engines = EngineConfig::none();
        }
        let shutdown = CancellationToken::new();
        let client = cluster.client.clone();
        let stop = shutdown.clone();
        let mut worker = tokio::spawn(async move { herd_worker::run(&client, settings, stop).await });
        let work = async {
            tokio::select! {
                () = offered.cancelled() => work.await,
                _ = cluster.caller().stopped() => Err(HerdError::new_err("the cluster has stopped")),
            }
        };
        let result = tokio::select! {
            result = work => result,
            ended = &mut worker => return Err(raise(ended.map_err(raise)?.expect_err("it was not shut down"))),
        };
        shutdown.cancel();
        worker.await.map_err(raise)?.map_err(raise)?;
        result
    }
}

#[pyfunction]
pub fn serve(
    console: &Bound<'_, PyAny>,
    keywords: &str,
    loaders: BTreeMap<String, Bound<'_, PyAny>>,
) -> PyResult<()> {
    let mut keywords = Keywords::parse(keywords)?;
    let families = families(loaders, Source::Loader)?;
    let metrics: Option<SocketAddr> = keywords.take_or_variable("metrics")?;
    // A server has nobody to raise an exception to, so a job that it gives up on is logged.
    let filter = EnvFilter::try_from_env("HERD_LOG").unwrap_or_else(|_| "warn".into());
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .try_init();
    run(console, async move |interpreter, caller| {
        let mut cluster = keywords.connect(&caller)?;
        cluster.keep_up().map_err(raise)?;
        if let Some(embedded) = cluster.embedded() {
            caller.note(embedded.invitation(&std::io::stderr()));
        }
        if let Some(address) = metrics {
            herd_client::metrics::serve_in_background(address).await.map_err(raise)?;
        }
        let settings = cluster.settings.worker.clone();
        let worker = OwnWorker {
            interpreter: &interpreter,
            families,
            settings,
            only_families: false,
            has_engines: true,
        };
        let serving = async {
            tokio::select! {
                () = interpreter.until_released() => Ok(()),
                stop = caller.stopped() => match stop {
                    Stop::Failure => Err(HerdError::new_err("the embedded cluster has stopped for good")),
                    Stop::Interrupt | Stop::Terminate => Ok(()),
                },
            }
        };
        worker.beside(&cluster, serving).await
    })
}

#[pyfunction]
pub fn workers(console: &Bound<'_, PyAny>, keywords: &str) -> PyResult<String> {
    let keywords = Keywords::parse(keywords)?;
    run_until_stopped(console, async move |_, caller| {
        let workers = keywords.connect(&caller)?.workers().await.map_err(raise)?;
        Ok(Value::from_iter(workers.iter().map(Worker::json)).to_string())
    })
}
