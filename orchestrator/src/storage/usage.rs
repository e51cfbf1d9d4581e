//! What holds the space.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use herd_jobs::{DiskUsage, ModelUsage};

use super::{Holder, Storage};
use crate::Error;

impl Storage {
    /// A blob that is shared counts for each model that has it, or else for each job, and once in the total.
    pub async fn usage(&self) -> Result<DiskUsage, Error> {
        let names = self.registry.names().await?;
        let mut usage = DiskUsage {
            models: names.into_iter().map(|name| (name, ModelUsage::default())).collect(),
            jobs: self.scheduler.all().await?.into_iter().map(|job| (job.id, 0)).collect(),
            redis_bytes: self.database.memory().await?.get("used_memory").unwrap_or_default(),
            ..DiskUsage::default()
        };
        let holders = self.holders().await?;
        for blob in self.blobs.store.blobs().await? {
            usage.bytes += blob.size;
            let Some(holders) = holders.get(&blob.hash) else {
                usage.unused_bytes += blob.size;
                continue;
            };
            let in_registry = holders.iter().any(|holder| matches!(holder, Holder::Checkpoint { .. }));
            let mut models = BTreeMap::new();
            let mut jobs = BTreeMap::new();
            for holder in holders {
                match holder {
                    Holder::Checkpoint { name, .. } => {
                        usage.models.entry(name.clone()).or_default().checkpoints += 1;
                        models.insert(name, blob.size);
                    }
                    Holder::State { name } => {
                        usage.models.entry(name.clone()).or_default().state_bytes = blob.size;
                        models.insert(name, blob.size);
                    }
                    Holder::Anchor { name } if !in_registry => _ = models.insert(name, blob.size),
                    Holder::Job { id } if !in_registry => _ = jobs.insert(id, blob.size),
                    Holder::Anchor { .. } | Holder::Job { .. } => {}
                }
            }
            for (name, size) in models {
                usage.models.entry(name.clone()).or_default().bytes += size;
            }
            for (id, size) in jobs {
                *usage.jobs.entry(id.clone()).or_default() += size;
            }
        }
        let mut chunks = self.blobs.store.chunks();
        while let Some(chunk) = chunks.try_next().await? {
            usage.bytes += chunk.object.size;
            *usage.jobs.get_mut(&chunk.job).unwrap_or(&mut usage.unused_bytes) += chunk.object.size;
        }
        Ok(usage)
    }
}
