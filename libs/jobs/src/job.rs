//! What a job plays. All of it is fixed when the job is submitted.

use std::slice;

use herd_arena::{Adjudication, ModelSpec, PlayerSpec, SelfPlayMix, seat_of};
use herd_rules::{Game, Rules, RulesError, Side};
use herd_stats::{SequentialTest, Sprt};

use crate::{BlobHash, ModelInfo, ModelRef, VERSION};

pub const DEFAULT_MAX_PLIES: u32 = 400;
/// In one job.
pub const MAX_GAMES: u64 = 40_000_000;
pub const MAX_PLIES: u32 = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    /// An item is a pair: one opening played twice, with the first player starting the first game.
    Match { players: [Player; 2], sprt: Option<Sprt>, series: Option<Series> },
    /// An item is one game of the player against itself.
    SelfPlay { player: Player },
    /// As a match, but the first player is a model that follows its tag, and a trainer takes the games.
    Rollout { players: [Player; 2] },
    /// As self-play, but the player is a model that follows its tag and searches, and a trainer takes the games.
    SelfPlayRollout { player: Player, mix: SelfPlayMix },
    /// Item i is the book's game i, with the engine's best `moves` in each position.
    Label { engine: Player, moves: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    Match,
    SelfPlay,
    Rollout,
    Label,
}

impl JobKind {
    pub const ALL: [JobKind; 4] = [JobKind::Match, JobKind::SelfPlay, JobKind::Rollout, JobKind::Label];

    pub fn name(self) -> &'static str {
        ["match", "selfplay", "rollout", "label"][self as usize]
    }
}

/// A job, with the settings that every kind has.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSpec {
    pub job: Job,
    pub game: Game,
    /// As [`Rules::referee`] names it. It is text so that a job of a later release can still be listed.
    pub referee: String,
    pub items: u64,
    pub seed: u64,
    pub max_plies: u32,
    pub openings: Openings,
    pub adjudication: Adjudication,
    pub priority: i32,
    /// The release of the orchestrator that took the job.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Openings {
    /// Every game begins at the usual start.
    Start,
    /// Level ones, made up from the seed.
    Level,
    Book(BookChoice),
}

/// A stored [`crate::Book`]. Item i plays opening i modulo `size`.
#[derive(Clone, Debug, PartialEq)]
pub struct BookChoice {
    pub hash: BlobHash,
    pub size: u64,
    /// Where the openings came from, for the record.
    pub source: String,
}

