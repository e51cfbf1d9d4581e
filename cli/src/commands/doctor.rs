//! `herd doctor`: what this machine has of the things that Herd uses, and how to mend the rest.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use herd_arena::engine::{EngineConfig, Engines};
use herd_checkpoint::Precision;
use herd_client::embedded::{self, EmbeddedError};
use herd_model::{Device, ModelError, self_test, tolerance};
use serde::Serialize;
use serde_json::json;
use tokio::{process::Command, time::timeout};

use super::{Common, worker::OneDevice};
use crate::{output, signals, training};

const OLDEST_REDIS: u32 = 6;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Which GPUs to try: auto for all that there are, cuda:N, or cpu for none.
    #[arg(long, env = "HERD_DEVICE", default_value = "auto", value_parser = OneDevice)]
    device: String,
    /// What each engine's name runs, as TOML.
    #[arg(long, env = "HERD_ENGINES", value_name = "FILE")]
    engines: Option<PathBuf>,
    /// If the embedded Redis's log is damaged, keep a copy and drop the changes from the damage on.
    #[arg(long)]
    repair: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Herd works without it.
    Absent,
    Broken,
}

#[derive(Serialize)]
struct Check {
    name: String,
    state: State,
    found: String,
    remedy: Option<String>,
}

impl Check {
    fn ok(name: &str, found: impl Into<String>) -> Check {
        Check { name: name.into(), state: State::Ok, found: found.into(), remedy: None }
    }

    fn absent(name: &str, found: impl Into<String>, remedy: &str) -> Check {
        Check { state: State::Absent, remedy: Some(remedy.into()), ..Check::ok(name, found) }
    }

    fn broken(name: &str, found: impl Into<String>, remedy: &str) -> Check {
        Check { state: State::Broken, ..Check::absent(name, found, remedy) }
    }

    fn of(name: &str, result: Result<String>, remedy: &str) -> Check {
        match result {
            Ok(found) => Check::ok(name, found),
            Err(cause) => Check::broken(name, format!("{cause:#}"), remedy),
        }
    }

    fn text(&self) -> String {
        let state = match self.state {
            State::Ok => "ok",
            State::Absent => "absent",
            State::Broken => "BROKEN",
        };
        let remedy = self.remedy.as_ref().map(|remedy| format!("\n{:8}{remedy}", ""));
        format!("{state:8}{}: {}{}", self.name, self.found, remedy.unwrap_or_default())
    }
}

