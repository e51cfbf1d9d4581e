//! The host: the embedded cluster's Redis, orchestrator and worker, run together.

use std::{
    fs::{self, File},
    net::SocketAddr,
    time::Duration,
};

use herd_orchestrator::{Clock, Orchestrator};
use herd_proto::Client;
use tokio_util::sync::CancellationToken;

use super::{Addresses, EmbeddedError, Endpoint, Lock, RunFolder, redis::Redis};
use crate::{
    Error, Result, Settings,
    cluster::private_file,
    server::{Server, listen},
};

pub struct HostSettings {
    /// Gives the home, the token and the worker.
    pub cluster: Settings,
    pub addresses: Addresses,
    /// The last host has died and its users are still there, so their jobs are not paused.
    pub is_restart: bool,
}

/// Serves until the last user has left, or `shutdown`. The caller holds the host's lock.
///
/// The file that it may return keeps newcomers waiting, and is to be held until the host has quite gone.
pub async fn host(
    settings: HostSettings,
    shutdown: CancellationToken,
    on_ready: impl FnOnce(),
) -> Result<Option<File>> {
    // Before the worker starts, or its metrics would go nowhere.
    crate::metrics::recorder();
    let run = RunFolder::of(&settings.cluster.open_home()?)?;
    let mut redis = Redis::start(&run).await?;
    let served = serve(settings, &run, &mut redis, shutdown, on_ready).await;
    if let Ok(Some(_)) = served
        && let Err(cause) = redis.shorten_log().await
    {
        tracing::warn!("Redis's log stays as long as it is: {cause}");
    }
    redis.stop().await;
    served
}

async fn serve(
    HostSettings { cluster, addresses, is_restart }: HostSettings,
    run: &RunFolder,
    redis: &mut Redis<'_>,
    stop_worker: CancellationToken,
    on_ready: impl FnOnce(),
) -> Result<Option<File>> {
    let settings = cluster.worker.open()?;
    let worker = cluster.worker.in_effect(&settings)?;
    let stop_orchestrator = CancellationToken::new();
    // Before Redis is stopped, or the log would tell of its absence.
    let _stop_on_return = stop_orchestrator.clone().drop_guard();
    let store = run.home.join("store");
    let store = store.to_str().ok_or(EmbeddedError::HomeNotUtf8)?;
    let connect = async || {
        let orchestrator =
            Orchestrator::connect(&redis.url(), store, Clock::default(), stop_orchestrator.clone()).await?;
        if !is_restart {
            orchestrator.pause_everything().await?;
        }
        orchestrator.scheduler.remove_all_workers().await.map(|()| orchestrator.with_private_redis())
    };
    let orchestrator = loop {
        match connect().await {
            // The disk is slow to sync.
            Err(herd_orchestrator::Error::Redis(cause)) if cause.is_timeout() => {}
            connected => break connected?,
        }
    };
    // An upgrade's work is done now, because a short command would end before it. Deleting must work regardless.
    if let Err(cause) = orchestrator.scheduler.settle_all().await {
        tracing::warn!("{cause}");
    }

    let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
    let grpc = listen(addresses.listen.unwrap_or(any_port), None).await?;
    let http = listen(addresses.http.unwrap_or(any_port), None).await?;
    let endpoint =
        Endpoint { address: grpc.url()?, dashboard: http.url()?, token: cluster.read_token()?, worker };
    let file = private_file(&run.endpoint(), &serde_json::to_string(&endpoint)?)?;
    file.persist(run.endpoint()).map_err(|failure| Error::at(&run.endpoint())(failure.error))?;
    on_ready();

    let client = Client::new(&endpoint.address, &endpoint.token)?;
    let (working, token) = (stop_worker.clone(), endpoint.token);
    let server = Server { grpc, http: Some(http), dashboard: true, token, worker_token: None };
    let serving = tokio::spawn(server.run(orchestrator, stop_orchestrator));
    let mut working = tokio::spawn(async move { herd_worker::run(&client, settings, working).await });
    let door = tokio::select! {
        deserted = until_deserted(run) => deserted?,
        worked = &mut working => return Ok(worked?.map(|()| None)?),
        served = serving => return served?.map(|()| None),
        Err(cause) = redis.keep_running() => return Err(cause),
    };
    stop_worker.cancel();
    working.await??;
    Ok(Some(door))
}

/// Returns with the door locked, so that a newcomer waits for this host to end.
async fn until_deserted(run: &RunFolder) -> Result<File> {
    loop {
        if let Some(door) = run.try_hold(Lock::Door)?
            && !run.is_held(Lock::Clients)?
        {
            // A process that ends drops its locks one by one, and a newcomer must not find it in between.
            let _ = fs::remove_file(run.endpoint());
            return Ok(door);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
