//! What to play: who meets whom, and with which settings. Serde reads each setting by its flag's name.

mod ladder;

use std::{fmt::Display, path::PathBuf, str::FromStr};

use herd_arena::{Adjudication, DrawRule, PlayerSpec, ResignRule, TimeControl};
use herd_jobs::{DEFAULT_MAX_PLIES, SeriesKind};
use herd_rules::{Game, Rules};
use herd_stats::{EloModel, Sprt};
pub use ladder::LadderSettings;
use serde::{Deserialize, Deserializer, de};

use crate::{Error, Result};

/// Each field is the flag of `herd match` with that name.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSettings {
    /// By default it is the first model's game, or else xiangqi.
    pub game: Option<Game>,
    /// For each job.
    pub games: u64,
    pub max_plies: u32,
    pub rules: Option<Rules>,
    /// For each player that has no time limit of its own.
    #[serde(deserialize_with = "parsed_if_given")]
    pub tc: Option<TimeControl>,
    pub openings: Vec<PathBuf>,
    pub opening_plies: usize,
    pub seed: Option<u64>,
    /// The score and the moves.
    pub resign: Option<[u32; 2]>,
    /// The score, the moves and the first ply.
    pub draw: Option<[u32; 3]>,
    /// The Elo of H0, and that of H1.
    pub sprt: Option<[f64; 2]>,
    #[serde(deserialize_with = "parsed")]
    pub elo_model: EloModel,
    pub alpha: f64,
    pub beta: f64,
    pub priority: i32,
    /// Submitting it again joins the job that exists.
    pub id: Option<String>,
}

impl Default for JobSettings {
    fn default() -> JobSettings {
        JobSettings {
            game: None,
            games: 200,
            max_plies: DEFAULT_MAX_PLIES,
            rules: None,
            tc: None,
            openings: Vec::new(),
            opening_plies: 16,
            seed: None,
            resign: None,
            draw: None,
            sprt: None,
            elo_model: EloModel::default(),
            alpha: 0.05,
            beta: 0.05,
            priority: 0,
            id: None,
        }
    }
}

impl JobSettings {
    /// The defaults, for this many games.
    pub fn new(games: u64) -> JobSettings {
        JobSettings { games, ..JobSettings::default() }
    }

    pub fn test(&self) -> Result<Option<Sprt>> {
        let test = self.sprt.map(|[elo0, elo1]| Sprt::new(elo0, elo1, self.alpha, self.beta, self.elo_model));
        test.transpose().map_err(|cause| Error::Invalid(format!("--sprt: {cause}")))
    }

    pub(crate) fn adjudication(&self) -> Adjudication {
        Adjudication {
            resign: self.resign.map(|[score, moves]| ResignRule { score, moves }),
            draw: self.draw.map(|[score, moves, after]| DrawRule { score, moves, after }),
        }
    }
}

/// Each field is the flag of `herd tournament` with that name.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TournamentSettings {
    pub gauntlet: bool,
    #[serde(deserialize_with = "parsed_if_given")]
    pub anchor: Option<PlayerSpec>,
    pub anchor_elo: f64,
}

fn check_rating(rating: f64) -> Result<f64> {
    let refusal = || Error::Invalid(format!("{rating} is not a rating from -10000 to 10000"));
    Some(rating).filter(|rating| rating.abs() <= 10_000.0).ok_or_else(refusal)
}

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(text: D) -> Result<T, D::Error> {
    String::deserialize(text)?.parse().map_err(de::Error::custom)
}

fn parsed_if_given<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    text: D,
) -> Result<Option<T>, D::Error> {
    Option::<String>::deserialize(text)?.map(|text| text.parse().map_err(de::Error::custom)).transpose()
}

/// Self-play, a match, or the matches of a ladder or a tournament.
#[derive(Clone)]
pub struct Contest {
    pub(crate) players: Vec<PlayerSpec>,
    /// Which players meet in each match. Self-play has none.
    pub(crate) lineups: Vec<[usize; 2]>,
    pub(crate) series: Option<SeriesKind>,
}

impl Contest {
    pub const MOST_PLAYERS: usize = 32;

    /// One match, whose result is for `player`.
    pub fn head_to_head(player: PlayerSpec, opponent: PlayerSpec) -> Contest {
        Contest { players: vec![player, opponent], lineups: vec![[0, 1]], series: None }
    }

    pub fn self_play(player: PlayerSpec) -> Contest {
        Contest { players: vec![player], lineups: Vec::new(), series: None }
    }

    pub fn ladder(player: PlayerSpec, settings: &LadderSettings) -> Result<Contest> {
        let (ladder, mut players) = settings.rungs()?;
        players.insert(0, player);
        let lineups = (1..players.len()).map(|rung| [0, rung]).collect();
        Ok(Contest { players, lineups, series: Some(SeriesKind::Ladder(ladder)) })
    }

    pub fn tournament(players: Vec<PlayerSpec>, settings: &TournamentSettings) -> Result<Contest> {
        let count = players.len();
        if !(2..=Self::MOST_PLAYERS).contains(&count) {
            return Err(Error::Invalid(format!("a tournament has from 2 to {} players", Self::MOST_PLAYERS)));
        }
        if let Some(twice) = (0..count).find(|&place| players[..place].contains(&players[place])) {
            return Err(Error::Invalid(format!("{} is entered twice", players[twice])));
        }
        let anchor = settings.anchor.as_ref().unwrap_or(&players[0]);
        let anchor = (players.iter().position(|player| player == anchor))
            .ok_or_else(|| Error::Invalid(format!("the anchor {anchor} is not a player")))?;
        let hosts = if settings.gauntlet { 1 } else { count };
        let lineups = (0..hosts).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
        Ok(Contest {
            players,
            lineups,
            series: Some(SeriesKind::Tournament { anchor, anchor_elo: check_rating(settings.anchor_elo)? }),
        })
    }

    pub fn series(&self) -> Option<SeriesKind> {
        self.series.clone()
    }

    pub(crate) fn on_clock(&self, control: Option<TimeControl>) -> Contest {
        let timed = |player: &PlayerSpec| control.into_iter().fold(player.clone(), PlayerSpec::on_clock);
        Contest { players: self.players.iter().map(timed).collect(), ..self.clone() }
    }

    pub fn has_engine(&self) -> bool {
        self.players.iter().any(|player| matches!(player, PlayerSpec::Engine(_)))
    }

    /// Refuses what can be refused with no cluster.
    pub fn check(&self, settings: &JobSettings) -> Result<()> {
        let refusal = if settings.test()?.is_some() && self.lineups.is_empty() {
            "only a match can have an SPRT".into()
        } else if !self.lineups.is_empty() && !settings.games.is_multiple_of(2) {
            format!(
                "games are played in pairs with colours swapped: make --games {}",
                settings.games.saturating_add(1)
            )
        } else if (settings.resign.is_some() || settings.draw.is_some()) && !self.has_engine() {
            "--resign and --draw go by an engine's score, and no player is an engine".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(refusal))
    }
}
