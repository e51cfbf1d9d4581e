//! One model's run: its curves, its strength and its checkpoints.

use std::collections::{BTreeMap, HashMap};

use axum::extract::{Path, Query, State};
use herd_jobs::{Model, ModelInfo, Provenance, Round, RoundVerdict, Run, percent};
use herd_proto::Client;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    download::offers_site,
    models::{loss, outline, play_address, tagged},
    strength::Strength,
};
use crate::{
    Failure,
    chart::{Chart, Point, Scale, Series},
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::{capitalised, count, duration},
    widgets::{Paging, address, card, elo, facts, message, pill, placeholder, table, tile},
};

/// The curves that share a chart, or come first. Any other gets a chart of its own.
const LEADING_CHARTS: [(&str, &[&str]); 2] =
    [("Loss", &["loss", "validation_loss"]), ("Validation accuracy", &["validation_accuracy"])];

fn curves(run: &Run) -> Vec<(String, Chart)> {
    let mut points = BTreeMap::<&str, Vec<Point>>::new();
    for sample in &run.samples {
        for (name, &value) in &sample.values {
            points.entry(name).or_default().extend(Point::at(sample.step as f64, value));
        }
    }
    let series = |(name, points): (&str, Vec<Point>)| Series { name: name.replace('_', " "), points };
    let chart = |title: String, series: Vec<Series>| {
        let y_scale = if title.ends_with("accuracy") { Scale::Percent } else { Scale::Linear };
        (title, Chart { x_name: "step", x_scale: Scale::Count, y_scale, series, ..Chart::default() })
    };
    let mut charts = Vec::new();
    for (title, names) in LEADING_CHARTS {
        let found = names.iter().filter_map(|name| points.remove_entry(name));
        charts.push(chart(title.into(), found.map(series).collect()));
    }
    charts.extend(points.into_iter().map(series).map(|other| chart(capitalised(&other.name), vec![other])));
    charts.retain(|(_, chart)| !chart.is_empty());
    charts
}

fn tiles(run: &Run, model: &Model) -> Markup {
    let newest = |name: &str| run.samples.iter().rev().find_map(|sample| sample.values.get(name).copied());
    let latest = model.checkpoints.last();
    let sample = run.samples.last();
    let step = sample.map(|sample| sample.step).max(latest.map(|latest| latest.step)).unwrap_or(0);
    let time = sample.map(|sample| format!("in {}", duration(sample.seconds))).unwrap_or_default();
    let validation_loss = newest("validation_loss").or(latest.and_then(|latest| latest.validation_loss));
    let accuracy = newest("validation_accuracy").map(|share| format!("accuracy {}", percent(share)));
    let promotions = run.rounds.iter().filter(|round| round.verdict == RoundVerdict::Promoted).count();
    let rounds =
        html! { @if !run.rounds.is_empty() { (promotions) " promoted of " (run.rounds.len()) " rated" } };
    html! {
        div.tiles {
            (tile("Steps", count(step), time))
            (tile("Validation loss", loss(validation_loss), accuracy.unwrap_or_default()))
            (tile("Best step", model.tags.get("best").map_or("–".into(), |&step| count(step)), rounds))
            (tile("Checkpoints", count(model.checkpoints.len() as u64), "in the store"))
        }
    }
}

fn verdict(round: &Round) -> Markup {
    match round.verdict {
        RoundVerdict::Pending => pill("running", "being rated"),
        RoundVerdict::First => pill("won", "first"),
        RoundVerdict::Promoted => pill("won", "promoted"),
        RoundVerdict::Refused => pill("lost", "refused"),
        RoundVerdict::Undecided => pill("drawn", "undecided"),
    }
}

/// `best` moves, so the figure says which checkpoint that was at the time.
fn gate_elo(round: &Round) -> Option<Markup> {
    let best = round.best.as_ref()?;
    Some(html! { (elo(round.gate.as_ref()?.into())) small { "against step " (count(best.step)) } })
}

