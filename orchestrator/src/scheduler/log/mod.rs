//! A job's log, which says what was counted, who played it, and where its games are.
//!
//! Each commit adds a [`Record`] in Redis, which for a large commit only names one in the store.
//!
//! *Settling* moves the oldest records to the store as one *segment*. A segment lists all earlier ones, so Redis
//! names only the newest, the *head*. No segment is ever replaced, so a reader, a replica or a backup that has an
//! older head still finds all that it names.

mod migration;
mod reader;

use std::{collections::HashSet, ops::Range};

use herd_jobs::BlobHash;
use prost::Message;
pub(super) use reader::{CountedItem, LogReader, WINDOW_ITEMS};
use redis::AsyncCommands;

use crate::{
    Error,
    blobs::Store,
    database::{Database, job_hash_key, job_key},
};

/// A running job's records are settled once they come to this much.
pub(super) const SEGMENT_BYTES: usize = 1 << 20;
/// More than this would cost Redis as much as the rest of the commit does.
const MOST_RECORD_BYTES: usize = 32 << 10;

/// The fields of a job's hash that are sums over its items.
pub(super) const TOTALS: [&str; 10] = [
    "done",
    "plies",
    "moves:0",
    "thinking_us:0",
    "top_checked:0",
    "top_legal:0",
    "moves:1",
    "thinking_us:1",
    "top_checked:1",
    "top_legal:1",
];

pub(super) type Totals = [u64; TOTALS.len()];

pub(super) fn add_totals(sums: &mut [u64], amounts: &[u64]) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
}

/// As `named_totals` in `log.lua` reads them.
pub(super) fn named_totals(totals: &Totals) -> String {
    TOTALS.iter().zip(totals).map(|(field, amount)| format!("{field} {amount} ")).collect()
}

/// A chunk of games or a stored record, with the range that its items lie in.
#[derive(Clone, Message)]
pub(super) struct Part {
    #[prost(string, tag = "1")]
    pub hash: String,
    #[prost(uint64, tag = "2")]
    pub first_item: u64,
    #[prost(uint64, tag = "3")]
    pub end_item: u64,
    /// The number of a segment's newest record.
    #[prost(uint64, tag = "4")]
    pub last_record: u64,
}

impl Part {
    pub fn hash(&self) -> Result<BlobHash, Error> {
        self.hash.parse().map_err(|_| Error::Damaged(format!("a job's log names the object {}", self.hash)))
    }
}

/// What one commit has counted of one worker.
#[derive(Message)]
pub(super) struct Counted {
    /// It is empty for items from before workers were recorded.
    #[prost(string, tag = "1")]
    pub worker: String,
    /// They are in order.
    #[prost(uint32, repeated, tag = "2")]
    pub items: Vec<u32>,
    #[prost(bytes = "vec", tag = "3")]
    pub outcomes: Vec<u8>,
    /// As [`TOTALS`] lists them.
    #[prost(uint64, repeated, tag = "4")]
    pub totals: Vec<u64>,
}

impl Counted {
    fn end_item(&self) -> u64 {
        self.items.last().map_or(0, |&last| u64::from(last) + 1)
    }
}

/// Encoded records that follow one another read as one, so a segment is a record too.
#[derive(Message)]
pub(super) struct Record {
    #[prost(message, repeated, tag = "1")]
    pub chunks: Vec<Part>,
    #[prost(message, repeated, tag = "2")]
    pub counted: Vec<Counted>,
    /// In a segment: all those before it.
    #[prost(message, repeated, tag = "3")]
    pub earlier: Vec<Part>,
    /// Stored records, with what large commits have counted.
    #[prost(message, repeated, tag = "4")]
    pub large: Vec<Part>,
}

impl Record {
    /// The range that its items lie in.
    pub fn bounds(&self) -> Range<u64> {
        let parts = self.chunks.iter().chain(&self.large).map(|part| part.first_item..part.end_item);
        let counted = self.counted.iter().map(|counted| counted.items[0].into()..counted.end_item());
        let both = |all: Range<u64>, one: Range<u64>| all.start.min(one.start)..all.end.max(one.end);
        parts.chain(counted).reduce(both).unwrap_or_default()
    }
}

fn decode<T: Message + Default>(stored: &[u8]) -> Result<T, Error> {
    T::decode(stored).map_err(|cause| Error::Damaged(format!("a job's log: {cause}")))
}

/// What Redis has of a log.
struct Tail {
    head: Option<Part>,
    /// Those after the head, encoded, each with its number.
    records: Vec<(u64, Vec<u8>)>,
}

#[derive(Clone)]
pub(super) struct Log {
    pub database: Database,
    pub store: Store,
    pub job: String,
}

