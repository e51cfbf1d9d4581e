//! A job's games: a list to filter, and a download.

use axum::{
    body::Body,
    extract::{Path, Query, State},
    http::header,
    response::{IntoResponse, Response},
};
use herd_jobs::{JobKind, JobStatus, Report};
use herd_proto::{Client, ClientError, Feed, Games};
use herd_records::{Format, write_text};
use herd_rules::{Ending, Side, Verdict};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Failure,
    dashboard::Shared,
    numbers::count,
    widgets::{ROWS_A_PAGE, address, options, pill, placeholder, table},
};

/// The first player's result, by its half points.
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

/// A game as the job's first player saw it.
struct Listed {
    /// Games count from 0 here, and from 1 on the page.
    number: u64,
    colour: &'static str,
    result: &'static str,
    ending: Ending,
    plies: usize,
}

impl Filter {
    fn admits(&self, game: &Listed) -> bool {
        let fits = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        fits(&self.ending, game.ending.name())
            && fits(&self.result, game.result)
            && fits(&self.colour, game.colour)
    }

    fn address(&self, path: &str, after: &str) -> String {
        let fields =
            [("result", &*self.result), ("colour", &self.colour), ("ending", &self.ending), ("after", after)];
        address(path, &fields)
    }
}

/// All that a list of games needs from a report, which therefore need not be held while games are read.
pub struct GameList {
    job: JobStatus,
    is_match: bool,
    per_item: u64,
    counted: u64,
}

impl GameList {
    pub fn of(report: &Report) -> Option<GameList> {
        matches!(report.job.spec.kind(), JobKind::Match | JobKind::SelfPlay).then(|| GameList {
            job: report.job.clone(),
            is_match: report.is_match(),
            per_item: report.job.spec.games_per_item(),
            counted: report.total().games(),
        })
    }

    fn listed(&self, number: u64, verdict: Verdict, plies: usize) -> Listed {
        let side = Side::BOTH[(number % self.per_item) as usize];
        let result = RESULTS[verdict.outcome.half_points(side)];
        Listed { number, colour: self.job.spec.game.colour(side), result, ending: verdict.ending, plies }
    }
}

/// A page of the games that the report counts, and one more if there is one. Nothing is kept between pages.
async fn find(client: &Client, list: &GameList, filter: &Filter) -> Result<Vec<Listed>, ClientError> {
    let GameList { per_item, counted, .. } = *list;
    let mut found = Vec::new();
    let from_item = filter.after / per_item;
    let mut feed = Feed::new(client, &list.job, from_item, false);
    let mut number = from_item * per_item;
    let mut more = true;
    while more && number < counted {
        let Some(progress) = feed.next().await?.filter(|progress| !progress.starts_over) else { break };
        more = progress.more;
        for outcome in progress.outcomes.into_iter().take((counted - number) as usize) {
            let game = list.listed(number, outcome.verdict, outcome.plies.into());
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
        form.inline action={ "/jobs/" (list.job.id) "#games" } {
            (select("result", "Any result", &RESULTS, &filter.result))
            @if list.is_match {
                (select("colour", "Either colour", &Side::BOTH.map(|side| list.job.spec.game.colour(side)), &filter.colour))
            }
            (select("ending", "Any ending", &Ending::ALL.map(Ending::name), &filter.ending))
            button { "Filter" }
        }
    }
}

pub async fn list(client: &Client, list: &GameList, filter: &Filter) -> Result<Markup, ClientError> {
    let found = find(client, list, filter).await?;
    let path = format!("/jobs/{}", list.job.id);
    let row = |game: &Listed| {
        vec![
            html! { a.name href={ (path) "/games/" (game.number + 1) } { "Game\u{a0}" (count(game.number + 1)) } },
            html! { (game.colour) },
            pill(game.result, game.result),
            html! { (game.ending) },
            html! { (game.plies) },
        ]
    };
    let page_after = |games: &str| filter.address(&path, games) + "#games";
    let next = found.get(ROWS_A_PAGE).map(|game| page_after(&game.number.to_string()));
    Ok(html! {
        section #games .card {
            header { h2 { "Games" } (filter_form(list, filter)) }
            div #game-list data-live {
                @if found.is_empty() {
                    (placeholder(html! { @if list.counted == 0 { "No game counts yet." } @else { "No game fits." } }))
                } @else {
                    (table(&["Game", "~Playing", "Result", "Ending", ">Plies"], found.iter().take(ROWS_A_PAGE).map(row)))
                }
                nav.pager {
                    @if filter.after > 0 { a.button href=(page_after("")) { "First" } }
                    @if let Some(next) = next { a.button href=(next) { "Next" } }
                    @if !found.is_empty() {
                        a #download .button href=(filter.address(&format!("{path}/games.pgn"), "")) download { "Download PGN" }
                    }
                }
            }
        }
    })
}

struct Download {
    games: Games,
    list: GameList,
    filter: Filter,
}

async fn next_chunk(mut download: Download) -> Result<Option<(String, Download)>, Failure> {
    let mut text = String::new();
    while text.len() < DOWNLOAD_CHUNK_BYTES {
        let Some(game) = download.games.next().await? else { break };
        if !download.filter.admits(&download.list.listed(
            game.number,
            game.played.verdict,
            game.played.moves.len(),
        )) {
            continue;
        }
        write_text(&game.record().map_err(Failure::invalid)?, Format::Pgn, &mut text)
            .map_err(Failure::invalid)?;
    }
    Ok((!text.is_empty()).then_some((text, download)))
}

/// A failure halfway breaks the connection, so that the browser does not take a part for the whole.
pub async fn pgn(
    State(dashboard): Shared,
    Path(id): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Response, Failure> {
    let report = dashboard.report(id).await?;
    let no_games = || Failure::NotFound(format!("job {} has no games to download", report.job.id));
    let list = GameList::of(&report).ok_or_else(no_games)?;
    let games = Games::all(&dashboard.client, &report).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/x-chess-pgn; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.pgn\"", report.job.id)),
    ];
    Ok((
        headers,
        Body::from_stream(futures::stream::try_unfold(Download { games, list, filter }, next_chunk)),
    )
        .into_response())
}
