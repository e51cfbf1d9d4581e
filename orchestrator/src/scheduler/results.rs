//! What has been counted: outcomes as they come, and whole games in order.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use herd_jobs::{GameOutcome, Item, Items, JobState, JobStatus, Progress, Report, WorkerItems};
use herd_proto::{CHUNK_BYTES, Message};
use tokio::sync::mpsc;

use super::{
    Scheduler,
    log::{CountedItem, LogReader, WINDOW_ITEMS},
};
use crate::{Error, database::decode};

const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// The next stretch of outcomes from item `first`, up to an item that has not been counted.
pub(super) async fn prefix_from(
    reader: &mut LogReader,
    job: &JobStatus,
    first: u64,
) -> Result<Progress, Error> {
    let first = first.min(job.spec.items);
    let mut outcomes = Vec::new();
    let mut workers: Vec<WorkerItems> = Vec::new();
    for item in reader.items(&(first..first + WINDOW_ITEMS)).await?.into_iter().map_while(|item| item) {
        outcomes.extend(GameOutcome::read_all(item.outcomes));
        match workers.last_mut().filter(|last| last.worker == item.worker) {
            Some(last) => last.items += 1,
            None => workers.push(WorkerItems { worker: item.worker.into(), items: 1 }),
        }
    }
    let more = outcomes.len() as u64 == WINDOW_ITEMS * job.spec.games_per_item();
    Ok(Progress { job: job.clone(), outcomes, workers, more, starts_over: false })
}

/// A chunk may also hold items that were voided, and one of Redis data 1 or 2 those that came too late.
fn is_counted(item: &Item, counted: CountedItem) -> bool {
    let outcomes = GameOutcome::read_all(counted.outcomes);
    item.worker == counted.worker && outcomes.map(Some).eq(item.games.iter().map(GameOutcome::of))
}

/// Returns false if nobody listens any more.
async fn send_items(id: &str, items: Vec<Item>, sender: &mpsc::Sender<Items>) -> bool {
    let mut items = items.into_iter().peekable();
    while items.peek().is_some() {
        let mut bytes = 0;
        let mut message = Items { job: id.into(), ..Items::default() };
        while bytes < CHUNK_BYTES
            && let Some(item) = items.next()
        {
            bytes += item.encode().len();
            message.items.push(item);
        }
        if sender.send(message).await.is_err() {
            return false;
        }
    }
    true
}

impl Scheduler {
    /// Adds up the job's unbroken prefix.
    pub async fn report(&self, job: &JobStatus) -> Result<Report, Error> {
        let mut reader = self.reader(job).await?;
        let mut report = Report::new(job.clone());
        loop {
            let progress = prefix_from(&mut reader, job, report.items_read).await?;
            if progress.outcomes.is_empty() {
                return Ok(report);
            }
            report.update(progress);
        }
    }

    /// Sends progress until the job has stopped and all of its unbroken prefix has been sent. If `voided_workers`
    /// is given, it starts over whenever the job has another number of them.
    pub async fn watch(
        &self,
        id: &str,
        mut next_item: u64,
        mut voided_workers: Option<u32>,
        pause_on_leave: bool,
        sender: mpsc::Sender<Progress>,
    ) -> Result<(), Error> {
        let mut changes = self.database.relay.changes.subscribe();
        let mut last_reader: Option<(u64, LogReader)> = None;
        let job = loop {
            let seen = changes.borrow().jobs;
            // The state is read before the outcomes, so that none can come after a state that says it has stopped.
            let job = self.job(id).await?;
            let mut reader = match last_reader.take().filter(|&(attempt, _)| attempt == job.attempt) {
                Some((_, mut reader)) => reader.refresh().await.and(Ok(reader))?,
                None => self.reader(&job).await?,
            };
            let voided_now = job.voided_workers.len() as u32;
            let starts_over = voided_workers.is_some_and(|known| known != voided_now);
            if starts_over {
                voided_workers = Some(voided_now);
                next_item = 0;
            }
            let progress = Progress { starts_over, ..prefix_from(&mut reader, &job, next_item).await? };
            last_reader = Some((job.attempt, reader));
            next_item += progress.outcomes.len() as u64 / job.spec.games_per_item();
            let more = progress.more;
            if sender.send(progress).await.is_err() {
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
        let mut reader = self.reader(&self.job(id).await?).await?;
        let mut pending: BTreeMap<u64, Vec<Item>> = BTreeMap::new();
        let mut next = range.start;
        for window in reader.windows(range.clone()) {
            let chunks = reader.take_chunks(&window).await?;
            let counted = reader.items(&window).await?;
            let choose = |(index, copies): (u64, Vec<Item>)| {
                let counted = (*counted.get((index - window.start) as usize)?)?;
                copies.into_iter().rfind(|item| is_counted(item, counted))
            };
            for chunk in chunks.into_iter().map(Some).chain([None]) {
                next = next.max(chunk.as_ref().map_or(window.end, |chunk| chunk.first_item));
                let later = pending.split_off(&next);
                let ready = std::mem::replace(&mut pending, later).into_iter().filter_map(choose).collect();
                if !send_items(id, ready, &sender).await {
                    return Ok(());
                }
                let Some(chunk) = chunk else { break };
                let stored: Items = decode(&self.blobs.store.get_chunk(id, chunk.hash()?).await?)?;
                for item in stored.items.into_iter().filter(|item| (next..range.end).contains(&item.index)) {
                    pending.entry(item.index).or_default().push(item);
                }
            }
        }
        Ok(())
    }
}