/// The ladder or tournament that a match is part of.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub id: String,
    /// Which of its players meet in this match.
    pub lineup: [usize; 2],
    pub kind: SeriesKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SeriesKind {
    Ladder(Ladder),
    /// `anchor` is the player that is rated `anchor_elo`.
    Tournament {
        anchor: usize,
        anchor_elo: f64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ladder {
    /// The opponent's name, and the settings that all rungs share.
    pub engine: String,
    /// What tells the rungs apart, as a player's spec has it: `nodes`, say, or `option.UCI_Elo`.
    pub setting: String,
    /// One for each rung, or none.
    pub ratings: Vec<f64>,
}

impl Ladder {
    pub fn is_by_nodes(&self) -> bool {
        self.setting == "nodes"
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Player {
    /// A model's tag is replaced by its step, unless the job follows the tag.
    pub spec: PlayerSpec,
    pub model: Option<ModelInfo>,
    pub follows_tag: bool,
}

/// With no checkpoint pinned.
impl From<PlayerSpec> for Player {
    fn from(spec: PlayerSpec) -> Player {
        Player { spec, model: None, follows_tag: false }
    }
}

impl Player {
    /// `checkpoint` is what a model's spec names now. With `follow`, a tag that can move is followed.
    pub fn pinned(spec: &ModelSpec, checkpoint: ModelInfo, follow: bool) -> Player {
        let reference = ModelRef::from(spec.model.as_str());
        let follows_tag = follow && !checkpoint.name.is_empty() && !reference.is_fixed();
        let model = if follows_tag { reference.to_string() } else { checkpoint.label() };
        let spec = PlayerSpec::Model(ModelSpec { model, ..spec.clone() });
        Player { spec, model: Some(checkpoint), follows_tag }
    }

    pub fn followed(&self) -> Option<ModelRef> {
        match &self.spec {
            PlayerSpec::Model(spec) if self.follows_tag => Some(spec.model.as_str().into()),
            _ => None,
        }
    }
}

impl Job {
    /// With no SPRT, and part of no series.
    pub fn plain_match(players: [Player; 2]) -> Job {
        Job::Match { players, sprt: None, series: None }
    }

    pub fn players(&self) -> &[Player] {
        match self {
            Job::Match { players, .. } | Job::Rollout { players } => players,
            Job::SelfPlay { player }
            | Job::SelfPlayRollout { player, .. }
            | Job::Label { engine: player, .. } => slice::from_ref(player),
        }
    }
}

impl JobSpec {
    /// With a new seed and the usual settings. By default the game is the first model's, or else xiangqi.
    pub fn new(job: Job, game: Option<Game>, rules: Rules, games: u64) -> JobSpec {
        let players = job.players();
        let game = game.or(players.iter().find_map(|player| player.model.as_ref()?.game)).unwrap_or_default();
        // A random player varies the games by itself.
        let has_random = players.iter().any(|player| player.spec == PlayerSpec::Random);
        JobSpec {
            game,
            referee: rules.referee(game).into(),
            items: games / players.len() as u64,
            // Short enough to read aloud, and to survive JSON readers that hold numbers as doubles.
            seed: rand::random::<u32>().into(),
            max_plies: DEFAULT_MAX_PLIES,
            openings: if has_random { Openings::Start } else { Openings::Level },
            adjudication: Adjudication::default(),
            priority: 0,
            version: VERSION.into(),
            job,
        }
    }

    pub fn kind(&self) -> JobKind {
        match self.job {
            Job::Match { .. } => JobKind::Match,
            Job::SelfPlay { .. } => JobKind::SelfPlay,
            Job::Rollout { .. } | Job::SelfPlayRollout { .. } => JobKind::Rollout,
            Job::Label { .. } => JobKind::Label,
        }
    }

    pub fn players(&self) -> &[Player] {
        self.job.players()
    }

    pub fn rules(&self) -> Result<Rules, RulesError> {
        Rules::of_referee(self.game, &self.referee)
    }

    /// `None` for chess, where they play no part, and for a referee of a later release.
    pub fn repetition_rules(&self) -> Option<Rules> {
        self.rules().ok().filter(|_| self.game == Game::Xiangqi)
    }

    pub fn sprt(&self) -> Option<Sprt> {
        if let Job::Match { sprt, .. } = self.job { sprt } else { None }
    }

    pub fn series(&self) -> Option<&Series> {
        if let Job::Match { series, .. } = &self.job { series.as_ref() } else { None }
    }

    /// Whether the second player is a ladder's engine, which must search as many nodes as it is given.
    pub fn is_ladder_rung(&self) -> bool {
        matches!(self.series(), Some(Series { kind: SeriesKind::Ladder(ladder), .. }) if ladder.is_by_nodes())
    }

    pub fn book(&self) -> Option<&BookChoice> {
        if let Openings::Book(book) = &self.openings { Some(book) } else { None }
    }

    /// Whether an item is one opening played twice, with colours swapped.
    pub fn is_paired(&self) -> bool {
        self.games_per_item() == 2
    }

    pub fn games_per_item(&self) -> u64 {
        self.players().len() as u64
    }

    pub fn games(&self) -> u64 {
        self.items.saturating_mul(self.games_per_item())
    }

    /// Which of the players has this side in the job's game with this number.
    pub fn player_index(&self, game_number: u64, side: Side) -> usize {
        seat_of(self.players().len(), game_number, side)
    }

    /// How many openings the pairs share, if they are few enough to recur.
    pub fn recurring_openings(&self) -> Option<usize> {
        self.book().filter(|book| book.size < self.items).map(|book| book.size as usize)
    }

    pub fn sequential_test(&self) -> Option<SequentialTest> {
        Some(SequentialTest::new(self.sprt()?, self.recurring_openings()))
    }
}

/// Starts with a letter, so that no spreadsheet or YAML reader takes it for a number.
pub fn fresh_id() -> String {
    format!("j{:09x}", rand::random::<u64>() >> 28)
}
