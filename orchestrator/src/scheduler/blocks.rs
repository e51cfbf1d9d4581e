//! Choosing the items of a commit that count: each one once, and only under a lease that stands.
//!
//! A *block* is a range of items that was first leased as one. Redis has it until all of them are counted, as its
//! first item and its end in four bytes each, and then a bit for each counted item. Any later lease of its items
//! lies within it. The bits are set here and swapped in whole, so that Redis does no work for each item.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
};

use herd_jobs::Item;

const HEADER_BYTES: usize = 8;

/// A lease's id, worker, first item, end and block.
pub(super) type StandingLease = (u64, String, u64, u64, Vec<u8>);

struct Block {
    before: Vec<u8>,
    after: Vec<u8>,
    items: u64,
}

impl Block {
    /// Returns it with its first item.
    fn parse(stored: Vec<u8>) -> (u64, Block) {
        let [first, end] = [0, 1].map(|place| u64::from(u32::from_le_bytes(stored.as_chunks().0[place])));
        let mut after = stored.clone();
        after.resize(HEADER_BYTES + (end - first).div_ceil(8) as usize, 0);
        (first, Block { before: stored, after, items: end - first })
    }

    fn is_complete(&self) -> bool {
        self.after[HEADER_BYTES..].iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>() == self.items
    }
}

struct Lease {
    worker: String,
    items: Range<u64>,
    block: u64,
}

/// The leases and blocks that a commit touches.
#[derive(Default)]
pub(super) struct Blocks {
    leases: HashMap<u64, Lease>,
    /// By first item.
    blocks: BTreeMap<u64, Block>,
    /// The leases that have had an item counted.
    pub advanced: BTreeSet<u64>,
}

impl Blocks {
    pub fn new(standing: Vec<StandingLease>) -> Blocks {
        let mut all = Blocks::default();
        for (id, worker, first_item, end_item, block) in standing {
            let (first, block) = Block::parse(block);
            all.blocks.insert(first, block);
            all.leases.insert(id, Lease { worker, items: first_item..end_item, block: first });
        }
        all
    }

    /// Marks the item as counted and returns its worker, unless it does not count.
    pub fn count(&mut self, item: &Item) -> Option<&str> {
        let lease = self.leases.get(&item.lease).filter(|lease| lease.items.contains(&item.index))?;
        let place = (item.index - lease.block) as usize;
        let byte = self.blocks.get_mut(&lease.block)?.after.get_mut(HEADER_BYTES + place / 8)?;
        let bit = 1 << (place % 8);
        if *byte & bit != 0 {
            return None;
        }
        *byte |= bit;
        self.advanced.insert(item.lease);
        Some(&lease.worker)
    }

    /// As `commit` in `log.lua` reads them.
    pub fn changes(&self) -> Vec<u8> {
        let changed: BTreeSet<u64> = self.advanced.iter().map(|id| self.leases[id].block).collect();
        let mut changes = Vec::new();
        for block in changed.iter().map(|first| &self.blocks[first]) {
            for text in [&block.before[..], if block.is_complete() { &[] } else { &block.after }] {
                changes.extend((text.len() as u32).to_le_bytes());
                changes.extend(text);
            }
        }
        changes
    }
}
