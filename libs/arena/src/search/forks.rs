//! The nodes that have a sequence in one evaluator. Any other is reached from an ancestor's, at a token a ply.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::node::{Node, NodeId};
use crate::{Evaluator, SequenceId};

struct Fork {
    sequence: SequenceId,
    /// Since it was last considered for eviction.
    was_used: bool,
}

#[derive(Default)]
pub(super) struct Forks {
    by_node: FxHashMap<NodeId, Fork>,
    /// The order in which they are considered for eviction.
    queue: VecDeque<NodeId>,
}

impl Forks {
    pub fn get(&mut self, node: NodeId) -> Option<SequenceId> {
        let fork = self.by_node.get_mut(&node)?;
        fork.was_used = true;
        Some(fork.sequence)
    }

    pub fn insert(&mut self, node: NodeId, sequence: SequenceId, evaluator: &mut dyn Evaluator) {
        match self.by_node.insert(node, Fork { sequence, was_used: false }) {
            Some(replaced) => evaluator.end(replaced.sequence),
            None => self.queue.push_back(node),
        }
    }

    /// Ends the oldest, but gives a second chance to those that are in use.
    pub fn shrink_to(&mut self, count: usize, evaluator: &mut dyn Evaluator) {
        while self.queue.len() > count
            && let Some(node) = self.queue.pop_front()
        {
            let fork = self.by_node.remove(&node).expect("what is queued has a fork");
            if fork.was_used {
                self.by_node.insert(node, Fork { was_used: false, ..fork });
                self.queue.push_back(node);
            } else {
                evaluator.end(fork.sequence);
            }
        }
    }

    /// Ends all but those of these nodes and their descendants. It looks no further below a node that has none,
    /// so that its time does not grow with the tree.
    pub fn keep_only(&mut self, nodes: &[Node], evaluator: &mut dyn Evaluator) {
        let mut kept = FxHashMap::default();
        let mut unseen: Vec<&Node> = nodes.iter().collect();
        while let Some(node) = unseen.pop() {
            if let Some(fork) = self.by_node.remove(&node.id) {
                kept.insert(node.id, fork);
                unseen.extend(&node.children);
            }
        }
        self.queue.retain(|node| kept.contains_key(node));
        self.by_node.drain().for_each(|(_, fork)| evaluator.end(fork.sequence));
        self.by_node.extend(kept);
    }
}
