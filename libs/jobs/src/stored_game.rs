//! One game of a job, with who played it.

use std::sync::Arc;

use herd_arena::{ModelSpec, PlayerSpec};
use herd_records::Record;
use herd_rules::{FenError, Side};

use crate::{JobStatus, ModelHash, ModelRef, PlayedGame};

pub struct StoredGame {
    pub job: Arc<JobStatus>,
    /// From 0.
    pub number: u64,
    pub played: PlayedGame,
}

impl StoredGame {
    /// The player on this side, with the step and the hash of the checkpoint that really played.
    pub fn player(&self, side: Side) -> (String, Option<ModelHash>) {
        let spec = &self.job.spec;
        let player = &spec.players()[spec.player_index(self.number, side)];
        match (&player.spec, player.followed().zip(self.played.followed)) {
            (PlayerSpec::Model(settings), Some((tag, checkpoint))) => {
                let model = ModelRef::new(&tag.name, checkpoint.step).to_string();
                (
                    PlayerSpec::Model(ModelSpec { model, ..settings.clone() }).to_string(),
                    Some(checkpoint.hash),
                )
            }
            (spec, _) => (spec.to_string(), player.model.as_ref().map(|model| model.hash)),
        }
    }

    pub fn record(&self) -> Result<Record, FenError> {
        let spec = &self.job.spec;
        let played = &self.played;
        let mut tags = Vec::new();
        let mut tag = |name: &str, value: String| tags.push((name.to_owned(), value));
        tag("Event", format!("Herd job {}", self.job.id));
        tag("Round", (self.number + 1).to_string());
        for side in Side::BOTH {
            let colour = spec.game.colour(side);
            let (name, hash) = self.player(side);
            tag(colour, name);
            hash.inspect(|hash| tag(&format!("{colour}Model"), hash.to_string()));
        }
        let clock = |side| spec.players()[spec.player_index(self.number, side)].spec.time_control();
        match Side::BOTH.map(clock) {
            [Some(first), Some(second)] if first == second => tag("TimeControl", first.to_string()),
            clocks => {
                for (side, control) in Side::BOTH.into_iter().zip(clocks) {
                    control.inspect(|control| {
                        tag(&format!("{}TimeControl", spec.game.colour(side)), control.to_string())
                    });
                }
            }
        }
        spec.repetition_rules().inspect(|rules| tag("Rules", rules.to_string()));
        tag("Termination", played.verdict.ending.to_string());
        played.illegal_move.as_ref().inspect(|&text| tag("IllegalMove", text.clone()));
        if played.opening_plies > 0 {
            tag("OpeningPlies", played.opening_plies.to_string());
        }
        let start = played.start(spec.game)?;
        Ok(Record { tags, start, moves: played.moves.clone(), outcome: Some(played.verdict.outcome) })
    }
}
