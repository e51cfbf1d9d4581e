//! What a search has found so far.

use herd_rules::{Move, Referee};

use super::{
    Searcher,
    explorer::locked,
    halving::sort_best_first,
    node::Node,
    tactics::{Proof, Tactics},
};
use crate::{softmax_in_place, time::Standing};

/// In a target, values count for no more visits than this. A long search's would otherwise leave all but one move at
/// a probability of 0, which means a move that is ruled out.
const MOST_TARGET_VISITS: u32 = 12;

/// A move, and how the search expects the game to go on.
#[derive(Clone, Debug)]
pub struct Line {
    pub moves: Vec<Move>,
    /// For the mover, from -1 to 1, if the model has a value head.
    pub value: Option<f32>,
    /// If the line is proven to win, or to lose, in which case this is negative. It counts to the game's end.
    pub mate_in_plies: Option<i16>,
    pub visits: u32,
}

/// What a model can learn from a search.
#[derive(Clone, Debug)]
pub struct SearchTargets {
    /// The policy improved by Gumbel's completed Q, over the legal moves in the referee's order.
    pub policy: Vec<f32>,
    /// The value of following that policy, for the mover, from -1 to 1.
    pub value: f32,
}

/// A nearer win ranks higher, and so does a further loss. An unproven move ranks with a draw.
fn proven_rank(child: &Node) -> Proof {
    child.move_proof().unwrap_or(Proof::DRAW)
}

impl Searcher {
    /// The root, and one for each simulation.
    pub fn nodes(&self) -> usize {
        1 + locked(&self.tree).simulations
    }

    /// The root's children, with the one to play first.
    fn ranking(&self, root: &Node) -> Vec<usize> {
        let mut order: Vec<usize> = (0..root.children.len()).collect();
        match &self.halving {
            Some(halving) => {
                let logits = root.improved_logits(halving.rounds);
                sort_best_first(&mut order, |child| logits[child] + self.noise[child]);
                order.sort_by_key(|child| !halving.candidates.contains(child));
            }
            // The prior breaks ties, and the noise turns the choice into a draw by visits.
            None => sort_best_first(&mut order, |child| {
                let Node { visits, prior, .. } = root.children[child];
                (visits as f32 + prior).ln() + self.noise[child]
            }),
        }
        order.sort_by_key(|&child| std::cmp::Reverse(proven_rank(&root.children[child])));
        order
    }

    fn value_of(&self, root: &Node, child: usize) -> Option<f32> {
        root.completed_values().nth(child).filter(|_| self.has_value)
    }

    /// The move to play, and its value.
    pub fn best(&self) -> (Move, Option<f32>) {
        let root = &locked(&self.tree).root;
        let best = self.ranking(root)[0];
        (root.children[best].played, self.value_of(root, best))
    }

    pub fn lines(&self, game: &Referee, count: usize) -> Vec<Line> {
        let root = &locked(&self.tree).root;
        let line = |index: usize| {
            let child = &root.children[index];
            Line {
                moves: main_line(child, game),
                value: self.value_of(root, index),
                mate_in_plies: child.move_proof().and_then(Proof::plies),
                visits: child.visits,
            }
        };
        self.ranking(root).into_iter().take(count).map(line).collect()
    }

    pub fn targets(&self, game: &Referee) -> SearchTargets {
        let root = &locked(&self.tree).root;
        let most_visits = || root.children.iter().map(|child| child.visits).max().unwrap_or(0);
        let visits = self.halving.as_ref().map_or_else(most_visits, |halving| halving.rounds);
        let mut shares = root.improved_logits(visits.min(MOST_TARGET_VISITS));
        let best_rank = root.children.iter().map(proven_rank).max();
        for (share, child) in shares.iter_mut().zip(&root.children) {
            if Some(proven_rank(child)) != best_rank {
                *share = f32::NEG_INFINITY;
            }
        }
        softmax_in_place(&mut shares);
        let share_of = |&legal: &Move| {
            root.children.iter().position(|child| child.played == legal).map_or(0.0, |child| shares[child])
        };
        SearchTargets {
            policy: game.legal_moves().iter().map(share_of).collect(),
            value: root.completed_values().zip(&shares).map(|(value, share)| value * share).sum(),
        }
    }

    pub fn standing(&self) -> Standing {
        let tree = locked(&self.tree);
        let mut playable: Vec<&Node> =
            tree.root.children.iter().filter(|child| !child.is_losing_move()).collect();
        playable.sort_unstable_by_key(|child| std::cmp::Reverse(child.visits));
        match playable[..] {
            [first, second, ..] => Standing::Contested {
                simulations: tree.simulations,
                lead: first.visits - second.visits,
                leader_looks_best: first.move_value() >= second.move_value(),
            },
            _ => Standing::Forced,
        }
    }
}

fn main_line(first: &Node, game: &Referee) -> Vec<Move> {
    let mut moves = vec![first.played];
    let mut node = first;
    while let Some(next) = best_reply(node) {
        moves.push(next.played);
        node = next;
    }
    // The last plies of a mate were found by the rules, and have no nodes.
    if let Some(mut proof) = node.proof {
        let mut line = game.clone();
        line.branch_from(game, moves.iter().copied());
        while proof.plies().is_some_and(|plies| plies != 0)
            && let Some(next) = Tactics::of(&line).move_towards(proof)
        {
            moves.push(next);
            line.play_unchecked(next);
            proof = proof.a_ply_later();
        }
    }
    moves
}

fn best_reply(node: &Node) -> Option<&Node> {
    let fits = |child: &&Node| match node.proof {
        Some(_) => child.move_proof() == node.proof,
        None => child.visits > 0 && !child.is_losing_move(),
    };
    // In reverse, so that the likelier of equals is taken.
    node.children.iter().rev().filter(fits).max_by_key(|child| child.visits)
}
