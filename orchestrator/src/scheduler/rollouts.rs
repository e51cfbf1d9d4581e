//! A rollout job's buffer: its committed chunks, which the trainer takes away.

use herd_jobs::{Item, Items, JobKind, Rollouts};

use super::Scheduler;
use crate::{Error, database::decode, error::require};

/// With one more chunk, this still fits in a message.
const BYTES_AT_A_TIME: usize = 4 << 20;
/// This bounds the buffer, whatever a trainer asks for.
const MAX_ITEMS_AHEAD: u64 = 50_000;

impl Scheduler {
    /// Also lets the job play up to `allowed_items` in all. Items of a step before `oldest_step` are dropped.
    pub async fn take_rollouts(
        &self,
        id: &str,
        allowed_items: u64,
        oldest_step: u64,
    ) -> Result<Rollouts, Error> {
        let job = self.job(id).await?;
        require(job.spec.kind() == JobKind::Rollout, format_args!("job {id} plays no rollouts"))?;
        let mut taken = Vec::new();
        let mut bytes = 0;
        while bytes < BYTES_AT_A_TIME
            && let Some(hash) =
                self.database.run::<Option<String>>("take", (id, allowed_items, MAX_ITEMS_AHEAD)).await?
        {
            let hash = hash.parse().map_err(|_| Error::Damaged(format!("the name of the chunk {hash}")))?;
            let chunk = self.blobs.store.take_chunk(id, hash).await?;
            bytes += chunk.len();
            taken.extend(decode::<Items>(&chunk)?.items);
        }
        let is_fresh = |item: &Item| {
            item.games.iter().all(|game| game.followed.map_or(0, |model| model.step) >= oldest_step)
        };
        let (items, stale): (Vec<_>, Vec<_>) = taken.into_iter().partition(is_fresh);
        Ok(Rollouts { job, items, stale_items: stale.len() as u64 })
    }
}
