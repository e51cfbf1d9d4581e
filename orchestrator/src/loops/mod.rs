//! A loop: each new checkpoint of a name is rated against fixed anchors and tested against `best`.
//!
//! All that a loop knows is in Redis, and its jobs' ids follow from the round's number. So every replica can
//! take it a step further at any time, and after any crash.

mod rounds;

use herd_arena::PlayerSpec;
use herd_proto::wire::{JobState, Loop, ModelInfo, Round};
use prost::Message;
use redis::AsyncCommands;

use crate::{
    Error, Orchestrator,
    database::decode_all,
    error::{check_name, invalid, require},
    registry::key,
};

/// Leaves room in a job's id for the round.
const MAX_NAME_BYTES: usize = 40;
const MAX_ANCHORS: usize = 32;

pub(crate) struct History {
    pub settings: Option<Loop>,
    pub ended: Vec<Round>,
    pub pending: Option<Round>,
}

/// As `loop_history` in `lua/loops.lua` returns it.
pub(crate) type StoredHistory = (Option<Vec<u8>>, Option<Vec<u8>>, Vec<Vec<u8>>, bool);

impl History {
    pub fn read((settings, pending, ended, active): StoredHistory) -> Result<History, Error> {
        Ok(History {
            settings: decode_all(settings)?.pop().map(|settings| Loop { active, ..settings }),
            pending: decode_all(pending)?.pop(),
            ended: decode_all(ended)?,
        })
    }
}

impl Orchestrator {
    /// Of the rounds that have ended, it has only the last.
    async fn recent_history(&self, name: &str) -> Result<History, Error> {
        History::read(self.database.run("loop_history", (name, -1, -1)).await?)
    }

    /// The checkpoints that the name's loop is rated against.
    pub(crate) async fn anchor_models(&self, name: &str) -> Result<Vec<ModelInfo>, Error> {
        let settings = self.recent_history(name).await?.settings.unwrap_or_default();
        Ok(settings.anchors.into_iter().filter_map(|anchor| anchor.model).collect())
    }

    pub(crate) async fn change_loop(&self, mut settings: Loop) -> Result<(), Error> {
        let name = settings.name.clone();
        check_name("a model's name", &name)?;
        if !settings.active {
            return self.end_loop(&name).await;
        }
        require(
            name.len() <= MAX_NAME_BYTES,
            format_args!("a loop's name may have {MAX_NAME_BYTES} letters"),
        )?;
        require(
            settings.anchors.len() <= MAX_ANCHORS,
            format_args!("a loop may have {MAX_ANCHORS} anchors"),
        )?;
        require(settings.gate.is_some(), "a loop needs an SPRT for its gate")?;
        let before = self.recent_history(&name).await?;
        self.pin_anchors(&mut settings, before.settings.as_ref()).await?;
        rounds::check(&settings)?;
        // Games that were played under other settings do not count under these.
        if let (Some(old), Some(round)) = (before.settings, before.pending)
            && (Loop { active: true, ..old.clone() }) != settings
        {
            self.delete_jobs(rounds::job_ids(&old, &round)).await?;
        }
        self.database.run("set_loop", (name, settings.encode_to_vec())).await
    }

    /// An anchor stays the checkpoint that it first was, wherever its tag has gone since.
    async fn pin_anchors(&self, settings: &mut Loop, before: Option<&Loop>) -> Result<(), Error> {
        for anchor in &mut settings.anchors {
            let PlayerSpec::Model(spec) = anchor.spec.parse().map_err(invalid)? else { continue };
            let earlier =
                before.iter().flat_map(|before| &before.anchors).find(|old| old.spec == anchor.spec);
            let model = match anchor.model.take().or(earlier.and_then(|old| old.model.clone())) {
                Some(model) => model,
                None => self.resolve_model(&spec.model).await?,
            };
            self.require_blob(&model.hash).await?;
            anchor.model = Some(model);
        }
        Ok(())
    }

    /// A round that is under way is paused, and goes on if the loop does.
    async fn end_loop(&self, name: &str) -> Result<(), Error> {
        self.database.redis().srem::<_, _, ()>("herd:loops", name).await?;
        let History { settings: Some(settings), pending: Some(round), .. } =
            self.recent_history(name).await?
        else {
            return Ok(());
        };
        for stored in self.stored_jobs(rounds::job_ids(&settings, &round)).await? {
            self.stop(&stored.job, JobState::Paused, "").await?;
        }
        Ok(())
    }

    pub(crate) async fn active_loops(&self) -> Result<Vec<String>, Error> {
        Ok(self.database.redis().smembers("herd:loops").await?)
    }

    pub(crate) async fn end_loops(&self) -> Result<(), Error> {
        for name in self.active_loops().await? {
            self.end_loop(&name).await?;
        }
        Ok(())
    }

    /// One loop's failure does not hold up the others.
    pub(crate) async fn advance_loops(&self) -> Result<(), Error> {
        let names = self.active_loops().await?;
        futures::future::join_all(names.iter().map(|name| self.advance_loop(name)))
            .await
            .into_iter()
            .collect()
    }

    async fn advance_loop(&self, name: &str) -> Result<(), Error> {
        let History { settings: Some(settings), mut ended, pending } = self.recent_history(name).await?
        else {
            return Ok(());
        };
        let (last, latest) = (ended.pop(), self.tagged(name, "latest").await?);
        let best = self.tagged(name, "best").await?;
        let rated = last.as_ref().and_then(|round| round.candidate.as_ref());
        for (tag, model) in [("latest", latest.as_ref()), ("rated", rated), ("best", best.as_ref())] {
            let gauge = metrics::gauge!("herd_loop_step", "model" => name.to_owned(), "checkpoint" => tag);
            gauge.set(model.map_or(0, |model| model.step) as f64);
        }
        for standing in last.iter().flat_map(|round| &round.anchors) {
            // A clean sweep has only a bound.
            if let Some(elo) = standing.elo.or(standing.elo_low).or(standing.elo_high) {
                metrics::gauge!("herd_loop_elo", "model" => name.to_owned(), "anchor" => standing.opponent.clone()).set(elo);
            }
        }

        let is_new = |latest: &ModelInfo| rated.is_none_or(|rated| rated.step < latest.step);
        match (pending, latest.filter(is_new)) {
            (Some(round), _) => self.play_round(&settings, round).await,
            (None, Some(candidate)) => {
                let started_ms = self.database.now_ms().await?;
                let due_ms = last
                    .as_ref()
                    .map_or(0, |round| round.started_ms + 1000 * u64::from(settings.interval_seconds));
                if started_ms < due_ms && self.database.redis().exists(key(name, "live")).await? {
                    return Ok(());
                }
                let (step, number) = (candidate.step, last.map_or(0, |round| round.number) + 1);
                let round =
                    Round { number, candidate: Some(candidate), best, started_ms, ..Round::default() };
                let opening = (name, number, step, round.encode_to_vec());
                match self.database.run::<Option<bool>>("open_round", opening).await? {
                    Some(_) => self.play_round(&settings, round).await,
                    None => Ok(()),
                }
            }
            (None, None) => Ok(()),
        }
    }
}
