//! Stepping through one game of a job.

use axum::extract::{Path, State};
use herd_jobs::{Model, ModelInfo, StoredGame};
use herd_proto::Games;
use herd_rules::Side;
use maud::html;
use serde_json::{Value, json};

use super::models::tagged_for;
use crate::{
    Failure,
    dashboard::Shared,
    layout::{Html, Page, Section},
    numbers::count,
    widgets::{card, facts},
};

/// The models that can analyse a game: first the checkpoints that played it, if the registry still has them.
fn analysts(game: &StoredGame, models: &[Model]) -> Value {
    let registered = |side: Side| {
        let hash = game.player(side).1?;
        let mut checkpoints = models.iter().flat_map(|model| &model.checkpoints);
        checkpoints.find(|checkpoint| checkpoint.hash == hash).map(ModelInfo::label)
    };
    let mut played = Vec::from_iter(Side::BOTH.into_iter().filter_map(registered));
    played.dedup();
    let played = played.into_iter().map(|name| json!({ "name": name, "played": true }));
    played.chain(tagged_for(models, game.job.spec.game).map(|name| json!({ "name": name }))).collect()
}

pub async fn replay(
    State(dashboard): Shared,
    Path((id, number)): Path<(String, u64)>,
) -> Result<Html, Failure> {
    let (job, models) = tokio::try_join!(dashboard.client.job(&id), dashboard.client.models())?;
    let missing = || Failure::NotFound(format!("job {id} has no game {number}"));
    let index = number.checked_sub(1).ok_or_else(missing)?;
    let stored = Games::one(&dashboard.client, &job, index).await?.ok_or_else(missing)?;
    let record = stored.record().map_err(Failure::invalid)?;
    // Beyond the games that count there are gaps.
    let listed = 1..=dashboard.reports.games_counted(&job).await?;
    let data = json!({
        "view": herd_play::describe_game(&record).map_err(Failure::invalid)?,
        "players": Side::BOTH.map(|side| stored.player(side).0),
        "analysts": analysts(&stored, &models),
    });
    let title = format!("Game {}", count(number));
    Ok(Page::new(&title, Section::Jobs).with_board("replay.js", data).render(html! {
        header.title {
            div { h1 { (title) } p { "of " a href={ "/jobs/" (id) } { (job.spec.title()) } } }
            div.actions {
                @for (neighbour, label) in [(number - 1, "Previous game"), (number + 1, "Next game")] {
                    @if listed.contains(&neighbour) { a.button href=(neighbour) { (label) } }
                }
            }
        }
        (card("Tags", facts(record.tags.iter().map(|(name, value)| (name.as_str(), value.clone())))))
    }))
}
