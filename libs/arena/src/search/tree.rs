//! The positions that a search has seen. It knows nothing of the model, so threads can share it.

use herd_rules::{Move, Referee};

use super::{
    MOST_LEAVES, Root,
    material::Material,
    node::{Node, NodeId, PolicyMove, priors},
};

/// A step has a leaf for every so many visits, since more would crowd a small tree with poor moves.
const VISITS_PER_LEAF: usize = 12;

/// One move of a simulation's path, and the node that it leads to.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// Among its parent's children.
    index: u8,
    pub played: Move,
    pub node: NodeId,
    pub visits: u32,
}

/// Where a simulation's path ends.
pub(super) enum PathEnd {
    /// At a position that the model must evaluate.
    Leaf,
    Proven,
    /// At a leaf that another simulation waits for.
    Collision,
}

pub(super) struct Tree {
    pub root: Node,
    /// Of the root, in its game.
    pub ply: usize,
    last_id: NodeId,
    /// How many have begun since the root was set.
    pub simulations: usize,
    pub most_simulations: usize,
    /// A visit adds at most one node, so this bounds the memory.
    most_visits: usize,
    /// Freed a few at a time, so that no move waits for a large tree to be freed.
    discarded: Vec<Node>,
}

fn empty_root() -> Node {
    Node::new(0, Move::from_bits(0), 1.0)
}

impl Tree {
    pub fn new() -> Tree {
        Tree {
            root: empty_root(),
            ply: 0,
            last_id: 0,
            simulations: 0,
            most_simulations: 0,
            most_visits: 0,
            discarded: Vec::new(),
        }
    }

    pub fn clear(&mut self) {
        self.discarded.append(&mut self.root.children);
    }

    /// Moves on to a later position of the game, and keeps what is known below it unless that leaves little room.
    pub fn set_root(&mut self, root: &Root, temperature: f32, most_simulations: usize, most_visits: usize) {
        let mut kept = self.take_children_at(root.game);
        if kept.iter().map(|child| child.visits as usize).sum::<usize>() > most_visits / 4 * 3 {
            self.discarded.append(&mut kept);
        }
        for (&played, prior) in root.moves.iter().zip(priors(root.logits, temperature)) {
            let mut child = match kept.iter().position(|child| child.played == played) {
                Some(index) => kept.swap_remove(index),
                None => Node::new(next_id(&mut self.last_id), played, 0.0),
            };
            child.prior = prior.max(f32::MIN_POSITIVE);
            self.root.children.push(child);
        }
        self.discarded.append(&mut kept);
        self.root.estimate =
            Material::of(root.game.board(), root.material_share).blend(root.value.unwrap_or(0.0));
        self.root.visits = 1 + self.root.children.iter().map(|child| child.visits).sum::<u32>();
        self.ply = root.game.moves().len();
        self.simulations = 0;
        self.most_simulations = most_simulations;
        self.most_visits = most_visits;
    }

    fn take_children_at(&mut self, game: &Referee) -> Vec<Node> {
        let mut children = std::mem::replace(&mut self.root, empty_root()).children;
        for &played in &game.moves()[self.ply..] {
            let reached = children.iter_mut().find(|child| child.played == played);
            let below = reached.map(|child| std::mem::take(&mut child.children)).unwrap_or_default();
            self.discarded.extend(std::mem::replace(&mut children, below));
        }
        children
    }

    pub fn free_some_discarded(&mut self) {
        for _ in 0..4 * MOST_LEAVES {
            let Some(node) = self.discarded.pop() else { return };
            self.discarded.extend(node.children);
        }
    }

    /// Whether no further simulation may begin.
    pub fn is_finished(&self) -> bool {
        self.root.proof.is_some()
            || self.simulations >= self.most_simulations
            || self.root.visits as usize >= self.most_visits
    }

    pub fn leaves_per_step(&self) -> usize {
        (1 + self.root.visits as usize / VISITS_PER_LEAF).min(MOST_LEAVES)
    }

    /// Begins a simulation, through the root's child `first` if one is given, and leaves a virtual visit on its
    /// path. `expand` may give the moves of a node that has been evaluated for its value alone.
    pub fn descend(
        &mut self,
        mut first: Option<usize>,
        mut expand: impl FnMut(&[Edge]) -> Option<Box<[PolicyMove]>>,
    ) -> (Vec<Edge>, PathEnd) {
        let mut path = Vec::with_capacity(32);
        let mut node = &mut self.root;
        let end = loop {
            let index = first.take().unwrap_or_else(|| node.select());
            if index == node.children.len() {
                node.add_child(next_id(&mut self.last_id));
            }
            node.pending += 1;
            node = &mut node.children[index];
            path.push(Edge { index: index as u8, played: node.played, node: node.id, visits: node.visits });
            if node.proof.is_some() {
                break PathEnd::Proven;
            }
            if node.moves.is_empty() {
                if node.pending > 0 {
                    break PathEnd::Collision;
                }
                let Some(moves) = (node.visits > 0).then(|| expand(&path)).flatten() else {
                    break PathEnd::Leaf;
                };
                node.moves = moves;
            }
        };
        node.pending += 1;
        self.simulations += usize::from(!matches!(end, PathEnd::Collision));
        (path, end)
    }

    /// Takes back the virtual visit of a path that collided.
    pub fn cancel(&mut self, path: &[Edge]) {
        let mut node = &mut self.root;
        for edge in path {
            node.pending -= 1;
            node = &mut node.children[usize::from(edge.index)];
        }
        node.pending -= 1;
    }

    /// Ends a simulation. `record` writes what it found into its last node.
    pub fn back_up(&mut self, path: &[Edge], record: impl FnOnce(&mut Node)) {
        back_up(&mut self.root, path, record);
    }
}

fn next_id(last: &mut NodeId) -> NodeId {
    *last = last.wrapping_add(1);
    *last
}

fn back_up(node: &mut Node, path: &[Edge], record: impl FnOnce(&mut Node)) {
    match path.split_first() {
        Some((edge, rest)) => back_up(&mut node.children[usize::from(edge.index)], rest, record),
        None => record(node),
    }
    node.pending -= 1;
    node.visits += 1;
    node.update();
}
