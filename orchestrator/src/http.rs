//! `/healthz` and `/metrics`, which need no token.

use axum::{Router, http::StatusCode, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

use crate::{Error, Orchestrator};

/// Runs until the orchestrator shuts down. A process may call it once.
pub async fn serve_http(orchestrator: Orchestrator, listener: TcpListener) -> Result<(), Error> {
    let recorder =
        PrometheusBuilder::new().install_recorder().map_err(|cause| Error::Conflict(cause.to_string()))?;
    let database = orchestrator.database.clone();
    let health = async move || match redis::cmd("PING").exec_async(&mut database.redis()).await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "Redis is not answering\n"),
    };
    let routes =
        Router::new().route("/healthz", get(health)).route("/metrics", get(async move || recorder.render()));
    let serving = axum::serve(listener, routes).into_future();
    let result = orchestrator.shutdown.run_until_cancelled(serving).await;
    result.unwrap_or(Ok(())).map_err(|cause| Error::Connection(cause.to_string()))
}
