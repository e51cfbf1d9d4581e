//! The rungs of a ladder.

use herd_arena::PlayerSpec;
use herd_jobs::Ladder;
use serde::Deserialize;

use super::check_rating;
use crate::{Error, Result};

const LIMITS: [&str; 4] = ["nodes", "depth", "movetime", "tc"];

/// Each field is the flag of `herd ladder` with that name.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LadderSettings {
    /// Its name, and any settings but the one that the ladder steps over.
    pub engine: String,
    pub nodes: Vec<u64>,
    /// `KEY=VALUE,VALUE...`, in place of `nodes`.
    pub steps: Option<String>,
    /// One for each rung.
    pub ratings: Vec<f64>,
}

impl Default for LadderSettings {
    fn default() -> LadderSettings {
        LadderSettings { engine: String::new(), nodes: vec![16, 256, 4096], steps: None, ratings: Vec::new() }
    }
}

impl LadderSettings {
    /// The engine's setting as a player's spec has it, and its values.
    fn steps(&self) -> Result<(String, Vec<String>)> {
        let Some(steps) = &self.steps else {
            return Ok(("nodes".into(), self.nodes.iter().map(u64::to_string).collect()));
        };
        let (key, values) = (steps.split_once('=')).ok_or_else(|| {
            Error::Invalid("write --steps as KEY=VALUE,VALUE, such as movetime=10,100".into())
        })?;
        let key = key.trim();
        let is_option_alone = !LIMITS.contains(&key) && !key.starts_with("option.");
        let values = values.split(',').map(str::trim).filter(|value| !value.is_empty());
        Ok((
            if is_option_alone { format!("option.{key}") } else { key.into() },
            values.map(Into::into).collect(),
        ))
    }

    /// The ladder, and the engine on each rung. Numbers are put in order.
    pub(crate) fn rungs(&self) -> Result<(Ladder, Vec<PlayerSpec>)> {
        let engine = self.engine.strip_prefix("engine:").unwrap_or(&self.engine);
        let (setting, values) = self.steps()?;
        if engine.is_empty() || values.is_empty() {
            return Err(Error::Invalid("a ladder needs --engine, and a rung in --nodes or --steps".into()));
        }
        if ![0, values.len()].contains(&self.ratings.len()) {
            return Err(Error::Invalid(format!(
                "--ratings needs one for each rung, which makes {}",
                values.len()
            )));
        }
        let is_rated_by_engine = setting.eq_ignore_ascii_case("option.UCI_Elo");
        let mut rungs = Vec::new();
        for (place, value) in values.iter().enumerate() {
            let text = format!("engine:{engine},{setting}={value}");
            let player: PlayerSpec =
                text.parse().map_err(|cause| Error::Invalid(format!("--engine {text}: {cause}")))?;
            let rating =
                self.ratings.get(place).copied().or(value.parse().ok().filter(|_| is_rated_by_engine));
            rungs.push((value.parse::<i64>().ok(), player, rating.map(check_rating).transpose()?));
        }
        rungs.sort_by_key(|&(number, ..)| number);
        rungs.dedup_by(|later, earlier| later.1 == earlier.1);
        let ratings = rungs.iter().map(|&(.., rating)| rating).collect::<Option<_>>().unwrap_or_default();
        let players = rungs.into_iter().map(|(_, player, _)| player).collect();
        Ok((Ladder { engine: engine.to_owned(), setting, ratings }, players))
    }
}
