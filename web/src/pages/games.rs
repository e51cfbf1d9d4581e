//! A job's games: a list to filter, and a download.

use axum::{
    body::Body,
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
};
use herd_jobs::{GameOutcome, JobKind, Report};
use herd_proto::{Client, ClientError, Feed, Games};
use herd_records::{Format, write_text};
use herd_rules::{Ending, Game, Side};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Failure,
    dashboard::Shared,
    numbers::count,
    widgets::{ROWS_A_PAGE, address, nothing, options, pill, table},
};

/// By half points.
const RESULTS: [&str; 3] = ["lost", "drawn", "won"];
const DOWNLOAD_CHUNK_BYTES: usize = 64 << 10;

/// An empty field lets every game through.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    result: String,
    colour: String,
    ending: String,
    /// How many of the job's games are passed over.
    after: u64,
}

struct Listed {
    /// From 0.
    number: u64,
    colour: &'static str,
    result: &'static str,
    outcome: GameOutcome,
}

impl Filter {
    fn admits(&self, game: &Listed) -> bool {
        let fits = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        fits(&self.ending, game.outcome.verdict.ending.name())
            && fits(&self.result, game.result)
            && fits(&self.colour, game.colour)
    }

    fn address(&self, job: &str, after: &str) -> String {
        let fields =
            [("result", &*self.result), ("colour", &self.colour), ("ending", &self.ending), ("after", after)];
        address(&format!("/jobs/{job}"), &fields) + "#games"
    }
}

pub fn has_games(report: &Report) -> bool {
    matches!(report.job.spec.kind(), JobKind::Match | JobKind::SelfPlay)
}

/// All that a list of games needs from a report, which therefore need not be held while games are read.
pub struct GameList {
    id: String,
    game: Game,
    is_match: bool,
    per_item: u64,
    counted: u64,
}

impl GameList {
    pub fn of(report: &Report) -> Option<GameList> {
        has_games(report).then(|| GameList {
            id: report.job.id.clone(),
            game: report.job.spec.game,
            is_match: report.is_match(),
            per_item: report.job.spec.games_per_item(),
            counted: report.total().games(),
        })
    }
}

/// A page of the games that the report counts, and one more if there is one. Nothing is kept between pages.
async fn find(client: &Client, list: &GameList, filter: &Filter) -> Result<Vec<Listed>, ClientError> {
    let (per_item, counted, mut found) = (list.per_item, list.counted, Vec::new());
    let from_item = filter.after / per_item;
    let mut feed = Feed::new(client, &list.id, from_item, false);
    let (mut number, mut more) = (from_item * per_item, true);
    while more && number < counted {
        let Some(progress) = feed.next().await? else { break };
        more = progress.more;
        for outcome in progress.outcomes.into_iter().take((counted - number) as usize) {
            let side = Side::BOTH[(number % per_item) as usize];
            let result = RESULTS[outcome.verdict.outcome.half_points(side)];
            let game = Listed { number, colour: list.game.colour(side), result, outcome };
            if number >= filter.after && filter.admits(&game) {
                found.push(game);
            }
            if found.len() > ROWS_A_PAGE {
                return Ok(found);
            }
            number += 1;
        }
    }
    Ok(found)
}

fn filter_form(list: &GameList, filter: &Filter) -> Markup {
    let select = |name: &str, any: &'static str, values: &[&'static str], chosen: &str| {
        let choices = std::iter::once(("", any)).chain(values.iter().map(|&value| (value, value)));
        html! { select name=(name) aria-label=(name) { (options(choices, chosen)) } }
    };
    html! {
        form.inline action={ "/jobs/" (list.id) "#games" } {
            (select("result", "Any result", &RESULTS, &filter.result))
            @if list.is_match {
                (select("colour", "Either colour", &Side::BOTH.map(|side| list.game.colour(side)), &filter.colour))
            }
            (select("ending", "Any ending", &Ending::ALL.map(Ending::name), &filter.ending))
            button { "Filter" }
        }
    }
}

pub async fn list(client: &Client, list: &GameList, filter: &Filter) -> Result<Markup, ClientError> {
    let (found, id) = (find(client, list, filter).await?, &list.id);
    let row = |game: &Listed| {
        vec![
            html! { a.name href={ "/jobs/" (id) "/games/" (game.number + 1) } { "Game\u{a0}" (count(game.number + 1)) } },
            html! { (game.colour) },
            pill(game.result, game.result),
            html! { (game.outcome.verdict.ending) },
            html! { (game.outcome.plies) },
        ]
    };
    let next = found.get(ROWS_A_PAGE).map(|game| filter.address(id, &game.number.to_string()));
    Ok(html! {
        section #games .card {
            header { h2 { "Games" } (filter_form(list, filter)) }
            div #game-list data-live {
                @if found.is_empty() {
                    (nothing(html! { @if list.counted == 0 { "No games yet." } @else { "No game fits." } }))
                } @else {
                    (table(&["Game", "~Playing", "Result", "Ending", ">Plies"], found.iter().take(ROWS_A_PAGE).map(row)))
                }
                @if filter.after > 0 || next.is_some() {
                    nav.pager {
                        @if filter.after > 0 { a.button href=(filter.address(id, "")) { "First" } }
                        @if let Some(next) = next { a.button href=(next) { "Next" } }
                    }
                }
            }
        }
    })
}

async fn next_chunk(mut games: Games) -> Result<Option<(String, Games)>, Failure> {
    let mut text = String::new();
    while text.len() < DOWNLOAD_CHUNK_BYTES {
        let Some(game) = games.next().await? else { break };
        write_text(&game.record().map_err(Failure::invalid)?, Format::Pgn, &mut text)
            .map_err(Failure::invalid)?;
    }
    Ok((!text.is_empty()).then_some((text, games)))
}

/// A failure halfway breaks the connection, so that the browser does not take a part for the whole.
pub async fn pgn(State(dashboard): Shared, Path(id): Path<String>) -> Result<Response, Failure> {
    let report = dashboard.report(id).await?;
    let games = Games::all(&dashboard.client, &report).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/x-chess-pgn; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.pgn\"", report.job.id)),
    ];
    Ok((headers, Body::from_stream(futures::stream::try_unfold(games, next_chunk))).into_response())
}
