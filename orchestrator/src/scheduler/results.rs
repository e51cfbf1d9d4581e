//! What has been counted: outcomes as they come, and whole games in order.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    time::Duration,
};

use herd_jobs::{BlobHash, GameOutcome, Item, Items, JobState, JobStatus, Progress, Report};
use herd_proto::{CHUNK_BYTES, Message};
use redis::AsyncCommands;
use tokio::sync::mpsc;

use super::{Scheduler, jobs::item_bytes};
use crate::{
    Error,
    database::{decode, job_key},
};

const ITEMS_AT_A_TIME: u64 = 32_768;
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// How Redis refers to an object with games.
pub(super) struct ChunkName {
    pub hash: BlobHash,
    /// The first release did not store this.
    last_item: Option<u64>,
}

impl ChunkName {
    pub fn parse(name: &str) -> Result<ChunkName, Error> {
        let (hash, last_item) = name.split_once(' ').unwrap_or((name, ""));
        let hash = hash.parse().map_err(|_| Error::Damaged(format!("the name of the chunk {name}")))?;
        Ok(ChunkName { hash, last_item: last_item.parse().ok() })
    }
}

impl Scheduler {
    async fn outcome_bytes(&self, job: &JobStatus, first: u64, count: u64) -> Result<Vec<u8>, Error> {
        let size = item_bytes(&job.spec);
        let start = first.min(job.spec.items) * size;
        let last = start + count * size - 1;
        Ok(self
            .database
            .redis()
            .getrange(job_key(&job.id, "outcomes"), start as isize, last as isize)
            .await?)
    }

    /// The next stretch of outcomes from item `first`, up to an item that has not been counted.
    pub(super) async fn prefix_from(&self, job: &JobStatus, first: u64) -> Result<Vec<GameOutcome>, Error> {
        Ok(GameOutcome::read_all(&self.outcome_bytes(job, first, ITEMS_AT_A_TIME).await?).collect())
    }

    /// Adds up the job's unbroken prefix.
    pub async fn report(&self, job: &JobStatus) -> Result<Report, Error> {
        let mut report = Report::new(job.clone());
        loop {
            let outcomes = self.prefix_from(job, report.items_read).await?;
            if outcomes.is_empty() {
                return Ok(report);
            }
            report.update(Progress { job: job.clone(), outcomes, more: false });
        }
    }

    /// Sends progress until the job has stopped and all of its unbroken prefix has been sent.
    pub async fn watch(
        &self,
        id: &str,
        mut next_item: u64,
        pause_on_leave: bool,
        sender: mpsc::Sender<Progress>,
    ) -> Result<(), Error> {
        let mut changes = self.database.relay.changes.subscribe();
        let job = loop {
            let seen = changes.borrow().jobs;
            // The state is read before the outcomes, so that none can come after a state that says it has stopped.
            let job = self.job(id).await?;
            let outcomes = self.prefix_from(&job, next_item).await?;
            let count = outcomes.len() as u64 / job.spec.games_per_item();
            next_item += count;
            let more = count == ITEMS_AT_A_TIME;
            if sender.send(Progress { job: job.clone(), outcomes, more }).await.is_err() {
                break job;
            }
            if !more {
                if job.state != JobState::Running {
                    return Ok(());
                }
                let changed = async { changes.wait_for(|now| now.jobs != seen).await.map(drop) };
                tokio::select! {
                    () = sender.closed() => break job,
                    _ = tokio::time::timeout(WATCH_INTERVAL, changed) => {}
                }
            }
        };
        if pause_on_leave { self.stop(&job, JobState::Paused, "").await } else { Ok(()) }
    }

    /// Chunks are read in the order of their first items, so only those that overlap are in memory together.
    pub async fn read_games(
        &self,
        id: &str,
        range: Range<u64>,
        sender: mpsc::Sender<Items>,
    ) -> Result<(), Error> {
        let job = self.job(id).await?;
        let before_end = format!("({}", range.end);
        let chunks: Vec<(String, u64)> =
            self.database.redis().zrangebyscore_withscores(job_key(id, "chunks"), 0, before_end).await?;
        let mut pending = BTreeMap::new();
        let mut next = range.start;
        for (place, (name, _)) in chunks.iter().enumerate() {
            let name = ChunkName::parse(name)?;
            if name.last_item.is_none_or(|last| last >= range.start) {
                let chunk = self.blobs.store.get_chunk(id, name.hash).await?;
                let items = self.counted_items(&job, &chunk, next..range.end).await?;
                pending.extend(items.into_iter().map(|item| (item.index, item)));
            }
            next = next.max(chunks.get(place + 1).map_or(u64::MAX, |&(_, first)| first));
            let later = pending.split_off(&next);
            let mut ready = std::mem::replace(&mut pending, later).into_values().peekable();
            while ready.peek().is_some() {
                let mut bytes = 0;
                let mut message = Items { job: id.into(), ..Items::default() };
                while bytes < CHUNK_BYTES
                    && let Some(item) = ready.next()
                {
                    bytes += item.encode().len();
                    message.items.push(item);
                }
                if sender.send(message).await.is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// A chunk may also hold items that came too late, and that another worker's games stand for.
    pub(super) async fn counted_items(
        &self,
        job: &JobStatus,
        chunk: &[u8],
        range: Range<u64>,
    ) -> Result<Vec<Item>, Error> {
        let mut items = decode::<Items>(chunk)?.items;
        items.retain(|item| range.contains(&item.index));
        let indices = || items.iter().map(|item| item.index);
        let (Some(first), Some(last)) = (indices().min(), indices().max()) else { return Ok(items) };
        let outcomes = self.outcome_bytes(job, first, last - first + 1).await?;
        items.retain(|item| {
            let offset = (item.index - first) * item_bytes(&job.spec);
            let recorded = GameOutcome::read_all(outcomes.get(offset as usize..).unwrap_or_default());
            recorded.take(item.games.len()).map(Some).eq(item.games.iter().map(GameOutcome::of))
        });
        Ok(items)
    }

    /// The hashes of a job's chunks, unless it is running: it may then have a commit on its way, however old
    /// the object is.
    pub(crate) async fn settled_chunks(&self, id: &str) -> Result<Option<HashSet<BlobHash>>, Error> {
        if self.database.redis().zscore::<_, _, Option<f64>>("herd:running", id).await?.is_some() {
            return Ok(None);
        }
        let names: Vec<String> = self.database.redis().zrange(job_key(id, "chunks"), 0, -1).await?;
        names.iter().map(|name| Ok(Some(ChunkName::parse(name)?.hash))).collect()
    }
}
