//! What a training run keeps beside its checkpoints: its state, its curves, and the rounds of its loop.

use std::collections::BTreeMap;

use herd_rules::Rules;
use herd_stats::Sprt;

use crate::{BlobHash, Model, ModelInfo, Player};

/// All that a trainer needs to go on, in a blob that only trainers read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrainingState {
    pub hash: BlobHash,
    pub step: u64,
}

/// What a name held when a writer claimed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub state: Option<TrainingState>,
    pub latest: Option<ModelInfo>,
}

/// A point on each of a run's curves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub step: u64,
    pub seconds: f64,
    /// By curve, such as `loss` or `validation_loss`.
    pub values: BTreeMap<String, f64>,
}

/// How the orchestrator rates each new checkpoint of a name, and when it moves `best`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loop {
    pub name: String,
    /// False ends it, and keeps its history.
    pub active: bool,
    /// A model among them is pinned when the loop is set.
    pub anchors: Vec<Player>,
    pub anchor_pairs: u64,
    pub gate: Option<Sprt>,
    pub gate_pairs: u64,
    pub max_plies: u32,
    pub seed: u64,
    /// Appended to the checkpoint's spec, such as `lookahead=1`.
    pub player_settings: String,
    /// How many of the newest checkpoints stay, besides those that are tagged. 0 keeps all.
    pub keep_checkpoints: u32,
    /// How many of the newest rounds keep their games. 0 keeps all.
    pub keep_rounds: u32,
    /// While a trainer holds the name, the least time from the start of one round to the next.
    pub interval_seconds: u32,
    pub rules: Rules,
}

/// A checkpoint's result against one opponent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub opponent: String,
    /// It may have been deleted since.
    pub job: String,
    pub wins: u64,
    pub draws: u64,
    pub losses: u64,
    /// Each is `None` where it is unbounded.
    pub elo: Option<f64>,
    pub elo_low: Option<f64>,
    pub elo_high: Option<f64>,
    /// Why the match did not finish.
    pub failure: Option<String>,
}

/// The rating of one checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// From 1.
    pub number: u64,
    pub candidate: ModelInfo,
    pub best: Option<ModelInfo>,
    pub verdict: RoundVerdict,
    pub gate: Option<Standing>,
    pub anchors: Vec<Standing>,
    pub started_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoundVerdict {
    Pending,
    /// There was no other `best` to beat.
    First,
    Promoted,
    Refused,
    Undecided,
}

impl RoundVerdict {
    pub fn name(self) -> &'static str {
        ["pending", "first", "promoted", "refused", "undecided"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub model: Model,
    /// Thinned to at most 2,000, besides those with a validation loss.
    pub samples: Vec<Sample>,
    pub state: Option<TrainingState>,
    pub r#loop: Option<Loop>,
    /// The oldest first. The last may be pending.
    pub rounds: Vec<Round>,
    /// Whether a trainer holds the name now.
    pub training: bool,
    /// Whether there are rounds after these, which did not fit in the message.
    pub more_rounds: bool,
    /// When the name was first claimed, or 0. An earlier job played a deleted model of the same name.
    pub created_ms: u64,
}

impl Run {
    pub fn ended_rounds(&self) -> &[Round] {
        let is_pending = self.rounds.last().is_some_and(|round| round.verdict == RoundVerdict::Pending);
        &self.rounds[..self.rounds.len() - usize::from(is_pending)]
    }

    pub fn has_active_loop(&self) -> bool {
        self.r#loop.as_ref().is_some_and(|settings| settings.active)
    }
}
