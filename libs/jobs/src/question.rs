//! One move, chosen by a worker ahead of its jobs.

use herd_rules::{Game, Move};

use crate::{Opening, Player};

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The orchestrator sets it.
    pub id: u64,
    pub game: Game,
    /// The orchestrator looks up a model that is not pinned, by its name.
    pub player: Player,
    pub position: Opening,
    pub seed: u64,
    /// As in [`crate::JobSpec`].
    pub referee: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub id: u64,
    /// Or why there is no move.
    pub opinion: Result<Opinion, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Opinion {
    pub chosen: Move,
    /// For a model: every legal move at temperature 1, the likeliest first.
    pub candidates: Vec<Candidate>,
    /// The mover's chances of a loss, a draw and a win, if the player has a value head.
    pub chances: Option<[f32; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub legal: Move,
    pub probability: f32,
}
