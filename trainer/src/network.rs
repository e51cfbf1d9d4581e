//! The model as an objective sees it.

use herd_encoding::VALUE_OUTPUTS;
use herd_model::{Learner, Sequences, Targets};
use tch::{Kind, Tensor};

use crate::{Logits, autograd::Autograd, flat, shim};

/// Serves one micro-batch, with one forward pass.
pub struct Network<'a> {
    device: tch::Device,
    backend: Backend<'a>,
    is_learning: bool,
}

enum Backend<'a> {
    LibTorch(&'a Autograd),
    /// LibTorch differentiates the objective only as far back as what this gave out, its `result`.
    Own {
        learner: &'a mut dyn Learner,
        weights: &'a [f32],
        result: Option<Output>,
    },
}

enum Output {
    Logits(Tensor),
    CrossEntropy(Tensor),
}

pub(crate) struct CrossEntropy {
    /// The summed cross-entropy.
    pub loss: Tensor,
    /// How many rows were right in every softmax. Counted only where no gradient is wanted.
    pub correct: Option<Tensor>,
}

impl<'a> Network<'a> {
    pub(crate) fn on_libtorch(autograd: &'a Autograd, weights: &'a Tensor, is_learning: bool) -> Network<'a> {
        Network { is_learning, device: weights.device(), backend: Backend::LibTorch(autograd) }
    }

    #[allow(unsafe_code)]
    pub(crate) fn on_learner(
        learner: &'a mut dyn Learner,
        weights: &'a Tensor,
        is_learning: bool,
    ) -> Network<'a> {
        // SAFETY: only the optimiser writes the weights, and a rank steps it after all its replicas have answered.
        let weights = unsafe { flat::values(weights) };
        Network {
            is_learning,
            device: tch::Device::Cpu,
            backend: Backend::Own { learner, weights, result: None },
        }
    }

    /// False for held-out micro-batches.
    pub fn is_learning(&self) -> bool {
        self.is_learning
    }

    /// Puts values on the network's device, without waiting for it.
    pub fn tensor<T: tch::kind::Element>(&self, values: &[T]) -> Tensor {
        shim::upload(values, self.device)
    }

    /// The logits of the legal moves and the value head, in f32. `sequences` must be the micro-batch's.
    pub fn logits(&mut self, sequences: &Sequences) -> Logits {
        match &mut self.backend {
            Backend::LibTorch(autograd) => autograd.decoder.logits(sequences),
            Backend::Own { learner, weights, result } => {
                let logits = Tensor::from_slice(&learner.logits(weights, sequences));
                let logits = logits.set_requires_grad(self.is_learning);
                let rows = logits.view([sequences.wanted.len() as i64, -1]);
                assert!(
                    result.replace(Output::Logits(logits)).is_none(),
                    "a micro-batch has one forward pass"
                );
                let mut parts = rows.tensor_split_indices([VALUE_OUTPUTS as i64], 1);
                Logits { moves: parts.remove(1), values: parts.remove(0) }
            }
        }
    }

    /// The loss over all outputs, legal or not, for a family whose outputs fall into softmaxes of these sizes.
    pub(crate) fn output_cross_entropy(
        &mut self,
        sequences: &Sequences,
        softmaxes: &[usize],
        targets: &Targets,
    ) -> CrossEntropy {
        match &mut self.backend {
            Backend::LibTorch(autograd) => {
                let outputs = autograd.decoder.outputs(sequences);
                self.cross_entropy(&outputs, softmaxes, targets)
            }
            Backend::Own { learner, weights, result } => {
                let sums = learner.cross_entropy(weights, sequences, targets);
                let loss = Tensor::from(sums.loss).set_requires_grad(self.is_learning);
                *result = Some(Output::CrossEntropy(loss.shallow_clone()));
                CrossEntropy { loss, correct: (!self.is_learning).then(|| Tensor::from(sums.correct as f32)) }
            }
        }
    }

    /// Each row of `logits` begins with softmaxes of these sizes.
    pub(crate) fn cross_entropy(
        &self,
        logits: &Tensor,
        softmaxes: &[usize],
        targets: &Targets,
    ) -> CrossEntropy {
        let (mut parts, mut choices, mut first) = (Vec::new(), Vec::new(), 0);
        for size in softmaxes.iter().map(|&size| size as i64) {
            // Even a slice of the whole would cost a matrix of gradients.
            let own =
                if size == logits.size()[1] { logits.shallow_clone() } else { logits.narrow(1, first, size) };
            parts.push(own.log_softmax(1, Kind::Float));
            choices.extend((!self.is_learning()).then(|| own.argmax(1, false) + first));
            first += size;
        }
        let whole = if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(&parts, 1) };
        let places = self.tensor(&targets.rows) * first + self.tensor(&targets.columns);
        let loss = -whole.view([-1]).index_select(0, &places).dot(&self.tensor(&targets.weights));
        let correct = (!self.is_learning() && !targets.best.is_empty()).then(|| {
            let best = self.tensor(&targets.best).view([-1, softmaxes.len() as i64]);
            let chosen = Tensor::stack(&choices, 1).narrow(0, 0, best.size()[0]);
            chosen.eq_tensor(&best).all_dim(1, false).sum(Kind::Float)
        });
        CrossEntropy { loss, correct }
    }

    /// Adds the gradient of `loss` to the replica's `sum`. `on_progress` may be told from where on it is complete.
    #[allow(unsafe_code)]
    pub(crate) fn add_gradient(
        self,
        loss: Tensor,
        sequences: &Sequences,
        sum: &mut Tensor,
        on_progress: impl FnMut(usize),
    ) {
        let gradient_of = |of: &Tensor| Tensor::run_backward(&[&loss], &[of], false, false).remove(0);
        match self.backend {
            Backend::LibTorch(autograd) => autograd.backward(&loss, on_progress),
            Backend::Own { learner, weights, result } => {
                // SAFETY: the sum is this replica's own, and its rank reads it only after the replica has answered.
                let gradient = unsafe { flat::values_mut(sum) };
                match result.expect("the objective has used the network") {
                    Output::Logits(logits) => {
                        let logit_gradients = gradient_of(&logits).contiguous();
                        // SAFETY: the backward pass that made this tensor is over, and nothing else writes to it.
                        let values = unsafe { flat::values(&logit_gradients) };
                        learner.logits_backward(weights, sequences, values, gradient)
                    }
                    Output::CrossEntropy(loss) => {
                        let scale = gradient_of(&loss).double_value(&[]) as f32;
                        learner.cross_entropy_backward(weights, scale, gradient)
                    }
                }
            }
        }
    }
}