impl Log {
    /// Leaves out the records up to the number `after`.
    async fn tail(&self, after: u64) -> Result<Tail, Error> {
        // The records are read first, so that any that are settled meanwhile are found through the head.
        let mut reads = redis::pipe();
        reads.zrangebyscore_withscores(job_key(&self.job, "log"), format!("({after}"), "+inf");
        reads.cmd("HMGET").arg(job_hash_key(&self.job)).arg(&["head", "item_bytes"]);
        loop {
            type Replies = (Vec<(Vec<u8>, f64)>, (Option<Vec<u8>>, Option<usize>));
            let (records, (head, old_item_bytes)): Replies =
                reads.query_async(&mut self.database.redis()).await?;
            if let Some(item_bytes) = old_item_bytes {
                self.migrate(item_bytes).await?;
                continue;
            }
            let head: Option<Part> = head.as_deref().map(decode).transpose()?;
            let settled = head.as_ref().map_or(0, |head| head.last_record);
            let records = records.into_iter().map(|(record, number)| (number as u64, record));
            return Ok(Tail { head, records: records.filter(|&(number, _)| number > settled).collect() });
        }
    }

    async fn get(&self, part: &Part) -> Result<Record, Error> {
        decode(&self.store.get_chunk(&self.job, part.hash()?).await?)
    }

    /// Every segment up to this one.
    async fn segments(&self, head: Option<Part>) -> Result<Vec<Part>, Error> {
        let Some(head) = head else { return Ok(Vec::new()) };
        let mut segments = self.get(&head).await?.earlier;
        segments.push(head);
        Ok(segments)
    }

    async fn put(&self, record: &Record, last_record: u64) -> Result<Part, Error> {
        let Range { start: first_item, end: end_item } = record.bounds();
        let hash = self.store.put_chunk(&self.job, record.encode_to_vec()).await?.to_string();
        Ok(Part { hash, first_item, end_item, last_record })
    }

    /// Returns a commit's record as Redis is to have it.
    pub async fn store_if_large(&self, record: Record) -> Result<Record, Error> {
        if record.encoded_len() <= MOST_RECORD_BYTES {
            return Ok(record);
        }
        Ok(Record { large: vec![self.put(&record, 0).await?], ..Record::default() })
    }

    /// Settles records for as long as Redis has `least_bytes` of them, which is not 0.
    pub async fn settle(&self, least_bytes: usize) -> Result<(), Error> {
        loop {
            let Tail { head, records } = self.tail(0).await?;
            // Where a segment ends follows from the records alone, so replicas that race write the same object.
            let mut joined = Vec::new();
            let mut numbers = Vec::new();
            for (number, record) in records {
                if joined.len() < SEGMENT_BYTES {
                    joined.extend(record);
                    numbers.push(number);
                }
            }
            let Some(&last) = numbers.last().filter(|_| joined.len() >= least_bytes) else { return Ok(()) };
            let old_head = head.as_ref().map(Part::encode_to_vec).unwrap_or_default();
            let segment = Record { earlier: self.segments(head).await?, ..decode(&joined)? };
            // The object comes first, so that Redis never refers to one that is not there.
            let new_head = self.put(&segment, last).await?;
            let arguments =
                (&self.job, old_head, new_head.encode_to_vec(), last, numbers.len(), joined.len());
            if !self.database.run::<bool>("settle", arguments).await? {
                self.delete_refused(&[new_head]).await?;
            }
        }
    }

    /// The hashes of all of a job's objects, unless it is running or unsettled: it may then be about to name an
    /// object, however old that is.
    pub async fn objects(&self) -> Result<Option<HashSet<BlobHash>>, Error> {
        if !self.database.run::<bool>("is_settled", &self.job).await? {
            return Ok(None);
        }
        let Tail { head, records } = self.tail(0).await?;
        let mut parts = self.segments(head).await?;
        let mut named = Vec::new();
        for segment in &parts {
            let Record { chunks, large, .. } = self.get(segment).await?;
            named.extend(chunks.into_iter().chain(large));
        }
        for (_, record) in records {
            let Record { chunks, large, .. } = decode(&record)?;
            named.extend(chunks.into_iter().chain(large));
        }
        parts.append(&mut named);
        let buffer: Vec<String> = self.database.redis().zrange(job_key(&self.job, "buffer"), 0, -1).await?;
        parts.extend(buffer.into_iter().map(|hash| Part { hash, ..Part::default() }));
        parts.iter().map(|part| part.hash().map(Some)).collect()
    }

    /// Deletes objects that Redis has just refused if the job has gone, because its deletion may have missed them.
    /// The job's others stay, since Redis may have lost its data instead, and a backup then needs them.
    pub async fn delete_refused(&self, written: &[Part]) -> Result<(), Error> {
        let hashes = written.iter().map(Part::hash).collect::<Result<HashSet<_>, _>>()?;
        self.delete_if_gone(|hash| hashes.contains(&hash)).await.map(drop)
    }

    /// Deletes the chosen objects of a job that has gone, and returns their size.
    pub async fn delete_if_gone(&self, is_chosen: impl Fn(BlobHash) -> bool) -> Result<u64, Error> {
        if self.job_exists().await? {
            return Ok(0);
        }
        // The job is looked for again after the listing, so that a new job with this id cannot lose any.
        let mut chunks = self.store.chunks_of(&self.job).await?;
        chunks.retain(|chunk| is_chosen(chunk.object.hash));
        if self.job_exists().await? { Ok(0) } else { self.store.delete_chunks(&chunks).await }
    }

    async fn job_exists(&self) -> Result<bool, Error> {
        Ok(self.database.redis().exists(job_hash_key(&self.job)).await?)
    }
}
