//! `/metrics` for Prometheus and `/healthz`, which need no token.

use std::{net::SocketAddr, sync::OnceLock, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tokio_util::sync::CancellationToken;

use crate::{Result, server::listen};

const SECONDS: [f64; 14] =
    [1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0];
const RATIOS: [f64; 6] = [0.1, 0.25, 0.5, 0.75, 0.9, 1.0];
/// Histograms hold every sample until they are tidied or scraped.
const UPKEEP: Duration = Duration::from_secs(5);

/// From the first call on, this process's metrics are kept.
pub fn recorder() -> &'static PrometheusHandle {
    static RECORDER: OnceLock<PrometheusHandle> = OnceLock::new();
    RECORDER.get_or_init(|| {
        let recorder = PrometheusBuilder::new()
            .set_buckets(&SECONDS)
            .and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("_ratio".into()), &RATIOS))
            .expect("the buckets are valid")
            .build_recorder();
        let handle = recorder.handle();
        // A program that has a recorder of its own keeps it, and gets Herd's metrics there.
        let _ = metrics::set_global_recorder(recorder);
        metrics::gauge!("herd_build_info", "version" => herd_jobs::VERSION).set(1);
        let tidied = handle.clone();
        // A thread, because the recorder outlives the runtime of an embedded cluster.
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(UPKEEP);
                tidied.run_upkeep();
            }
        });
        handle
    })
}

/// `fault` says what is wrong, if anything is.
pub fn routes<F>(fault: impl Fn() -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = Option<&'static str>> + Send,
{
    let recorder = recorder();
    let health = move || {
        let fault = fault.clone();
        async move {
            match fault().await {
                None => (StatusCode::OK, "ok\n".into()),
                Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")),
            }
        }
    };
    Router::new().route("/healthz", get(health)).route("/metrics", get(async move || recorder.render()))
}

/// For a worker, a trainer or any other command, for as long as it runs.
pub async fn serve_in_background(address: SocketAddr) -> Result<()> {
    let listener = listen(address, None).await?;
    let routes = routes(async || None);
    tracing::info!("metrics are at {}/metrics", listener.url()?);
    tokio::spawn(async move { listener.serve_http(routes, &CancellationToken::new()).await });
    Ok(())
}
