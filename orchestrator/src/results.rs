//! Streams of what has been counted: outcomes as they come, and whole games in order.

use std::{collections::BTreeMap, time::Duration};

use herd_proto::{
    CHUNK_BYTES, GameOutcome,
    wire::{GamesRequest, Item, Items, JobState, Progress, WatchRequest},
};
use prost::Message;
use redis::AsyncCommands;
use tokio::sync::mpsc;
use tonic::Status;

use crate::{
    Error, Orchestrator,
    jobs::{StoredJob, item_bytes, key},
};

const ITEMS_AT_A_TIME: u64 = 32_768;
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) type Outlet<T> = mpsc::Sender<Result<T, Status>>;

/// How Redis names an object with games.
pub(crate) struct ChunkName<'a> {
    pub hash: &'a str,
    /// Where it is known.
    last_item: Option<u64>,
}

impl ChunkName<'_> {
    pub fn read(name: &str) -> ChunkName<'_> {
        let (hash, last_item) = name.split_once(' ').unwrap_or((name, ""));
        ChunkName { hash, last_item: last_item.parse().ok() }
    }
}

impl Orchestrator {
    async fn outcomes(&self, stored: &StoredJob, first: u64, count: u64) -> Result<Vec<u8>, Error> {
        let (size, first) = (item_bytes(&stored.spec), first.min(stored.spec.items));
        let (from, to) = ((first * size) as isize, ((first + count) * size - 1) as isize);
        Ok(self.database.redis().getrange(key(&stored.job.id, "outcomes"), from, to).await?)
    }

    /// The next stretch of outcomes from item `first`, up to an item that has not been counted.
    pub(crate) async fn prefix_from(&self, stored: &StoredJob, first: u64) -> Result<Vec<u8>, Error> {
        let mut outcomes = self.outcomes(stored, first, ITEMS_AT_A_TIME).await?;
        outcomes.truncate(GameOutcome::read_all(&outcomes).count() * GameOutcome::BYTES);
        Ok(outcomes)
    }

    pub(crate) async fn send_progress(
        &self,
        request: WatchRequest,
        outlet: &Outlet<Progress>,
    ) -> Result<(), Error> {
        let (stored, mut next, mut changes) =
            (self.stored_job(&request.id).await?, request.from_item, self.relay.changes.subscribe());
        let job = loop {
            // Read before the outcomes, so that none can come after a state that says it has stopped.
            let seen = changes.borrow().jobs;
            let job = self.job(&request.id).await?;
            let outcomes = self.prefix_from(&stored, next).await?;
            let count = outcomes.len() as u64 / item_bytes(&stored.spec);
            next += count;
            let more = count == ITEMS_AT_A_TIME;
            if outlet
                .send(Ok(Progress { job: Some(job.clone()), outcomes: outcomes.into(), more }))
                .await
                .is_err()
            {
                break job;
            }
            if !more {
                if job.state() != JobState::Running {
                    return Ok(());
                }
                tokio::select! {
                    () = outlet.closed() => break job,
                    _ = tokio::time::timeout(WATCH_INTERVAL, async { changes.wait_for(|now| now.jobs != seen).await.map(drop) }) => {}
                }
            }
        };
        if request.pause_on_leave {
            self.stop(&job, JobState::Paused, "").await?;
        }
        Ok(())
    }

    /// Chunks are read in the order of their first items, so only those that overlap are in memory together.
    pub(crate) async fn send_games(
        &self,
        request: GamesRequest,
        outlet: &Outlet<Items>,
    ) -> Result<(), Error> {
        let stored = self.stored_job(&request.id).await?;
        let before_end = format!("({}", request.to_item);
        let mut chunks: Vec<(String, u64)> =
            self.database.redis().zrangebyscore_withscores(key(&request.id, "chunks"), 0, before_end).await?;
        chunks
            .retain(|(name, _)| ChunkName::read(name).last_item.is_none_or(|last| last >= request.from_item));
        let (mut pending, mut next) = (BTreeMap::new(), request.from_item);
        for (place, (name, _)) in chunks.iter().enumerate() {
            let mut items =
                Items::decode(self.store.get_games(&request.id, ChunkName::read(name).hash).await?)?.items;
            items.retain(|item| (next..request.to_item).contains(&item.index));
            pending.extend(self.counted(&stored, items).await?.into_iter().map(|item| (item.index, item)));

            next = next.max(chunks.get(place + 1).map_or(u64::MAX, |&(_, first)| first));
            let later = pending.split_off(&next);
            let mut ready = std::mem::replace(&mut pending, later).into_values().peekable();
            while ready.peek().is_some() {
                let mut bytes = 0;
                let mut items = Vec::new();
                while bytes < CHUNK_BYTES
                    && let Some(item) = ready.next()
                {
                    bytes += item.encoded_len();
                    items.push(item);
                }
                if outlet
                    .send(Ok(Items { job: request.id.clone(), items, ..Items::default() }))
                    .await
                    .is_err()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// A chunk may also hold items that came too late, and that another worker's games stand for.
    pub(crate) async fn counted(&self, stored: &StoredJob, mut items: Vec<Item>) -> Result<Vec<Item>, Error> {
        let indices = || items.iter().map(|item| item.index);
        let (Some(first), Some(last)) = (indices().min(), indices().max()) else { return Ok(items) };
        let (outcomes, size) =
            (self.outcomes(stored, first, last - first + 1).await?, item_bytes(&stored.spec) as usize);
        items.retain(|item| {
            let recorded = outcomes.get((item.index - first) as usize * size..).unwrap_or_default();
            GameOutcome::read_all(recorded)
                .take(item.games.len())
                .map(Some)
                .eq(item.games.iter().map(herd_proto::outcome_of))
        });
        Ok(items)
    }
}
