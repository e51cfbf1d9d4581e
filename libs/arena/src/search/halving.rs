//! The root of a small search: sequential halving, from "Policy improvement by planning with Gumbel" (Danihelka and
//! others, 2022). The candidates share each phase's simulations equally, and the better half goes on to the next.

use super::node::Node;

pub(super) struct Halving {
    /// The root's children that are still in the running.
    pub candidates: Vec<usize>,
    /// In a round, each candidate gets one simulation. They are apart, so their leaves go in one step.
    pub rounds: u32,
    rounds_left_in_phase: usize,
    simulations_per_phase: usize,
}

impl Halving {
    /// `noise` has a number for each of the root's children.
    pub fn new(root: &Node, noise: &[f32], most_candidates: usize, simulations: usize) -> Halving {
        let mut candidates: Vec<usize> =
            (0..root.children.len()).filter(|&child| !root.children[child].is_losing_move()).collect();
        sort_best_first(&mut candidates, |child| root.children[child].prior.ln() + noise[child]);
        candidates.truncate(most_candidates);
        let phases = candidates.len().next_power_of_two().ilog2().max(1) as usize;
        let mut halving = Halving {
            candidates,
            rounds: 0,
            rounds_left_in_phase: 0,
            simulations_per_phase: simulations / phases,
        };
        halving.begin_phase();
        halving
    }

    fn begin_phase(&mut self) {
        self.rounds_left_in_phase = (self.simulations_per_phase / self.candidates.len().max(1)).max(1);
    }

    /// The children to visit next, unless there is no choice left to make.
    pub fn next_round(&mut self, root: &Node, noise: &[f32]) -> Option<&[usize]> {
        self.candidates.retain(|&child| !root.children[child].is_losing_move());
        if self.candidates.len() < 2 {
            return None;
        }
        if self.rounds_left_in_phase == 0 {
            let logits = root.improved_logits(self.rounds);
            sort_best_first(&mut self.candidates, |child| logits[child] + noise[child]);
            self.candidates.truncate(self.candidates.len().div_ceil(2).max(2));
            self.begin_phase();
        }
        self.rounds_left_in_phase -= 1;
        self.rounds += 1;
        Some(&self.candidates)
    }
}

pub(super) fn sort_best_first(children: &mut [usize], score: impl Fn(usize) -> f32) {
    children.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
}
