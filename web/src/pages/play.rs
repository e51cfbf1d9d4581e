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
    levels::{ALPHABETA_SETTINGS, ENGINE_SETTINGS, levels, model_settings},
    numbers::capitalised,
    widgets::address,
};

#[derive(Deserialize)]
pub struct PlayQuery {
    game: Option<Game>,
    /// `NAME@TAG`, which is offered first.
    model: Option<String>,
}

/// Only the families that see the board are sure to have one.
fn has_value_head(models: &[Model], reference: &str) -> bool {
    let model = models.iter().find(|model| reference.split('@').next() == Some(&model.name));
    let family = model.and_then(|model| model.checkpoints.last()?.known_family());
    family.is_some_and(Family::sees_the_board)
}

/// An opponent as `assets/game/play.js` describes it. Only a model can be asked for its chances.
fn opponent(kind: &str, name: &str, settings: &[&str]) -> Value {
    let spec = format!("{kind}{name}");
    let levels = levels(&spec, settings);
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
    let opponents = (names
        .map(|name| opponent("model:", &name, model_settings(has_value_head(&models, &name)))))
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
