//! Deleting what a user has asked to delete, and freeing its space at once.

use std::collections::{BTreeSet, HashSet};

use herd_jobs::{BlobHash, JobState, Model, ModelDeletion, ModelInfo, ModelRef, Player};
use redis::AsyncCommands;

use super::{Holder, Storage};
use crate::{
    Error,
    database::{model_key, words},
    loops::History,
    registry::no_model,
    scheduler::specs,
};

/// A whole name, or one checkpoint of a name that has others.
struct Target {
    /// It has only the checkpoints that go, and their tags.
    model: Model,
    step: Option<u64>,
}

impl Target {
    fn has(&self, checkpoint: &ModelInfo) -> bool {
        self.model
            .checkpoints
            .iter()
            .any(|own| own.label() == checkpoint.label() && own.hash == checkpoint.hash)
    }

    fn is_played_by(&self, player: &Player) -> bool {
        match player.followed() {
            Some(ModelRef { name, tag }) => {
                name == self.model.name && (self.step.is_none() || self.model.tags.contains_key(&tag))
            }
            None => player.model.as_ref().is_some_and(|model| self.has(model)),
        }
    }

    /// Describes a holder for people, unless it goes with the target.
    fn survivor(&self, holder: &Holder) -> Option<String> {
        let goes_whole = |name: &str| name == self.model.name && self.step.is_none();
        match holder {
            Holder::Checkpoint { name, step } if *name == self.model.name && self.step == Some(*step) => None,
            Holder::Checkpoint { name, step } => (!goes_whole(name)).then(|| format!("{name}@{step}")),
            Holder::State { name } => (!goes_whole(name)).then(|| format!("the run {name}")),
            Holder::Anchor { name } => (!goes_whole(name)).then(|| format!("the loop {name}")),
            Holder::Job { id } => Some(format!("job {id}")),
        }
    }
}

impl Storage {
    /// Deletes a checkpoint, or with no tag the name with all that it has. Unless `confirmed` is given, this only
    /// says what would go. `confirmed` is that answer's fingerprint, so nothing goes that the user has not seen.
    pub async fn delete_model(
        &self,
        name: &str,
        tag: Option<&str>,
        confirmed: Option<BlobHash>,
    ) -> Result<ModelDeletion, Error> {
        // The script refuses if anything may have begun to need a checkpoint since this was read.
        let revision: Option<String> = self.database.redis().get("herd:revision").await?;
        let history = self.loops.history(name).await?;
        let target = self.target(name, tag).await?;
        self.require_unused(&target, &history).await?;

        let mut blobs: BTreeSet<BlobHash> = target.model.checkpoints.iter().map(|model| model.hash).collect();
        let state = self.registry.training_state(name).await?.filter(|_| target.step.is_none());
        blobs.extend(state.map(|state| state.hash));
        let fingerprint = BlobHash::of(format!("{name} {:?} {}", target.step, words(&blobs)).as_bytes());
        let own_blobs = blobs.clone();
        if target.step.is_none() {
            let released: Vec<String> =
                self.database.redis().zrange(model_key(name, "released"), 0, -1).await?;
            blobs.extend(released.iter().filter_map(|hash| hash.parse::<BlobHash>().ok()));
            blobs.extend(history.anchors().iter().map(|anchor| anchor.hash));
        }
        let ends_round = history.pending.as_ref().is_some_and(|round| target.has(&round.candidate));
        let round_jobs = if ends_round { self.loops.pending_jobs(&history).await? } else { Vec::new() };

        let mut kept_for = BTreeSet::new();
        let mut unheld = blobs.clone();
        for (hash, mut holders) in self.holders().await? {
            holders
                .retain(|holder| !round_jobs.iter().any(|job| *holder == Holder::Job { id: job.id.clone() }));
            for survivor in holders.iter().filter_map(|holder| target.survivor(holder)) {
                unheld.remove(&hash);
                kept_for.extend(own_blobs.contains(&hash).then_some(survivor));
            }
        }
        let bytes = match confirmed {
            None => {
                let stored = self.blobs.store.blobs().await?;
                stored.iter().filter(|blob| unheld.contains(&blob.hash)).map(|blob| blob.size).sum()
            }
            Some(confirmed) if confirmed != fingerprint => {
                return Err(Error::Conflict(format!("{name} has changed meanwhile, so nothing was deleted")));
            }
            Some(_) => {
                let arguments = (revision.unwrap_or_default(), words(&blobs), target.step);
                self.registry.change("delete_model", name, arguments).await?;
                for job in &round_jobs {
                    self.scheduler.stop(job, JobState::Cancelled, "").await?;
                }
                self.free(|hash, _| blobs.contains(&hash)).await?
            }
        };
        Ok(ModelDeletion {
            is_whole_name: target.step.is_none(),
            model: target.model,
            has_state: state.is_some(),
            bytes,
            kept_for: kept_for.into_iter().collect(),
            fingerprint,
        })
    }

    /// A name goes with its only checkpoint, since it could then be neither listed nor used again.
    async fn target(&self, name: &str, tag: Option<&str>) -> Result<Target, Error> {
        let mut model = self.registry.model(name).await?;
        let step = match tag {
            Some(tag) => Some(self.registry.resolve(&ModelRef::new(name, tag)).await?.step),
            None if self.registry.names().await?.iter().any(|known| known == name) => None,
            None => return Err(no_model(name)),
        };
        let step = step.filter(|_| model.checkpoints.len() > 1);
        if let Some(step) = step {
            model.checkpoints.retain(|checkpoint| checkpoint.step == step);
            model.tags.retain(|_, tagged| *tagged == step);
        }
        Ok(Target { model, step })
    }

    async fn require_unused(&self, target: &Target, history: &History) -> Result<(), Error> {
        let name = &target.model.name;
        let refuse = |cause: String| {
            Err(Error::Conflict(format!("{name} is in use, so nothing was deleted: {cause}")))
        };
        if history.settings.as_ref().is_some_and(|settings| settings.active) {
            return refuse("its loop is running. Stop `herd loop` first".into());
        }
        if history.training {
            return refuse("a run is training it. Stop that first, or wait 10 s if it has died".into());
        }
        for other in self.loops.active().await? {
            if self.loops.history(&other).await?.anchors().iter().any(|anchor| target.has(anchor)) {
                return refuse(format!("it is an anchor of the running loop {other}. Stop that first"));
            }
        }
        let running = self.scheduler.running().await?;
        match running.iter().find(|job| job.spec.players().iter().any(|player| target.is_played_by(player))) {
            Some(job) => {
                refuse(format!("the running job {0} plays it. Run `herd jobs cancel {0}` first", job.id))
            }
            None => Ok(()),
        }
    }

    /// Deletes those of the jobs that exist, or none if one is running. Returns the bytes freed.
    pub async fn delete_jobs(&self, ids: Vec<String>) -> Result<u64, Error> {
        let jobs = self.scheduler.find(ids).await?;
        jobs.iter().try_for_each(specs::require_stopped)?;
        let mut bytes = 0;
        let mut blobs = HashSet::new();
        for job in &jobs {
            bytes += self.scheduler.delete_stopped(job).await?;
            blobs.extend(specs::blobs(&job.spec));
        }
        Ok(bytes + self.free(|hash, _| blobs.contains(&hash)).await?)
    }
}
