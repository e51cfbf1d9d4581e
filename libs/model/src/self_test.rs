//! Runs a device's kernels beside the CPU's, on made-up models.

use herd_checkpoint::{Checkpoint, Config, Family, Precision, Shape};
use herd_rules::{Board, Game, Referee};

use crate::{Device, Model, ModelError, softmax};

/// Between them, these launch every kernel.
const FAMILIES: [Family; 3] = [Family::Sighted, Family::Elephantformer, Family::Board];
/// Enough for a pass to be launched plainly, recorded as a graph and replayed, on each of a GPU's streams.
const PLIES: usize = 10;

/// Weights large enough that a wrong one shows.
fn made_up(family: Family) -> Result<Checkpoint, ModelError> {
    let config = Config::new(Game::Xiangqi, family, Shape::of(family, [32, 2, 2, 32, 48]))?;
    let calm = Checkpoint::initial(config.clone(), 1);
    let lively = calm
        .values()
        .iter()
        .zip(0u32..)
        .map(|(value, index)| value + 0.25 * (index.wrapping_mul(index) as f32).sin());
    Ok(Checkpoint::new(config, lively.collect()).expect("there is a finite value for each weight"))
}

/// The probabilities of the legal moves all through a short game. Each position is a fork of the one before.
fn probabilities(model: &Model) -> Result<Vec<f64>, ModelError> {
    let mut game = Referee::new(Board::start(model.config().game));
    let mut session = model.session()?;
    let mut sequence = session.begin(game.start())?;
    let mut all = Vec::new();
    for ply in 0..PLIES {
        let question = session.ask(&mut sequence, game.moves(), game.legal_moves());
        session.step()?;
        all.extend(softmax(session.answer(question).logits));
        game.play_unchecked(game.legal_moves()[ply % game.legal_moves().len()]);
        sequence = session.fork(&sequence);
    }
    Ok(all)
}

/// The largest difference between a move's probability on this device, and on the CPU in f32.
pub fn self_test(device: Device, precision: Precision) -> Result<f64, ModelError> {
    let mut largest = 0f64;
    for family in FAMILIES {
        let checkpoint = made_up(family)?;
        let expected = probabilities(&Model::load(&checkpoint, Device::cpu(), Precision::F32)?)?;
        let found = probabilities(&Model::load(&checkpoint, device, precision)?)?;
        largest = expected.iter().zip(found).fold(largest, |largest, (a, b)| largest.max((a - b).abs()));
    }
    Ok(largest)
}
