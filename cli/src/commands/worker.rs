//! `herd worker` and `herd workers`.

use std::{ffi::OsStr, num::NonZeroU16, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Arg, Command, builder::TypedValueParser, parser::ValueSource};
use herd_client::WorkerSettings;
use herd_jobs::Worker;
use serde_json::{Value, json};

use super::Common;
use crate::{Usage, output::table, signals};

#[derive(clap::Args, Clone)]
pub struct WorkerArgs {
    /// auto, cpu or cuda:N [default: auto].
    #[arg(long, env = "HERD_DEVICE", value_parser = OneDevice)]
    device: Option<String>,
    /// [default: one for each core, within any cgroup's CPU limit]
    #[arg(long, env = "HERD_THREADS", value_name = "N")]
    threads: Option<NonZeroU16>,
    /// What each engine's name runs, as TOML.
    #[arg(long, env = "HERD_ENGINES", value_name = "FILE")]
    engines: Option<PathBuf>,
    /// How many games with an engine may be in flight [default: two for each thread].
    #[arg(long, env = "HERD_ENGINE_POOL", value_name = "N")]
    engine_pool: Option<NonZeroU16>,
    /// How many games of a job each thread steps through a model at once [default: 96 on a CPU, 256 on a GPU].
    #[arg(long, env = "HERD_BATCH_GAMES", value_name = "N")]
    batch_games: Option<NonZeroU16>,
    /// The KV cache's budget [default: 2048 on a CPU, half the free memory on a GPU].
    #[arg(long, env = "HERD_CACHE_MB", value_name = "MB")]
    cache_mb: Option<u32>,
    /// How many different models its jobs may have loaded. Further jobs wait [default: 32].
    #[arg(long, env = "HERD_MAX_MODELS", value_name = "N")]
    max_models: Option<NonZeroU16>,
}

/// Checks the spelling only: looking for a GPU takes a second, and only some processes need to.
pub fn device_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_numbered = text.strip_prefix("cuda:").is_some_and(|number| number.parse::<usize>().is_ok());
    if is_numbered || ["auto", "cpu", "cuda"].contains(&text) {
        Ok(text.into())
    } else {
        Err("write auto, cpu or cuda:N")
    }
}

/// Parses the device of a command that has one. `HERD_DEVICE` may list several for a trainer, and then gives its first.
#[derive(Clone)]
pub struct OneDevice;

impl TypedValueParser for OneDevice {
    type Value = String;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        device_name.parse_ref(command, arg, value)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<String, clap::Error> {
        let list = value.to_str().filter(|_| source == ValueSource::EnvVariable);
        let first = list.and_then(|list| list.split(',').next());
        self.parse_ref(command, arg, first.map_or(value, OsStr::new))
    }
}

impl WorkerArgs {
    pub fn from_environment() -> Result<WorkerArgs> {
        super::parse_alone(&[])
    }

    pub fn settings(&self) -> WorkerSettings {
        let WorkerArgs { device, threads, engines, engine_pool, batch_games, cache_mb, max_models } =
            self.clone();
        WorkerSettings {
            device,
            threads,
            engines,
            engines_hash: None,
            engine_pool,
            batch_games,
            cache_mb,
            max_models,
        }
    }
}

pub async fn work(args: WorkerArgs, common: &Common) -> Result<ExitCode> {
    let address =
        common.cluster().ok_or(Usage("a worker needs --cluster: the address of its orchestrator".into()))?;
    let client = common.settings().remote_client(address)?;
    herd_worker::run(&client, args.settings().open()?, signals::shutdown_token()).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn list(common: &Common) -> Result<ExitCode> {
    let workers = common.connect()?.workers().await?;
    let row = |worker: &Worker| {
        let engines = worker.engines.iter().map(|offer| offer.name.as_str()).collect::<Vec<_>>().join(", ");
        let (threads, speed) = (worker.threads.to_string(), format!("{:.1}", worker.games_per_second));
        vec![
            worker.id.clone(),
            worker.device.clone(),
            threads,
            speed,
            worker.models.join(", "),
            engines,
            worker.families.join(", "),
        ]
    };
    let remarks = workers.iter().flat_map(|worker| {
        let broken = worker
            .broken_engines
            .iter()
            .map(|(name, cause)| format!("\n{} does not offer {name}: {cause}", worker.id));
        broken.chain(
            worker
                .passed_over
                .iter()
                .map(|(job, reason)| format!("\n{} gets no lease of job {job}: {reason}", worker.id)),
        )
    });
    common.print(
        || json!({ "workers": Value::from_iter(workers.iter().map(Worker::json)) }),
        || {
            table(
                &["Worker", "Device", ">Threads", ">Games/s", "Models", "Engines", "Families"],
                workers.iter().map(row),
            ) + &remarks.collect::<String>()
        },
    )
}
