//! A job with everything fetched that its games need, and how each of them is set up and reported.

use std::{collections::BTreeMap, sync::RwLock};

use herd_arena::{
    Failure, GameRecord, GameSetup, Labeller, MoveNote, Pace, PlayerSpec, Plies, Seat, SelfPlayer, Stream,
    engine::{Engines, Line, Table},
    level_opening, stream,
};
use herd_jobs::{
    Annotations, Book, FollowedModel, Job, JobKind, JobSpec, Label, ModelInfo, ModelRef, Opening, Openings,
    PlayedGame, start_fen,
};
use herd_proto::Message;
use herd_rules::{Board, Move, Referee, Rules};

use crate::{
    cores::Need,
    error::PlayError,
    model_cache::{ModelCache, Version},
    queues::Assignment,
};

/// The legal rate takes a model's whole output, which would slow a long job, so only its first games measure it.
const LEGAL_RATE_GAMES: u64 = 200;

pub(crate) struct Plan {
    pub spec: JobSpec,
    players: Vec<PlayerSpec>,
    /// That of its slowest player.
    pub pace: Pace,
    pub is_timed: bool,
    rules: Rules,
    /// What each player that is a model starts its next game with.
    versions: RwLock<Vec<Option<Version>>>,
    book: Book,
}

fn show_step(followed: &Version) {
    metrics::gauge!("herd_worker_model_step").set(followed.info.step as f64);
}

