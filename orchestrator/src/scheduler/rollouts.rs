//! A rollout job's buffer: its committed chunks, which the trainer takes away.

use herd_jobs::{Item, JobKind, Rollouts};

use super::{Scheduler, results::ChunkName};
use crate::{Error, error::require};

/// With one more chunk, this still fits in a message.
const BYTES_AT_A_TIME: usize = 8 << 20;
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
            && let Some(name) =
                self.database.run::<Option<String>>("take", (id, allowed_items, MAX_ITEMS_AHEAD)).await?
        {
            let chunk = self.blobs.store.take_chunk(id, ChunkName::parse(&name)?.hash).await?;
            bytes += chunk.len();
            let items = self.counted_items(&job, &chunk, 0..u64::MAX).await?;
            // A commit that was repeated has left its items in two chunks.
            let indices: Vec<u8> = items.iter().flat_map(|item| (item.index as u32).to_le_bytes()).collect();
            let repeats: Vec<bool> = self.database.run("mark_taken", (id, indices)).await?;
            taken.extend(
                items.into_iter().zip(repeats).filter_map(|(item, repeat)| (!repeat).then_some(item)),
            );
        }
        let is_fresh = |item: &Item| {
            item.games.iter().all(|game| game.followed.map_or(0, |model| model.step) >= oldest_step)
        };
        let (items, stale): (Vec<_>, Vec<_>) = taken.into_iter().partition(is_fresh);
        Ok(Rollouts { job, items, stale_items: stale.len() as u64 })
    }
}
