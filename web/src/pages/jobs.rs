//! Lists of jobs.

use axum::extract::{Query, State};
use herd_jobs::{JobKind, JobState, JobStatus};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Failure,
    dashboard::{Dashboard, Shared},
    layout::{Html, Page, Section},
    numbers::{ago, capitalised, count},
    reports::Rated,
    widgets::{Paging, address, elo, nothing, pill, table},
};

pub fn state(job: &JobStatus) -> Markup {
    let name = if job.wait.is_some() { "waiting" } else { job.state.name() };
    pill(name, name)
}

pub fn progress(job: &JobStatus) -> Markup {
    html! { progress value=(job.games_done()) max=(job.spec.games()) {} }
}

/// A rollout job goes on for as long as its trainer does, so what it asked for means nothing.
pub fn has_goal(job: &JobStatus) -> bool {
    job.spec.kind() != JobKind::Rollout
}

fn row((job, rated): (&JobStatus, Rated)) -> Vec<Markup> {
    // Games that came back after an SPRT had decided do not count.
    let games = match rated {
        Rated::At(_, counted) if job.state == JobState::Done => counted,
        _ => job.games_done(),
    };
    vec![
        html! {
            a.name href={ "/jobs/" (job.id) } { (job.spec.title()) }
            small { (job.spec.kind().name()) " · " (job.spec.game) " · " (job.id) " · " (ago(job.created_ms)) }
        },
        html! {
            (state(job))
            @if job.state == JobState::Running && has_goal(job) { (progress(job)) }
        },
        html! {
            (count(games))
            @if has_goal(job) && job.state != JobState::Done { small { "of " (count(job.spec.games())) } }
        },
        match rated {
            Rated::At(rating, _) => elo((&rating).into()),
            Rated::StillReading => html! { "…" },
            Rated::Unrated => html! { "–" },
        },
    ]
}

pub async fn list(dashboard: &Dashboard, jobs: &[&JobStatus]) -> Markup {
    if jobs.is_empty() {
        return nothing(html! { "No jobs here. " a href="/launch" { "Launch a match" } "." });
    }
    let ratings = dashboard.reports.ratings(jobs).await;
    let rows = jobs.iter().copied().zip(ratings).map(row);
    html! { div.jobs { (table(&["Job", "State", ">Games", ">Elo"], rows)) } }
}

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    state: String,
    page: Option<usize>,
}

pub async fn jobs(State(dashboard): Shared, Query(choice): Query<Choice>) -> Result<Html, Failure> {
    let all = dashboard.jobs().await?;
    let chosen = || all.iter().filter(|job| choice.state.is_empty() || job.state.name() == choice.state);
    let paging = Paging::new(choice.page, chosen().count());
    let shown: Vec<&JobStatus> = paging.of(chosen()).collect();
    let list = list(&dashboard, &shown).await;
    Ok(Page::new("Jobs", Section::Jobs).refreshing(Some(1)).render(html! {
        header.title { h1 { "Jobs" } a.button.primary href="/launch" { "New match" } }
        nav.tabs {
            @for name in std::iter::once("").chain(JobState::ALL.map(JobState::name)) {
                a href=(address("/jobs", &[("state", name)])) aria-current=[(name == choice.state).then_some("true")] {
                    @if name.is_empty() { "All" } @else { (capitalised(name)) }
                }
            }
        }
        section #jobs .card data-live { (list) (paging.links("/jobs", &[("state", &choice.state)])) }
    }))
}
