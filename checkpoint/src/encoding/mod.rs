//! From a game to a model's input, and from its output to move scores.
//!
//! A token is the sum of some rows of the embedding. A move's logit is the sum of some outputs of the head.
//! A family only says which rows.

mod sighted;
mod threats;

use herd_rules::{Board, Game, Move};

use crate::{Config, ConfigError, Family, Vocabulary};

/// The head's first outputs are the logits of a loss, a draw and a win for the side to move.
pub const VALUE_OUTPUTS: usize = 3;

/// A list of short lists of row numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bags {
    pub rows: Vec<u16>,
    /// Where each bag ends in `rows`.
    pub ends: Vec<u32>,
}

impl Bags {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn push(&mut self, rows: &[u16]) {
        self.rows.extend_from_slice(rows);
        self.close();
    }

    /// Makes a bag of the rows added since the last one.
    #[inline]
    fn close(&mut self) {
        self.ends.push(self.rows.len() as u32);
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u16] {
        self.span(index..index + 1)
    }

    /// The rows of one or more bags, one after another.
    #[inline]
    pub fn span(&self, bags: std::ops::Range<usize>) -> &[u16] {
        let start = bags.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[bags.end - 1] as usize]
    }
}

/// Walks through one game, a ply at a time.
pub trait Encoder: Send {
    fn board(&self) -> &Board;
    fn advance(&mut self, legal: Move);
    /// Adds the token for the present position.
    fn push_token(&self, tokens: &mut Bags);
    /// Adds a bag for each of these moves. All such bags are equally long.
    fn push_choices(&self, legal: &[Move], choices: &mut Bags);
}

impl Family {
    pub(crate) fn vocabulary(self, game: Game) -> Result<Vocabulary, ConfigError> {
        match (self, game) {
            (Family::Sighted, Game::Xiangqi) => Ok(sighted::VOCABULARY),
            (family, game) => Err(ConfigError::Game { family, game }),
        }
    }
}

impl Config {
    pub fn encoder(&self, start: &Board) -> Result<Box<dyn Encoder>, ConfigError> {
        match (self.family, start) {
            (Family::Sighted, Board::Xiangqi(_)) => Ok(Box::new(sighted::Sighted::new(start.clone()))),
            (family, _) => Err(ConfigError::Game { family, game: start.game() }),
        }
    }
}

/// The first ply that the model sees when it moves at `ply`. A game that outgrows the context keeps its
/// newer half, so the cache is refilled once every half context.
pub fn window_start(ply: usize, context: usize) -> usize {
    let half = context / 2;
    ply.checked_sub(context).map_or(0, |beyond| (beyond / half + 1) * half)
}
