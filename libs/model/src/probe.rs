//! Outputs stored with a checkpoint, by which a machine finds out that it computes the model wrongly.

use herd_checkpoint::{Checkpoint, Precision, Probe};
use herd_rules::Referee;

use crate::{Device, Model, ModelError, softmax};

/// How far a probability computed in this precision may be from the true one.
pub fn tolerance(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => 0.002,
        Precision::Bf16 => 0.05,
        Precision::Int8 => 0.1,
    }
}

fn probabilities(model: &Model, position: &Referee) -> Result<Vec<f64>, ModelError> {
    let mut session = model.session()?;
    let mut sequence = session.begin(position.start())?;
    let question = session.ask(&mut sequence, position.moves(), position.legal_moves());
    session.step()?;
    Ok(softmax(session.answer(question).logits))
}

/// Gives the checkpoint a new probe, computed in f32 on the CPU.
pub fn stamp(checkpoint: Checkpoint) -> Result<Checkpoint, ModelError> {
    let position = Probe::usual(checkpoint.config().game);
    let computed = probabilities(&Model::load(&checkpoint, Device::cpu(), Precision::F32)?, &position)?;
    Ok(checkpoint.with_probe(Probe::new(&position, &computed)))
}

/// The largest difference between a move's probability as this model computes it and as its checkpoint's
/// probe has it, if there is a probe.
pub fn probe_error(model: &Model) -> Result<Option<f64>, ModelError> {
    let Some(probe) = &model.config().probe else { return Ok(None) };
    let position = probe.position(model.config().game)?;
    let stored = position.legal_moves().iter().map(|legal| probe.probabilities[&legal.to_string()]);
    let computed = probabilities(model, &position)?;
    Ok(stored.zip(computed).map(|(stored, computed)| (f64::from(stored) - computed).abs()).reduce(f64::max))
}

/// Loads a model for play, and refuses one that fails its probe. With no precision given it takes the device's
/// fastest, or f32 if the model is too inexact in that.
pub fn load_checked(
    checkpoint: &Checkpoint,
    device: Device,
    precision: Option<Precision>,
) -> Result<Model, ModelError> {
    let load = |precision| {
        let model = Model::load(checkpoint, device, precision)?;
        match probe_error(&model)?.filter(|&error| error > tolerance(precision)) {
            Some(error) => Err(ModelError::Inexact { device: device.describe()?, precision, error }),
            None => Ok(model),
        }
    };
    let fastest = device.fastest_precision();
    match load(precision.unwrap_or(fastest)) {
        Err(cause @ ModelError::Inexact { .. }) if precision.is_none() && fastest != Precision::F32 => {
            tracing::warn!("{cause}; trying f32");
            load(Precision::F32)
        }
        loaded => loaded,
    }
}
