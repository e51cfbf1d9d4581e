//! A position in the tree, and the formulas that work on its moves.

use herd_rules::Move;

use super::tactics::Proof;
use crate::softmax_in_place;

/// A unit of value counts for this many logits for each visit that it rests on. Chosen by games: a single
/// evaluation is too noisy to overrule the policy by much, and the mean of a dozen is not.
const VALUE_WEIGHT: f32 = 3.5;
/// PUCT softens the policy by this, so that a long search also tries the moves that the model thinks little of.
pub(super) const POLICY_TEMPERATURE: f32 = 1.35;
/// PUCT's constant, which grows with the logarithm of a node's visits once they pass `GROWTH_VISITS`.
const EXPLORATION: f32 = 1.0;
const EXPLORATION_GROWTH: f32 = 0.3;
const GROWTH_VISITS: f32 = 500.0;
/// An unvisited move is taken to be this much worse than its position, once all likely moves have been visited.
const FIRST_PLAY_REDUCTION: f32 = 0.1;

pub(super) fn priors(logits: &[f32], temperature: f32) -> Vec<f32> {
    let mut priors = Vec::from_iter(logits.iter().map(|logit| logit / temperature));
    softmax_in_place(&mut priors);
    priors
}

/// Names a node for as long as it is in the tree.
pub(super) type NodeId = u32;

/// A move in the low half, and in the high half the first 16 bits of its probability as an f32. So the likelier
/// move is the greater number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PolicyMove(u32);

impl PolicyMove {
    /// The likeliest comes first.
    pub fn sorted(moves: &[Move], logits: &[f32]) -> Box<[PolicyMove]> {
        let priors = priors(logits, POLICY_TEMPERATURE);
        let pack =
            |(legal, prior): (&Move, f32)| PolicyMove(prior.to_bits() & !0xffff | u32::from(legal.bits()));
        let mut packed: Box<[PolicyMove]> = moves.iter().zip(priors).map(pack).collect();
        packed.sort_unstable_by(|a, b| b.cmp(a));
        packed
    }

    fn played(self) -> Move {
        Move::from_bits(self.0 as u16)
    }

    fn prior(self) -> f32 {
        f32::from_bits(self.0 & !0xffff)
    }
}

/// Its values and its proof are for the side to move in it.
pub(super) struct Node {
    pub id: NodeId,
    /// The move that leads here.
    pub played: Move,
    /// The policy's probability of that move.
    pub prior: f32,
    /// What the value head says.
    pub estimate: f32,
    /// A weighted mean of the estimates here and below, or else the proof's value.
    pub value: f32,
    pub proof: Option<Proof>,
    pub visits: u32,
    /// Virtual visits: simulations that have passed through and wait for the model.
    pub pending: u32,
    /// Empty until the node is expanded, and at the root, which has a child for every move.
    pub moves: Box<[PolicyMove]>,
    /// For the first of `moves`: a move is never tried before a likelier one.
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(id: NodeId, played: Move, prior: f32) -> Node {
        Node {
            id,
            played,
            prior,
            estimate: 0.0,
            value: 0.0,
            proof: None,
            visits: 0,
            pending: 0,
            moves: Box::default(),
            children: Vec::new(),
        }
    }

    /// Makes a child of the likeliest move that has none.
    pub fn add_child(&mut self, id: NodeId) {
        let next = self.moves[self.children.len()];
        // Most nodes get only one or two, and a vector would start with room for four.
        if self.children.len() < 2 {
            self.children.reserve_exact(1);
        }
        self.children.push(Node::new(id, next.played(), next.prior()));
    }

    /// The proven result of the move that leads here, for the side that makes it.
    pub fn move_proof(&self) -> Option<Proof> {
        self.proof.map(Proof::a_ply_earlier)
    }

    /// Whether the move that leads here is proven to lose.
    pub fn is_losing_move(&self) -> bool {
        self.proof.is_some_and(Proof::is_win)
    }

