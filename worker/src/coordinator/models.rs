//! Which jobs have their models loaded, and how those that follow a tag get new ones.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use herd_arena::PlayerSpec;
use herd_jobs::{JobKind, JobSpec, ModelHash, Player};

use super::{Coordinator, Event};
use crate::{error::PlayError, job_state::JobState, model_cache::Version, plan::Plan};

/// After this long, a checkpoint that could not be loaded is fetched again.
const RETRY: Duration = Duration::from_secs(10);
/// How long a job with no lease keeps its models, and how long if another job needs the room.
const KEEP_IDLE_JOB: Duration = Duration::from_secs(10);
const KEEP_IDLE_JOB_WHILE_OTHERS_WAIT: Duration = Duration::from_millis(200);

/// The end of an attempt to load the checkpoint that a tag has moved to.
pub(super) struct Reload {
    attempt: u64,
    player: usize,
    hash: ModelHash,
    started: Instant,
    version: Result<Version, PlayError>,
}

fn models_of(spec: &JobSpec) -> impl Iterator<Item = String> {
    let name = |player: &Player| match player.followed() {
        Some(tag) => Some(tag.to_string()),
        None => Some(player.model.as_ref()?.hash.to_string()),
    };
    spec.players().iter().filter_map(name)
}

impl Coordinator {
    /// Starts to prepare the jobs that wait, as far as the cap on models allows. One job is always allowed.
    pub(super) fn admit_jobs(&mut self) {
        if self.jobs.values().all(|state| state.admitted) {
            return;
        }
        let admitted = self.jobs.values().filter(|state| state.admitted);
        let mut loaded: BTreeSet<String> = admitted.flat_map(|state| models_of(&state.spec)).collect();
        for (&attempt, state) in self.jobs.iter_mut().filter(|(_, state)| !state.admitted) {
            let new: BTreeSet<String> =
                models_of(&state.spec).filter(|model| !loaded.contains(model)).collect();
            if new.is_empty() || loaded.is_empty() || loaded.len() + new.len() <= self.most_models {
                loaded.extend(new);
                state.admitted = true;
                let preparing =
                    Plan::prepare(state.spec.clone(), self.tags.clone(), self.model_cache.clone());
                self.tasks.spawn(async move { Event::Prepared(attempt, preparing.await.map(Box::new)) });
            }
        }
    }

    pub(super) fn forget_idle_jobs(&mut self) {
        let others_wait = self.jobs.values().any(|state| !state.admitted);
        let is_expired = |_: &u64, state: &mut JobState| {
            let patience = match (state.admitted, &state.plan) {
                (true, None) => return false,
                (true, Some(_)) if others_wait => KEEP_IDLE_JOB_WHILE_OTHERS_WAIT,
                _ => KEEP_IDLE_JOB,
            };
            state.leases().next().is_none() && state.last_busy.elapsed() > patience
        };
        if self.jobs.extract_if(is_expired).count() > 0 {
            self.share_jobs();
        }
    }

    /// Fetches the checkpoints that followed tags have moved to, one at a time for each player, while play goes on.
    pub(super) fn follow(&mut self) {
        let mut stale = BTreeSet::new();
        for (&attempt, state) in &mut self.jobs {
            let Some(plan) = &state.plan else { continue };
            for (player, (entered, playing)) in plan.spec.players().iter().zip(plan.versions()).enumerate() {
                let (PlayerSpec::Model(model), Some(playing)) = (&entered.spec, playing) else { continue };
                let Some(newest) = entered.followed().and_then(|tag| self.tags.get(&tag)) else { continue };
                if newest.hash == playing.info.hash {
                    continue;
                }
                stale.insert(&newest.hash);
                let has_just_failed = (state.failed_reload.as_ref())
                    .is_some_and(|(hash, when)| *hash == newest.hash && when.elapsed() < RETRY);
                if has_just_failed || !state.reloading.insert(player) {
                    continue;
                }
                let (model_cache, newest, precision) =
                    (self.model_cache.clone(), newest.clone(), model.precision);
                let started = Instant::now();
                self.tasks.spawn(async move {
                    let hash = newest.hash;
                    let version = model_cache.load(newest, precision).await;
                    Event::Reloaded(Box::new(Reload { attempt, player, hash, started, version }))
                });
            }
        }
        metrics::gauge!("herd_worker_stale_models").set(stale.len() as f64);
    }

    /// Games by old weights are worth little to a trainer, so a rollout job's next ones wait for those on the way.
    pub(super) fn hold_back_rollouts(&mut self, attempt: u64) {
        if let Some(state) = self.jobs.get_mut(&attempt)
            && state.spec.kind() == JobKind::Rollout
            && !state.reloading.is_empty()
        {
            state.hold_back();
        }
    }

    pub(super) fn switch(&mut self, reload: Reload) {
        let Some(state) = self.jobs.get_mut(&reload.attempt) else { return };
        state.reloading.remove(&reload.player);
        match (reload.version, &state.plan) {
            (Ok(version), Some(plan)) => plan.switch(reload.player, version),
            (Ok(_), None) => {}
            (Err(cause), _) => {
                tracing::warn!("{cause}; playing on with the last good one");
                state.failed_reload = Some((reload.hash, Instant::now()));
            }
        }
        self.follow();
        // Not for a checkpoint newer than the games' lease, or a quick trainer could hold them back for ever.
        if let Some(state) = self.jobs.get_mut(&reload.attempt)
            && state
                .held_back_since()
                .is_some_and(|since| state.reloading.is_empty() || reload.started >= since)
        {
            state.release();
            self.share_jobs();
        }
    }
}
