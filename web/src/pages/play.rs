//! Playing against a model, an engine or a built-in player.

use axum::extract::{Query, State};
use herd_checkpoint::Family;
use herd_jobs::Model;
use herd_rules::{Game, Side};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{
    models::{engines, game_of, tagged},
    replay::{move_list, table_top},
};
use crate::{
    Failure,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::capitalised,
    widgets::address,
};

const LEVELS: [&str; 5] = ["Beginner", "Casual", "Normal", "Hard", "Expert"];
const USUAL_LEVEL: usize = 2;

/// What each level adds to a player's spec.
const MODEL_SETTINGS: [&str; 5] = [",temperature=1.5", ",temperature=0.7", "", ",lookahead=1", ",sims=400"];
const ENGINE_SETTINGS: [&str; 5] = [",nodes=1", ",nodes=100", ",nodes=1000", ",nodes=10000", ",nodes=200000"];
const ALPHABETA_SETTINGS: [&str; 5] = [":depth=1", ":depth=2", ":depth=3", ":depth=4", ":depth=5"];

#[derive(Deserialize)]
pub struct Choice {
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

fn opponent(kind: &str, name: &str, settings: &[&str]) -> Markup {
    let specs: Vec<String> = settings.iter().map(|settings| format!("{kind}{name}{settings}")).collect();
    html! { option value={ (kind) (name) } data-levels=(json!(specs)) { (name) } }
}

pub async fn play(State(dashboard): Shared, Query(mut choice): Query<Choice>) -> Result<Html, Failure> {
    let (models, workers) = tokio::try_join!(dashboard.client.models(), dashboard.client.workers())?;
    let game = choice.game.or_else(|| game_of(models.first()?).parse().ok()).unwrap_or_default();
    // A comma would begin settings of the link's choosing.
    choice.model.take_if(|model| model.contains(','));
    let registered = models.iter().filter(|model| game_of(model) == game.name()).flat_map(tagged);
    let others = registered.filter(|model| Some(model) != choice.model.as_ref());
    let names: Vec<String> = choice.model.iter().cloned().chain(others).collect();
    let engines = engines(&workers).into_iter().filter(|(_, games)| games.contains(game.name()));
    Ok(Page::new("Play", Section::Play).with_board("play.js").render(html! {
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
        div #game .game.(game) data-game=(game) {
            (table_top(["", ""]))
            div.stack {
                section.card {
                    p #status .status role="status" {}
                    div.controls {
                        button #retry .primary hidden { "Try again" }
                        button #undo { "Undo" }
                        button #restart { "New game" }
                    }
                }
                section.card.settings {
                    label {
                        "Opponent"
                        select #opponent {
                            @for name in &names { (opponent("model:", name, model_settings(&models, name))) }
                            (opponent("", "alphabeta", &ALPHABETA_SETTINGS))
                            @for (name, _) in engines { (opponent("engine:", name, &ENGINE_SETTINGS)) }
                        }
                    }
                    div.fields {
                        label {
                            "Difficulty"
                            select #level {
                                @for (level, name) in LEVELS.iter().enumerate() {
                                    option value=(level) selected[level == USUAL_LEVEL] { (name) }
                                }
                            }
                        }
                        label {
                            "You play"
                            select #side { @for side in Side::BOTH { option value=(side as usize) { (game.colour(side)) } } }
                        }
                    }
                }
                (move_list())
            }
        }
        dialog #promotion { form.controls method="dialog" {} }
    }))
}