    /// The value of the move that leads here, for the side that makes it, once there is one.
    pub fn move_value(&self) -> Option<f32> {
        (self.visits > 0 || self.proof.is_some()).then_some(-self.value)
    }

    pub fn prove(&mut self, proof: Proof) {
        self.proof = Some(proof);
        self.value = proof.value();
    }

    /// The visited moves, but for those that are proven to lose: they would not be played, so they say nothing.
    fn explored(&self) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(|child| child.visits > 0 && !child.is_losing_move())
    }

    /// Works out the value and the proof from the children's. A win needs one move that wins, and any other
    /// result needs every move settled.
    ///
    /// A child counts by the square of its visits, so that moves that were tried and dropped hardly lower the value.
    pub fn update(&mut self) {
        if self.proof.is_some() {
            return;
        }
        let mut total = 0.0;
        let mut weight = 0.0;
        let mut most_visits = 1;
        let mut best_proof = None;
        let mut is_settled = self.children.len() >= self.moves.len();
        for child in &self.children {
            best_proof = best_proof.max(child.move_proof());
            is_settled &= child.proof.is_some();
            if !child.is_losing_move() {
                let square = (child.visits as f32).powi(2);
                total -= square * child.value;
                weight += square;
                most_visits = most_visits.max(child.visits);
            }
        }
        // The estimate counts as much as one visit of the most visited child.
        let own_weight = most_visits as f32;
        match best_proof {
            Some(proof) if proof.is_win() || is_settled => self.prove(proof),
            _ => self.value = (total + own_weight * self.estimate) / (weight + own_weight),
        }
    }

    /// PUCT: the index of the child to visit, which is one past the last for a new child. The node is unproven.
    pub fn select(&self) -> usize {
        let visits = (self.visits + self.pending) as f32;
        let exploration =
            (EXPLORATION + EXPLORATION_GROWTH * (1.0 + visits / GROWTH_VISITS).ln()) * visits.sqrt();
        let mut explored_prior = 0.0;
        let mut visited = (0, f32::NEG_INFINITY);
        let mut unvisited = match self.moves.get(self.children.len()) {
            Some(next) => (self.children.len(), exploration * next.prior()),
            None => (0, f32::NEG_INFINITY),
        };
        for (index, child) in self.children.iter().enumerate().filter(|(_, child)| !child.is_losing_move()) {
            let bonus = exploration * child.prior / (1 + child.visits + child.pending) as f32;
            match child.move_value() {
                Some(value) => {
                    explored_prior += child.prior;
                    if value + bonus > visited.1 {
                        visited = (index, value + bonus);
                    }
                }
                None if bonus > unvisited.1 => unvisited = (index, bonus),
                None => {}
            }
        }
        let first_play_value = self.value - FIRST_PLAY_REDUCTION * f32::sqrt(explored_prior);
        if first_play_value + unvisited.1 > visited.1 { unvisited.0 } else { visited.0 }
    }

    /// Gumbel's completed Q: each child's value, or for an unvisited one a mix of the estimate and its siblings'.
    pub fn completed_values(&self) -> impl Iterator<Item = f32> {
        let priors: f32 = self.explored().map(|child| child.prior).sum();
        let visits: f32 = self.explored().map(|child| child.visits as f32).sum();
        let expected: f32 = self.explored().map(|child| -child.value * child.prior / priors).sum();
        let mixed = (self.estimate + visits * expected) / (1.0 + visits);
        self.children.iter().map(move |child| child.move_value().unwrap_or(mixed))
    }

    /// The children's logits, improved by their values, which count for more the more visits they rest on.
    pub fn improved_logits(&self, visits: u32) -> Vec<f32> {
        let weight = VALUE_WEIGHT * visits as f32;
        let improved = |(child, value): (&Node, f32)| child.prior.ln() + weight * value;
        self.children.iter().zip(self.completed_values()).map(improved).collect()
    }
}
