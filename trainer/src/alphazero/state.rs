use herd_checkpoint::Checkpoint;
use prost::Message;

use super::Settings;
use crate::TrainError;

/// What a run of self-play keeps in its state, besides the weights and the optimiser.
pub struct AlphaZeroState {
    pub settings: Settings,
    /// None in a run from nothing.
    pub parent: Option<Checkpoint>,
    /// The step of this run at which it became the parent.
    pub parent_step: u64,
    /// The positions of self-play that the model had learnt from before this run.
    pub earlier_self_play: Option<u64>,
}

/// It is stored, so its field numbers never change meaning. They lie above those of other sources.
#[derive(Message)]
struct Stored {
    /// The settings as TOML.
    #[prost(string, tag = "201")]
    settings: String,
    #[prost(bytes = "vec", optional, tag = "202")]
    parent: Option<Vec<u8>>,
    #[prost(uint64, tag = "203")]
    parent_step: u64,
    #[prost(uint64, optional, tag = "204")]
    earlier_self_play: Option<u64>,
}

impl AlphaZeroState {
    pub fn new(parent: Option<Checkpoint>) -> AlphaZeroState {
        AlphaZeroState {
            settings: Settings::usual(parent.is_some()),
            earlier_self_play: parent.as_ref().and_then(|parent| parent.config().origin.self_play_positions),
            parent,
            parent_step: 0,
        }
    }

    /// Makes the run's newest checkpoint the parent if that is due, and says whether it did.
    pub fn renew_parent(&mut self, newest: &Checkpoint) -> bool {
        let step = newest.config().origin.step;
        let is_due = self.parent.is_some() && step >= self.parent_step + self.settings.parent_every;
        if is_due {
            (self.parent, self.parent_step) = (Some(newest.clone()), step);
        }
        is_due
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        Stored {
            settings: toml::to_string(&self.settings).expect("settings serialise"),
            parent: self.parent.as_ref().map(Checkpoint::to_bundle),
            parent_step: self.parent_step,
            earlier_self_play: self.earlier_self_play,
        }
        .encode_to_vec()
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
            parent_step: stored.parent_step,
            earlier_self_play: stored.earlier_self_play,
        })
    }
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Config, Preset};
    use herd_rules::Game;

    use super::*;

    fn at_step(step: u64) -> Checkpoint {
        let Preset { family, shape, .. } = Preset::ALL[0];
        let mut config = Config::new(Game::Xiangqi, family, shape).unwrap();
        config.origin.step = step;
        config.origin.self_play_positions = Some(step);
        Checkpoint::initial(config, step)
    }

    #[test]
    fn a_parent_is_renewed_on_time_also_across_a_resume() {
        let mut state = AlphaZeroState::new(Some(at_step(777)));
        state.settings.parent_every = 10;
        let renewed = [0, 8, 16, 24, 26].map(|step| {
            state = AlphaZeroState::from_bytes(&state.to_bytes()).unwrap();
            state.renew_parent(&at_step(step))
        });
        assert_eq!(renewed, [false, false, true, false, true]);
        let state = AlphaZeroState::from_bytes(&state.to_bytes()).unwrap();
        assert_eq!(state.parent.unwrap().values(), at_step(26).values());
        assert_eq!(state.earlier_self_play, Some(777));
    }

    #[test]
    fn a_run_from_nothing_never_has_a_parent() {
        assert!(!AlphaZeroState::new(None).renew_parent(&at_step(1_000_000)));
    }
}