impl Plan {
    /// `tags` says where the tags that the job follows stand now.
    pub async fn prepare(
        spec: JobSpec,
        tags: BTreeMap<ModelRef, ModelInfo>,
        model_cache: ModelCache,
    ) -> Result<Plan, PlayError> {
        let mut players = Vec::from_iter(spec.players().iter().map(|player| player.spec.clone()));
        if let [_, PlayerSpec::Engine(engine)] = &mut players[..] {
            engine.is_ladder_rung = spec.is_ladder_rung();
        }
        let mut versions = Vec::new();
        for player in spec.players() {
            let newest =
                player.followed().and_then(|reference| tags.get(&reference)).or(player.model.as_ref());
            versions.push(match (&player.spec, newest) {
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
        if let Some(choice) = spec.book() {
            let bytes = model_cache.link.download(choice.hash).await.map_err(PlayError::BookDownload)?;
            let decoded = Book::decode(&bytes).ok().filter(|book| book.openings.len() as u64 == choice.size);
            book = decoded.ok_or(PlayError::WrongBook)?;
        }
        let rules = spec.rules()?;
        let pace = players.iter().map(|spec| spec.player().pace()).max().unwrap_or(Pace::Instant);
        let is_timed = players.iter().any(|spec| spec.player().time_limit().is_some());
        Ok(Plan { spec, players, pace, is_timed, rules, versions: RwLock::new(versions), book })
    }

    pub fn versions(&self) -> Vec<Option<Version>> {
        self.versions.read().expect("nothing panics under this lock").clone()
    }

    /// Games in flight keep the version that they began with.
    pub fn switch(&self, player: usize, version: Version) {
        show_step(&version);
        self.versions.write().expect("nothing panics under this lock")[player] = Some(version);
    }

    /// Its tournament or ladder, if its games go as fast as their models' batches.
    pub fn batched_series(&self) -> Option<&str> {
        let series = self.spec.series().filter(|_| self.pace == Pace::Model && !self.is_timed)?;
        Some(&series.id)
    }

    /// A series has one match's room in a thread, since all its matches' caches would outgrow the processor's.
    pub fn shares_room_with(&self, other: &Plan) -> bool {
        std::ptr::eq(self, other)
            || self.batched_series().is_some_and(|id| other.batched_series() == Some(id))
    }

    /// The players of a game think in turn, so they can share its cores.
    pub fn need(&self, engines: Option<&Engines>) -> Need {
        if !self.is_timed {
            return Need::Untimed;
        }
        let threads = |player: &PlayerSpec| match (player, engines) {
            (PlayerSpec::Engine(spec), Some(engines)) => engines.threads_of(spec, self.spec.game),
            _ => 1,
        };
        Need::Timed { cores: self.players.iter().map(threads).max().unwrap_or(1) }
    }

    pub fn seats(&self, versions: &[Option<Version>]) -> Vec<Seat> {
        let models = versions.iter().map(|version| Some(version.as_ref()?.model.clone()));
        let player = |spec: &PlayerSpec| match (&self.spec.job, spec) {
            (&Job::SelfPlayRollout { mix, .. }, PlayerSpec::Model(model)) => {
                Box::new(SelfPlayer::new(model.clone(), mix))
            }
            _ => spec.player(),
        };
        self.players.iter().zip(models).map(|(spec, model)| Seat::new(player(spec), model)).collect()
    }

    pub fn set_up(
        &self,
        id: u64,
        assignment: &Assignment,
        seats: Vec<Seat>,
        table: Option<Table>,
    ) -> Result<GameSetup, PlayError> {
        let spec = &self.spec;
        let (start, opening) = self.opening(assignment.number / spec.games_per_item())?;
        let referee = Referee::new(start).with_rules(self.rules);
        let mut setup = GameSetup::new(spec.seed, assignment.number, referee, seats, spec.max_plies as usize);
        setup.id = id;
        setup.adjudication = spec.adjudication;
        setup.keeps_choices = spec.kind() == JobKind::Rollout;
        setup.checks_top_moves =
            matches!(spec.kind(), JobKind::Match | JobKind::SelfPlay) && assignment.number < LEGAL_RATE_GAMES;
        setup.table = table;
        setup.abandoned = assignment.lease.revoked.clone();
        if let (Job::Label { moves, .. }, [PlayerSpec::Engine(engine)]) = (&spec.job, &self.players[..]) {
            play_from_book(&mut setup.referee.clone(), &opening)?;
            setup.plies = Plies::Exactly(opening.len());
            let most_lines = (*moves).max(1) as usize;
            let labeller = Labeller { engine: engine.clone(), recorded: opening, most_lines };
            setup.seats = vec![Seat::new(Box::new(labeller), None)];
        } else {
            play_from_book(&mut setup.referee, &opening[..opening.len().min(spec.max_plies as usize)])?;
        }
        Ok(setup)
    }

    /// The game with this number, as it is committed.
    pub fn played(
        &self,
        number: u64,
        GameRecord { referee, verdict, notes }: GameRecord,
        opening_plies: usize,
        versions: &[Option<Version>],
    ) -> Result<PlayedGame, Failure> {
        let followed = self.spec.players().iter().zip(versions).find(|(player, _)| player.follows_tag);
        let model = followed.and_then(|(_, version)| Some(&version.as_ref()?.info));
        let labelled = self.book_entry(number).filter(|_| self.spec.kind() == JobKind::Label);
        let label = |lines: &Vec<Line>| Label {
            moves: lines.iter().map(|line| line.first).collect(),
            scores: lines.iter().map(|line| line.score).collect(),
        };
        // Notes that are all blank cannot be counted on the wire.
        let is_blank = |note: &MoveNote| *note == MoveNote::default();
        let annotations = match self.spec.job {
            Job::Match { .. } | Job::SelfPlay { .. } if notes.moves.iter().all(is_blank) => Annotations::None,
            Job::Match { .. } | Job::SelfPlay { .. } => Annotations::Notes(notes.moves),
            Job::SelfPlayRollout { .. } => Annotations::Searches(notes.searches),
            Job::Rollout { .. } => {
                let values: Option<Vec<f32>> = notes.choices.iter().map(|choice| choice.value).collect();
                Annotations::Choices {
                    log_probabilities: notes.choices.iter().map(|choice| choice.log_probability).collect(),
                    values: values
                        .ok_or_else(|| Failure::permanent("a rollout's first player needs a value head"))?,
                }
            }
            Job::Label { .. } => Annotations::Labels(notes.labels.iter().map(label).collect()),
        };
        Ok(PlayedGame {
            fen: labelled.map_or_else(|| start_fen(referee.start()), |entry| entry.fen.clone()),
            moves: referee.moves().to_vec(),
            opening_plies: opening_plies as u32,
            verdict,
            followed: model.map(|model| FollowedModel { hash: model.hash, step: model.step }),
            illegal_move: notes.illegal_move,
            thinking: notes.thinking,
            annotations,
        })
    }

    fn book_entry(&self, item: u64) -> Option<&Opening> {
        Some(&self.book.openings[item.checked_rem(self.book.openings.len() as u64)? as usize])
    }

    /// It follows from the job and the item alone.
    fn opening(&self, item: u64) -> Result<(Board, Vec<Move>), PlayError> {
        let game = self.spec.game;
        if let Some(opening) = self.book_entry(item) {
            return Ok((opening.start(game)?, opening.moves.clone()));
        }
        let made_up = || level_opening(game, &mut stream(self.spec.seed, Stream::Opening(item)));
        Ok((Board::start(game), (self.spec.openings == Openings::Level).then(made_up).unwrap_or_default()))
    }
}

fn play_from_book(referee: &mut Referee, moves: &[Move]) -> Result<(), PlayError> {
    moves.iter().try_for_each(|&next| referee.play(next)).map_err(PlayError::BookMove)
}
