use herd_checkpoint::Checkpoint;
use prost::Message;

use super::Settings;
use crate::TrainError;

/// What a run of self-play keeps in its state, besides the weights and the optimiser.
pub struct AlphaZeroState {
    pub settings: Settings,
    /// None in a run from nothing.
    pub parent: Option<Checkpoint>,
}

/// It is stored, so its field numbers never change meaning. They lie above those of other sources.
#[derive(Message)]
struct Stored {
    /// The settings as TOML.
    #[prost(string, tag = "201")]
    settings: String,
    #[prost(bytes = "vec", optional, tag = "202")]
    parent: Option<Vec<u8>>,
}

impl AlphaZeroState {
    pub fn to_bytes(&self) -> Vec<u8> {
        let settings = toml::to_string(&self.settings).expect("settings serialise");
        Stored { settings, parent: self.parent.as_ref().map(Checkpoint::to_bundle) }.encode_to_vec()
    }

    pub fn from_bytes(saved: &[u8]) -> Result<AlphaZeroState, TrainError> {
        let refuse = |cause: &dyn std::fmt::Display| TrainError::State(cause.to_string());
        let stored = Stored::decode(saved).ok().filter(|stored| !stored.settings.is_empty());
        let stored = stored.ok_or_else(|| {
            refuse(&"it is not of an AlphaZero run: give a new name, and this one as --from")
        })?;
        let parent = stored.parent.as_deref().map(Checkpoint::from_bundle).transpose();
        Ok(AlphaZeroState {
            settings: toml::from_str(&stored.settings).map_err(|cause| refuse(&cause))?,
            parent: parent.map_err(|cause| refuse(&cause))?,
        })
    }
}
