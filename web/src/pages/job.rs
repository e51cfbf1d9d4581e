//! One job: its score, its SPRT and its breakdowns.

use axum::{
    extract::{Path, Query, State},
    response::Redirect,
};
use herd_jobs::{JobAction, JobState, Report, Tally, percent};
use maud::{Markup, html};

use super::{
    games::{self, Filter, GameList},
    jobs,
};
use crate::{
    Failure,
    chart::{Chart, Point, Scale, Series},
    dashboard::{Dashboard, Shared},
    layout::{self, Html, Page, Section},
    numbers::{Elo, capitalised, compact, count, duration},
    widgets::{card, facts, message, table, tally_bar, tile},
};

fn heading(report: &Report, actions: Markup) -> Markup {
    let job = &report.job;
    html! {
        header #heading .title data-live {
            div {
                h1 { (report.title()) }
                p { (jobs::state(job)) " " (report.job.spec.kind().name()) " · " (report.job.spec.game) " · " (job.id) }
            }
            div.actions { (actions) }
            @if !job.message().is_empty() { p.notice { (message(&job.message())) } }
        }
    }
}

fn actions(report: &Report) -> Markup {
    let (id, state) = (&report.job.id, report.job.state);
    html! {
        @if games::has_games(report) && report.total().games() > 0 {
            a.button href={ "/jobs/" (id) "/games.pgn" } download { "Download PGN" }
        }
        @if state == JobState::Running {
            form method="post" action={ "/jobs/" (id) "/cancel" } { button #cancel { "Cancel" } }
        } @else if state != JobState::Done {
            form method="post" action={ "/jobs/" (id) "/resume" } { button #resume .primary { "Resume" } }
        }
    }
}

fn tiles(report: &Report) -> Markup {
    let (total, done, seconds) = (report.total(), report.job.games_done(), report.job.seconds);
    let (asked, speed) = (report.job.spec.games(), if seconds > 0.0 { done as f64 / seconds } else { 0.0 });
    let is_on_its_way = report.job.state == JobState::Running && jobs::has_goal(&report.job);
    let games = html! {
        @if jobs::has_goal(&report.job) { "of " (count(asked)) }
        @if is_on_its_way && speed > 0.0 && report.test.is_none() {
            ", " (duration(asked.saturating_sub(done) as f64 / speed)) " left"
        }
        @if is_on_its_way { (jobs::progress(&report.job)) }
    };
    let score = html! {
        (count(total.wins)) " won, " (count(total.draws)) " drawn, " (count(total.losses)) " lost"
        (tally_bar(total))
    };
    html! {
        div.tiles {
            @if let Some(rating) = report.pairs.rating() {
                @let elo = Elo::from(&rating);
                @let interval = elo.interval().unwrap_or_else(|| "a bound".into());
                (tile("Elo", elo.headline(), format!("{interval} at 95%{}", report.rating_caveats())))
            }
            @if report.has_results() { (tile("Score", percent(total.score()), score)) }
            (tile("Games", count(if report.has_results() { total.games() } else { done }), games))
            (tile("Speed", compact(speed, 3), format!("games a second, for {}", duration(seconds))))
        }
    }
}

fn sprt(report: &Report) -> Option<Markup> {
    let (lower, upper) = report.test.as_ref()?.bounds();
    let points = report.sprt_path().into_iter().filter_map(|(games, llr)| Point::at(games as f64, llr));
    let chart = Chart {
        x_name: "games",
        x_scale: Scale::Count,
        series: vec![Series { name: "LLR".into(), points: points.collect() }],
        levels: vec![(lower, format!("H0 at {lower:.2}")), (upper, format!("H1 at {upper:.2}"))],
        ..Chart::default()
    };
    Some(card("SPRT", html! { p.remark { (capitalised(&report.sprt_verdict()?)) } (chart) }))
}

fn breakdown(title: &str, heading: &str, rows: Vec<(String, Tally)>) -> Markup {
    let row = |(label, tally): (String, Tally)| {
        let counts =
            [tally.games(), tally.wins, tally.draws, tally.losses].map(|games| html! { (count(games)) });
        [&[html! { (label) }, tally_bar(tally)][..], &counts, &[html! { (percent(tally.score())) }]].concat()
    };
    let headings = [heading, "", ">Games", "~>Won", "~>Drawn", "~>Lost", ">Score"];
    card(title, table(&headings, rows.into_iter().map(row)))
}

fn pairs(report: &Report) -> Option<Markup> {
    let (rating, counts) = (report.pairs.rating()?, report.pairs.pentanomial());
    let row = |(points, pairs): (&str, u64)| {
        let bar = html! { progress value=(pairs) max=[counts.iter().max()] {} };
        vec![html! { (points) }, bar, html! { (count(pairs)) }]
    };
    let rows = ["0", "½", "1", "1½", "2"].into_iter().zip(counts).map(row);
    let contents = html! {
        (table(&["Points", "", ">Pairs"], rows))
        p.remark { "Each opening is played with both colours. The likelihood of superiority is " (percent(rating.los)) "." }
    };
    Some(card("By pair", contents))
}

fn conditions(report: &Report) -> Markup {
    let (games, distinct) = (report.total().games(), &report.distinct);
    let mut lines = vec![("Seed", report.job.spec.seed.to_string())];
    if report.has_results() && games > 0 {
        let first = if distinct.compared() < games { "the first " } else { "" };
        lines.push((
            "Distinct games",
            format!("{} of {first}{}", count(distinct.count()), count(distinct.compared())),
        ));
        lines.push(("Mean length", format!("{:.0} plies", report.plies() as f64 / games as f64)));
    }
    lines.extend(Report::repetition_notes(std::slice::from_ref(report)));
    card("Conditions", facts(lines.into_iter().chain(report.conditions())))
}

fn results(report: &Report) -> Markup {
    html! {
        div #results .stack data-live {
            (tiles(report))
            (sprt(report).unwrap_or_default())
            @if report.has_results() && report.total().games() > 0 {
                div.columns {
                    (breakdown("By colour", "Playing", report.by_colour()))
                    (breakdown("By length", "Plies", report.by_length()))
                    (breakdown("By ending", "Ending", report.by_ending()))
                    (pairs(report).unwrap_or_default())
                }
            }
        }
    }
}

pub async fn job(
    State(dashboard): Shared,
    Path(id): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Html, Failure> {
    let report = dashboard.report(id).await?;
    let (title, refresh) = (report.title(), (report.job.state == JobState::Running).then_some(1));
    let above = html! { (heading(&report, actions(&report))) (results(&report)) };
    let (list, below) = (GameList::of(&report), conditions(&report));
    // A filter may read all of the job's games, and other pages must not wait for that.
    drop(report);
    let games = match list {
        Some(list) => games::list(&dashboard.client, &list, &filter).await?,
        None => html! {},
    };
    Ok(Page::new(&title, Section::Jobs).refreshing(refresh).render(html! {
        (above)
        (games)
        div #conditions data-live { (below) }
    }))
}

/// The job's page as one file, without the parts that need the cluster.
pub fn standalone_report(report: &Report) -> String {
    let contents = html! { (heading(report, html! {})) (results(report)) (conditions(report)) };
    layout::standalone(&report.title(), contents).0
}

async fn change(dashboard: &Dashboard, id: String, action: JobAction) -> Result<Redirect, Failure> {
    dashboard.client.change_job(&id, action).await?;
    dashboard.forget_jobs().await;
    Ok(Redirect::to(&format!("/jobs/{id}")))
}

pub async fn cancel(State(dashboard): Shared, Path(id): Path<String>) -> Result<Redirect, Failure> {
    change(&dashboard, id, JobAction::Cancel).await
}

pub async fn resume(State(dashboard): Shared, Path(id): Path<String>) -> Result<Redirect, Failure> {
    change(&dashboard, id, JobAction::Resume).await
}
