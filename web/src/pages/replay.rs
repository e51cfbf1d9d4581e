//! Stepping through one game of a job.

use axum::extract::{Path, State};
use herd_proto::Games;
use herd_rules::Side;
use maud::{Markup, html};

use super::models::{game_of, tagged};
use crate::{
    Failure, api,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::count,
    widgets::{card, facts},
};

/// Each one's id, name and drawing.
const STEP_BUTTONS: [(&str, &str, &str); 4] = [
    ("first", "The start (Home)", "M6 5v14M18 5l-7 7 7 7"),
    ("back", "Back (left arrow)", "M15 5l-7 7 7 7"),
    ("forward", "Forward (right arrow)", "M9 5l7 7-7 7"),
    ("last", "The end (End)", "M18 5v14M6 5l7 7-7 7"),
];

/// The board between its players' names, which the script puts at the right ends.
pub fn table_top(names: [&str; 2]) -> Markup {
    html! {
        div #table .table-top {
            p #seat-1 .seat.second { (names[1]) }
            div #board {}
            p #seat-0 .seat.first { (names[0]) }
        }
    }
}

pub fn move_list() -> Markup {
    html! {
        section.card {
            header { h2 { "Moves" } select #notation aria-label="Notation" {} }
            ol #moves .moves {}
            p #repeated .remark hidden { mark { "Marked moves" } " went twice round to the last position." }
            div #conduct .remark hidden {}
        }
    }
}

pub async fn replay(
    State(dashboard): Shared,
    Path((id, number)): Path<(String, u64)>,
) -> Result<Html, Failure> {
    // The job's outcomes are not needed, and may be millions.
    let (job, models) = tokio::try_join!(dashboard.client.job(&id), dashboard.client.models())?;
    let game = job.spec.game;
    let missing = || Failure::NotFound(format!("job {id} has no game {number}"));
    let index = number.checked_sub(1).ok_or_else(missing)?;
    let stored = Games::one(&dashboard.client, &job, index).await?.ok_or_else(missing)?;
    let record = stored.record().map_err(Failure::invalid)?;
    let names = Side::BOTH.map(|side| record.tag(game.colour(side)).unwrap_or_default());
    let analysts: Vec<String> =
        models.iter().filter(|model| game_of(model) == game.name()).flat_map(tagged).collect();
    let (title, described) = (format!("Game {}", count(number)), api::describe_game(&record)?);
    Ok(Page::new(&title, Section::Jobs).with_board("replay.js").render(html! {
        header.title {
            div { h1 { (title) } p { "of " a href={ "/jobs/" (id) } { (job.spec.title()) } } }
            div.actions {
                @if number > 1 { a.button href=(number - 1) { "Previous game" } }
                @if number < job.games_done() { a.button href=(number + 1) { "Next game" } }
            }
        }
        div #game .game.(game) data-game=(described) {
            (table_top(names))
            div.stack {
                section.card {
                    p #conclusion .status { (described["conclusion"].as_str().unwrap_or_default()) }
                    div.controls {
                        @for (id, name, path) in STEP_BUTTONS {
                            button id=(id) title=(name) aria-label=(name) { svg viewBox="0 0 24 24" { path d=(path) {} } }
                        }
                        button #flip title="Turn the board (F)" { "Flip" }
                    }
                }
                (move_list())
                @if !analysts.is_empty() {
                    section.card {
                        header {
                            h2 { "Analysis" }
                            select #analyst aria-label="Model" {
                                option value="" { "Off" }
                                @for model in &analysts { option value={ "model:" (model) } { (model) } }
                            }
                        }
                        div #analysis .analysis {}
                    }
                }
            }
        }
        (card("Tags", facts(record.tags.iter().map(|(name, value)| (name.as_str(), value.clone())))))
    }))
}
