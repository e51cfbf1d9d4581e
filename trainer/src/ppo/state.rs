use std::sync::Arc;

use herd_checkpoint::Checkpoint;
use prost::Message;

use super::Settings;
use crate::{Corpus, TrainError};

/// What a PPO run keeps in its state, besides the weights and the optimiser.
pub struct PpoState {
    pub settings: Settings,
    /// The starting model, with a value head.
    pub reference: Arc<Checkpoint>,
    /// Whether it learns from stored games.
    pub is_offline: bool,
    /// The fingerprint of the stored games, once it has read them.
    fingerprint: Option<u64>,
}

/// It is stored, so its field numbers never change meaning. They begin above those of other sources.
/// Older states have a field 104.
#[derive(Message)]
struct Stored {
    /// The settings as TOML.
    #[prost(string, tag = "101")]
    settings: String,
    #[prost(bytes = "vec", tag = "102")]
    reference: Vec<u8>,
    #[prost(bool, tag = "103")]
    is_offline: bool,
    #[prost(uint64, optional, tag = "105")]
    fingerprint: Option<u64>,
}

impl PpoState {
    /// The state of a new run, with the default settings.
    pub fn new(start: Checkpoint, is_offline: bool) -> PpoState {
        PpoState {
            settings: Settings::default(),
            reference: start.with_value_head().into(),
            is_offline,
            fingerprint: None,
        }
    }

    /// Refuses other games than the run began with, unless it `accepts_change`.
    pub fn check_corpus(&mut self, corpus: &Corpus, accepts_change: bool) -> Result<(), TrainError> {
        match self.fingerprint.replace(corpus.fingerprint) {
            Some(before) if before != corpus.fingerprint && !accepts_change => Err(TrainError::ChangedData),
            _ => Ok(()),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let settings = toml::to_string(&self.settings).expect("settings serialise");
        let reference = self.reference.to_bundle();
        Stored { settings, reference, is_offline: self.is_offline, fingerprint: self.fingerprint }
            .encode_to_vec()
    }

    pub fn from_bytes(saved: &[u8]) -> Result<PpoState, TrainError> {
        let refuse = |cause: &dyn std::fmt::Display| TrainError::State(cause.to_string());
        let stored = Stored::decode(saved).ok().filter(|stored| !stored.reference.is_empty());
        let stored = stored
            .ok_or_else(|| refuse(&"it is not of a PPO run: give a new name, and this one as --from"))?;
        Ok(PpoState {
            settings: toml::from_str(&stored.settings).map_err(|cause| refuse(&cause))?,
            reference: Checkpoint::from_bundle(&stored.reference).map_err(|cause| refuse(&cause))?.into(),
            is_offline: stored.is_offline,
            fingerprint: stored.fingerprint,
        })
    }
}
