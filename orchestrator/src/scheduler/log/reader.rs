//! Reading a job's log in the order of its items, a window at a time, so that any job takes little memory.

use std::{mem, ops::Range};

use herd_jobs::JobStatus;

use super::{Counted, Log, Part, Record, Tail, Totals, add_totals, decode};
use crate::Error;

pub const WINDOW_ITEMS: u64 = 32_768;
const READS_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct CountedItem<'a> {
    pub worker: &'a str,
    pub outcomes: &'a [u8],
}

/// It only goes forward, and is good for one attempt of the job.
pub struct LogReader {
    log: Log,
    voided: Vec<String>,
    last_record: u64,
    unread: Vec<Part>,
    chunks: Vec<Part>,
    counted: Vec<Counted>,
    /// No item from this one on has been counted.
    pub end_item: u64,
    /// Of the records read so far. After a second refresh some may be in it twice.
    pub totals: Totals,
}

impl LogReader {
    pub async fn open(log: Log, job: &JobStatus) -> Result<LogReader, Error> {
        let mut reader = LogReader {
            log,
            voided: job.voided_workers.clone(),
            last_record: 0,
            unread: Vec::new(),
            chunks: Vec::new(),
            counted: Vec::new(),
            end_item: 0,
            totals: Totals::default(),
        };
        reader.refresh().await.and(Ok(reader))
    }

    /// Takes in what has been counted since the last time.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        let seen = self.last_record;
        let Tail { head, records } = self.log.tail(seen).await?;
        if let Some(head) = head.filter(|head| head.last_record > seen) {
            let mut segment = self.log.get(&head).await?;
            segment.earlier.retain(|part| part.last_record > seen);
            self.read_later(mem::take(&mut segment.earlier));
            self.add(segment);
            self.last_record = head.last_record;
        }
        for (number, record) in records {
            self.add(decode(&record)?);
            self.last_record = number;
        }
        Ok(())
    }

    fn read_later(&mut self, parts: Vec<Part>) {
        self.end_item = parts.iter().map(|part| part.end_item).fold(self.end_item, u64::max);
        self.unread.extend(parts);
    }

    fn add(&mut self, record: Record) {
        self.read_later(record.large);
        self.chunks.extend(record.chunks);
        for counted in record.counted.into_iter().filter(|counted| !self.voided.contains(&counted.worker)) {
            add_totals(&mut self.totals, &counted.totals);
            self.end_item = self.end_item.max(counted.end_item());
            self.counted.push(counted);
        }
    }

    /// The windows that cover what has been counted of these items.
    pub fn windows(&self, items: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let end = items.end.min(self.end_item);
        (items.start..end)
            .step_by(WINDOW_ITEMS as usize)
            .map(move |first| first..end.min(first + WINDOW_ITEMS))
    }

    /// Reads the stored records that have any of these items, and forgets all before them.
    async fn load(&mut self, window: &Range<u64>) -> Result<(), Error> {
        loop {
            self.chunks.retain(|chunk| chunk.end_item > window.start);
            self.counted.retain(|counted| counted.end_item() > window.start);
            self.unread.retain(|part| part.end_item > window.start);
            let due = Vec::from_iter(
                self.unread.extract_if(.., |part| part.first_item < window.end).take(READS_AT_ONCE),
            );
            if due.is_empty() {
                return Ok(());
            }
            for record in futures::future::try_join_all(due.iter().map(|part| self.log.get(part))).await? {
                self.add(record);
            }
        }
    }

    /// The window's items, up to the last one that has been counted.
    pub async fn items(&mut self, window: &Range<u64>) -> Result<Vec<Option<CountedItem<'_>>>, Error> {
        self.load(window).await?;
        let mut items = Vec::new();
        for counted in &self.counted {
            let size = counted.outcomes.len() / counted.items.len();
            let place_of = |bound: u64| counted.items.partition_point(|&item| u64::from(item) < bound);
            for place in place_of(window.start)..place_of(window.end) {
                let offset = (u64::from(counted.items[place]) - window.start) as usize;
                if offset >= items.len() {
                    items.resize(offset + 1, None);
                }
                let outcomes = &counted.outcomes[place * size..][..size];
                items[offset] = Some(CountedItem { worker: &counted.worker, outcomes });
            }
        }
        Ok(items)
    }

    /// The chunks that reach into the window and have not been taken before, by their first items.
    pub async fn take_chunks(&mut self, window: &Range<u64>) -> Result<Vec<Part>, Error> {
        self.load(window).await?;
        let mut due = Vec::from_iter(self.chunks.extract_if(.., |chunk| chunk.first_item < window.end));
        due.sort_by_key(|chunk| chunk.first_item);
        Ok(due)
    }
}
