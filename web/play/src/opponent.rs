//! A model that plays in this process, as it does in a browser.

use std::{collections::HashMap, sync::atomic::AtomicBool};

use herd_arena::{Chances, Evaluator, LoadedModel, Player, PlayerSpec, SingleMove, Stream, stream};
use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model};
use herd_rules::Referee;
use serde_json::Value;

use crate::{PlayError, SoFar, describe_answer};

pub struct Opponent {
    model: Model,
    /// By spec. They are kept, so that the model need not read the whole game again for each move.
    seats: HashMap<String, Seat>,
}

/// A player in the middle of a game.
struct Seat {
    player: Box<dyn Player>,
    evaluator: Box<dyn Evaluator>,
    last_asked: Referee,
}

fn goes_on_from(game: &Referee, earlier: &Referee) -> bool {
    game.start() == earlier.start()
        && game.rules() == earlier.rules()
        && game.moves().len() > earlier.moves().len()
        && game.moves().starts_with(earlier.moves())
}

impl Opponent {
    pub fn new(checkpoint: &Checkpoint, precision: Precision) -> Result<Opponent, PlayError> {
        Ok(Opponent { model: Model::load(checkpoint, Device::cpu(), precision)?, seats: HashMap::new() })
    }

    /// Whatever model the player's spec names, this one answers. The answer lists every legal move.
    pub fn ask(&mut self, so_far: &SoFar, seed: u64) -> Result<Value, PlayError> {
        let game = so_far.unfinished()?;
        let spec: PlayerSpec = so_far.player.parse()?;
        let kept = self.seats.remove(&so_far.player).filter(|seat| goes_on_from(&game, &seat.last_asked));
        let (mut player, mut evaluator) = match kept {
            Some(seat) => (seat.player, seat.evaluator),
            None => (spec.player(), self.model.evaluator()?),
        };
        let abandoned = &AtomicBool::new(false);
        let request =
            SingleMove { player: &spec, game: &game, model: Some(&self.model), table: None, abandoned };
        let found =
            request.find_with(&mut *player, Some(&mut *evaluator), &mut stream(seed, Stream::Game(0)))?;
        let chances = found.chances.map(|Chances { loss, draw, win }| [loss, draw, win]);
        let answer = describe_answer(game.board(), found.chosen, found.candidates, chances);
        self.seats.insert(so_far.player.clone(), Seat { player, evaluator, last_asked: game });
        Ok(answer)
    }
}
