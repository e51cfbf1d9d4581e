//! Computes losses and gradients on one device, on one thread.

use std::sync::Arc;

use herd_model::{Device, Learner};
use tch::Tensor;

use crate::{
    MicroBatch, Network, Objective, Recipe, State,
    all_reduce::Link,
    autograd::Autograd,
    device::{own_passes, set_threads, torch_device},
    seed_from,
    shim::{self, Download},
};

type MakeObjective<T> = dyn Fn(Device) -> Box<dyn Objective<Targets = T>> + Send + Sync;

/// What every replica of a run is made from.
pub(crate) struct Setup<T> {
    pub state: Arc<State>,
    pub recipe: Recipe,
    pub make_objective: Box<MakeObjective<T>>,
}

/// A replica's share of a batch.
pub(crate) struct Share<T> {
    pub micro_batches: Vec<Arc<MicroBatch<T>>>,
    /// None for a forward pass alone, of which only the sums are wanted.
    pub step: Option<Backward>,
}

#[derive(Clone, Copy)]
pub(crate) struct Backward {
    /// What the summed loss is multiplied by for its gradient.
    pub scale: f64,
    /// The seed of this replica's dropout in this step.
    pub seed: u64,
}

/// What a share with at least one micro-batch gives. On a GPU the work has only been queued.
pub(crate) struct Work {
    /// The name of each of the objective's sums, one micro-batch after another.
    pub names: Vec<&'static str>,
    pub sums: Download,
    /// The replica's gradient, which it overwrites in its next step.
    pub gradient: Tensor,
}

enum Passes {
    Own(Box<dyn Learner>),
    LibTorch(Box<Autograd>),
}

pub(crate) struct Replica<T> {
    objective: Box<dyn Objective<Targets = T>>,
    passes: Passes,
    weights: Tensor,
    gradient: Tensor,
    dropout: f64,
}

impl<T: 'static> Replica<T> {
    /// Called on the thread that is to use it. The optimiser steps `weights` in place.
    pub fn new(setup: &Setup<T>, device: Device, threads: usize, weights: Tensor) -> Replica<T> {
        set_threads(threads);
        shim::set_device(torch_device(device));
        let config = setup.state.checkpoint.config();
        let precision = setup.recipe.precision.unwrap_or_else(|| device.fastest_precision());
        let gradient = weights.zeros_like();
        let passes = match own_passes(config, device, threads, precision) {
            Some(learner) => Passes::Own(learner),
            None => Passes::LibTorch(Autograd::new(config, &weights, &gradient, precision).into()),
        };
        Replica {
            objective: (setup.make_objective)(device),
            passes,
            weights,
            gradient,
            dropout: setup.recipe.dropout,
        }
    }

    /// None if the share is empty. `link` is sent the parts of the gradient as the last pass completes them.
    pub fn work(&mut self, share: Share<T>, mut link: Option<&mut Link>) -> Option<Work> {
        let last = share.micro_batches.len().checked_sub(1)?;
        let _no_gradients = share.step.is_none().then(tch::no_grad_guard);
        if share.step.is_some() {
            let _ = self.gradient.zero_();
        }
        let mut names = Vec::new();
        let mut parts = Vec::new();
        let mut sums = None;
        for (index, micro_batch) in share.micro_batches.iter().enumerate() {
            let dropout = share.step.map_or(0.0, |_| self.dropout);
            let seed = share.step.map_or(0, |step| seed_from(&[step.seed, index as u64]));
            let mut network = match &mut self.passes {
                Passes::Own(learner) => {
                    learner.set_dropout(dropout as f32, seed);
                    Network::on_learner(&mut **learner, &self.weights, share.step.is_some())
                }
                Passes::LibTorch(autograd) => {
                    autograd.decoder.set_dropout(dropout, seed);
                    Network::on_libtorch(autograd, &self.weights, share.step.is_some())
                }
            };
            let losses = self.objective.evaluate(&mut network, micro_batch);
            names.extend(losses.sums.iter().map(|(name, _)| name));
            parts.extend(losses.sums.iter().map(|(_, sum)| sum.detach()));
            // The sums leave before the last backward pass. So the host, which waits only for them, is ready
            // with the next batch while the device is still busy with this one.
            sums = (index == last).then(|| Download::start(Tensor::stack(&parts, 0)));
            let Some(step) = share.step else { continue };
            let whole = self.gradient.shallow_clone();
            let mut link = link.take_if(|_| index == last);
            let on_progress =
                |complete_from| link.iter_mut().for_each(|link| link.send(&whole, complete_from));
            network.add_gradient(
                losses.loss * step.scale,
                &micro_batch.sequences,
                &mut self.gradient,
                on_progress,
            );
        }
        Some(Work { names, sums: sums?, gradient: self.gradient.shallow_clone() })
    }
}
