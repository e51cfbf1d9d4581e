//! Lists of jobs.

use axum::extract::{Query, State};
use herd_jobs::{JobKind, JobState, JobStatus};
use maud::{Markup, html};
use serde::Deserialize;

use super::sprt::short_verdict;
use crate::{
    Failure,
    dashboard::{Dashboard, Shared},
    layout::{Html, Page, Section},
    numbers::{ago, capitalised, count},
    reports::Summary,
    widgets::{Paging, address, elo, pill, placeholder, table},
};

pub fn state(job: &JobStatus) -> Markup {
    let name = if job.wait.is_some() { "waiting" } else { job.state.name() };
    pill(name, name)
}

pub fn progress(job: &JobStatus, games: u64) -> Markup {
    html! { progress value=(games) max=(job.spec.games()) {} }
}

/// A rollout job goes on for as long as its trainer does, so what it asked for means nothing.
pub fn has_goal(job: &JobStatus) -> bool {
    job.spec.kind() != JobKind::Rollout
}

fn row((job, summary): (&JobStatus, Option<Summary>)) -> Vec<Markup> {
    let games = summary.as_ref().map(|summary| summary.games);
    vec![
        html! {
            a.name href={ "/jobs/" (job.id) } { (job.spec.title()) }
            small { (job.spec.kind().name()) " · " (job.spec.game) " · " (job.id) " · " (ago(job.created_ms)) }
            @if let Some((sprt, summary)) = job.spec.sprt().zip(summary.as_ref()) {
                small.verdict { (short_verdict(&sprt, summary.decision)) }
            }
        },
        html! {
            (state(job))
            @if job.state == JobState::Running && has_goal(job) { (progress(job, games.unwrap_or(0))) }
        },
        html! {
            (games.map_or("…".into(), count))
            @if has_goal(job) && job.state != JobState::Done { small { "of " (count(job.spec.games())) } }
        },
        match summary.map(|summary| summary.rating) {
            Some(Some(rating)) => elo((&rating).into()),
            Some(None) => html! { "–" },
            None => html! { "…" },
        },
    ]
}

pub async fn list(dashboard: &Dashboard, jobs: &[&JobStatus]) -> Markup {
    if jobs.is_empty() {
        return placeholder(html! { "No jobs here. " a href="/launch" { "Launch a match" } "." });
    }
    let summaries = dashboard.reports.summaries(jobs).await;
    let rows = jobs.iter().copied().zip(summaries).map(row);
    html! { div.jobs { (table(&["Job", "State", ">Games", ">Elo"], rows)) } }
}

#[derive(Deserialize)]
pub struct JobsQuery {
    #[serde(default)]
    state: String,
    page: Option<usize>,
}

pub async fn jobs(State(dashboard): Shared, Query(query): Query<JobsQuery>) -> Result<Html, Failure> {
    let all = dashboard.jobs().await?;
    let chosen = || all.iter().filter(|job| query.state.is_empty() || job.state.name() == query.state);
    let paging = Paging::new(query.page, chosen().count());
    let shown: Vec<&JobStatus> = paging.of(chosen()).collect();
    let list = list(&dashboard, &shown).await;
    Ok(Page::new("Jobs", Section::Jobs).refreshing(Some(1)).render(html! {
        header.title { h1 { "Jobs" } a.button.primary href="/launch" { "New match" } }
        nav.tabs {
            @for name in std::iter::once("").chain(JobState::ALL.map(JobState::name)) {
                a href=(address("/jobs", &[("state", name)])) aria-current=[(name == query.state).then_some("true")] {
                    @if name.is_empty() { "All" } @else { (capitalised(name)) }
                }
            }
        }
        section #jobs .card data-live { (list) (paging.links("/jobs", &[("state", &query.state)])) }
    }))
}
