//! Launching a match.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use axum::{
    Form,
    extract::{Query, State},
    response::{IntoResponse, Redirect, Response},
};
use herd_arena::PlayerSpec;
use herd_jobs::{DEFAULT_MAX_PLIES, Job, JobSpec, MAX_GAMES, MAX_PLIES, Player, fresh_id};
use herd_proto::Client;
use herd_rules::Rules;
use herd_stats::{EloModel, Sprt};
use maud::html;
use serde::Deserialize;

use super::models::{engines, tagged};
use crate::{
    Failure,
    dashboard::{Dashboard, Shared},
    layout::{Html, Page, Section},
    widgets::{message, options},
};

/// An SPRT's chance of each kind of error.
const ERROR_RATE: f64 = 0.05;

/// The fields as typed, so that a refused form comes back as it was.
#[derive(Deserialize)]
#[serde(default)]
pub struct Typed {
    a: String,
    b: String,
    game: String,
    rules: Rules,
    games: String,
    max_plies: String,
    seed: String,
    elo0: String,
    elo1: String,
}

impl Default for Typed {
    fn default() -> Typed {
        Typed {
            a: String::new(),
            b: "random".into(),
            game: String::new(),
            rules: Rules::default(),
            games: "200".into(),
            max_plies: DEFAULT_MAX_PLIES.to_string(),
            seed: String::new(),
            elo0: String::new(),
            elo1: String::new(),
        }
    }
}

fn number<T: FromStr + PartialOrd + Display>(
    what: &str,
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, Failure> {
    let refusal = || {
        Failure::Invalid(format!("{what} must be a whole number from {} to {}", range.start(), range.end()))
    };
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(refusal)
}

/// A model is only ever a name in the registry here, never a path on the server.
async fn pinned(client: &Client, text: &str) -> Result<Player, Failure> {
    let player: PlayerSpec = text.trim().parse().map_err(Failure::invalid)?;
    let PlayerSpec::Model(spec) = &player else { return Ok(player.into()) };
    Ok(Player::pinned(spec, client.resolve(&spec.model.as_str().into()).await?, false))
}

impl Typed {
    fn sprt(&self) -> Result<Option<Sprt>, Failure> {
        let bounds = [&self.elo0, &self.elo1].map(|text| text.trim());
        match bounds.map(str::parse) {
            [Ok(elo0), Ok(elo1)] => Sprt::new(elo0, elo1, ERROR_RATE, ERROR_RATE, EloModel::default())
                .map(Some)
                .map_err(Failure::invalid),
            _ if bounds == ["", ""] => Ok(None),
            _ => Err(Failure::invalid("an SPRT needs a number for each bound")),
        }
    }

    /// Returns the job's id.
    async fn submit(&self, client: &Client) -> Result<String, Failure> {
        let games = number("the number of games", &self.games, 2..=MAX_GAMES)?;
        if !games.is_multiple_of(2) {
            return Err(Failure::invalid(
                "games are played in pairs with colours swapped: give an even number",
            ));
        }
        let game =
            (!self.game.is_empty()).then(|| self.game.parse()).transpose().map_err(Failure::invalid)?;
        let seed = (!self.seed.trim().is_empty()).then(|| number("the seed", &self.seed, 0..=u64::MAX));
        let seed = seed.transpose()?;
        let max_plies = number("the ply limit", &self.max_plies, 1..=MAX_PLIES)?;
        let sprt = self.sprt()?;
        let players = [pinned(client, &self.a).await?, pinned(client, &self.b).await?];
        let usual = JobSpec::new(Job::Match { players, sprt, series: None }, game, self.rules, games);
        let spec = JobSpec { seed: seed.unwrap_or(usual.seed), max_plies, ..usual };
        Ok(client.submit(&fresh_id(), &spec, &format!("{}, from the dashboard", spec.title())).await?.id)
    }
}

async fn form(dashboard: &Dashboard, typed: &Typed, refusal: Option<&Failure>) -> Result<Html, Failure> {
    let (models, workers) = tokio::try_join!(dashboard.client.models(), dashboard.client.workers())?;
    let suggestions = (models.iter().flat_map(tagged).map(|model| format!("model:{model}")))
        .chain(engines(&workers).into_keys().map(|name| format!("engine:{name},nodes=1000")))
        .chain(["random", "greedy", "alphabeta:depth=3"].map(String::from));
    let player = |label: &str, name: &str, value: &str| {
        html! {
            label { (label) input name=(name) value=(value) list="players" required autocapitalize="off" spellcheck="false"; }
        }
    };
    let games = [("", "The model's, else xiangqi"), ("xiangqi", "Xiangqi"), ("chess", "Chess")];
    let rules = [(Rules::Wxf.name(), "World Xiangqi Federation"), (Rules::Pikafish.name(), "Pikafish")];
    Ok(Page::new("New match", Section::Jobs).render(html! {
        form.card.narrow method="post" action="/launch" {
            h1 { "New match" }
            @if let Some(refusal) = refusal { p.notice role="alert" { (message(&refusal.to_string())) } }
            (player("Player to rate", "a", &typed.a))
            (player("Opponent", "b", &typed.b))
            datalist #players { @for player in suggestions { option value=(player) {} } }
            p.remark {
                "As on the command line: " code { "greedy" } ", " code { "model:NAME@best" } ", "
                code { "engine:NAME,nodes=1000" } "."
            }
            label { "Game" select name="game" { (options(games, &typed.game)) } }
            label { "Repetition rules in xiangqi" select name="rules" { (options(rules, typed.rules.name())) } }
            div.fields {
                label { "Games" input type="number" name="games" value=(typed.games) min="2" max=(MAX_GAMES) step="2" required; }
                label { "Ply limit" input type="number" name="max_plies" value=(typed.max_plies) min="1" max=(MAX_PLIES) required; }
                label { "Seed" input name="seed" value=(typed.seed) inputmode="numeric" placeholder="new"; }
            }
            div.fields {
                label { "SPRT: Elo of H0" input type="number" step="any" name="elo0" value=(typed.elo0) placeholder="no test"; }
                label { "Elo of H1" input type="number" step="any" name="elo1" value=(typed.elo1) placeholder="no test"; }
            }
            button #launch .primary { "Launch" }
        }
    }))
}

pub async fn launch_form(State(dashboard): Shared, Query(typed): Query<Typed>) -> Result<Html, Failure> {
    form(&dashboard, &typed, None).await
}

pub async fn launch(State(dashboard): Shared, Form(typed): Form<Typed>) -> Result<Response, Failure> {
    match typed.submit(&dashboard.client).await {
        Ok(id) => {
            dashboard.forget_jobs().await;
            Ok(Redirect::to(&format!("/jobs/{id}")).into_response())
        }
        Err(refusal) => {
            Ok((refusal.status(), form(&dashboard, &typed, Some(&refusal)).await?).into_response())
        }
    }
}
