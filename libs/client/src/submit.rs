//! Submitting jobs, and changing them.

use std::path::PathBuf;

use herd_arena::PlayerSpec;
use herd_checkpoint::Family;
use herd_encoding::EncodingError;
use herd_jobs::{DEFAULT_MAX_PLIES, Report, Terms, fresh_id, seat};
use herd_proto::{
    rpc,
    wire::{
        Adjudication, Job, JobChange, JobId, JobKind, JobState, Player, Series, Sprt, Submission,
        job_change::Action,
    },
};
use herd_rules::{Game, Rules};

use crate::{Cluster, Error, Result, Role, book};

/// Each field is the flag of `herd match` with that name.
#[derive(Clone)]
pub struct JobSettings {
    /// By default it is the first model's game, or else xiangqi.
    pub game: Option<Game>,
    /// For each job.
    pub games: u64,
    pub max_plies: u32,
    pub rules: Option<Rules>,
    pub openings: Vec<PathBuf>,
    pub opening_plies: usize,
    pub seed: Option<u64>,
    /// The score and the moves.
    pub resign: Option<[u32; 2]>,
    /// The score, the moves and the first ply.
    pub draw: Option<[u32; 3]>,
    pub sprt: Option<Sprt>,
    /// Marks the jobs as the matches of one ladder or tournament.
    pub series: Option<Series>,
    pub priority: i32,
    /// Submitting it again joins the job that exists.
    pub id: Option<String>,
}

impl JobSettings {
    pub const DEFAULT_OPENING_PLIES: usize = 16;

    /// The defaults, for this many games.
    pub fn new(games: u64) -> JobSettings {
        JobSettings {
            game: None,
            games,
            max_plies: DEFAULT_MAX_PLIES,
            rules: None,
            openings: Vec::new(),
            opening_plies: JobSettings::DEFAULT_OPENING_PLIES,
            seed: None,
            resign: None,
            draw: None,
            sprt: None,
            series: None,
            priority: 0,
            id: None,
        }
    }

    pub fn require_pairs(&self) -> Result<()> {
        if !self.games.is_multiple_of(2) {
            return Err(Error::Invalid(format!(
                "games are played in pairs with colours swapped: make --games {}",
                self.games + 1
            )));
        }
        Ok(())
    }
}

impl Cluster {
    /// Plays a match to its end, or until the caller stops it. The result is for `player`.
    pub async fn play_match(
        &self,
        player: PlayerSpec,
        opponent: PlayerSpec,
        settings: &JobSettings,
    ) -> Result<Report> {
        let jobs = self.submit(settings, &[player, opponent], &[vec![0, 1]]).await?;
        Ok(self.follow(jobs, Role::Owner).await?.remove(0))
    }

