//! The page on which a match is launched.

use axum::{
    Form,
    extract::{Query, State},
    response::{IntoResponse, Redirect, Response},
};
use herd_jobs::{MAX_GAMES, MAX_PLIES, fresh_id};
use herd_rules::Rules;
use maud::{Markup, html};

use super::{
    match_form::{FormError, MatchForm},
    models::{engines, tagged},
};
use crate::{
    Failure,
    dashboard::{Dashboard, Shared},
    layout::{Html, Page, Section},
    widgets::{message, options},
};

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Player,
    /// A whole number from `step` to `most`, in steps of `step`.
    Count {
        step: u64,
        most: u64,
    },
    Seed,
    Elo,
}

/// If the form was refused for this field, it has the focus and the reason.
fn field(label: &str, name: &str, value: &str, kind: Input, error: Option<&FormError>) -> Markup {
    let refusal = error.filter(|error| error.field == Some(name));
    let (step, most) = match kind {
        Input::Count { step, most } => (Some(step), Some(most)),
        _ => (None, None),
    };
    let placeholder = match kind {
        Input::Seed => Some("new"),
        Input::Elo => Some("no test"),
        _ => None,
    };
    let is_number = step.is_some() || kind == Input::Elo;
    html! {
        label {
            (label)
            input name=(name) value=(value) type=[is_number.then_some("number")]
                step=[is_number.then(|| step.map_or("any".into(), |step| step.to_string()))] min=[step] max=[most]
                list=[(kind == Input::Player).then_some("players")] inputmode=[(kind == Input::Seed).then_some("numeric")]
                placeholder=[placeholder] required[placeholder.is_none()] autocapitalize="off" spellcheck="false"
                aria-invalid=[refusal.map(|_| "true")] autofocus[refusal.is_some()];
            @if let Some(refusal) = refusal { span.refusal role="alert" { (message(&refusal.cause.to_string())) } }
        }
    }
}

async fn page(dashboard: &Dashboard, form: &MatchForm, error: Option<&FormError>) -> Result<Html, Failure> {
    let (models, workers) = tokio::try_join!(dashboard.client.models(), dashboard.client.workers())?;
    let suggestions = (models.iter().flat_map(tagged).map(|model| format!("model:{model}")))
        .chain(engines(&workers).into_keys().map(|name| format!("engine:{name},nodes=1000")))
        .chain(["random", "greedy", "alphabeta:depth=3"].map(String::from));
    let games = [("", "The model's, else xiangqi"), ("xiangqi", "Xiangqi"), ("chess", "Chess")];
    let rules = [(Rules::Wxf.name(), "World Xiangqi Federation"), (Rules::Pikafish.name(), "Pikafish")];
    Ok(Page::new("New match", Section::Jobs).render(html! {
        form.card.narrow method="post" action="/launch" {
            h1 { "New match" }
            @if let Some(FormError { field: None, cause }) = error {
                p.notice role="alert" { (message(&cause.to_string())) }
            }
            input type="hidden" name="nonce" value=(fresh_id());
            (field("Player to rate", "a", &form.a, Input::Player, error))
            (field("Opponent", "b", &form.b, Input::Player, error))
            datalist #players { @for player in suggestions { option value=(player) {} } }
            p.remark {
                "As on the command line: " code { "greedy" } ", " code { "model:NAME@best" } ", "
                code { "engine:NAME,nodes=1000" } "."
            }
            label { "Game" select name="game" { (options(games, &form.game)) } }
            label { "Repetition rules in xiangqi" select name="rules" { (options(rules, form.rules.name())) } }
            div.fields {
                (field("Games", "games", &form.games, Input::Count { step: 2, most: MAX_GAMES }, error))
                (field("Ply limit", "max_plies", &form.max_plies, Input::Count { step: 1, most: MAX_PLIES.into() }, error))
                (field("Seed", "seed", &form.seed, Input::Seed, error))
            }
            div.fields {
                (field("SPRT: Elo of H0", "elo0", &form.elo0, Input::Elo, error))
                (field("Elo of H1", "elo1", &form.elo1, Input::Elo, error))
            }
            button #launch .primary { "Launch" }
        }
    }))
}

pub async fn launch_form(State(dashboard): Shared, Query(form): Query<MatchForm>) -> Result<Html, Failure> {
    page(&dashboard, &form, None).await
}

pub async fn launch(State(dashboard): Shared, Form(form): Form<MatchForm>) -> Result<Response, Failure> {
    match form.submit(&dashboard).await {
        Ok(id) => {
            dashboard.forget_jobs().await;
            Ok(Redirect::to(&format!("/jobs/{id}")).into_response())
        }
        Err(error) => {
            Ok((error.cause.status(), page(&dashboard, &form, Some(&error)).await?).into_response())
        }
    }
}
