use std::sync::Arc;

use herd_checkpoint::{Checkpoint, Precision};
use herd_encoding::VALUE_OUTPUTS;
use herd_model::{Device, Learner, Sequences};
use tch::Tensor;

use crate::{
    Decoder,
    device::{own_passes, torch_device},
};

/// The starting model, on a replica's device.
pub(super) enum Reference {
    Own(Box<dyn Learner>, Arc<Checkpoint>),
    LibTorch(Box<Decoder>),
}

impl Reference {
    /// Called on the replica's thread.
    pub fn new(start: Arc<Checkpoint>, device: Device, precision: Precision) -> Reference {
        match own_passes(start.config(), device, tch::get_num_threads() as usize, precision) {
            Some(learner) => Reference::Own(learner, start),
            None => {
                let weights = Tensor::from_slice(start.values()).to(torch_device(device));
                Reference::LibTorch(Decoder::new(start.config(), &weights, precision).into())
            }
        }
    }

    /// A row for each wanted token, filled up with minus infinity.
    pub fn move_logits(&mut self, sequences: &Sequences) -> Tensor {
        match self {
            Reference::Own(learner, start) => Tensor::from_slice(&learner.logits(start.values(), sequences))
                .view([sequences.wanted.len() as i64, -1])
                .slice(1, VALUE_OUTPUTS as i64, None, 1),
            Reference::LibTorch(decoder) => decoder.logits(sequences).moves,
        }
    }
}
