//! Search on a model's policy and value, after "Policy improvement by planning with Gumbel" (Danihelka and
//! others, 2022), with exact results wherever the rules give them.

mod halving;
mod tactics;
mod tree;

pub(crate) use halving::Halving;
use herd_rules::{Move, Referee};

use crate::SequenceId;

/// No line is followed further than this many plies.
const DEPTH: usize = 16;
/// How many of a tree's positions keep a cache of their own. The others go on from an ancestor's.
const CACHED_NODES: usize = 256;
/// How many moves are looked at from the root, and so the most leaves that a search has in one step.
const MOST_CANDIDATES: usize = 16;
const LOOKAHEAD_CANDIDATES: usize = 8;
/// About, for a position with 60 moves.
const NODE_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// One evaluation of each of the likeliest moves.
    Lookahead,
    Simulations(usize),
}

impl Search {
    pub const MOST_SIMULATIONS: usize = 10_000;

    /// How many plies beyond its game a player looks.
    pub fn depth(search: Option<Search>) -> usize {
        match search {
            None => 0,
            Some(Search::Lookahead) => 1,
            Some(Search::Simulations(count)) => count.min(DEPTH),
        }
    }

    /// The most memory that one search takes, on a model whose forks each take this much.
    pub fn bytes(self, bytes_per_fork: usize) -> usize {
        // A fork that goes on from an ancestor takes a few pages.
        let forks = self.simulations().min(CACHED_NODES + 3 * MOST_CANDIDATES);
        forks * bytes_per_fork + self.simulations() * NODE_BYTES
    }

    fn simulations(self) -> usize {
        match self {
            Search::Lookahead => LOOKAHEAD_CANDIDATES,
            Search::Simulations(count) => count,
        }
    }
}

/// The position to move in, as the model has evaluated it.
pub(crate) struct Root<'a> {
    pub game: &'a Referee,
    pub sequence: SequenceId,
    /// The moves that may be chosen.
    pub moves: &'a [Move],
    pub logits: &'a [f32],
    pub value: Option<f32>,
}
