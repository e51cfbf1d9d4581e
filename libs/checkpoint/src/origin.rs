//! Where a checkpoint came from.
//!
//! This is part of what a model's hash covers. So it holds nothing that differs between two runs that learn the
//! same, such as a time or a folder, and a field that is new is left out where it is empty.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Empty unless Herd trained it.
    pub herd_version: String,
    pub data: Vec<DataSource>,
    pub seed: u64,
    pub step: u64,
    pub positions: u64,
    /// Those that self-play with search has taught it, in this run and those that led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_play_positions: Option<u64>,
    pub validation_loss: Option<f64>,
    /// Every key of the run's settings, and its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

/// The checkpoint whose weights a run began from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    /// `NAME@STEP`, `hf:OWNER/NAME`, or the last part of a path.
    pub model: String,
    pub hash: String,
}

/// A file, a folder or a remote set that a run learnt from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum DataSource {
    /// `hash` is of the contents, or for a remote set its revision.
    Hashed { name: String, hash: String },
    /// What can be read only once, such as a pipe or rollouts. Earlier releases recorded every source so.
    Named(String),
}

impl From<&str> for DataSource {
    fn from(name: &str) -> DataSource {
        DataSource::Named(name.to_owned())
    }
}

impl DataSource {
    pub fn name(&self) -> &str {
        let (DataSource::Hashed { name, .. } | DataSource::Named(name)) = self;
        name
    }

    pub fn hash(&self) -> Option<&str> {
        if let DataSource::Hashed { hash, .. } = self { Some(hash) } else { None }
    }
}
