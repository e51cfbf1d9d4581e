//! A loop: each new checkpoint of a name is rated against fixed anchors and tested against `best`.
//!
//! All that a loop knows is in Redis, and its jobs' ids follow from the round's number. So every replica can
//! take it a step further at any time, and after any crash.

mod rounds;

use herd_arena::PlayerSpec;
use herd_jobs::{BlobHash, JobState, JobStatus, Loop, ModelInfo, Round, RoundVerdict, Run};
use herd_proto::Message;
use redis::AsyncCommands;

use crate::{
    Blobs, Error, Registry, Scheduler,
    database::{Database, decode_all, words},
    error::require,
    registry::{StoredModel, check_model_name, no_model, read_model},
};

/// This leaves room in a job's id for the round.
const MAX_NAME_BYTES: usize = 40;
const MAX_ANCHORS: usize = 32;
/// So many fit in a message, however many anchors each has.
const MAX_ROUNDS_A_CALL: usize = 200;

pub(crate) struct History {
    pub settings: Option<Loop>,
    pub ended: Vec<Round>,
    pub pending: Option<Round>,
    /// Whether a trainer holds the name.
    pub training: bool,
}

/// As `loop_history` in `loops.lua` returns it.
type StoredHistory = (Option<Vec<u8>>, Option<Vec<u8>>, Vec<Vec<u8>>, bool, bool);

impl History {
    fn read((settings, pending, ended, active, training): StoredHistory) -> Result<History, Error> {
        Ok(History {
            settings: decode_all(settings)?.pop().map(|settings| Loop { active, ..settings }),
            pending: decode_all(pending)?.pop(),
            ended: decode_all(ended)?,
            training,
        })
    }

    /// The checkpoints that the loop is rated against.
    pub fn anchors(&self) -> Vec<ModelInfo> {
        self.settings
            .iter()
            .flat_map(|settings| &settings.anchors)
            .filter_map(|anchor| anchor.model.clone())
            .collect()
    }
}

#[derive(Clone)]
pub struct Loops {
    database: Database,
    blobs: Blobs,
    registry: Registry,
    scheduler: Scheduler,
}

impl Loops {
    pub(crate) fn new(database: Database, blobs: Blobs, registry: Registry, scheduler: Scheduler) -> Loops {
        Loops { database, blobs, registry, scheduler }
    }

    /// Of the rounds that have ended, this reads only the last.
    pub(crate) async fn history(&self, name: &str) -> Result<History, Error> {
        check_model_name(name)?;
        History::read(self.database.run("loop_history", (name, -1, -1)).await?)
    }

    /// Reads a name's checkpoints, loop and rounds, leaving out its samples and the first `skip` rounds.
    pub async fn run(&self, name: &str, skip: usize) -> Result<Run, Error> {
        check_model_name(name)?;
        // The range includes its end, and that one round too many shows that there are more.
        let (created_ms, model, history): (u64, StoredModel, StoredHistory) =
            self.database.run("run", (name, skip, skip + MAX_ROUNDS_A_CALL)).await?;
        let model = read_model(name, model)?;
        let History { settings, ended, pending, training } = History::read(history)?;
        if model.checkpoints.is_empty() && !training && settings.is_none() {
            return Err(no_model(name));
        }
        let mut rounds: Vec<_> = ended.into_iter().chain(pending).collect();
        let more_rounds = rounds.len() > MAX_ROUNDS_A_CALL;
        rounds.truncate(MAX_ROUNDS_A_CALL);
        Ok(Run {
            model,
            samples: Vec::new(),
            state: None,
            r#loop: settings,
            rounds,
            training,
            more_rounds,
            created_ms,
        })
    }

    /// Starts, changes or ends a loop.
    pub async fn set(&self, mut settings: Loop) -> Result<(), Error> {
        if !settings.active {
            return self.end(&settings.name).await;
        }
        let before = self.history(&settings.name).await?;
        require(
            settings.name.len() <= MAX_NAME_BYTES,
            format_args!("a loop's name may have {MAX_NAME_BYTES} letters"),
        )?;
        require(
            settings.anchors.len() <= MAX_ANCHORS,
            format_args!("a loop may have {MAX_ANCHORS} anchors"),
        )?;
        require(settings.gate.is_some(), "a loop needs an SPRT for its gate")?;
        let anchors = self.pin_anchors(&mut settings, before.settings.as_ref()).await?;
        rounds::check(&settings)?;
        // Games that were played under other settings do not count under these.
        if before.settings.as_ref().is_some_and(|old| Loop { active: true, ..old.clone() } != settings) {
            for job in self.pending_jobs(&before).await? {
                self.scheduler.delete(&job).await?;
            }
        }
        let dropped = words(before.anchors().iter().map(|old| old.hash).filter(|old| !anchors.contains(old)));
        let reserved = self.blobs.require(&anchors).await?;
        self.registry.change("set_loop", &settings.name, (settings.encode(), reserved, dropped)).await
    }

