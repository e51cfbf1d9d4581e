//! What the fields of a job mean, for all who read them.

use herd_arena::{Adjudication, DrawRule, PlayerSpec, ResignRule, SpecError};
use herd_rules::Side;
use herd_stats::{SequentialTest, Sprt};

use crate::wire::{self, JobKind, JobSpec, JobState, ModelInfo, Player};

impl JobSpec {
    /// Whether an item is one opening played twice, with colours swapped.
    pub fn is_paired(&self) -> bool {
        matches!(self.kind(), JobKind::Match | JobKind::Rollout)
    }

    pub fn games_per_item(&self) -> u64 {
        if self.is_paired() { 2 } else { 1 }
    }

    pub fn games(&self) -> u64 {
        self.items.saturating_mul(self.games_per_item())
    }

    /// Which of `players` has this side in the job's game with this number.
    pub fn player_index(&self, game_number: u64, side: Side) -> usize {
        if self.is_paired() { (game_number as usize + side as usize) % 2 } else { 0 }
    }

    pub fn player_specs(&self) -> Result<Vec<PlayerSpec>, SpecError> {
        self.players.iter().map(|player| player.spec.parse()).collect()
    }

    /// How many openings the pairs share, if they are few enough to recur.
    pub fn recurring_openings(&self) -> Option<usize> {
        self.book.as_ref().filter(|book| book.size < self.items).map(|book| book.size as usize)
    }

    pub fn sequential_test(&self) -> Result<Option<SequentialTest>, String> {
        let Some(sprt) = &self.sprt else { return Ok(None) };
        let model = sprt.elo_model.parse().map_err(|cause| format!("{cause}"))?;
        let sprt = Sprt::new(sprt.elo0, sprt.elo1, sprt.alpha, sprt.beta, model)
            .map_err(|cause| cause.to_string())?;
        Ok(Some(SequentialTest::new(sprt, self.recurring_openings())))
    }

    pub fn adjudication_rules(&self) -> Adjudication {
        let wire::Adjudication { resign_score, resign_moves, draw_score, draw_moves, draw_after } =
            self.adjudication.unwrap_or_default();
        Adjudication {
            resign: (resign_moves > 0).then_some(ResignRule { score: resign_score, moves: resign_moves }),
            draw: (draw_moves > 0).then_some(DrawRule {
                score: draw_score,
                moves: draw_moves,
                after: draw_after,
            }),
        }
    }
}

impl Player {
    /// The `NAME@TAG` that it follows.
    pub fn followed(&self) -> Option<String> {
        match self.follows_tag.then(|| self.spec.parse())? {
            Ok(PlayerSpec::Model(model)) => Some(model.model),
            _ => None,
        }
    }
}

impl ModelInfo {
    /// `NAME@STEP`, or the start of the hash for a checkpoint with no name.
    pub fn label(&self) -> String {
        if self.name.is_empty() {
            self.short_hash().to_owned()
        } else {
            format!("{}@{}", self.name, self.step)
        }
    }

    pub fn short_hash(&self) -> &str {
        self.hash.get(..12).unwrap_or(&self.hash)
    }
}

impl wire::round::Verdict {
    pub fn name(self) -> &'static str {
        ["pending", "first", "promoted", "refused", "undecided"][self as usize]
    }
}

impl JobState {
    pub const ALL: [JobState; 5] =
        [JobState::Running, JobState::Paused, JobState::Done, JobState::Cancelled, JobState::Failed];

    /// As users see it, and as Redis stores it.
    pub fn name(self) -> &'static str {
        ["running", "paused", "done", "cancelled", "failed"][self as usize]
    }
}
