//! Making a log for a job of Redis data 1 or 2, which is known by the field `item_bytes`.
//!
//! Such a job has a string `outcomes`, with each item's at its own offset and zeros until it is counted, and a
//! sorted set `chunks` of "HASH [LAST ITEM]" by first item. Both stay as they are until every segment is in the
//! store, so a migration that breaks off has changed nothing, and the next one writes the same objects.

use prost::Message;
use redis::AsyncCommands;

use super::{Counted, Log, Part, Record, TOTALS, WINDOW_ITEMS};
use crate::{
    Error,
    database::{job_hash_key, job_key},
};

/// Any record that is added later has a higher one.
const RECORD_NUMBER: u64 = 1;

impl Log {
    pub(super) async fn migrate(&self, item_bytes: usize) -> Result<(), Error> {
        let mut redis = self.database.redis();
        let outcomes_key = job_key(&self.job, "outcomes");
        // What was stored through Redis 7.2.0 to 7.2.4 may have an exponent.
        let totals: Vec<Option<f64>> =
            redis::cmd("HMGET").arg(job_hash_key(&self.job)).arg(&TOTALS).query_async(&mut redis).await?;
        let mut totals = Vec::from_iter(totals.into_iter().map(|total| total.unwrap_or(0.0) as u64));
        let items_done = totals[0];
        let end_item = redis.strlen::<_, u64>(&outcomes_key).await? / item_bytes as u64;

        let mut segments = Vec::new();
        for first in (0..end_item).step_by(WINDOW_ITEMS as usize) {
            let end = first + WINDOW_ITEMS;
            let [from, to] = [first, end].map(|item| item as isize * item_bytes as isize);
            let outcomes: Vec<u8> = redis.getrange(&outcomes_key, from, to - 1).await?;
            let mut counted = Counted::default();
            for (item, outcomes) in (first as u32..).zip(outcomes.chunks_exact(item_bytes)) {
                if outcomes[0] != 0 {
                    counted.items.push(item);
                    counted.outcomes.extend(outcomes);
                }
            }
            let names: Vec<(String, u64)> =
                redis.zrangebyscore_withscores(job_key(&self.job, "chunks"), first, end - 1).await?;
            let chunk = |(name, first_item): (String, u64)| {
                let (hash, last_item) = name.split_once(' ').unwrap_or((&name, ""));
                let end_item = last_item.parse().map_or(end_item, |last: u64| last + 1);
                Part { hash: hash.into(), first_item, end_item, last_record: 0 }
            };
            let chunks = names.into_iter().map(chunk).collect();
            let mut segment = Record { chunks, earlier: segments, ..Record::default() };
            if !counted.items.is_empty() {
                segment.counted.push(Counted { totals: std::mem::take(&mut totals), ..counted });
            }
            let part = self.put(&segment, RECORD_NUMBER).await?;
            segments = segment.earlier;
            segments.push(part);
        }
        let head = segments.last().map(Part::encode_to_vec);
        if !self.database.run::<bool>("migrate", (&self.job, items_done, head)).await? {
            self.delete_refused(&segments).await?;
        }
        Ok(())
    }
}
