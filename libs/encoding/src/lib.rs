//! From a game to a model's input, and from its output to move scores.
//!
//! A token is the sum of some rows of the embedding. A move's logit is the sum of some outputs of the head.
//! A family only says which rows.

pub mod arrays;
mod coordinates;
mod family;
mod history;
mod move_tokens;
mod sighted;
pub mod squares;
mod tables;

use std::ops::Range;

pub use coordinates::HEADS as COORDINATE_HEADS;
pub use family::{EncodingError, Family, MAX_TOKENS, Vocabulary};
use herd_rules::{Board, Game, Move, Side};

use self::{coordinates::Coordinates, move_tokens::MoveIds};

/// The logits of a loss, a draw and a win for the side to move.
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

    /// Cuts these rows into `count` equal bags.
    pub fn push_parts(&mut self, rows: &[u16], count: usize) {
        rows.chunks(rows.len() / count).for_each(|part| self.push(part));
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
    pub fn span(&self, bags: Range<usize>) -> &[u16] {
        let start = bags.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[bags.end - 1] as usize]
    }
}

/// Walks through one game, a ply at a time.
pub trait Encoder: Send {
    /// Makes an independent copy.
    fn fork(&self) -> Box<dyn Encoder>;
    fn board(&self) -> &Board;
    fn advance(&mut self, legal: Move);
    /// Adds what brings the model to the present position: one token if it opens a window, and otherwise
    /// those of the last move.
    fn push_tokens(&self, opens_window: bool, tokens: &mut Bags);
    /// Adds a bag for each of these moves. All such bags are equally long.
    fn push_choices(&self, legal: &[Move], choices: &mut Bags);
}

/// Turns games into the input of one configuration's model.
#[derive(Clone)]
pub struct Encoding {
    pub family: Family,
    pub game: Game,
    /// In tokens.
    pub context: usize,
    /// Without it, a position's token is all that the model sees.
    pub has_attention: bool,
    outputs: usize,
    value_outputs: Option<Range<u16>>,
    move_ids: Option<MoveIds>,
}

impl Encoding {
    /// `context` is in tokens.
    pub fn new(
        family: Family,
        game: Game,
        vocabulary: &Vocabulary,
        context: usize,
        has_attention: bool,
        value_outputs: Option<Range<u16>>,
    ) -> Result<Encoding, EncodingError> {
        let move_ids = family
            .has_one_token_per_move()
            .then(|| MoveIds::new(family, game, &vocabulary.tokens))
            .transpose()?;
        Ok(Encoding {
            family,
            game,
            context,
            has_attention,
            outputs: vocabulary.outputs,
            value_outputs,
            move_ids,
        })
    }

    pub fn check_start(&self, start: &Board) -> Result<(), EncodingError> {
        if start.game() != self.game {
            return Err(EncodingError::Game { family: self.family, game: start.game() });
        }
        if self.family.sees_the_board() || start.looks_like_start() {
            Ok(())
        } else {
            Err(EncodingError::Start(self.family))
        }
    }

    /// The start must pass [`Encoding::check_start`].
    pub fn encoder(&self, start: Board, winner: Side) -> Box<dyn Encoder> {
        match (&self.move_ids, self.family) {
            (Some(move_ids), _) => move_ids.encoder(start, winner),
            (None, Family::Elephantformer) => Box::new(Coordinates { board: start, last: None }),
            (None, Family::Board) => squares::encoder(start),
            (None, _) => sighted::encoder(self.family, start),
        }
    }

    fn tokens_per_ply(&self) -> usize {
        if self.family == Family::Elephantformer { COORDINATE_HEADS.len() } else { 1 }
    }

    /// The number of tokens in a window that holds this many positions, one or more.
    pub fn tokens_for(&self, positions: usize) -> usize {
        1 + (positions - 1) * self.tokens_per_ply()
    }

    /// How many positions fit in the context.
    pub fn window(&self) -> usize {
        self.context / self.tokens_per_ply()
    }

    /// The first ply that the model sees when it moves at `ply`. A game that outgrows the context keeps its
    /// newer half, so the cache is refilled once every half context. It is always even.
    /// With no attention, windows only cut a game up for training, and need not overlap.
    pub fn window_start(&self, ply: usize) -> usize {
        if !self.has_attention {
            return ply - ply % self.window();
        }
        let half = self.window() / 4 * 2;
        ply.checked_sub(self.window()).map_or(0, |beyond| (beyond / half + 1) * half)
    }

    /// The sizes of the softmaxes that its outputs fall into, with no legal filter; a move picks an output of
    /// each. Empty for a family that scores only legal moves.
    pub fn softmaxes(&self) -> Vec<usize> {
        match self.family {
            Family::Sighted | Family::Tactical | Family::Board => Vec::new(),
            Family::Elephantformer => COORDINATE_HEADS.into(),
            Family::ChessLlama | Family::Chessgpt => vec![self.outputs],
        }
    }

    /// The outputs that are the logits of a loss, a draw and a win for the side to move, if it has them.
    pub fn value_outputs(&self) -> Option<Range<u16>> {
        self.value_outputs.clone()
    }

    /// The output that says that the game is over, if the family learns one.
    pub fn end_output(&self) -> Option<u16> {
        self.move_ids.as_ref()?.end
    }
}
