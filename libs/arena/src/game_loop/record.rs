//! What is kept of a game.

use std::time::Duration;

use herd_rules::{Referee, Verdict};

use crate::{Choice, Searched, engine::Line};

/// A game that has been played to its end.
pub struct GameRecord {
    pub referee: Referee,
    pub verdict: Verdict,
    pub notes: GameNotes,
}

/// What the players said beside their moves.
#[derive(Default)]
pub struct GameNotes {
    /// What an engine answered, if it forfeited.
    pub illegal_move: Option<String>,
    /// By side.
    pub thinking: [Duration; 2],
    /// One for each move after the opening, if a model or an engine plays.
    pub moves: Vec<MoveNote>,
    pub choices: Vec<Choice>,
    /// A self-player's, one for each move after the opening.
    pub searches: Vec<Searched>,
    /// A labeller's, one for each move.
    pub labels: Vec<Vec<Line>>,
}

/// What a player said of its move. Values and scores are for the mover.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MoveNote {
    /// What a model gave the move among the legal ones, at temperature 1.
    pub probability: Option<f32>,
    /// A model's win minus loss.
    pub value: Option<f32>,
    /// An engine's centipawns.
    pub score: Option<i32>,
    pub milliseconds: Option<f32>,
    /// For a model that sees only the moves so far: whether its likeliest move, of all moves, was legal.
    pub top_is_legal: Option<bool>,
}
