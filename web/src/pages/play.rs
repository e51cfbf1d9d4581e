//! Playing against a model, an engine or a built-in player.

use axum::extract::{Query, State};
use herd_checkpoint::Family;
use herd_jobs::Model;
use herd_rules::Game;
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};

use super::models::{engines, tagged_for};
use crate::{
    Failure,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::capitalised,
    widgets::address,
};

/// The script has their names.
const LEVELS: [&str; 5] = ["beginner", "casual", "normal", "hard", "expert"];

/// What each level adds to a player's spec.
const MODEL_SETTINGS: [&str; 5] = [",temperature=1.5", ",temperature=0.7", "", ",lookahead=1", ",sims=400"];
const ENGINE_SETTINGS: [&str; 5] = [",nodes=1", ",nodes=100", ",nodes=1000", ",nodes=10000", ",nodes=200000"];
const ALPHABETA_SETTINGS: [&str; 5] = [":depth=1", ":depth=2", ":depth=3", ":depth=4", ":depth=5"];

#[derive(Deserialize)]
pub struct PlayQuery {
    game: Option<Game>,
    /// `NAME@TAG`, which is offered first.
    model: Option<String>,
}

/// The last level's search needs a value head, which only the families that see the board are sure to have.
fn model_settings(models: &[Model], reference: &str) -> &'static [&'static str] {
    let model = models.iter().find(|model| reference.split('@').next() == Some(&model.name));
    let family = model.and_then(|model| model.checkpoints.last()?.known_family());
    let levels = if family.is_some_and(Family::sees_the_board) { LEVELS.len() } else { LEVELS.len() - 1 };
    &MODEL_SETTINGS[..levels]
}

/// An opponent as `assets/game/play.js` describes it. Only a model can be asked for its chances.
fn opponent(kind: &str, name: &str, settings: &[&str]) -> Value {
    let spec = format!("{kind}{name}");
    let level = |(id, settings): (&&str, &&str)| json!({ "id": id, "player": format!("{spec}{settings}") });
    let levels = Value::from_iter(LEVELS.iter().zip(settings).map(level));
    json!({ "id": spec, "name": name, "analyst": (kind == "model:").then_some(&spec), "levels": levels })
}

pub async fn play(State(dashboard): Shared, Query(query): Query<PlayQuery>) -> Result<Html, Failure> {
    let (models, workers) = tokio::try_join!(dashboard.client.models(), dashboard.client.workers())?;
    let game = query.game.or_else(|| models.first()?.checkpoints.last()?.game).unwrap_or_default();
    // A comma would begin settings of the link's choosing.
    let linked = query.model.filter(|model| !model.contains(','));
    let others = tagged_for(&models, game).filter(|name| Some(name) != linked.as_ref());
    let names = linked.iter().cloned().chain(others);
    let engines = engines(&workers).into_iter().filter(|(_, games)| games.contains(game.name()));
    let opponents = (names.map(|name| opponent("model:", &name, model_settings(&models, &name))))
        .chain([opponent("", "alphabeta", &ALPHABETA_SETTINGS)])
        .chain(engines.map(|(name, _)| opponent("engine:", name, &ENGINE_SETTINGS)));
    let data = json!({ "game": game, "opponents": Value::from_iter(opponents) });
    Ok(Page::new("Play", Section::Play).with_board("play.js", data).render(html! {
        header.title {
            h1 { "Play" }
            nav.tabs {
                @for other in [Game::Xiangqi, Game::Chess] {
                    a href=(address("/play", &[("game", other.name())])) aria-current=[(other == game).then_some("true")] {
                        (capitalised(other.name()))
                    }
                }
            }
        }
    }))
}
