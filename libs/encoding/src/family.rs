use std::fmt;

use herd_rules::Game;
use serde::{Deserialize, Serialize};

use crate::{
    COORDINATE_HEADS, VALUE_OUTPUTS, coordinates,
    move_tokens::{self, MoveIds},
    sighted, squares,
};

/// Rows are numbered in 15 bits, and a value head may follow these.
pub const MAX_TOKENS: usize = i16::MAX as usize - VALUE_OUTPUTS;

/// An encoding (game to input) with its head (output to move scores).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Sighted,
    Elephantformer,
    ChessLlama,
    Chessgpt,
    Board,
    Tactical,
}

/// Rows of the embedding and of the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vocabulary {
    pub inputs: usize,
    pub outputs: usize,
    /// What each row stands for, in a family that has a token a move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum EncodingError {
    #[error("the {family} family does not play {game}")]
    Game { family: Family, game: Game },
    #[error("the vocabulary has no token {0:?}: it must hold every move, and the family's prompt")]
    Token(String),
    #[error("the vocabulary has {0} tokens, and may have up to {MAX_TOKENS}")]
    Tokens(usize),
    #[error("the {0} family sees only moves, so it cannot start from a FEN")]
    Start(Family),
}

impl Family {
    /// `tokens` is for a family that has a token a move. With none, it gets its usual ones.
    pub fn vocabulary(self, game: Game, mut tokens: Vec<String>) -> Result<Vocabulary, EncodingError> {
        let (inputs, outputs) = match (self, game) {
            (Family::Sighted | Family::Tactical, _) => sighted::sizes(self, game),
            (Family::Board, _) => squares::sizes(game),
            (Family::Elephantformer, Game::Chess) => return Err(EncodingError::Game { family: self, game }),
            (Family::Elephantformer, Game::Xiangqi) => {
                let outputs: usize = COORDINATE_HEADS.iter().sum();
                (coordinates::SPECIAL_TOKENS + outputs, outputs)
            }
            (Family::ChessLlama | Family::Chessgpt, _) => {
                if tokens.is_empty() {
                    tokens = move_tokens::usual_tokens(self, game);
                }
                if tokens.len() > MAX_TOKENS {
                    return Err(EncodingError::Tokens(tokens.len()));
                }
                MoveIds::new(self, game, &tokens)?;
                (tokens.len(), tokens.len())
            }
        };
        Ok(Vocabulary { inputs, outputs, tokens })
    }

    pub fn has_one_token_per_move(self) -> bool {
        matches!(self, Family::ChessLlama | Family::Chessgpt)
    }

    /// A family that does not see the board sees only moves, so its games must begin at the usual start.
    pub fn sees_the_board(self) -> bool {
        self.sees_the_board_in_one_token() || self == Family::Board
    }

    pub fn sees_the_board_in_one_token(self) -> bool {
        matches!(self, Family::Sighted | Family::Tactical)
    }

    /// Whether its prompt says who is to win, so that each side needs a sequence of its own.
    pub fn is_told_the_winner(self) -> bool {
        self == Family::ChessLlama
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Family::Sighted => "sighted",
            Family::Elephantformer => "elephantformer",
            Family::ChessLlama => "chess-llama",
            Family::Chessgpt => "chessgpt",
            Family::Board => "board",
            Family::Tactical => "tactical",
        })
    }
}
