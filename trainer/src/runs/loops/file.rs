//! A loop's settings, as TOML.

use std::path::Path;

use super::training::LoopTraining;
use crate::{
    Changes,
    runs::{Result, RunError, Within},
    with_suggestion,
};
use herd_arena::{ModelSpec, PlayerSpec};
use herd_client::Cluster;
use herd_rules::{Game, Rules};
use herd_stats::{EloModel, Sprt};
use serde::Deserialize;

const EXAMPLE: &str = include_str!("../../../../examples/loop.toml");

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rate {
    pub anchors: Vec<String>,
    pub games: u64,
    pub max_plies: u32,
    pub seed: u64,
    /// Of the checkpoints as players, such as `lookahead=1`.
    pub settings: String,
    /// The least seconds from one round to the next.
    pub every: Option<u32>,
}

impl Default for Rate {
    fn default() -> Rate {
        let anchors = vec!["random".into(), "alphabeta:depth=1".into()];
        Rate {
            anchors,
            games: 200,
            max_plies: herd_jobs::DEFAULT_MAX_PLIES,
            seed: 0,
            settings: String::new(),
            every: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Gate {
    pub sprt: [f64; 2],
    pub alpha: f64,
    pub beta: f64,
    pub games: u64,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate { sprt: [0.0, 30.0], alpha: 0.05, beta: 0.05, games: 2000 }
    }
}

impl Gate {
    pub fn test(&self) -> Result<Sprt> {
        let [elo0, elo1] = self.sprt;
        Sprt::new(elo0, elo1, self.alpha, self.beta, EloModel::Logistic).within("[gate]")
    }
}

/// 0 keeps all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Keep {
    pub checkpoints: Option<u32>,
    pub rounds: u32,
}

impl Default for Keep {
    fn default() -> Keep {
        Keep { checkpoints: None, rounds: 50 }
    }
}

impl LoopFile {
    pub fn parse(text: &str) -> Result<LoopFile> {
        let file: LoopFile = toml::from_str(text)
            .map_err(|cause| RunError::LoopSettings(with_suggestion(&cause.to_string())))?;
        for (key, games) in [("rate.games", file.rate.games), ("gate.games", file.gate.games)] {
            require(
                games > 0 && games.is_multiple_of(2),
                format!("{key} is {games}, and games are played in pairs"),
            )?;
        }
        file.gate.test()?;
        file.train.as_ref().map_or(Ok(()), LoopTraining::check)?;
        for player in file.rate.anchors.iter().chain(file.feed.iter().map(|feed| &feed.player)) {
            player.parse::<PlayerSpec>().within(format!("the player {player:?}"))?;
        }
        if let Some(Feed { games, window, .. }) = file.feed {
            require(
                (1..=window).contains(&games),
                format!("feed.games is {games}, not from 1 to feed.window"),
            )?;
        }
        let has_trainers_keys = file.recipe.is_some() || file.ppo.is_some() || file.feed.is_some();
        require(
            file.train.is_some() || !has_trainers_keys,
            "[recipe], [ppo] and [feed] need a [train] table",
        )?;
        require(
            file.ppo.is_none() || (file.feed.is_none() && file.recipe.is_none()),
            "[ppo] has its own games and settings: leave out [feed] and [recipe]",
        )?;
        Ok(file)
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
            .find(|name| taken.iter().all(|model| model.name != *name))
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