pub async fn doctor(args: DoctorArgs, common: &Common) -> Result<ExitCode> {
    let mut checks = vec![Check::ok("herd", herd_jobs::VERSION), libtorch()];
    checks.extend(devices(&args.device));
    match common.cluster() {
        Some(address) => checks.push(Check::of(
            "cluster",
            count_workers(common, address).await,
            "Check --cluster and HERD_TOKEN, and SSL_CERT_FILE if the certificate is your own.",
        )),
        None => checks.extend(embedded_cluster(&args, common).await),
    }
    checks.extend(engines(&args).await);

    let is_sound = checks.iter().all(|check| check.state != State::Broken);
    output::print(if common.json {
        json!({ "ok": is_sound, "checks": checks }).to_string()
    } else {
        checks.iter().map(Check::text).collect::<Vec<_>>().join("\n")
    })?;
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn libtorch() -> Check {
    if let Some((lack, remedy)) = training::absence() {
        return Check::absent("libtorch", lack, &format!("To train here, {remedy}."));
    }
    let remedy = "Install Herd again, or set LD_LIBRARY_PATH to the torch/lib folder of a PyTorch 2.11.0.";
    Check::of("libtorch", training::check().map(|folder| folder.display().to_string()), remedy)
}

fn devices(wanted: &str) -> Vec<Check> {
    const MEND: &str = "See what `nvidia-smi` says, or choose another --device.";
    let mut checks = vec![Check::of("processor", describe(Device::cpu()), MEND)];
    let gpu = |found: Result<Device, ModelError>| {
        Check::of("gpu", found.map_err(Into::into).and_then(try_kernels), MEND)
    };
    match wanted {
        "cpu" => {}
        "auto" => {
            for ordinal in 0.. {
                match format!("cuda:{ordinal}").parse() {
                    Err(ModelError::NoCuda(_)) if ordinal > 0 => break,
                    Err(absent @ ModelError::NoCuda(_)) => {
                        checks.push(Check::absent("gpu", absent.to_string(), "Models run on the CPU."));
                        break;
                    }
                    Err(unusable) => {
                        checks.push(gpu(Err(unusable)));
                        break;
                    }
                    usable => checks.push(gpu(usable)),
                }
            }
        }
        named => checks.push(gpu(named.parse())),
    }
    checks
}

fn describe(device: Device) -> Result<String> {
    Ok(format!("{}, fastest in {}", device.describe()?, device.fastest_precision()))
}

/// Launches every kernel, and compares the results with the CPU's.
fn try_kernels(device: Device) -> Result<String> {
    let mut precisions = vec![Precision::F32, device.fastest_precision()];
    precisions.dedup();
    let mut found = describe(device)?;
    for precision in precisions {
        let error = self_test(device, precision).with_context(|| format!("{found}; in {precision}"))?;
        found += &format!("; within {error:.0e} of the CPU in {precision}");
        ensure!(error <= tolerance(precision), "{found}, which is too far");
    }
    Ok(found)
}

async fn count_workers(common: &Common, address: &str) -> Result<String> {
    let client = common.settings().remote_client(address)?;
    let workers = client.workers().await?;
    Ok(format!("it takes the token; workers connected: {}", workers.len()))
}

async fn embedded_cluster(args: &DoctorArgs, common: &Common) -> Vec<Check> {
    let remedy = "Install it (on Debian or Ubuntu: apt-get install redis-server), or give --cluster.";
    let redis = Check::of("redis", redis_version().await, remedy);
    let home = match writable_home(common) {
        Ok(home) => home,
        Err(cause) => {
            let remedy = if matches!(cause.downcast_ref(), Some(EmbeddedError::DiskFull(_))) {
                "Make room there. `herd jobs delete` and `herd gc` work on a full disk."
            } else {
                "Give --home or HERD_HOME a folder that you can write in."
            };
            return vec![Check::broken("home", format!("{cause:#}"), remedy), redis];
        }
    };
    let has_redis = redis.state == State::Ok;
    let mut checks = vec![Check::ok("home", home.display().to_string()), redis];
    if has_redis {
        let found = embedded::check_data(&home, args.repair, &signals::CALLER).await.map_err(Into::into);
        checks.push(Check::of("data", found, "Mend it, or restore the home folder from a backup."));
    }
    checks
}

fn writable_home(common: &Common) -> Result<PathBuf> {
    let home = common.settings().open_home()?;
    embedded::room::require(&home)?;
    tempfile::tempfile_in(&home).with_context(|| home.display().to_string())?;
    Ok(home)
}

async fn redis_version() -> Result<String> {
    let asked =
        Command::from(embedded::redis_program("redis-server")).arg("--version").kill_on_drop(true).output();
    let answer = timeout(PATIENCE, asked).await.context("redis-server does not answer")?;
    let words = answer.context("redis-server could not be run")?.stdout;
    let words = String::from_utf8_lossy(&words);
    let version = words.split_whitespace().find_map(|word| word.strip_prefix("v="));
    let version = version.context("redis-server does not tell its version")?;
    let major = version.split('.').next().and_then(|major| major.parse().ok());
    ensure!(major >= Some(OLDEST_REDIS), "redis-server is {version}, and Herd needs {OLDEST_REDIS} or newer");
    Ok(format!("redis-server {version}"))
}

/// Runs each engine, as a worker does when it starts.
async fn engines(args: &DoctorArgs) -> Vec<Check> {
    const MEND: &str = "Mend it, or set `enabled = false` under its name in the --engines file.";
    const INSTALL: &str =
        "For a rated opponent, put pikafish, fairy-stockfish or stockfish on the PATH, or give --engines.";
    let engines = match EngineConfig::load(args.engines.as_deref()) {
        Ok(config) => Engines::discover(config, 1, 1).await,
        Err(cause) => return vec![Check::broken("engines", cause.to_string(), "Mend the --engines file.")],
    };
    let mut checks = Vec::new();
    for offer in engines.offers() {
        let games: Vec<_> = offer.games.iter().map(|game| game.name()).collect();
        let found = format!("{}, for {}", offer.identity, games.join(" and "));
        checks.push(Check::ok(&format!("engine {}", offer.name), found));
    }
    for (name, cause) in engines.refusals() {
        checks.push(Check::broken(&format!("engine {name}"), cause, MEND));
    }
    if checks.is_empty() {
        checks.push(Check::absent("engines", "none is installed", INSTALL));
    }
    checks
}
