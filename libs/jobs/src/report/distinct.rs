//! How many of a job's games differ.
//!
//! The count is exact until the digests fill their table. From then on the table has only a sample of them, which
//! is halved whenever it is full again, and each game in the sample stands for those that are left out.

use std::{
    collections::HashSet,
    hash::{BuildHasherDefault, Hasher},
};

/// A table of this many takes 19 MB, and an estimate from it has a standard error of about 0.1%.
const MOST_DIGESTS: usize = 1 << 20;

/// A digest is a hash already, and hashing it again would take most of a large report's time.
#[derive(Default)]
struct AsItIs(u64);

impl Hasher for AsItIs {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, digest: u64) {
        self.0 = digest;
    }
}

#[derive(Default)]
pub struct Distinct {
    /// Only this many games are compared, which saves memory.
    pub limit: Option<u64>,
    compared: u64,
    halvings: u32,
    new: u64,
    repeated: u64,
    digests: HashSet<u64, BuildHasherDefault<AsItIs>>,
}

impl Distinct {
    pub(super) fn add(&mut self, digest: u64) {
        if self.limit.is_some_and(|limit| self.compared >= limit) {
            return;
        }
        self.compared += 1;
        if !is_sampled(digest, self.halvings) {
            return;
        }
        *if self.digests.insert(digest) { &mut self.new } else { &mut self.repeated } += 1 << self.halvings;
        if self.digests.len() > MOST_DIGESTS {
            self.halvings += 1;
            let kept =
                Vec::from_iter(self.digests.drain().filter(|&digest| is_sampled(digest, self.halvings)));
            self.digests.extend(kept);
        }
    }

    pub fn compared(&self) -> u64 {
        self.compared
    }

    pub fn is_exact(&self) -> bool {
        self.halvings == 0
    }

    /// Leaving out the repeats is the better estimate while they are few, and is exact if there are none. It
    /// is poor if one game is repeated very often, so it may not stray far from the count of new games.
    pub fn count(&self) -> u64 {
        let margin = self.new / 200;
        let unrepeated = self.compared.saturating_sub(self.repeated);
        unrepeated.clamp(self.new - margin, self.new + margin).min(self.compared)
    }
}

/// The table itself goes by a digest's lowest and highest bits, so the sample goes by others.
fn is_sampled(digest: u64, halvings: u32) -> bool {
    (digest >> 32).trailing_zeros() >= halvings
}
