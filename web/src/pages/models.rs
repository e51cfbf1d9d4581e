//! The registry, and the players that a form can offer.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::State;
use herd_jobs::{Model, ModelInfo, Worker};
use herd_rules::Game;
use maud::{Markup, html};

use crate::{
    Failure,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::{compact, count},
    widgets::{address, placeholder, table},
};

/// `NAME@TAG` for each of its tags, with `best` first.
pub fn tagged(model: &Model) -> impl Iterator<Item = String> {
    let mut tags: Vec<&String> = model.tags.keys().collect();
    tags.sort_by_key(|tag| *tag != "best");
    tags.into_iter().map(|tag| format!("{}@{tag}", model.name))
}

/// `NAME@TAG` for each tag of each model that plays the game.
pub fn tagged_for(models: &[Model], game: Game) -> impl Iterator<Item = String> {
    models
        .iter()
        .filter(move |model| model.checkpoints.last().is_some_and(|latest| latest.plays(game)))
        .flat_map(tagged)
}

/// The games of each engine that some worker offers.
pub fn engines(workers: &[Worker]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut engines = BTreeMap::<_, BTreeSet<_>>::new();
    for offer in workers.iter().flat_map(|worker| &worker.engines) {
        engines.entry(offer.name.as_str()).or_default().extend(offer.games.iter().map(|game| game.name()));
    }
    engines
}

pub fn play_address(game: &str, model: &str) -> String {
    address("/play", &[("game", game), ("model", model)])
}

pub fn loss(loss: Option<f64>) -> String {
    loss.map_or("–".into(), |loss| format!("{loss:.3}"))
}

fn row(model: &Model) -> Option<Vec<Markup>> {
    let latest = model.checkpoints.last()?;
    let strongest = tagged(model).next()?;
    Some(vec![
        html! {
            a.name href={ "/models/" (model.name) } { (model.name) }
            small { (outline(latest)) }
        },
        html! { (count(model.checkpoints.len() as u64)) },
        html! { (count(latest.step)) },
        html! { (model.tags.get("best").map_or("–".into(), |&step| count(step))) },
        html! { (loss(latest.validation_loss)) },
        html! { a.button href=(play_address(latest.game_name(), &strongest)) { "Play" } },
    ])
}

pub async fn models(State(dashboard): Shared) -> Result<Html, Failure> {
    let models = dashboard.client.models().await?;
    let headings = ["Model", "~>Checkpoints", ">Latest", ">Best", "~>Validation loss", ">"];
    Ok(Page::new("Models", Section::Models).refreshing(Some(5)).render(html! {
        header.title { h1 { "Models" } }
        section #models .card data-live {
            @if models.is_empty() {
                (placeholder(html! { "No models yet. Train one with " code { "herd train games.pgn --name NAME" } "." }))
            } @else {
                (table(&headings, models.iter().filter_map(row)))
            }
        }
    }))
}

/// The family, the game and the size. A user's own weights may come with neither of the last two.
pub(super) fn outline(checkpoint: &ModelInfo) -> String {
    let game = checkpoint.game.map(|game| format!(" · {game}"));
    let parameters = compact(checkpoint.parameters as f64, 3);
    let size = (checkpoint.parameters > 0).then(|| format!(" · {parameters} parameters"));
    format!("{}{}{}", checkpoint.family, game.unwrap_or_default(), size.unwrap_or_default())
}
