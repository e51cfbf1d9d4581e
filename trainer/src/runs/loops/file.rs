//! A loop's settings, as TOML.

use std::path::Path;

use super::training::LoopTraining;
use crate::{
    Changes,
    runs::{Result, RunError, Within},
    with_suggestion,
};
use herd_arena::{ModelSpec, PlayerSpec};
use herd_client::{
    Cluster,
    rating::{Gate, Keep, Rate, RatingSettings},
};
use herd_rules::{Game, Rules};
use serde::Deserialize;

const EXAMPLE: &str = include_str!("../../../../examples/loop.toml");
const SELF_PLAY_EXAMPLE: &str = include_str!("../../../../examples/self-play.toml");
/// A run that plays publishes every few seconds, and rating without a break would take the workers from its rollouts.
const PLAYING_INTERVAL_SECONDS: u32 = 60;
/// In less time the first games may not have come, so a shorter demo waits for one step instead.
const LEAST_SELF_PLAY_MINUTES: f64 = 0.25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopFile {
    pub name: String,
    pub game: Option<Game>,
    /// Of every game that the loop plays.
    #[serde(default)]
    pub rules: Rules,
    /// Without it, the loop only rates what another command publishes.
    pub train: Option<LoopTraining>,
    pub recipe: Option<Changes>,
    /// With it, the trainer is that of `herd ppo`.
    pub ppo: Option<Changes>,
    /// With it, the trainer is that of `herd alphazero`.
    pub alphazero: Option<Changes>,
    pub feed: Option<Feed>,
    #[serde(default)]
    pub rate: Rate,
    #[serde(default)]
    pub gate: Gate,
    #[serde(default)]
    pub keep: Keep,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    pub player: String,
    /// For each checkpoint.
    pub games: u64,
    pub window: u64,
}

impl LoopFile {
    pub fn parse(text: &str) -> Result<LoopFile> {
        let file: LoopFile = toml::from_str(text)
            .map_err(|cause| RunError::LoopSettings(with_suggestion(&cause.to_string())))?;
        file.rating().to_loop().map_err(|cause| RunError::LoopSettings(cause.to_string()))?;
        file.train.as_ref().map_or(Ok(()), LoopTraining::check)?;
        if let Some(Feed { ref player, games, window }) = file.feed {
            player.parse::<PlayerSpec>().within(format!("the player {player:?}"))?;
            require(
                (1..=window).contains(&games),
                format!("feed.games is {games}, not from 1 to feed.window"),
            )?;
        }
        let has_trainers_keys = file.recipe.is_some() || file.learns_by_playing() || file.feed.is_some();
        require(
            file.train.is_some() || !has_trainers_keys,
            "[recipe], [ppo], [alphazero] and [feed] need a [train] table",
        )?;
        require(
            !file.learns_by_playing() || (file.feed.is_none() && file.recipe.is_none()),
            "[ppo] and [alphazero] have their own games and settings: leave out [feed] and [recipe]",
        )?;
        require(file.ppo.is_none() || file.alphazero.is_none(), "give [ppo] or [alphazero], not both")?;
        Ok(file)
    }

    pub(super) fn rating(&self) -> RatingSettings {
        let every = self.rate.every.or(self.learns_by_playing().then_some(PLAYING_INTERVAL_SECONDS));
        // A loop's own trainer prunes as it publishes. Another run's checkpoints go only if the file says so.
        let checkpoints = self.keep.checkpoints.filter(|_| self.train.is_none());
        RatingSettings {
            name: self.name.clone(),
            rules: self.rules,
            rate: Rate { every, ..self.rate.clone() },
            gate: self.gate.clone(),
            keep: Keep { checkpoints, ..self.keep },
        }
    }

    pub(super) fn learns_by_playing(&self) -> bool {
        self.ppo.is_some() || self.alphazero.is_some()
    }

    /// The example loop, under a name that no model has.
    /// With no `data`, the cluster plays `games` for each checkpoint.
    pub async fn demo(
        cluster: &Cluster,
        data: Vec<String>,
        minutes: Option<f64>,
        games: Option<u64>,
    ) -> Result<LoopFile> {
        let mut file = LoopFile::parse(EXAMPLE)?;
        let taken = cluster.client.models().await?;
        let mut names = (1..).map(|number| format!("demo-{number}"));
        file.name = names
            .find(|name| {
                taken.iter().all(|model| model.name != *name && !model.name.starts_with(&format!("{name}-")))
            })
            .expect("there are more numbers than models");
        let train = file.train.get_or_insert_default();
        train.minutes = minutes.or(train.minutes);
        if !data.is_empty() {
            train.data = data.into_iter().map(Into::into).collect();
            file.feed = None;
        }
        if let Some((feed, games)) = file.feed.as_mut().zip(games) {
            (feed.games, feed.window) = (games, feed.window.max(games));
        }
        Ok(file)
    }

    /// The example of self-play, on from this loop of the demo, and as much longer or shorter as this one was made.
    pub fn demo_of_self_play(&self) -> Result<LoopFile> {
        let example = LoopFile::parse(EXAMPLE)?;
        let mut file = LoopFile::parse(&SELF_PLAY_EXAMPLE.replace(&example.name, &self.name))?;
        let minutes = |file: &LoopFile| file.train.as_ref()?.minutes;
        let scale = minutes(self).zip(minutes(&example)).map_or(1.0, |(given, usual)| given / usual);
        let train = file.train.get_or_insert_default();
        train.minutes =
            train.minutes.map(|usual| usual * scale).filter(|&time| time >= LEAST_SELF_PLAY_MINUTES);
        train.steps = train.minutes.is_none().then_some(1);
        Ok(file)
    }
}

/// Refuses a loop's settings with `complaint`, unless they meet the condition.
pub fn require(condition: bool, complaint: impl Into<String>) -> Result<()> {
    if condition { Ok(()) } else { Err(RunError::LoopSettings(complaint.into())) }
}

/// As [`from_folder`], for a player that may be a model.
pub fn player_from_folder(folder: &Path, player: &str) -> Result<PlayerSpec> {
    let mut spec = player.parse()?;
    if let PlayerSpec::Model(ModelSpec { model, .. }) = &mut spec {
        *model = from_folder(folder, std::mem::take(model));
    }
    Ok(spec)
}

/// A MODEL that is a relative path starts from the file's folder.
pub fn from_folder(folder: &Path, model: String) -> String {
    let is_path = herd_client::models::is_path(&model) && !model.starts_with("hf:");
    if is_path { folder.join(model).to_string_lossy().into_owned() } else { model }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_demo_s_self_play_ends_on_time_whatever_the_processor() {
        let mut demo = LoopFile::parse(EXAMPLE).unwrap();
        for (minutes, budget) in [(1.0, (Some(2.0), None)), (3.0, (Some(6.0), None)), (0.01, (None, Some(1)))]
        {
            demo.train.as_mut().unwrap().minutes = Some(minutes);
            let train = demo.demo_of_self_play().unwrap().train.unwrap();
            assert_eq!((train.minutes, train.steps), budget);
        }
    }
}