fn checkpoints(run: &Run, model: &Model, page: Option<usize>) -> Markup {
    let rounds: HashMap<u64, &Round> = run.rounds.iter().map(|round| (round.candidate.step, round)).collect();
    let row = |checkpoint: &ModelInfo| {
        let round = rounds.get(&checkpoint.step);
        let tags = model.tags_of(checkpoint.step);
        let mut cells = vec![
            html! { a.name href={ "?step=" (checkpoint.step) "#provenance" } { (count(checkpoint.step)) } @for tag in tags { " " (pill("tag", tag)) } },
            html! { code { (checkpoint.short_hash()) } },
            html! { (loss(checkpoint.validation_loss)) },
            html! { a.button href=(play_address(checkpoint.game_name(), &checkpoint.label())) { "Play" } },
        ];
        if !rounds.is_empty() {
            let gate = round.and_then(|round| gate_elo(round));
            cells.splice(
                3..3,
                [gate.unwrap_or_default(), round.map(|round| verdict(round)).unwrap_or_default()],
            );
        }
        cells
    };
    let headings: &[&str] = if rounds.is_empty() {
        &["Step", "~Hash", ">Validation loss", ">"]
    } else {
        &["Step", "~Hash", "~>Validation loss", ">Elo against best", "Gate", ">"]
    };
    let paging = Paging::new(page, model.checkpoints.len());
    html! {
        (table(headings, paging.of(model.checkpoints.iter().rev()).map(row)))
        (paging.links(&format!("/models/{}", model.name), &[]))
    }
}

/// What made the checkpoint at `step`, or else the latest.
async fn provenance(client: &Client, model: &Model, step: Option<u64>) -> Markup {
    let asked = model.checkpoints.iter().find(|info| Some(info.step) == step);
    let Some(info) = asked.or(model.checkpoints.last()) else { return html! {} };
    let contents = match client.config(info).await {
        // The rest of the page does not need the store.
        Err(cause) => placeholder(message(&cause.to_string())),
        Ok(config) => {
            let all = Provenance { info: info.clone(), model: model.clone(), config }.facts();
            let lines = |prefix: &str| {
                let within = all
                    .iter()
                    .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, Provenance::text(value))));
                Vec::from_iter(within)
            };
            let mut main = lines("");
            main.retain(|(key, _)| {
                *key != "model" && !key.starts_with("shape.") && !key.starts_with("recipe.")
            });
            html! {
                (facts(main))
                div.columns {
                    @for (title, lines) in [("Recipe", lines("recipe.")), ("Shape", lines("shape."))] {
                        @if !lines.is_empty() { div { h3 { (title) } (facts(lines)) } }
                    }
                }
            }
        }
    };
    html! { section #provenance .card data-live { h2 { "What made " (info.label()) } (contents) } }
}

fn heading(run: &Run, model: &Model) -> Markup {
    html! {
        header #heading .title data-live {
            div {
                h1 { (model.name) }
                p {
                    @if run.training { (pill("running", "training")) " " }
                    @if let Some(latest) = model.checkpoints.last() {
                        (outline(latest))
                    }
                }
            }
            @if let Some((latest, strongest)) = model.checkpoints.last().zip(tagged(model).next()) {
                div.actions {
                    a.button href=(address("/launch", &[("a", &format!("model:{strongest}"))])) { "New match" }
                    @if offers_site(latest) {
                        a #site .button href={ "/models/" (strongest) "/site.zip" } { "Download as a website" }
                    }
                    a.button.primary href=(play_address(latest.game_name(), &strongest)) { "Play" }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct RunQuery {
    page: Option<usize>,
    /// Of the checkpoint whose provenance is shown.
    step: Option<u64>,
}

pub async fn run(
    State(dashboard): Shared,
    Path(name): Path<String>,
    Query(query): Query<RunQuery>,
) -> Result<Html, Failure> {
    let (mut run, jobs) = tokio::try_join!(dashboard.client.run(&name), dashboard.jobs())?;
    if run.more_rounds {
        dashboard.client.update_run(&name, &mut run).await?;
    }
    let model = std::mem::take(&mut run.model);
    let strength = Strength::of(&dashboard, &model.name, &run, &jobs).await;
    let provenance = provenance(&dashboard.client, &model, query.step).await;
    let is_live = run.training || strength.is_changing || run.has_active_loop();
    // A run that is at rest may be resumed or rated from elsewhere.
    let refresh = if is_live { 2 } else { 10 };
    Ok(Page::new(&model.name, Section::Models).refreshing(Some(refresh)).render(html! {
        (heading(&run, &model))
        div #run .stack data-live {
            (tiles(&run, &model))
            div.columns {
                (strength.checkpoint_card())
                (strength.ladder_card(&model.name))
                @for (title, chart) in curves(&run) { (card(&title, html! { (chart) })) }
            }
        }
        section #checkpoints .card data-live { h2 { "Checkpoints" } (checkpoints(&run, &model, query.page)) }
        (provenance)
    }))
}