    /// Submits a job for each lineup: a match for two of `players`, self-play for one. All share the openings.
    pub async fn submit(
        &self,
        settings: &JobSettings,
        players: &[PlayerSpec],
        lineups: &[Vec<usize>],
    ) -> Result<Vec<Job>> {
        let kind =
            if lineups.iter().all(|lineup| lineup.len() == 1) { JobKind::SelfPlay } else { JobKind::Match };
        if kind == JobKind::Match {
            settings.require_pairs()?;
        }
        if let Some(place) = lineups.iter().flatten().find(|&&place| place >= players.len()) {
            return Err(Error::Invalid(format!("a lineup names player {place}, and there is none")));
        }
        let has_engine = players.iter().any(|player| matches!(player, PlayerSpec::Engine(_)));
        if (settings.resign.is_some() || settings.draw.is_some()) && !has_engine {
            return Err(Error::Invalid(
                "--resign and --draw go by an engine's score, and no player is an engine".into(),
            ));
        }
        let mut pinned = Vec::new();
        for player in players {
            pinned.push(self.pin(player, kind).await?);
        }
        let ([resign_score, resign_moves], [draw_score, draw_moves, draw_after]) =
            (settings.resign.unwrap_or_default(), settings.draw.unwrap_or_default());
        let terms = Terms {
            kind,
            game: settings.game,
            rules: settings.rules.unwrap_or_default(),
            games: settings.games,
            max_plies: settings.max_plies,
            seed: settings.seed,
            priority: settings.priority,
            adjudication: Adjudication { resign_score, resign_moves, draw_score, draw_moves, draw_after },
            sprt: settings.sprt.clone(),
        };
        let mut shared = terms.settle(&pinned);
        let game: Game = shared.game.parse()?;
        let mut book_digest = None;
        if !settings.openings.is_empty() {
            let book = book::upload(self, settings, game, shared.items, shared.seed, has_engine).await?;
            let families = pinned.iter().filter_map(|player| {
                serde_json::from_value::<Family>(player.model.as_ref()?.family.clone().into()).ok()
            });
            if let Some(blind) = families.into_iter().find(|family| book.has_fens && !family.sees_the_board())
            {
                return Err(Error::UnsuitableBook(EncodingError::Start(blind)));
            }
            (shared.book, book_digest) = (Some(book.choice), Some(book.digest));
        }
        let asked = serde_json::json!({
            "game": game, "games": settings.games, "max_plies": settings.max_plies, "seed": settings.seed, "openings": book_digest,
            "resign": settings.resign, "draw": settings.draw,
            "sprt": shared.sprt.as_ref().map(|test| (test.elo0, test.elo1, test.alpha, test.beta, &test.elo_model)),
        });

        let (id, mut jobs) = (settings.id.clone().unwrap_or_else(fresh_id), Vec::<Job>::new());
        // From here a signal waits until every job is known, so that none is left running unnoticed.
        self.caller().defer_signals();
        for (number, lineup) in lineups.iter().enumerate() {
            let typed = || lineup.iter().map(|&player| &players[player]);
            let mut spec = seat(&shared, lineup.iter().map(|&player| pinned[player].clone()).collect());
            spec.is_ladder_rung =
                typed().any(|player| matches!(player, PlayerSpec::Engine(engine) if engine.is_ladder_rung));
            spec.series = settings.series.as_ref().map(|series| Series {
                id: id.clone(),
                lineup: lineup.iter().map(|&player| player as u32).collect(),
                ..series.clone()
            });
            let can_only_repeat = typed().all(PlayerSpec::is_deterministic)
                && !spec.players.iter().any(|player| player.follows_tag);
            if let Some(size) = spec.recurring_openings().filter(|_| can_only_repeat) {
                spec.items = size as u64;
                self.caller().note(format!(
                    "the book ends after {} games, and these players would only repeat them: stopping there",
                    spec.games()
                ));
            }
            let request =
                format!("{} {asked}", typed().map(ToString::to_string).collect::<Vec<_>>().join(" against "));
            let id = if lineups.len() == 1 { id.clone() } else { format!("{id}-{}", number + 1) };
            let job = rpc!(self.client, submit, Submission { id, spec: Some(spec), request })
                .await
                .inspect_err(|_| {
                    jobs.iter().for_each(|job| {
                        self.caller().note(format!("job {} was submitted, and stands", job.id))
                    });
                })?;
            // A job that is joined keeps its referee, and so does the rest of its series.
            let referee = job.spec.as_ref().map_or("", |spec| &spec.referee);
            if settings.rules.is_some() && referee != shared.referee {
                return Err(Error::Invalid(format!(
                    "job {} exists, and is judged by the {} rules",
                    job.id,
                    Rules::of_referee(game, referee)?
                )));
            }
            shared.referee = referee.into();
            if job.state() == JobState::Paused {
                self.change_job(&job.id, Action::Resume).await?;
            }
            // A series that is joined halfway goes on with the seed that it began with.
            if let Some(first) = job.spec.as_ref().filter(|_| number == 0 && shared.book.is_none()) {
                shared.seed = first.seed;
            }
            jobs.push(job);
        }
        Ok(jobs)
    }

    /// Fixes the checkpoint that a player names. A model that is given by its path is uploaded.
    pub async fn pin(&self, player: &PlayerSpec, kind: JobKind) -> Result<Player> {
        let checkpoint = match player {
            PlayerSpec::Model(spec) => Some(self.pin_model(&spec.model).await?),
            PlayerSpec::Engine(_) => self.require_given_engines().map(|()| None)?,
            _ => None,
        };
        Ok(herd_jobs::pin(player, checkpoint, kind))
    }

    pub async fn job(&self, id: &str) -> Result<Job> {
        Ok(rpc!(self.client, get_job, JobId { id: id.to_owned() }).await?)
    }

    pub async fn change_job(&self, id: &str, action: Action) -> Result<()> {
        rpc!(self.client, change_job, JobChange { id: id.to_owned(), action: action.into() }).await?;
        Ok(())
    }
}
