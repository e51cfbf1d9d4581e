//! A job with everything fetched and parsed that its games need.

use std::{collections::BTreeMap, sync::RwLock};

use herd_arena::{PlayerSpec, Stream, level_opening, stream};
use herd_proto::{
    start_from, unpack_moves,
    wire::{Book, JobKind, JobSpec, ModelInfo, Opening},
};
use herd_rules::{Board, Game, Move, Rules};
use prost::Message;

use crate::model_cache::{ModelCache, Version};

pub(crate) struct Plan {
    pub spec: JobSpec,
    pub players: Vec<PlayerSpec>,
    pub rules: Rules,
    /// What each player that is a model starts its next game with.
    versions: RwLock<Vec<Option<Version>>>,
    game: Game,
    book: Book,
}

/// What a job's games spend their time waiting for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SlowestPlayer {
    Instant,
    Search,
    Model,
    Engine,
}

fn show_step(followed: &Version) {
    metrics::gauge!("herd_worker_model_step").set(followed.info.step as f64);
}

impl Plan {
    /// `tags` says where the tags that the job follows stand now.
    pub async fn prepare(
        spec: JobSpec,
        tags: BTreeMap<String, ModelInfo>,
        model_cache: ModelCache,
    ) -> Result<Plan, String> {
        let mut players = spec.player_specs().map_err(|cause| cause.to_string())?;
        if let [_, PlayerSpec::Engine(engine)] = &mut players[..] {
            engine.is_ladder_rung = spec.is_ladder_rung;
        }
        match (spec.kind(), &players[..]) {
            (JobKind::Rollout, [PlayerSpec::Model(model), _]) if model.search.is_none() => {}
            (JobKind::Rollout, _) => {
                return Err("a rollout's first player is a model that does not search".into());
            }
            (JobKind::Label, [PlayerSpec::Engine(_)]) if spec.book.is_some() => {}
            (JobKind::Label, _) => return Err("a label job needs one engine, and a book".into()),
            (JobKind::Match | JobKind::SelfPlay, _) => {}
        }
        let mut versions = Vec::new();
        for (player, parsed) in spec.players.iter().zip(&players) {
            let newest =
                player.followed().and_then(|reference| tags.get(&reference)).or(player.model.as_ref());
            versions.push(match (parsed, newest) {
                (PlayerSpec::Model(model), Some(info)) => {
                    let version = model_cache.load(info.clone(), model.precision).await?;
                    if player.follows_tag {
                        show_step(&version);
                    }
                    Some(version)
                }
                _ => None,
            });
        }
        let mut book = Book::default();
        if let Some(choice) = &spec.book {
            let bytes = model_cache
                .client
                .download(&choice.hash)
                .await
                .map_err(|cause| format!("the book: {cause}"))?;
            let decoded =
                Book::decode(bytes.as_slice()).ok().filter(|book| book.openings.len() as u64 == choice.size);
            book = decoded.ok_or("the book is not what the job says")?;
        }
        let game = spec.game.parse().map_err(|cause| format!("{cause}"))?;
        let rules = Rules::of_referee(game, &spec.referee).map_err(|cause| cause.to_string())?;
        Ok(Plan { spec, players, rules, versions: RwLock::new(versions), game, book })
    }

    pub fn slowest_player(&self) -> SlowestPlayer {
        let slowest_player = |player: &PlayerSpec| match player {
            PlayerSpec::Random | PlayerSpec::Greedy => SlowestPlayer::Instant,
            PlayerSpec::AlphaBeta { .. } => SlowestPlayer::Search,
            PlayerSpec::Model(_) => SlowestPlayer::Model,
            PlayerSpec::Engine(_) => SlowestPlayer::Engine,
        };
        self.players.iter().map(slowest_player).max().unwrap_or(SlowestPlayer::Instant)
    }

    pub fn versions(&self) -> Vec<Option<Version>> {
        self.versions.read().expect("nothing panics under this lock").clone()
    }

    /// Games in flight keep the version that they began with.
    pub fn switch(&self, player: usize, version: Version) {
        show_step(&version);
        self.versions.write().expect("nothing panics under this lock")[player] = Some(version);
    }

    pub fn book_entry(&self, item: u64) -> Option<&Opening> {
        Some(&self.book.openings[item.checked_rem(self.book.openings.len() as u64)? as usize])
    }

    /// It follows from the job and the item alone.
    pub fn opening(&self, item: u64) -> Result<(Board, Vec<Move>), String> {
        if let Some(opening) = self.book_entry(item) {
            let start = start_from(self.game, &opening.fen).map_err(|cause| cause.to_string())?;
            return Ok((start, unpack_moves(&opening.moves).collect()));
        }
        let made_up = || level_opening(self.game, &mut stream(self.spec.seed, Stream::Opening(item)));
        Ok((Board::start(self.game), self.spec.level_openings.then(made_up).unwrap_or_default()))
    }
}
