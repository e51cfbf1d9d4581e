//! What refers to each stored object, and so what may be deleted. This looks across all the other parts.

mod collection;
mod deletion;
mod usage;

use std::collections::{HashMap, HashSet};

use herd_jobs::{BlobHash, JobState};

use crate::{Blobs, Error, Loops, Registry, Scheduler, database::Database};

/// What refers to a blob.
#[derive(PartialEq)]
enum Holder {
    Checkpoint { name: String, step: u64 },
    State { name: String },
    Anchor { name: String },
    Job { id: String },
}

#[derive(Clone)]
pub struct Storage {
    database: Database,
    blobs: Blobs,
    registry: Registry,
    scheduler: Scheduler,
    loops: Loops,
}

impl Storage {
    pub(crate) fn new(
        database: Database,
        blobs: Blobs,
        registry: Registry,
        scheduler: Scheduler,
        loops: Loops,
    ) -> Storage {
        Storage { database, blobs, registry, scheduler, loops }
    }

    /// A job holds a checkpoint from the registry only while it is running or paused.
    async fn holders(&self) -> Result<HashMap<BlobHash, Vec<Holder>>, Error> {
        let mut holders: HashMap<_, Vec<_>> = HashMap::new();
        let mut hold = |hash: BlobHash, holder: Holder| holders.entry(hash).or_default().push(holder);
        for job in self.scheduler.all().await? {
            let is_active = matches!(job.state, JobState::Running | JobState::Paused);
            let models = job.spec.players().iter().filter_map(|player| player.model.as_ref());
            let models = models.filter(|model| is_active || model.name.is_empty()).map(|model| model.hash);
            for hash in models.chain(job.spec.book().map(|book| book.hash)) {
                hold(hash, Holder::Job { id: job.id.clone() });
            }
        }
        for name in self.registry.names().await? {
            for model in self.registry.model(&name).await?.checkpoints {
                hold(model.hash, Holder::Checkpoint { name: model.name, step: model.step });
            }
            if let Some(state) = self.registry.training_state(&name).await? {
                hold(state.hash, Holder::State { name: name.clone() });
            }
            for anchor in self.loops.history(&name).await?.anchors() {
                hold(anchor.hash, Holder::Anchor { name: name.clone() });
            }
        }
        Ok(holders)
    }

    /// Deletes all but the newest `keep` checkpoints, unless that is 0. Spares any that a tag, an unfinished job
    /// or a running loop needs.
    pub async fn prune(&self, name: &str, keep: u32, only_expendable: bool) -> Result<(), Error> {
        let mut old = if keep == 0 { Vec::new() } else { self.registry.oldest(name, keep).await? };
        old.retain(|model| model.expendable || !only_expendable);
        if old.is_empty() {
            return Ok(());
        }
        let mut needed = HashSet::new();
        for job in self.scheduler.all().await?.iter().filter(|job| job.state != JobState::Done) {
            let pinned = job.spec.players().iter().filter(|player| !player.follows_tag);
            needed.extend(pinned.filter_map(|player| Some(player.model.as_ref()?.hash)));
        }
        for other in self.loops.active().await? {
            needed.extend(self.loops.history(&other).await?.anchors().into_iter().map(|model| model.hash));
        }
        old.retain(|model| !needed.contains(&model.hash));
        self.registry.prune(name, &old).await
    }
}
