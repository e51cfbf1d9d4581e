//! One job: its score, its SPRT and its breakdowns.

use axum::extract::{Path, Query, State};
use herd_jobs::{JobState, Report, Tally, WorkerResults, percent};
use maud::{Markup, html};

use super::{
    games::{self, Filter, GameList},
    jobs,
    sprt::sprt_card,
    stopping,
};
use crate::{
    Failure,
    dashboard::Shared,
    layout::{self, Html, Page, Section},
    numbers::{Elo, compact, count, duration},
    reports::Summary,
    widgets::{card, facts, message, pill, table, tally_bar, tile},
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

fn tiles(report: &Report) -> Markup {
    let Summary { games: counted, rating, .. } = Summary::of(report);
    let total = report.total();
    let done = report.job.games_done();
    let seconds = report.job.seconds;
    let asked = report.job.spec.games();
    let speed = if seconds > 0.0 { done as f64 / seconds } else { 0.0 };
    let is_on_its_way = report.job.state == JobState::Running && jobs::has_goal(&report.job);
    let games = html! {
        @if jobs::has_goal(&report.job) { "of " (count(asked)) }
        @if is_on_its_way && speed > 0.0 && report.test.is_none() {
            ", " (duration(asked.saturating_sub(done) as f64 / speed)) " left"
        }
        @if is_on_its_way { (jobs::progress(&report.job, counted)) }
    };
    let score = html! {
        (count(total.wins)) " won, " (count(total.draws)) " drawn, " (count(total.losses)) " lost"
        (tally_bar(total))
    };
    html! {
        div.tiles {
            @if let Some(rating) = rating {
                @let elo = Elo::from(&rating);
                @let interval = elo.interval().unwrap_or_else(|| "a bound".into());
                (tile("Elo", elo.headline(), format!("{interval} at 95%{}", report.rating_caveats())))
            }
            @if report.has_results() { (tile("Score", percent(total.score()), score)) }
            (tile("Games", count(counted), games))
            (tile("Speed", compact(speed, 3), format!("games a second, for {}", duration(seconds))))
        }
        @if done > counted && !report.is_decided() {
            p.remark {
                (count(done - counted)) " more games have finished, and count once every earlier game has. "
                "Counting them now would favour short games."
            }
        }
    }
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
    let rating = report.pairs.rating()?;
    let counts = report.pairs.pentanomial();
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

fn workers(report: &Report) -> Option<Markup> {
    let (rows, remark) = report.listed_workers()?;
    let cells = |row: WorkerResults| {
        let name = html! { (row.worker) @if row.test.is_outlier { " " (pill("failed", "outlier")) } };
        let numbers = [count(row.tally.games()), percent(row.tally.score()), row.p_text()];
        [&[name, tally_bar(row.tally)][..], &numbers.map(|number| html! { (number) })].concat()
    };
    let contents = html! {
        (table(&["Worker", "~", ">Games", ">Score", "~>p"], rows.into_iter().map(cells)))
        @if let Some(remark) = remark { p.remark { (message(&remark)) } }
    };
    Some(card("By worker", contents))
}

fn conditions(report: &Report) -> Markup {
    let games = report.total().games();
    let distinct = &report.distinct;
    let mut lines = vec![("Seed", report.job.spec.seed.to_string())];
    if report.has_results() && games > 0 {
        let first = if distinct.compared() < games { "the first " } else { "" };
        let about = if distinct.is_exact() { "" } else { "about " };
        lines.push((
            "Distinct games",
            format!("{about}{} of {first}{}", count(distinct.count()), count(distinct.compared())),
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
            @if let Some(warning) = report.outlier_warning() { p.notice { (message(&warning)) } }
            (sprt_card(report).unwrap_or_default())
            @if report.has_results() && report.total().games() > 0 {
                div.columns {
                    (breakdown("By colour", "Playing", report.by_colour()))
                    (breakdown("By length", "Plies", report.by_length()))
                    (breakdown("By ending", "Ending", report.by_ending()))
                    (pairs(report).unwrap_or_default())
                }
                (workers(report).unwrap_or_default())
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
    let title = report.title();
    // A job that has stopped may be resumed from elsewhere.
    let refresh = match report.job.state {
        JobState::Running => Some(1),
        JobState::Done => None,
        _ => Some(2),
    };
    let above = html! { (heading(&report, stopping::buttons(&report.job))) (results(&report)) };
    let list = GameList::of(&report);
    let below = conditions(&report);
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
