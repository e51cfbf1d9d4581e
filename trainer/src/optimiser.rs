//! AdamW over all weights as one flat tensor, so that a step is a handful of kernels.

use herd_checkpoint::{Checkpoint, Role};
use tch::Tensor;

use crate::Recipe;

const EPSILON: f64 = 1e-8;

pub(crate) struct AdamW {
    pub weights: Tensor,
    /// The weight decay of each weight: none for norms and biases.
    decay: Tensor,
    mean: Tensor,
    mean_square: Tensor,
    scratch: Tensor,
    betas: [f64; 2],
    clip: f64,
    pub steps: u64,
}

impl AdamW {
    pub fn new(start: &Checkpoint, recipe: &Recipe, device: tch::Device) -> AdamW {
        let mut decay = Vec::with_capacity(start.values().len());
        for part in start.config().parts() {
            let rate = if part.role == Role::Norm { 0.0 } else { recipe.weight_decay as f32 };
            decay.extend(std::iter::repeat_n(rate, part.rows * part.columns));
            decay.extend(std::iter::repeat_n(0.0, if part.has_bias { part.rows } else { 0 }));
        }
        let weights = Tensor::from_slice(start.values()).to(device);
        let [mean, mean_square, scratch] = [(); 3].map(|()| weights.zeros_like());
        AdamW {
            weights,
            decay: Tensor::from_slice(&decay).to(device),
            mean,
            mean_square,
            scratch,
            betas: recipe.betas,
            clip: recipe.clip,
            steps: 0,
        }
    }

    /// Returns false, and changes nothing, if the gradient is not finite.
    pub fn step(&mut self, mut gradient: Tensor, rate: f64) -> bool {
        let norm = gradient.dot(&gradient).double_value(&[]).sqrt();
        if !norm.is_finite() {
            return false;
        }
        if norm > self.clip {
            gradient *= self.clip / norm;
        }
        self.steps += 1;
        let [mean_bias, square_bias] = self.betas.map(|beta| 1.0 - beta.powf(self.steps as f64));
        let _ = self.mean.lerp_(&gradient, 1.0 - self.betas[0]);
        let _ = self.mean_square.lerp_(&gradient.square_(), 1.0 - self.betas[1]);
        // The denominator takes in both corrections, so that the update is mean / denominator + decay * weight.
        let mut denominator = self.mean_square.sqrt_out(&self.scratch);
        denominator += EPSILON * square_bias.sqrt();
        denominator *= mean_bias / square_bias.sqrt();
        let mut update = self.weights.mul_out(&gradient, &self.decay).addcdiv_(&self.mean, &denominator);
        update *= rate;
        self.weights -= update;
        true
    }
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Config, Preset};
    use herd_rules::Game;
    use tch::nn::{OptimizerConfig, VarStore};

    use super::*;

    #[test]
    fn steps_as_libtorch_s_own_adamw_does() {
        let recipe = Recipe { clip: 50.0, ..Preset::ALL[0].into() };
        let start = Checkpoint::initial(Config::new(Game::Xiangqi, recipe.family, recipe.shape).unwrap(), 0);
        let mut ours = AdamW::new(&start, &recipe, tch::Device::Cpu);
        let store = VarStore::new(tch::Device::Cpu);
        let theirs = store.root().var_copy("weights", &ours.weights);
        let settings = tch::nn::AdamW {
            beta1: recipe.betas[0],
            beta2: recipe.betas[1],
            wd: recipe.weight_decay,
            eps: EPSILON,
            amsgrad: false,
        };
        let mut reference = settings.build(&store, 0.05).unwrap();
        for size in [0.01, 1.0, 0.03] {
            let gradient = theirs.randn_like().detach() * size;
            reference.backward_step_clip_norm(&theirs.dot(&gradient), recipe.clip);
            assert!(ours.step(gradient, 0.05));
        }
        let difference = (&ours.weights - theirs).abs().masked_select(&ours.decay.gt(0.0));
        assert!(difference.max().double_value(&[]) < 1e-4);
        assert!(!ours.step(ours.weights.full_like(f64::NAN), 0.05));
    }
}
