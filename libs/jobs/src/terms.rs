//! From what a user asks for to a job's spec.

use herd_arena::{ModelSpec, PlayerSpec};
use herd_proto::wire::{Adjudication, JobKind, JobSpec, ModelInfo, Player, Sprt};
use herd_rules::{Game, Rules};

pub const DEFAULT_MAX_PLIES: u32 = 400;

/// What the jobs of a series have in common.
#[derive(Default)]
pub struct Terms {
    pub kind: JobKind,
    /// By default the first model's game, else xiangqi.
    pub game: Option<Game>,
    pub rules: Rules,
    pub games: u64,
    pub max_plies: u32,
    /// By default a new one.
    pub seed: Option<u64>,
    pub priority: i32,
    pub adjudication: Adjudication,
    pub sprt: Option<Sprt>,
}

impl Terms {
    /// A spec that lacks only a book, if it is to have one, and those of `players` that [`seat`] adds.
    pub fn settle(self, players: &[Player]) -> JobSpec {
        let models_game = players.iter().find_map(|player| player.model.as_ref()?.game.parse().ok());
        let game = self.game.or(models_game).unwrap_or_default();
        let mut spec = JobSpec {
            kind: self.kind.into(),
            game: game.to_string(),
            referee: self.rules.referee(game).into(),
            // Short enough to read aloud, and to survive JSON readers that hold numbers as doubles.
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            max_plies: self.max_plies,
            adjudication: Some(self.adjudication),
            priority: self.priority,
            sprt: self.sprt,
            ..JobSpec::default()
        };
        spec.items = self.games / spec.games_per_item();
        spec
    }
}

/// With no book, openings come from the seed, unless `random` is there to vary the games.
pub fn seat(settled: &JobSpec, players: Vec<Player>) -> JobSpec {
    let has_random = players.iter().any(|player| player.spec == PlayerSpec::Random.to_string());
    JobSpec { level_openings: settled.book.is_none() && !has_random, players, ..settled.clone() }
}

/// `checkpoint` is what a model's spec names now. A match plays that one, and self-play follows the tag.
pub fn pin(player: &PlayerSpec, checkpoint: Option<ModelInfo>, kind: JobKind) -> Player {
    let (PlayerSpec::Model(spec), Some(info)) = (player, checkpoint) else {
        return Player { spec: player.to_string(), ..Player::default() };
    };
    let tag = spec.model.split_once('@').map_or("latest", |(_, tag)| tag);
    let is_fixed =
        info.name.is_empty() || tag.parse::<u64>().is_ok() || (tag.len() >= 8 && info.hash.starts_with(tag));
    let follows_tag = kind == JobKind::SelfPlay && !is_fixed;
    let model = if follows_tag { format!("{}@{tag}", info.name) } else { info.label() };
    let spec = PlayerSpec::Model(ModelSpec { model, ..spec.clone() }).to_string();
    Player { spec, model: Some(info), follows_tag }
}

/// Starts with a letter, so that no spreadsheet or YAML reader takes it for a number.
pub fn fresh_id() -> String {
    format!("j{:09x}", rand::random::<u64>() >> 28)
}
