//! The dashboard and the HTML report: pages made on the server, from what any client of the orchestrator
//! can read. Scripts only keep them fresh and draw boards. A [`Site`] is a board and a model with no server.

mod access;
mod api;
mod assets;
mod chart;
mod dashboard;
mod failure;
mod layout;
mod levels;
mod numbers;
mod pages;
mod reports;
mod site;
mod widgets;

use std::sync::Arc;

use axum::{
    Router, middleware,
    routing::{get, post},
};
use herd_proto::Client;
pub use pages::standalone_report;
pub use site::{Site, SiteError};

use crate::{
    access::Access,
    dashboard::Dashboard,
    failure::{Failure, present_rejection},
};

/// Every path that it serves needs `token`. `secure` says that browsers reach it over TLS.
pub fn router(client: Client, token: &str, secure: bool) -> Router {
    let api = Router::new()
        .route("/api/game", post(api::game))
        .route("/api/ask", post(api::ask))
        .layer(middleware::map_response(present_rejection::<api::Refusal>));
    Router::new()
        .merge(api)
        .route("/", get(pages::cluster))
        .route("/jobs", get(pages::jobs))
        .route("/jobs/{id}", get(pages::job))
        .route("/jobs/{id}/cancel", get(pages::back_to_job).post(pages::cancel))
        .route("/jobs/{id}/resume", get(pages::back_to_job).post(pages::resume))
        .route("/jobs/{id}/games.pgn", get(pages::pgn))
        .route("/jobs/{id}/games/{number}", get(pages::replay))
        .route("/launch", get(pages::launch_form).post(pages::launch))
        .route("/models", get(pages::models))
        .route("/models/{name}", get(pages::run))
        .route("/models/{name}/site.zip", get(pages::site))
        .route("/play", get(pages::play))
        .route("/assets/{*path}", get(assets::serve))
        .fallback(async || Failure::NotFound("there is no such page".into()))
        .layer(middleware::map_response(present_rejection::<Failure>))
        .layer(middleware::from_fn_with_state(Arc::new(Access::new(token, secure)), access::guard))
        .with_state(Arc::new(Dashboard::new(client)))
}
