use herd_rules::Rules;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::{Changes, Recipe, TrainError, recipe::check_ranges, settings};

/// What a run of self-play has besides its [`Recipe`]. `docs/self-play.md` says more of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The simulations of a full search, whose policy is learnt, and of a cheap one, which only gives a value.
    pub sims: u32,
    pub cheap_sims: u32,
    pub full_share: f32,
    /// The scale of the Gumbel noise in a full search.
    pub temperature: f32,
    /// A side resigns when its search's value stays below minus this.
    pub resign_value: f32,
    /// The share of the games in which nobody resigns, so that endings are learnt.
    pub played_out_share: f32,
    pub max_plies: u32,
    pub rules: Rules,
    /// How many games may be in play or waiting for the trainer.
    pub games_ahead: u32,
    /// The steps between the checkpoints that workers play with.
    pub publish_every: u64,
    /// The steps between the matches for `best`, and their games.
    pub gate_every: u64,
    pub gate_games: u64,

    pub window_games: usize,
    /// How many times each game is learnt from.
    pub reuse: u32,
    /// The share of each batch that is recorded games, if the run has any.
    pub data_share: f64,
    /// The parent's share of each policy target's logits. A short search mostly sees material, so with a small
    /// share the policy trades what the parent knew for greed, and is then a worse guide to any search.
    pub parent_share: f32,
    /// The steps after which the newest checkpoint becomes the parent, so that a long run's policy keeps moving.
    pub parent_every: u64,
    /// In a value target, the weight of what came later, beside the search's value. At 1 it is the result.
    pub lambda: f32,
    /// For each ply. Below 1, a quick win is worth more than a slow one.
    pub discount: f32,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            sims: 24,
            cheap_sims: 6,
            full_share: 0.2,
            temperature: 1.0,
            resign_value: 0.9,
            played_out_share: 0.25,
            max_plies: 200,
            rules: Rules::default(),
            games_ahead: 256,
            publish_every: 32,
            gate_every: 2000,
            gate_games: 200,
            window_games: 8000,
            reuse: 4,
            data_share: 0.25,
            parent_share: 0.3,
            parent_every: 8000,
            lambda: 0.9,
            discount: 0.998,
        }
    }
}

impl Settings {
    pub fn usual(has_parent: bool) -> Settings {
        let usual = Settings::default();
        if has_parent { Settings { parent_share: 0.8, ..usual } } else { usual }
    }

    /// How a new run's recipe differs from that of supervised training.
    pub fn usual_changes(has_parent: bool) -> Changes {
        let mut changes = toml::toml! {
            batch_games = 32
            learning_rate = 1e-3
            weight_decay = 0.05
            value_weight = 4.0
            dropout = 0.0
            validation = 0.0
        };
        if !has_parent {
            changes.extend(toml::toml! {
                preset = "tactical-tiny"
                learning_rate = 2e-3
            });
        }
        Changes(changes)
    }

    /// Applies those of the changes that are its own, and returns the rest, which are the recipe's.
    pub fn changed(&self, changes: &Changes) -> Result<(Settings, Changes), TrainError> {
        let mut own = Table::try_from(self).expect("settings serialise");
        changes.refuse_unknown_keys(own.keys().cloned().chain(Recipe::keys()))?;
        let (given, rest): (Table, Table) =
            changes.0.clone().into_iter().partition(|(key, _)| own.contains_key(key));
        own.extend(given);
        let settings: Settings = own.try_into().map_err(settings::invalid)?;
        settings.check().map(|()| (settings, Changes(rest)))
    }

    fn check(&self) -> Result<(), TrainError> {
        check_ranges(&[
            ("sims", self.sims.into(), 2.0..=1e5),
            ("cheap_sims", self.cheap_sims.into(), 0.0..=1e5),
            ("full_share", self.full_share.into(), 0.0078125..=1.0),
            ("temperature", self.temperature.into(), 0.0..=10.0),
            ("resign_value", self.resign_value.into(), 0.0..=1.0),
            ("played_out_share", self.played_out_share.into(), 0.0..=1.0),
            ("max_plies", self.max_plies.into(), 12.0..=10_000.0),
            ("games_ahead", self.games_ahead.into(), 1.0..=1e6),
            ("publish_every", self.publish_every as f64, 1.0..=1e6),
            ("gate_every", self.gate_every as f64, 1.0..=1e9),
            ("gate_games", self.gate_games as f64, 2.0..=1e6),
            ("window_games", self.window_games as f64, 1.0..=1e7),
            ("reuse", self.reuse.into(), 1.0..=1000.0),
            ("data_share", self.data_share, 0.0..=0.9),
            ("parent_share", self.parent_share.into(), 0.0..=1.0),
            ("parent_every", self.parent_every as f64, 1.0..=1e12),
            ("lambda", self.lambda.into(), 0.0..=1.0),
            ("discount", self.discount.into(), 0.0..=1.0),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(text: &str) -> Result<(Settings, Changes), TrainError> {
        Settings::default().changed(&Changes::from_toml(text)?)
    }

    #[test]
    fn its_own_keys_are_taken_and_the_rest_go_to_the_recipe() {
        let (settings, rest) = changed("reuse = 2\nshape.width = 64\nprecision = 'f32'").unwrap();
        assert_eq!(settings.reuse, 2);
        assert_eq!(Vec::from_iter(rest.0.keys()), ["precision", "shape"]);
    }

    #[test]
    fn a_wrong_key_or_value_is_named() {
        for (text, cause) in [
            ("learning_rat = 1", "did you mean `learning_rate`"),
            ("cheep_sims = 1", "did you mean `cheap_sims`"),
            ("sims = 'many'", "`sims`"),
            ("reuse = 0", "reuse is 0"),
        ] {
            let refusal = changed(text).unwrap_err().to_string();
            assert!(refusal.contains(cause), "{text}: {refusal}");
        }
    }
}
