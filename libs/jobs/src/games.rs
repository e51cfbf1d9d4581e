//! Openings, and what workers hand in.

use std::time::Duration;

pub use herd_arena::MoveNote;
use herd_arena::Searched;
use herd_rules::{Board, FenError, Game, Move, Position, Verdict};

use crate::{JobStatus, ModelHash};

/// Two bytes a move, low byte first, as games are stored and digested.
pub fn pack_moves(moves: &[Move]) -> Vec<u8> {
    moves.iter().map(|played| played.bits().to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

/// `None` for the usual start.
pub fn start_fen(start: &Board) -> Option<String> {
    (!start.is_start()).then(|| start.fen())
}

pub fn start_from(game: Game, fen: Option<&str>) -> Result<Board, FenError> {
    fen.map_or_else(|| Ok(Board::start(game)), |fen| Board::from_fen(game, fen))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opening {
    /// `None` for the usual start.
    pub fen: Option<String>,
    pub moves: Vec<Move>,
}

impl Opening {
    pub fn new(start: &Board, moves: &[Move]) -> Opening {
        Opening { fen: start_fen(start), moves: moves.into() }
    }

    pub fn start(&self, game: Game) -> Result<Board, FenError> {
        start_from(game, self.fen.as_deref())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Book {
    pub openings: Vec<Opening>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlayedGame {
    /// `None` for the usual start.
    pub fen: Option<String>,
    /// The opening's are included.
    pub moves: Vec<Move>,
    pub opening_plies: u32,
    pub verdict: Verdict,
    pub followed: Option<FollowedModel>,
    /// What an engine answered, when it forfeited.
    pub illegal_move: Option<String>,
    /// By side, over all its moves after the opening.
    pub thinking: [Duration; 2],
    pub annotations: Annotations,
}

impl PlayedGame {
    pub fn start(&self, game: Game) -> Result<Board, FenError> {
        start_from(game, self.fen.as_deref())
    }
}

/// The checkpoint that played a game, in a job that follows a tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FollowedModel {
    pub hash: ModelHash,
    pub step: u64,
}

/// What a game comes with, by the kind of its job.
#[derive(Clone, Debug, PartialEq)]
pub enum Annotations {
    /// No player had anything to say of its moves, or none moved.
    None,
    /// In a match or self-play: one for each move after the opening.
    Notes(Vec<MoveNote>),
    /// In a rollout: for each move of the first player after the opening, the natural logarithm of the
    /// probability with which it was drawn, and the value head's win minus loss for the mover.
    Choices { log_probabilities: Vec<f32>, values: Vec<f32> },
    /// In a rollout of self-play: one for each move after the opening.
    Searches(Vec<Searched>),
    /// In a label job: one for each move.
    Labels(Vec<Label>),
}

/// An engine's best moves in a position, the best first. It has none where the engine gave no score.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label {
    pub moves: Vec<Move>,
    /// Centipawns for the mover. A mate in n plies is 30000 - n.
    pub scores: Vec<i32>,
}

impl Label {
    pub fn score_of(&self, played: Move) -> Option<i32> {
        self.moves
            .iter()
            .zip(&self.scores)
            .find(|&(&candidate, _)| candidate == played)
            .map(|(_, &score)| score)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub index: u64,
    pub lease: u64,
    pub games: Vec<PlayedGame>,
    /// The orchestrator sets it, from the lease. It is empty where that was not recorded.
    pub worker: String,
}

/// Finished items of one job, as they are committed and stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Items {
    pub job: String,
    pub items: Vec<Item>,
    /// In a commit: what the job's models computed in.
    pub precisions: Vec<String>,
}

/// What a trainer has taken out of a rollout job's buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollouts {
    pub job: JobStatus,
    pub items: Vec<Item>,
    /// How many were dropped, because the checkpoint that played them is too old.
    pub stale_items: u64,
}
