use herd_rules::Position;
use rand::seq::IteratorRandom;

use crate::{Failure, Player, Progress, Turn, random};

/// Gives check whenever it can.
pub struct Checker;

impl Player for Checker {
    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let game = turn.game;
        let checks = game.legal_moves().iter().filter(|&&legal| game.after(legal).board().in_check());
        let check = checks.copied().choose(turn.rng);
        Ok(check.unwrap_or_else(|| random(game, turn.rng)).into())
    }
}
