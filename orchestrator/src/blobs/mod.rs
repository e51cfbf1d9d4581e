//! Checkpoints, books and training states, each stored under the hash of its bytes.
//!
//! A blob is written before the call that refers to it, so it is *reserved* in between. When a reference to it
//! goes it is *released*, and [`crate::Storage`] deletes it unless it has another.

mod store;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use herd_jobs::BlobHash;
use redis::AsyncCommands;
pub(crate) use store::Store;

use crate::{
    Error,
    database::{Database, words},
};

/// How long a released blob stays, for whoever has just looked it up. PPO releases one every few seconds.
pub(crate) const RELEASE_GRACE: Duration = Duration::from_secs(5);
/// How soon a released blob that turns out to be needed is looked at again.
const SECOND_LOOK_MS: u64 = 60_000;

#[derive(Clone)]
pub struct Blobs {
    database: Database,
    pub(crate) store: Store,
}

impl Blobs {
    pub(crate) fn new(database: Database, store: Store) -> Blobs {
        Blobs { database, store }
    }

    pub async fn upload(
        &self,
        hash: BlobHash,
        pieces: impl Stream<Item = Result<Bytes, Error>> + Unpin,
    ) -> Result<(), Error> {
        // This waits out a deletion of the same bytes. The reservation is made again, however long the upload took.
        self.reserve(hash).await?;
        self.store.put_blob(hash, pieces).await?;
        self.require(&[hash]).await.map(drop)
    }

    /// A slow download keeps its blob, even if that is released meanwhile.
    pub async fn download(
        &self,
        hash: BlobHash,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
        let pieces = self.store.get_blob(hash).await?;
        let blobs = self.clone();
        let mut reserved_at = Instant::now();
        Ok(pieces.inspect(move |_| {
            if reserved_at.elapsed() > RELEASE_GRACE / 3 {
                reserved_at = Instant::now();
                let blobs = blobs.clone();
                // The download itself needs no Redis, so it does not wait for this.
                tokio::spawn(async move { blobs.reserve(hash).await });
            }
        }))
    }

    pub(crate) async fn reserve(&self, hash: BlobHash) -> Result<(), Error> {
        let is_reserved: bool = self.database.run("reserve_blob", hash.to_string()).await?;
        if is_reserved { Ok(()) } else { Err(Error::Retry) }
    }

    /// Reserves the blobs, and fails unless they are there. Returns them as `are_reserved` in `blobs.lua` takes them.
    pub(crate) async fn require(&self, hashes: &[BlobHash]) -> Result<String, Error> {
        for &hash in hashes {
            // The first look keeps a missing blob from leaving a reservation behind.
            self.store.blob_size(hash).await?;
            self.reserve(hash).await?;
            self.store.blob_size(hash).await?;
        }
        Ok(words(hashes))
    }

    /// The released blobs, each with the time of its release, or of its next look if it was still needed.
    pub(crate) async fn released(&self) -> Result<HashMap<BlobHash, u64>, Error> {
        let scores: Vec<(String, f64)> =
            self.database.redis().zrange_withscores("herd:released", 0, -1).await?;
        Ok(scores.into_iter().filter_map(|(hash, ms)| Some((hash.parse().ok()?, ms as u64))).collect())
    }

    pub(crate) async fn postpone(&self, hash: BlobHash, released_ms: u64) -> Result<(), Error> {
        self.database.run("postpone_blob", (hash.to_string(), released_ms, SECOND_LOOK_MS)).await
    }

    /// Deletes a blob that has no reference, unless it has been reserved since `since_ms`. `released_ms` is from
    /// before the references were read. Returns its size, if it was deleted.
    pub(crate) async fn delete_unless_reserved(
        &self,
        hash: BlobHash,
        since_ms: u64,
        released_ms: Option<u64>,
    ) -> Result<Option<u64>, Error> {
        let arguments = (hash.to_string(), since_ms, words(released_ms));
        if !self.database.run::<bool>("begin_deleting_blob", arguments).await? {
            return Ok(None);
        }
        let size = self.store.delete_blob(hash).await?;
        let mut ending = redis::pipe();
        ending.zrem("herd:released", hash.to_string()).del(format!("herd:deleting:{hash}"));
        ending.exec_async(&mut self.database.redis()).await?;
        metrics::counter!("herd_collected_bytes_total").increment(size);
        Ok(Some(size))
    }
}
