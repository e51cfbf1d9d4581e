use herd_checkpoint::{Config, Precision, Preset};
use herd_rules::{Outcome, Rules};
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::{Changes, Recipe, TrainError};

const MOST_OPPONENTS: usize = 32;
/// The keys that may be given although they have no default, and so are in no table of the defaults.
const OPTIONAL_KEYS: [&str; 2] = ["micro_batch_tokens", "precision"];

/// Everything about a PPO run but its budget and devices. `docs/ppo.md` says more of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Players that stay in the pool, besides the starting model.
    pub opponents: Vec<String>,
    /// How many of the run's own checkpoints are in the pool, and the steps between them.
    pub past_opponents: usize,
    pub pool_every: u64,
    /// The learner's moves are drawn at this temperature, and every probability in the objective is taken at it.
    pub temperature: f32,
    pub max_plies: u32,
    pub rules: Rules,
    /// How many batches of games may be in play or waiting for the trainer.
    pub batches_ahead: usize,
    /// The steps between the checkpoints that workers play with.
    pub publish_every: u64,
    /// Games by a checkpoint that is more steps than this behind the newest are dropped.
    pub max_staleness: u64,

    /// The discount for each of the learner's moves. Below 1, a quick win is worth more than a slow one.
    pub discount: f32,
    pub lambda: f32,
    /// How many moves an advantage looks ahead.
    pub horizon: usize,
    /// The share of each value, in the advantages, that is a count of material and not the value head's.
    pub material_share: f32,
    pub clip_ratio: f64,
    pub value_weight: f64,
    pub entropy_weight: f64,
    /// The weight of the KL divergence from the starting model.
    pub kl_weight: f64,
    /// Steps in which only the value head learns, and the moves are held to the starting model's.
    pub value_warmup_steps: u64,

    pub batch_games: usize,
    /// The precision of the trainer and of the learner's moves.
    pub precision: Option<Precision>,
    /// The optimiser's keys, which go on to the [`Recipe`] as they are.
    #[serde(flatten)]
    pub optimiser: Table,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            opponents: ["random", "greedy"].map(String::from).into(),
            past_opponents: 2,
            pool_every: 100,
            temperature: 0.5,
            max_plies: 200,
            rules: Rules::default(),
            batches_ahead: 3,
            publish_every: 8,
            max_staleness: 32,
            discount: 0.99,
            lambda: 0.8,
            horizon: 20,
            material_share: 0.25,
            clip_ratio: 0.2,
            value_weight: 10.0,
            entropy_weight: 0.0,
            kl_weight: 0.02,
            value_warmup_steps: 20,
            batch_games: 64,
            precision: None,
            optimiser: toml::toml! {
                optimiser = "muon"
                learning_rate = 8e-4
                warmup = 0.02
                decay = "linear"
                final_rate = 0.0
                betas = [0.9, 0.995]
                weight_decay = 0.0
                clip = 1.0
            },
        }
    }
}

impl Settings {
    pub fn changed(&self, changes: &Changes) -> Result<Settings, TrainError> {
        // Serde cannot refuse unknown keys beside a flattened field.
        let usual_keys = Settings::default().table().into_iter().map(|(key, _)| key);
        changes.refuse_unknown_keys(usual_keys.chain(OPTIONAL_KEYS.map(String::from)))?;
        let mut table = self.table();
        table.extend(changes.0.clone());
        let settings: Settings = table.try_into().map_err(crate::settings::invalid)?;
        settings.check().map(|()| settings)
    }

    /// The optimiser's settings for this model, with filters that admit every stored game that has a result.
    pub fn recipe(&self, config: &Config) -> Result<Recipe, TrainError> {
        let recipe = Recipe {
            batch_games: self.batch_games,
            precision: self.precision,
            value_weight: self.value_weight,
            // A move's probability must be the one that it was drawn with.
            dropout: 0.0,
            min_rating: 0,
            only_mates: false,
            results: Outcome::ALL.map(|outcome| outcome.name().to_owned()).into(),
            validation: 0.0,
            ..Recipe::for_model(config)
        };
        recipe.with(self.optimiser.clone())
    }

    fn table(&self) -> Table {
        Table::try_from(self).expect("settings serialise")
    }

    fn check(&self) -> Result<(), TrainError> {
        Recipe::from(Preset::ALL[0]).with(self.optimiser.clone())?;
        crate::recipe::check_precision(self.precision)?;
        crate::recipe::check_ranges(&[
            ("the number of opponents", self.opponents.len() as f64, 0.0..=MOST_OPPONENTS as f64),
            ("past_opponents", self.past_opponents as f64, 0.0..=MOST_OPPONENTS as f64),
            ("pool_every", self.pool_every as f64, 1.0..=1e9),
            ("temperature", self.temperature.into(), 0.0625..=10.0),
            ("max_plies", self.max_plies.into(), 12.0..=10_000.0),
            ("batches_ahead", self.batches_ahead as f64, 1.0..=1000.0),
            ("publish_every", self.publish_every as f64, 1.0..=1e6),
            ("max_staleness", self.max_staleness as f64, 0.0..=1e9),
            ("discount", self.discount.into(), 0.0..=1.0),
            ("lambda", self.lambda.into(), 0.0..=1.0),
            ("horizon", self.horizon as f64, 1.0..=10_000.0),
            ("material_share", self.material_share.into(), 0.0..=1.0),
            ("clip_ratio", self.clip_ratio, 0.001..=10.0),
            ("entropy_weight", self.entropy_weight, 0.0..=100.0),
            ("kl_weight", self.kl_weight, 0.0..=100.0),
        ])
    }
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::Family;
    use herd_rules::Game;

    use super::*;

    fn changed(text: &str) -> Result<Settings, TrainError> {
        Settings::default().changed(&Changes::from_toml(text)?)
    }

    #[test]
    fn the_optimiser_s_keys_reach_the_recipe_and_are_saved() {
        let settings =
            changed("clip = 2\nmicro_batch_tokens = 99\nprecision = 'f32'\nkl_weight = 0").unwrap();
        assert_eq!(toml::from_str::<Settings>(&toml::to_string(&settings).unwrap()).unwrap(), settings);

        // This preset has a warm-up in steps, and another optimiser and decay.
        let config = Config::new(Game::Chess, Family::Chessgpt, Preset::named("chessgpt").unwrap().shape);
        let recipe = settings.recipe(&config.unwrap()).unwrap();
        assert_eq!((recipe.clip, recipe.micro_batch_tokens), (2.0, Some(99)));
        assert_eq!((recipe.warmup, recipe.warmup_steps), (0.02, None));
        assert_eq!((recipe.optimiser, recipe.decay), (crate::OptimiserKind::Muon, crate::Decay::Linear));
    }

    #[test]
    fn a_wrong_key_or_value_is_named() {
        for (text, cause) in [
            ("learning_rat = 1", "did you mean `learning_rate`"),
            ("kl_wieght = 1", "did you mean `kl_weight`"),
            ("dropout = 0.1", "unknown field `dropout`"),
            ("clip = 'high'", "`clip`"),
            ("horizon = 'far'", "`horizon`"),
            ("warmup = 2", "warmup is 2"),
        ] {
            let refusal = changed(text).unwrap_err().to_string();
            assert!(refusal.contains(cause), "{text}: {refusal}");
        }
    }
}
