//! The requests of a board's scripts. Their JSON is `herd_play`'s.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use herd_arena::PlayerSpec;
use herd_play::{SoFar, describe_answer};
use serde_json::{Value, json};

use crate::{Failure, dashboard::Shared};

const CANDIDATES_SHOWN: usize = 5;

/// A failure as JSON, not as a page.
pub struct Refusal(Failure);

impl<T: Into<Failure>> From<T> for Refusal {
    fn from(cause: T) -> Refusal {
        Refusal(cause.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status(), Json(json!({ "error": self.0.to_string() }))).into_response()
    }
}

pub async fn game(Json(so_far): Json<SoFar>) -> Result<Json<Value>, Refusal> {
    Ok(Json(so_far.describe().map_err(Failure::invalid)?))
}

pub async fn ask(State(dashboard): Shared, Json(so_far): Json<SoFar>) -> Result<Json<Value>, Refusal> {
    let game = so_far.unfinished().map_err(Failure::invalid)?;
    let player: PlayerSpec = so_far.player.parse().map_err(Failure::invalid)?;
    let opinion = dashboard.client.ask(player.into(), &game).await?;
    let candidates = opinion.candidates.iter().take(CANDIDATES_SHOWN).map(|one| (one.legal, one.probability));
    Ok(Json(describe_answer(game.board(), opinion.chosen, candidates, opinion.chances)))
}
