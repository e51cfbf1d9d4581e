//! What holds a cluster's space, and what deleting frees.

use std::collections::BTreeMap;

use crate::{BlobHash, Model};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskUsage {
    /// The size of the whole store.
    pub bytes: u64,
    pub models: BTreeMap<String, ModelUsage>,
    /// Each job's games and book, and any checkpoint of its that is not in the registry.
    pub jobs: BTreeMap<String, u64>,
    /// The objects that nothing refers to.
    pub unused_bytes: u64,
    /// Redis's memory, which is no part of `bytes`.
    pub redis_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ModelUsage {
    /// This includes the training state.
    pub bytes: u64,
    pub checkpoints: u64,
    pub state_bytes: u64,
}

/// What deleting a checkpoint or a name would do, or has done.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelDeletion {
    /// It has the checkpoints and the tags that go.
    pub model: Model,
    /// Whether the name goes too, with its curves and its loop's history.
    pub is_whole_name: bool,
    /// Whether a state goes, from which the run could have been resumed.
    pub has_state: bool,
    pub bytes: u64,
    /// Describes each job, loop or checkpoint that has some of the same weights, which stay for it.
    pub kept_for: Vec<String>,
    /// This changes if what would go changes.
    pub fingerprint: BlobHash,
}

/// What a collection of the store has deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Collected {
    pub objects: u64,
    pub bytes: u64,
}
