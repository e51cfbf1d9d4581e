//! The first page: who is working, and on what.

use axum::extract::State;
use herd_jobs::{JobState, JobStatus, Worker};
use maud::{Markup, html};

use super::jobs;
use crate::{
    Failure,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::{compact, count},
    widgets::{placeholder, table, tile},
};

const JOBS_SHOWN: usize = 10;
const WORKERS_SHOWN: usize = 200;

/// A worker's rate decays towards zero and never gets there, so it is rounded first.
fn games_a_second(rate: f64) -> String {
    compact((100.0 * rate).round() / 100.0, 3)
}

fn worker_row(worker: &Worker) -> Vec<Markup> {
    let engines: Vec<&str> = worker.engines.iter().map(|offer| offer.name.as_str()).collect();
    let or_dash = |text: String| html! { @if text.is_empty() { "–" } @else { span.names { (text) } } };
    vec![
        html! {
            span.name { (worker.id) }
            small { (worker.device) ", " (worker.threads) @if worker.threads == 1 { " thread" } @else { " threads" } }
            @for (name, cause) in &worker.broken_engines { small.warning { "Does not offer " (name) ": " (cause) } }
        },
        or_dash(worker.models.join(", ")),
        or_dash(engines.join(", ")),
        html! { (games_a_second(worker.games_per_second)) },
    ]
}

fn workers_card(workers: &[Worker]) -> Markup {
    html! {
        section #workers .card data-live {
            h2 { "Workers" }
            @if workers.is_empty() {
                (placeholder(html! { "No worker is connected. Start one with " code { "herd worker --cluster URL" } "." }))
            } @else {
                (table(&["Worker", "Models", "~Engines", ">Games/s"], workers.iter().take(WORKERS_SHOWN).map(worker_row)))
            }
            @if workers.len() > WORKERS_SHOWN {
                p.remark { code { "herd workers" } " lists the other " (workers.len() - WORKERS_SHOWN) "." }
            }
        }
    }
}

pub async fn cluster(State(dashboard): Shared) -> Result<Html, Failure> {
    let (all, workers) = tokio::try_join!(dashboard.jobs(), dashboard.client.workers())?;
    let (running, stopped): (Vec<&JobStatus>, Vec<&JobStatus>) =
        all.iter().partition(|job| job.state == JobState::Running);
    let shown: Vec<&JobStatus> = running.iter().chain(&stopped).take(JOBS_SHOWN).copied().collect();
    let list = jobs::list(&dashboard, &shown).await;
    let threads: u64 = workers.iter().map(|worker| u64::from(worker.threads)).sum();
    let speed: f64 = workers.iter().map(|worker| worker.games_per_second).sum();
    let games: u64 = all.iter().map(JobStatus::games_done).sum();
    let plies: u64 = all.iter().map(|job| job.plies_done).sum();
    Ok(Page::new("Cluster", Section::Cluster).refreshing(Some(1)).render(html! {
        header.title { h1 { "Cluster" } a.button.primary href="/launch" { "New match" } }
        div #totals .tiles data-live {
            (tile("Workers", workers.len(), format!("{} {}", count(threads), if threads == 1 { "thread" } else { "threads" })))
            (tile("Speed", games_a_second(speed), "games a second"))
            (tile("Running jobs", running.len(), format!("of {}", count(all.len() as u64))))
            (tile("Games stored", count(games), format!("{} plies", compact(plies as f64, 3))))
        }
        section #jobs .card data-live {
            header { h2 { "Jobs" } @if all.len() > shown.len() { a href="/jobs" { "All jobs" } } }
            (list)
        }
        (workers_card(&workers))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_worker_plays_no_games_a_second() {
        assert_eq!([1.82e-8, 0.034, 1234.0].map(games_a_second), ["0", "0.03", "1.23k"]);
    }
}
