//! The `elephantformer` family: a start token, then a move's four coordinates as four tokens and four heads.

use herd_rules::{Board, Move, Position, xiangqi::FILES};

use super::{Bags, Encoder};

/// The sizes of the heads: from-file, from-rank, to-file, to-rank.
pub const HEADS: [usize; 4] = [9, 10, 9, 10];
/// Padding, start and unknown come before the coordinates.
pub(super) const SPECIAL_TOKENS: usize = 3;
const START: u16 = 1;

#[derive(Clone)]
pub(super) struct Coordinates {
    pub board: Board,
    pub last: Option<Move>,
}

fn outputs(played: Move) -> [u16; 4] {
    let (from, to) = (played.from(), played.to());
    [from % FILES, 9 + from / FILES, 19 + to % FILES, 28 + to / FILES].map(u16::from)
}

impl Encoder for Coordinates {
    fn fork(&self) -> Box<dyn Encoder> {
        Box::new(self.clone())
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn advance(&mut self, legal: Move) {
        self.board.play_unchecked(legal);
        self.last = Some(legal);
    }

    fn push_tokens(&self, opens_window: bool, tokens: &mut Bags) {
        match self.last.filter(|_| !opens_window) {
            Some(last) => {
                outputs(last).iter().for_each(|output| tokens.push(&[SPECIAL_TOKENS as u16 + output]))
            }
            None => tokens.push(&[START]),
        }
    }

    /// Each head's normaliser is the same for every move, so summing logits ranks as summing log-softmaxes does.
    fn push_choices(&self, legal: &[Move], choices: &mut Bags) {
        legal.iter().for_each(|&candidate| choices.push(&outputs(candidate)));
    }
}
