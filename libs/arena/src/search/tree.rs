//! The positions that a search has seen, and the choice of the next below the root.

use herd_rules::{Move, MoveList, Referee};

use super::{
    CACHED_NODES, DEPTH, Root,
    tactics::{Proof, Tactics},
};
use crate::{Chances, Evaluator, SequenceId, most_probable, softmax_in_place};

/// A unit of value counts for `VALUE_WEIGHT * (PRIOR_VISITS + visits)` logits. Chosen by games: a single
/// evaluation is too noisy to overrule the policy by much, and the mean of a dozen is not.
const VALUE_WEIGHT: f32 = 0.7;
const PRIOR_VISITS: f32 = 3.0;

/// A move. All its numbers are for the side that makes it.
pub(super) struct Edge {
    pub played: Move,
    pub logit: f32,
    prior: f32,
    visits: u32,
    /// Once it has been visited or proven.
    value: Option<f32>,
    pub proof: Option<Proof>,
    child: Option<usize>,
}

impl Edge {
    pub fn prove(&mut self, proof: Proof) {
        (self.proof, self.value) = (Some(proof), Some(proof.value()));
    }

    pub fn is_lost(&self) -> bool {
        self.proof.is_some_and(Proof::is_loss)
    }
}

pub(super) struct Node {
    /// The value head's word, for the side to move.
    value: f32,
    pub edges: Vec<Edge>,
    sequence: Option<SequenceId>,
}

impl Node {
    fn new(moves: &[Move], logits: &[f32], value: f32, sequence: Option<SequenceId>) -> Node {
        let mut priors = logits.to_vec();
        softmax_in_place(&mut priors);
        let edge = |((&played, &logit), prior): ((&Move, &f32), f32)| Edge {
            played,
            logit,
            prior: prior.max(f32::MIN_POSITIVE),
            visits: 0,
            value: None,
            proof: None,
            child: None,
        };
        Node { value, edges: moves.iter().zip(logits).zip(priors).map(edge).collect(), sequence }
    }

    /// A win needs one move that wins. Anything else needs every move settled.
    pub fn proof(&self) -> Option<Proof> {
        let best = self.edges.iter().filter_map(|edge| edge.proof).max()?;
        (best.is_win() || self.edges.iter().all(|edge| edge.proof.is_some())).then_some(best)
    }

    /// The visited moves with their values. One that is proven to lose would not be played, so it says nothing.
    fn explored(&self) -> impl Iterator<Item = (&Edge, f32)> {
        let playable = self.edges.iter().filter(|edge| edge.visits > 0 && !edge.is_lost());
        playable.filter_map(|edge| Some((edge, edge.value?)))
    }

    /// The mean of the position's own value and of all that were found below it.
    fn mean_value(&self) -> f32 {
        let (mut total, mut visits) = (self.value, 1.0);
        for (edge, value) in self.explored() {
            total += edge.visits as f32 * value;
            visits += edge.visits as f32;
        }
        total / visits
    }

    /// What a move is taken to be worth before its first visit.
    pub fn mixed_value(&self) -> f32 {
        let (mut weighted, mut priors, mut visits) = (0.0, 0.0, 0.0);
        for (edge, value) in self.explored() {
            weighted += edge.prior * value;
            priors += edge.prior;
            visits += edge.visits as f32;
        }
        if visits == 0.0 { self.value } else { (self.value + visits * weighted / priors) / (1.0 + visits) }
    }

    pub fn value_of(&self, edge: usize) -> f32 {
        self.edges[edge].value.unwrap_or_else(|| self.mixed_value())
    }

    /// The policy's logits, improved by the moves' values, which count for more as visits add up.
    pub fn improved_logits(&self) -> Vec<f32> {
        let most_visits = self.edges.iter().map(|edge| edge.visits).max().unwrap_or(0);
        let weight = VALUE_WEIGHT * (PRIOR_VISITS + most_visits as f32);
        let unvisited = self.mixed_value();
        let improved = |edge: &Edge| match edge.is_lost() {
            true => f32::NEG_INFINITY,
            false => edge.logit + weight * edge.value.unwrap_or(unvisited),
        };
        self.edges.iter().map(improved).collect()
    }

