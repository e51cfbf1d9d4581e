//! The root of a search: sequential halving. The candidates share each phase's simulations equally, and the
//! better half goes on to the next.

use herd_rules::Referee;

use super::{
    LOOKAHEAD_CANDIDATES, MOST_CANDIDATES, Root, Search,
    tactics::{Proof, Tactics},
    tree::Tree,
};
use crate::{Choice, Evaluator, GameRng, Sampling};

pub(crate) struct Halving {
    tree: Tree,
    /// For each of the root's moves. It is drawn once, so that the search improves on one sample of the policy.
    noise: Vec<f32>,
    /// The root's moves that are still in the running.
    candidates: Vec<usize>,
    has_value: bool,
    simulations_left: usize,
    simulations_per_phase: usize,
    /// In a round, each candidate gets one simulation. They are apart, so their leaves go in one step.
    rounds_left: usize,
}

impl Halving {
    pub fn new(search: Search, root: Root, sampling: Sampling, rng: &mut GameRng) -> Halving {
        let tree = match search {
            Search::Lookahead => Tree::new(&root, Tactics::within_one_ply),
            Search::Simulations(_) => Tree::new(&root, Tactics::within_two_plies),
        };
        let noise: Vec<f32> = root.moves.iter().map(|_| sampling.gumbel_noise(rng)).collect();
        let edges = &tree.root().edges;
        let mut candidates: Vec<usize> = (0..edges.len()).filter(|&edge| !edges[edge].is_lost()).collect();
        if let Some(kept) = sampling.top_k {
            sort_best_first(&mut candidates, |edge| edges[edge].logit);
            candidates.truncate(kept);
        }
        sort_best_first(&mut candidates, |edge| edges[edge].logit + noise[edge]);
        candidates.truncate(match search {
            Search::Lookahead if root.value.is_none() => 1,
            Search::Lookahead => LOOKAHEAD_CANDIDATES,
            // Few enough that the best get a reply and more.
            Search::Simulations(count) => (count / 4).clamp(2, MOST_CANDIDATES).min(count),
        });
        let simulations = if search == Search::Lookahead { candidates.len() } else { search.simulations() };
        let phases = candidates.len().next_power_of_two().ilog2().max(1) as usize;
        let mut halving = Halving {
            tree,
            noise,
            candidates,
            has_value: root.value.is_some(),
            simulations_left: simulations,
            simulations_per_phase: simulations / phases,
            rounds_left: 0,
        };
        halving.begin_phase();
        halving
    }

    fn begin_phase(&mut self) {
        self.rounds_left = (self.simulations_per_phase / self.candidates.len().max(1)).max(1);
    }

    pub fn hear(&mut self, evaluator: &mut dyn Evaluator) {
        self.tree.hear(evaluator);
    }

    pub fn go_on(&mut self, evaluator: &mut dyn Evaluator, game: &Referee) -> Option<Choice> {
        while !self.tree.is_waiting() {
            let root = self.tree.root();
            self.candidates.retain(|&edge| !root.edges[edge].is_lost());
            let is_won = root.proof().is_some_and(Proof::is_win);
            if is_won || self.simulations_left == 0 || self.candidates.len() < 2 {
                return Some(self.choice());
            }
            if self.rounds_left == 0 {
                let scores = self.scores();
                sort_best_first(&mut self.candidates, |edge| scores[edge]);
                self.candidates.truncate(self.candidates.len().div_ceil(2).max(2));
                self.begin_phase();
            }
            for &edge in self.candidates.iter().take(self.simulations_left) {
                self.tree.simulate(edge, evaluator, game);
                self.simulations_left -= 1;
            }
            self.rounds_left -= 1;
        }
        None
    }

    fn scores(&self) -> Vec<f32> {
        self.tree
            .root()
            .improved_logits()
            .iter()
            .zip(&self.noise)
            .map(|(logit, noise)| logit + noise)
            .collect()
    }

    fn choice(&self) -> Choice {
        let (root, scores) = (self.tree.root(), self.scores());
        let mut eligible: Vec<usize> = (0..root.edges.len()).collect();
        match root.proof() {
            // The nearest win, or failing that a draw, or the furthest loss.
            Some(best) => eligible.retain(|&edge| root.edges[edge].proof == Some(best)),
            // Every candidate has turned out to lose, and some other move has not.
            None if self.candidates.is_empty() => {}
            None => eligible.clone_from(&self.candidates),
        }
        sort_best_first(&mut eligible, |edge| scores[edge]);
        Choice {
            chosen: root.edges[eligible[0]].played,
            log_probability: 0.0,
            value: self.has_value.then(|| root.value_of(eligible[0])),
            evaluations: self.tree.evaluations(),
        }
    }

    pub fn end(self, evaluator: &mut dyn Evaluator) {
        self.tree.end(evaluator);
    }
}

fn sort_best_first(edges: &mut [usize], score: impl Fn(usize) -> f32) {
    edges.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
}
