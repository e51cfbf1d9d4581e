//! The tasks that run by the clock. Every replica runs all of them, since each is harmless twice.

use std::time::Duration;

use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{Error, Orchestrator, database::Database};

const OFTEN: Duration = Duration::from_millis(500);
const SELDOM: Duration = Duration::from_secs(2);
/// These start at 0, because a rate needs a first reading.
const COUNTERS: [&str; 7] = [
    "herd_redis_errors_total",
    "herd_games_total",
    "herd_plies_total",
    "herd_lease_expiries_total",
    "herd_workers_expired_total",
    "herd_checkpoints_published_total",
    "herd_collected_bytes_total",
];

/// Logs only the first of a row of failures.
async fn every<F: Future<Output = Result<(), Error>>>(interval: Duration, task: impl Fn() -> F) {
    let mut was_failing = false;
    loop {
        let result = task().await;
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!("{error}");
        }
        was_failing = result.is_err();
        tokio::time::sleep(interval).await;
    }
}

pub(crate) async fn run(orchestrator: Orchestrator, health: HealthReporter) {
    COUNTERS.into_iter().for_each(|name| metrics::counter!(name).increment(0));
    tokio::join!(
        every(OFTEN, || orchestrator.scheduler.sweep()),
        every(OFTEN, || orchestrator.advance_loops()),
        every(SELDOM, || orchestrator.scheduler.reopen_all()),
        every(SELDOM, || orchestrator.scheduler.settle_all()),
        every(SELDOM, || check_redis(&orchestrator.database, &health)),
        every(SELDOM, || orchestrator.storage.collect_released()),
    );
}

async fn check_redis(database: &Database, health: &HealthReporter) -> Result<(), Error> {
    let memory = database.memory().await;
    let status = if memory.is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
    health.set_service_status("", status).await;
    let memory = memory?;
    metrics::gauge!("herd_redis_memory_bytes").set(memory.get::<f64>("used_memory").unwrap_or_default());
    metrics::gauge!("herd_redis_memory_limit_bytes").set(memory.get::<f64>("maxmemory").unwrap_or_default());
    Ok(())
}
