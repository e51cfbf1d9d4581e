//! Deleting stored objects that nothing refers to.
//!
//! By itself the orchestrator deletes only blobs that it has seen released. A Redis that has lost its data refers
//! to nothing, and must not take the store with it.

use std::{collections::HashMap, time::Duration};

use futures::TryStreamExt;
use herd_jobs::{BlobHash, Collected};
use herd_proto::COLLECTION_GRACE;
use redis::AsyncCommands;

use super::Storage;
use crate::{Error, blobs::RELEASE_GRACE};

/// `None` is an object that was spared.
fn count(collected: &mut Collected, deleted_bytes: Option<u64>) {
    collected.objects += u64::from(deleted_bytes.is_some());
    collected.bytes += deleted_bytes.unwrap_or(0);
}

impl Storage {
    /// Deletes the blobs that were released a few seconds ago, unless something else needs them.
    pub async fn collect_released(&self) -> Result<(), Error> {
        let due_ms = self.database.ago(RELEASE_GRACE).await?;
        self.free(|_, released_ms| released_ms <= due_ms).await.map(drop)
    }

    /// Deletes the chosen ones among the released blobs, unless something needs them. Returns the bytes freed.
    pub(super) async fn free(&self, is_chosen: impl Fn(BlobHash, u64) -> bool) -> Result<u64, Error> {
        let mut released = self.blobs.released().await?;
        released.retain(|&hash, &mut released_ms| is_chosen(hash, released_ms));
        if released.is_empty() {
            return Ok(0);
        }
        let since_ms = self.database.ago(COLLECTION_GRACE).await?;
        let holders = self.holders().await?;
        let mut freed = 0;
        for (hash, released_ms) in released {
            if !holders.contains_key(&hash)
                && let Some(size) =
                    self.blobs.delete_unless_reserved(hash, since_ms, Some(released_ms)).await?
            {
                freed += size;
            } else {
                self.blobs.postpone(hash, released_ms).await?;
            }
        }
        Ok(freed)
    }

    /// Looks at every object in the store. Those younger than `grace` are spared, unless they have been released.
    pub async fn collect_all(&self, grace: Duration) -> Result<Collected, Error> {
        let store = &self.blobs.store;
        let id = self.database.id().await?;
        if store.owner(&id).await? != id {
            return Err(Error::Conflict(
                "the store was first used with another Redis, whose objects this would delete: restore that \
                 Redis, or delete the store's object `owner` to give them up"
                    .into(),
            ));
        }
        let mut collected = Collected::default();
        let since_ms = self.database.ago(grace).await?;
        let released = self.blobs.released().await?;
        // The list is made before the wait, so that what goes by itself meanwhile is counted too.
        let mut blobs = store.blobs().await?;
        blobs.retain(|blob| blob.written_ms < since_ms || released.contains_key(&blob.hash));
        let now_ms = self.database.now_ms().await?;
        if released.values().any(|&released_ms| released_ms <= now_ms) {
            self.database.clock.sleep(grace.min(RELEASE_GRACE)).await;
        }
        let released = self.blobs.released().await?;
        let holders = self.holders().await?;
        blobs.retain(|blob| !holders.contains_key(&blob.hash));
        for blob in blobs {
            let released_ms = released.get(&blob.hash).copied();
            let deleted = self.blobs.delete_unless_reserved(blob.hash, since_ms, released_ms).await?;
            count(&mut collected, deleted.and(Some(blob.size)));
        }
        // An upload that broke off has left its reservation.
        self.database.redis().zrembyscore::<_, _, _, ()>("herd:wanted", 0, format!("({since_ms}")).await?;

        let mut chunks = store.chunks();
        let mut counted = HashMap::new();
        while let Some(chunk) = chunks.try_next().await? {
            // A job's chunks are listed together, so only one job's are remembered.
            if !counted.contains_key(&chunk.job) {
                counted = [(chunk.job.clone(), self.scheduler.settled_objects(&chunk.job).await?)].into();
            }
            let is_stray =
                counted[&chunk.job].as_ref().is_some_and(|hashes| !hashes.contains(&chunk.object.hash));
            if is_stray && chunk.object.written_ms < since_ms {
                count(&mut collected, Some(store.delete_chunks(&[chunk]).await?));
            }
        }
        for size in tokio::task::block_in_place(|| store.delete_unfinished_writes(grace)) {
            count(&mut collected, Some(size));
        }
        Ok(collected)
    }
}
