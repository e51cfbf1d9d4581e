use rand::RngExt;

use crate::GameRng;

/// How a model's move is drawn from its logits. The default is the most probable move.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// 1 when only `top_k` is given.
    pub temperature: Option<f32>,
    pub top_k: Option<usize>,
    /// Plays the move in this place, counted from 1, or the last if there are fewer. It overrides the others.
    pub rank: Option<usize>,
}

pub struct Draw {
    /// Among the logits.
    pub index: usize,
    /// The natural logarithm of the chance that this was drawn.
    pub log_probability: f32,
}

impl Sampling {
    fn temperature(&self) -> f32 {
        self.temperature.unwrap_or(if self.top_k.is_some() { 1.0 } else { 0.0 })
    }

    pub fn is_deterministic(&self) -> bool {
        self.rank.is_some() || self.temperature() == 0.0 || self.top_k == Some(1)
    }

    /// There must be at least one logit.
    pub fn draw(&self, logits: &[f32], rng: &mut GameRng) -> Draw {
        if let Some(rank) = self.rank {
            let mut order: Vec<usize> = (0..logits.len()).collect();
            order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            return Draw { index: order[rank.clamp(1, logits.len()) - 1], log_probability: 0.0 };
        }
        let best = most_probable(logits);
        if self.is_deterministic() {
            return Draw { index: best, log_probability: 0.0 };
        }
        let mut weighted: Vec<(usize, f32)> = logits.iter().copied().enumerate().collect();
        if let Some(kept) = self.top_k.filter(|&kept| kept < logits.len()) {
            weighted.select_nth_unstable_by(kept, |a, b| b.1.total_cmp(&a.1));
            weighted.truncate(kept);
        }
        let log_weight = |logit: f32| (logit - logits[best]) / self.temperature();
        let mut total = 0.0;
        for (_, weight) in &mut weighted {
            total += log_weight(*weight).exp();
            *weight = total;
        }
        let drawn = rng.random::<f32>() * total;
        let index = weighted.iter().find(|&&(_, so_far)| drawn < so_far).map_or(best, |&(index, _)| index);
        Draw { index, log_probability: log_weight(logits[index]) - total.ln() }
    }

    /// What to add to a logit, so that taking the largest sum is a draw at this temperature.
    pub(crate) fn gumbel_noise(&self, rng: &mut GameRng) -> f32 {
        if self.is_deterministic() {
            return 0.0;
        }
        let uniform = rng.random::<f32>().max(f32::MIN_POSITIVE);
        -(-uniform.ln()).ln() * self.temperature()
    }
}

/// Turns logits into probabilities. One of them must be finite.
pub fn softmax_in_place(logits: &mut [f32]) {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let mut total = 0.0;
    for logit in logits.iter_mut() {
        *logit = (*logit - largest).exp();
        total += *logit;
    }
    logits.iter_mut().for_each(|weight| *weight /= total);
}

/// The index of the largest logit, and of the first among equals.
pub fn most_probable(logits: &[f32]) -> usize {
    (1..logits.len()).fold(0, |best, index| if logits[index] > logits[best] { index } else { best })
}
