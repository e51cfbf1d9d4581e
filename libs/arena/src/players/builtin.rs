//! The players that do not search. Each needs a position with a legal move.

use herd_rules::{Move, MoveList, Position, Referee};
use rand::RngExt;

use crate::{Failure, GameRng, Player, Progress, Turn};

pub(super) struct Random;

impl Player for Random {
    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        Ok(random(turn.game, turn.rng).into())
    }
}

pub(super) struct Greedy;

impl Player for Greedy {
    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        Ok(greedy(turn.game, turn.rng).into())
    }
}

pub(crate) fn any(moves: &[Move], rng: &mut GameRng) -> Move {
    moves[rng.random_range(0..moves.len())]
}

pub fn random(game: &Referee, rng: &mut GameRng) -> Move {
    any(game.legal_moves(), rng)
}

/// Takes the dearest piece that it can, and otherwise moves at random.
pub fn greedy(game: &Referee, rng: &mut GameRng) -> Move {
    let gain = |&legal: &Move| game.board().captured_value(legal);
    let most = game.legal_moves().iter().map(gain).max();
    let best: MoveList =
        game.legal_moves().iter().copied().filter(|legal| Some(gain(legal)) == most).collect();
    any(&best, rng)
}