    /// An anchor stays the checkpoint that it first was, wherever its tag has gone since. Returns their hashes.
    async fn pin_anchors(&self, settings: &mut Loop, before: Option<&Loop>) -> Result<Vec<BlobHash>, Error> {
        let mut hashes = Vec::new();
        for anchor in &mut settings.anchors {
            let PlayerSpec::Model(spec) = &anchor.spec else { continue };
            let earlier = before.and_then(|before| before.anchors.iter().find(|old| old.spec == anchor.spec));
            let model = match anchor.model.take().or(earlier.and_then(|old| old.model.clone())) {
                Some(model) => model,
                None => self.registry.resolve(&spec.model.as_str().into()).await?,
            };
            hashes.push(anchor.model.insert(model).hash);
        }
        Ok(hashes)
    }

    /// The matches that the round under way has begun.
    pub(crate) async fn pending_jobs(&self, history: &History) -> Result<Vec<JobStatus>, Error> {
        let (Some(settings), Some(round)) = (&history.settings, &history.pending) else {
            return Ok(Vec::new());
        };
        let ids = rounds::pairings(settings, round)?.into_iter().map(|pairing| pairing.id).collect();
        self.scheduler.find(ids).await
    }

    /// A round that is under way is paused, and goes on if the loop does.
    pub async fn end(&self, name: &str) -> Result<(), Error> {
        self.database.redis().srem::<_, _, ()>("herd:loops", name).await?;
        for job in self.pending_jobs(&self.history(name).await?).await? {
            self.scheduler.stop(&job, JobState::Paused, "").await?;
        }
        Ok(())
    }

    pub(crate) async fn active(&self) -> Result<Vec<String>, Error> {
        Ok(self.database.redis().smembers("herd:loops").await?)
    }

    /// Takes the loop a step further, and returns its settings if that has ended a round.
    pub(crate) async fn advance(&self, name: &str) -> Result<Option<Loop>, Error> {
        let History { settings: Some(settings), ended, pending, training } = self.history(name).await? else {
            return Ok(None);
        };
        let last = ended.last();
        let latest = self.registry.tagged(name, "latest").await?;
        let best = self.registry.tagged(name, "best").await?;
        set_gauges(name, latest.as_ref(), best.as_ref(), last);

        let unrated = latest.filter(|latest| last.is_none_or(|last| last.candidate.step < latest.step));
        let round = match (pending, unrated) {
            (Some(round), _) => round,
            (None, None) => return Ok(None),
            (None, Some(candidate)) => {
                let started_ms = self.database.now_ms().await?;
                let interval_ms = 1000 * u64::from(settings.interval_seconds);
                if training && last.is_some_and(|last| started_ms < last.started_ms + interval_ms) {
                    return Ok(None);
                }
                let number = last.map_or(0, |last| last.number) + 1;
                let verdict = RoundVerdict::Pending;
                let round =
                    Round { number, candidate, best, verdict, gate: None, anchors: Vec::new(), started_ms };
                let arguments = (name, number, round.candidate.step, round.encode());
                if !self.database.run::<bool>("open_round", arguments).await? {
                    return Ok(None);
                }
                round
            }
        };
        Ok(self.play_round(&settings, round).await?.then_some(settings))
    }
}

fn set_gauges(name: &str, latest: Option<&ModelInfo>, best: Option<&ModelInfo>, last: Option<&Round>) {
    for (tag, model) in [("latest", latest), ("rated", last.map(|round| &round.candidate)), ("best", best)] {
        let gauge = metrics::gauge!("herd_loop_step", "model" => name.to_owned(), "checkpoint" => tag);
        gauge.set(model.map_or(0, |model| model.step) as f64);
    }
    for standing in last.iter().flat_map(|round| &round.anchors) {
        // A match that one side won whole has only a bound.
        if let Some(elo) = standing.elo.or(standing.elo_low).or(standing.elo_high) {
            let anchor = standing.opponent.clone();
            metrics::gauge!("herd_loop_elo", "model" => name.to_owned(), "anchor" => anchor).set(elo);
        }
    }
}
