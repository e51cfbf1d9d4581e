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

impl Sampling {
    fn temperature(&self) -> f32 {
        self.temperature.unwrap_or(if self.top_k.is_some() { 1.0 } else { 0.0 })
    }

    pub fn is_deterministic(&self) -> bool {
        self.rank.is_some() || self.temperature() == 0.0 || self.top_k == Some(1)
    }

    /// The index of the chosen logit. There must be at least one.
    pub fn choose(&self, logits: &[f32], rng: &mut GameRng) -> usize {
        if let Some(rank) = self.rank {
            let mut order: Vec<usize> = (0..logits.len()).collect();
            order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            return order[rank.clamp(1, logits.len()) - 1];
        }
        let best = most_probable(logits);
        if self.is_deterministic() {
            return best;
        }
        let mut weighted: Vec<(usize, f32)> = logits.iter().copied().enumerate().collect();
        if let Some(kept) = self.top_k.filter(|&kept| kept < logits.len()) {
            weighted.select_nth_unstable_by(kept, |a, b| b.1.total_cmp(&a.1));
            weighted.truncate(kept);
        }
        let mut total = 0.0;
        for (_, weight) in &mut weighted {
            total += ((*weight - logits[best]) / self.temperature()).exp();
            *weight = total;
        }
        let drawn = rng.random::<f32>() * total;
        weighted.iter().find(|&&(_, so_far)| drawn < so_far).map_or(best, |&(index, _)| index)
    }
}

/// The index of the largest logit, and of the first among equals.
pub fn most_probable(logits: &[f32]) -> usize {
    (1..logits.len()).fold(0, |best, index| if logits[index] > logits[best] { index } else { best })
}