    /// The move whose share of the visits is furthest below its improved probability. The node is unproven.
    fn select(&self) -> usize {
        let mut shortfalls = self.improved_logits();
        softmax_in_place(&mut shortfalls);
        let visits: u32 = self.edges.iter().filter(|edge| !edge.is_lost()).map(|edge| edge.visits).sum();
        for (shortfall, edge) in shortfalls.iter_mut().zip(&self.edges) {
            *shortfall -=
                if edge.is_lost() { f32::INFINITY } else { edge.visits as f32 / (1 + visits) as f32 };
        }
        most_probable(&shortfalls)
    }
}

/// A move of a node.
#[derive(Clone, Copy)]
struct Step {
    node: usize,
    edge: usize,
}

/// A position that waits for the model.
struct Leaf {
    path: Vec<Step>,
    moves: MoveList,
    sequence: SequenceId,
}

pub(super) struct Tree {
    /// The root comes first. Its sequence is the game's, and is not the tree's to end.
    nodes: Vec<Node>,
    leaves: Vec<Leaf>,
    tactics: Tactics,
}

impl Tree {
    /// `proof_of` is tried on the position after each of the root's moves.
    pub fn new(root: &Root, proof_of: fn(&Tactics, &Referee) -> Option<Proof>) -> Tree {
        let tactics = Tactics::of(root.game);
        let mut node = Node::new(root.moves, root.logits, root.value.unwrap_or(0.0), Some(root.sequence));
        for edge in &mut node.edges {
            if let Some(proof) = proof_of(&tactics, &root.game.after(edge.played)) {
                edge.prove(proof.a_ply_earlier());
            }
        }
        Tree { nodes: vec![node], leaves: Vec::new(), tactics }
    }

    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn evaluations(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_waiting(&self) -> bool {
        !self.leaves.is_empty()
    }

    /// Follows a move of the root, under which no leaf is waiting, down to a new position or a known result.
    pub fn simulate(&mut self, first: usize, evaluator: &mut dyn Evaluator, root: &Referee) {
        let mut path = vec![Step { node: 0, edge: first }];
        loop {
            let last = self.edge(path[path.len() - 1]);
            match last.child {
                _ if last.proof.is_some() => return self.back_up(&path),
                Some(_) if path.len() == DEPTH => return self.back_up(&path),
                Some(node) => path.push(Step { node, edge: self.nodes[node].select() }),
                None => return self.expand(path, evaluator, root),
            }
        }
    }

    fn edge(&mut self, step: Step) -> &mut Edge {
        &mut self.nodes[step.node].edges[step.edge]
    }

    fn expand(&mut self, path: Vec<Step>, evaluator: &mut dyn Evaluator, root: &Referee) {
        let mut game = root.clone();
        path.iter().for_each(|&step| game.play_unchecked(self.edge(step).played));
        if let Some(proof) = self.tactics.within_one_ply(&game) {
            self.edge(path[path.len() - 1]).prove(proof.a_ply_earlier());
            return self.back_up(&path);
        }
        let nearest = path.iter().rev().find_map(|step| self.nodes[step.node].sequence);
        let sequence = evaluator.fork(nearest.expect("the root has a sequence"));
        evaluator.ask(sequence, &game);
        self.leaves.push(Leaf { path, moves: game.legal_moves().iter().copied().collect(), sequence });
    }

    /// Turns the leaves into nodes.
    pub fn hear(&mut self, evaluator: &mut dyn Evaluator) {
        for Leaf { path, moves, sequence } in std::mem::take(&mut self.leaves) {
            let (evaluation, index) = (evaluator.evaluation(sequence), self.nodes.len());
            let kept = (index <= CACHED_NODES).then_some(sequence);
            self.nodes.push(Node::new(
                &moves,
                evaluation.logits,
                evaluation.chances.map_or(0.0, Chances::value),
                kept,
            ));
            if kept.is_none() {
                evaluator.end(sequence);
            }
            self.edge(path[path.len() - 1]).child = Some(index);
            self.back_up(&path);
        }
    }

    fn back_up(&mut self, path: &[Step]) {
        for &step in path.iter().rev() {
            self.edge(step).visits += 1;
            let Some(child) = self.edge(step).child else { continue };
            match self.nodes[child].proof() {
                Some(proof) => self.edge(step).prove(proof.a_ply_earlier()),
                None => self.edge(step).value = Some(-self.nodes[child].mean_value()),
            }
        }
    }

    pub fn end(self, evaluator: &mut dyn Evaluator) {
        let of_nodes = self.nodes[1..].iter().filter_map(|node| node.sequence);
        of_nodes.chain(self.leaves.iter().map(|leaf| leaf.sequence)).for_each(|fork| evaluator.end(fork));
    }
}
