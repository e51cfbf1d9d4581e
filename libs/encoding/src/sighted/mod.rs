//! The `sighted` family: a token a ply that holds the whole board, seen from the mover's side. The `tactical`
//! family adds rows to that token.
//!
//! The features of a move need the attacks after it. They are worked out for many moves at once, a move in
//! each lane of a vector, with the best instructions that the processor has.
//!
//! Stored checkpoints depend on every row number here, so a change needs a new format version.

mod chess;
mod contents;
mod lanes;
mod material;
mod moves;
mod safety;
#[cfg(test)]
mod tests;
mod xiangqi;

use fearless_simd::{Level, Simd, dispatch};
use herd_rules::{Board, Game, Move};

use super::{
    Bags, Encoder, Family, VALUE_OUTPUTS,
    history::{History, STREAKS},
    tables::{Table, tables},
};

/// Rows of the embedding and of the head.
pub(super) fn sizes(family: Family, game: Game) -> (usize, usize) {
    let (inputs, tactical_inputs, outputs) = match game {
        Game::Xiangqi => (xiangqi::INPUTS, xiangqi::TACTICAL_INPUTS, xiangqi::OUTPUTS),
        Game::Chess => (chess::INPUTS, chess::TACTICAL_INPUTS, chess::OUTPUTS),
    };
    (if family == Family::Tactical { tactical_inputs } else { inputs }, outputs)
}

pub(super) fn encoder(family: Family, board: Board) -> Box<dyn Encoder> {
    encoder_using(Level::new(), family, board)
}

fn encoder_using(instructions: Level, family: Family, board: Board) -> Box<dyn Encoder> {
    match board.game() {
        Game::Xiangqi => Box::new(Sighted::<xiangqi::Xiangqi>::new(instructions, family, board)),
        Game::Chess => Box::new(Sighted::<chess::Chess>::new(instructions, family, board)),
    }
}

/// One game's [`Encoder`], for any instruction set.
trait Features: Clone + Send + 'static {
    fn new<S: Simd>(simd: S, board: Board) -> Self;
    fn history(&self) -> &History;
    fn advance<S: Simd>(&mut self, simd: S, legal: Move);
    /// Leaves the token open.
    fn push_tactical_rows(&self, tokens: &mut Bags);
    fn push_tokens<S: Simd>(&self, simd: S, tokens: &mut Bags);
    fn push_choices<S: Simd>(&self, simd: S, legal: &[Move], choices: &mut Bags);
}

#[derive(Clone)]
struct Sighted<F> {
    features: F,
    instructions: Level,
    family: Family,
}

impl<F: Features> Sighted<F> {
    fn new(instructions: Level, family: Family, board: Board) -> Sighted<F> {
        Sighted { features: dispatch!(instructions, simd => F::new(simd, board)), instructions, family }
    }
}

impl<F: Features> Encoder for Sighted<F> {
    fn fork(&self) -> Box<dyn Encoder> {
        Box::new(self.clone())
    }

    fn board(&self) -> &Board {
        &self.features.history().board
    }

    fn advance(&mut self, legal: Move) {
        dispatch!(self.instructions, simd => self.features.advance(simd, legal));
    }

    fn push_tokens(&self, _opens_window: bool, tokens: &mut Bags) {
        if self.family == Family::Tactical {
            self.features.push_tactical_rows(tokens);
        }
        dispatch!(self.instructions, simd => self.features.push_tokens(simd, tokens));
    }

    fn push_choices(&self, legal: &[Move], choices: &mut Bags) {
        dispatch!(self.instructions, simd => self.features.push_choices(simd, legal, choices));
    }
}
