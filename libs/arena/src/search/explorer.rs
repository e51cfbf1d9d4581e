//! Runs a tree's simulations on one evaluator, a step's worth at a time. Each thread of a search has an explorer.

use std::sync::{Mutex, MutexGuard};

use herd_rules::Referee;

use super::{
    forks::Forks,
    material::Material,
    node::{Node, NodeId, PolicyMove},
    tactics::{Proof, prove_leaf},
    tree::{Edge, PathEnd, Tree},
};
use crate::{Chances, Evaluator, SequenceId};

/// A node with this many visits is likely to get more, so it gets a fork again if it has lost its own.
const VISITS_TO_RESTORE: u32 = 6;

pub(super) fn locked(tree: &Mutex<Tree>) -> MutexGuard<'_, Tree> {
    tree.lock().expect("no thread of the search has panicked")
}

enum Leaf {
    Asked(SequenceId, Material),
    Proven(Proof),
}

#[derive(Clone, Copy, Default)]
pub(super) struct ExplorerSettings {
    /// Whether a leaf's logits wait for its second visit. Another explorer could not get at them.
    pub defers_logits: bool,
    pub most_forks: usize,
    pub material_share: f32,
}

pub(super) struct Explorer {
    /// The game's own sequence, which is at the root.
    root: SequenceId,
    pub settings: ExplorerSettings,
    forks: Forks,
    /// The simulations of the step in progress.
    leaves: Vec<(Vec<Edge>, Leaf)>,
    /// Forks that the step in progress brings up to nodes that are already in the tree.
    restored: Vec<(NodeId, SequenceId)>,
    /// The game as it stands at the end of some path.
    line: Referee,
}

impl Explorer {
    pub fn new(root: SequenceId, game: &Referee, settings: ExplorerSettings) -> Explorer {
        Explorer {
            root,
            settings,
            forks: Forks::default(),
            leaves: Vec::new(),
            restored: Vec::new(),
            line: game.clone(),
        }
    }

    /// Begins a simulation through each of these children of the root, or else as many as suit one step.
    pub fn ask(
        &mut self,
        tree: &Mutex<Tree>,
        through: Option<&[usize]>,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
    ) {
        let count = through.map_or_else(|| locked(tree).leaves_per_step(), <[usize]>::len);
        // Each simulation may fork twice: for its leaf, and to restore a node.
        self.forks.shrink_to(self.settings.most_forks.saturating_sub(2 * count), evaluator);
        let firsts = (0..count).map(|index| through.map(|children| children[index]));
        let paths = self.select_leaves(&mut locked(tree), firsts, evaluator, game);
        for path in paths {
            let leaf = self.ask_leaf(&path, evaluator, game);
            self.leaves.push((path, leaf));
        }
    }

    fn select_leaves(
        &mut self,
        tree: &mut Tree,
        firsts: impl Iterator<Item = Option<usize>>,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
    ) -> Vec<Vec<Edge>> {
        tree.free_some_discarded();
        let mut leaves = Vec::new();
        // Their virtual visits stay for now, and turn the next simulations elsewhere.
        let mut collisions = Vec::new();
        for first in firsts {
            if tree.is_finished() {
                break;
            }
            let (path, end) = tree.descend(first, |path| {
                let sequence = self.forks.get(path.last()?.node)?;
                follow(&mut self.line, game, path);
                let legal = self.line.legal_moves();
                Some(PolicyMove::sorted(legal, evaluator.deferred_logits(sequence, legal)?))
            });
            match end {
                PathEnd::Leaf => leaves.push(path),
                PathEnd::Proven => tree.back_up(&path, |_| {}),
                PathEnd::Collision => collisions.push(path),
            }
        }
        collisions.iter().for_each(|path| tree.cancel(path));
        leaves
    }

    fn ask_leaf(&mut self, path: &[Edge], evaluator: &mut dyn Evaluator, game: &Referee) -> Leaf {
        follow(&mut self.line, game, path);
        if let Some(proof) = prove_leaf(&self.line) {
            return Leaf::Proven(proof);
        }
        let material = Material::of(self.line.board(), self.settings.material_share);
        let (leaf, ancestors) = path.split_last().expect("a path has a move");
        let mut nearest = self.root;
        let mut reached = 0;
        for (depth, ancestor) in ancestors.iter().enumerate() {
            if let Some(sequence) = self.forks.get(ancestor.node) {
                nearest = sequence;
                reached = depth + 1;
            }
        }
        let sequence = evaluator.fork(nearest);
        // A leaf that has been visited lost its fork, and its deferred logits with it.
        if self.settings.defers_logits && leaf.visits == 0 {
            evaluator.ask_value(sequence, &self.line);
        } else {
            evaluator.ask(sequence, &self.line);
        }
        if let Some(missing) = ancestors.get(reached)
            && missing.visits >= VISITS_TO_RESTORE
            && self.restored.iter().all(|&(node, _)| node != missing.node)
        {
            let restored = evaluator.fork(nearest);
            follow(&mut self.line, game, &path[..=reached]);
            evaluator.ask_value(restored, &self.line);
            self.restored.push((missing.node, restored));
        }
        Leaf::Asked(sequence, material)
    }

    /// Takes in the answers of the evaluator's last step.
    pub fn receive(&mut self, tree: &Mutex<Tree>, evaluator: &mut dyn Evaluator, game: &Referee) {
        let mut expansions = Vec::with_capacity(self.leaves.len());
        for (path, leaf) in &self.leaves {
            let logits = match *leaf {
                Leaf::Asked(sequence, _) => evaluator.evaluation(sequence).logits,
                Leaf::Proven(_) => &[],
            };
            expansions.push((!logits.is_empty()).then(|| {
                follow(&mut self.line, game, path);
                PolicyMove::sorted(self.line.legal_moves(), logits)
            }));
        }
        let mut tree = locked(tree);
        for ((path, leaf), moves) in self.leaves.drain(..).zip(expansions) {
            tree.back_up(&path, |node| match leaf {
                Leaf::Proven(proof) => node.prove(proof),
                Leaf::Asked(sequence, material) => {
                    let value = evaluator.evaluation(sequence).chances.map_or(0.0, Chances::value);
                    node.estimate = material.blend(value);
                    node.moves = moves.unwrap_or_default();
                    self.forks.insert(node.id, sequence, evaluator);
                }
            });
        }
        self.restored.drain(..).for_each(|(node, sequence)| self.forks.insert(node, sequence, evaluator));
    }

    /// Ends all forks but those of these nodes and their descendants.
    pub fn keep_forks_of(&mut self, nodes: &[Node], evaluator: &mut dyn Evaluator) {
        self.forks.keep_only(nodes, evaluator);
    }

    /// Ends all its forks, also in the middle of a step.
    pub fn end(mut self, evaluator: &mut dyn Evaluator) {
        self.forks.keep_only(&[], evaluator);
        for (_, leaf) in self.leaves {
            if let Leaf::Asked(sequence, _) = leaf {
                evaluator.end(sequence);
            }
        }
        self.restored.into_iter().for_each(|(_, sequence)| evaluator.end(sequence));
    }
}

fn follow(line: &mut Referee, game: &Referee, path: &[Edge]) {
    line.branch_from(game, path.iter().map(|edge| edge.played));
}
