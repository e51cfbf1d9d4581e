//! Tree search on a model's policy and value, with exact results wherever the rules give them.

mod explorer;
mod forks;
mod halving;
mod material;
mod node;
mod results;
mod searcher;
mod tactics;
mod tree;

use herd_rules::{Move, Referee};
pub use material::{MATERIAL_SHARE, material_share_of};
pub use results::{Line, SearchTargets};
pub(crate) use searcher::Searcher;
pub use searcher::SharedSearch;

/// How many plies of a model's context are kept free for the tree. A longer line costs a new window.
const HEADROOM_PLIES: usize = 32;
/// The most simulations that one thread of a search has in a step.
const MOST_LEAVES: usize = 32;
const LOOKAHEAD_CANDIDATES: usize = 8;
/// About, for a position with 40 moves.
const NODE_BYTES: usize = 320;
/// About what a fork takes besides the model's cache.
const FORK_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// One evaluation of each of the likeliest moves.
    Lookahead,
    Simulations(usize),
    /// Until it is stopped or its memory is full. A model with no value head plays at once.
    Open,
}

impl Search {
    pub const MOST_SIMULATIONS: usize = 10_000_000;
    /// The memory of an open search, unless it is told otherwise.
    pub const OPEN_BYTES: usize = 256 << 20;

    /// How many plies beyond its game a player usually looks, at most.
    pub(crate) fn depth(search: Option<Search>) -> usize {
        match search {
            None => 0,
            Some(Search::Lookahead) => 1,
            Some(search) => search.simulations().min(HEADROOM_PLIES),
        }
    }

    /// The most memory that a game's searches take, on a model whose forks each add this much cache.
    pub fn bytes(self, bytes_per_fork: usize) -> usize {
        let capacity = self.capacity(bytes_per_fork);
        capacity.nodes * NODE_BYTES + capacity.forks * (bytes_per_fork + FORK_BYTES)
    }

    fn capacity(self, bytes_per_fork: usize) -> Capacity {
        let open = Capacity::within(Search::OPEN_BYTES, bytes_per_fork);
        let count = self.simulations();
        match self {
            Search::Open => open,
            // With room for what is kept from the move before.
            _ => Capacity { nodes: 4 * (count + 1), forks: open.forks.min(count + count.div_ceil(2)) },
        }
    }

    fn simulations(self) -> usize {
        match self {
            Search::Lookahead => LOOKAHEAD_CANDIDATES,
            Search::Simulations(count) => count,
            Search::Open => usize::MAX,
        }
    }
}

/// How much a search may hold.
#[derive(Clone, Copy)]
struct Capacity {
    nodes: usize,
    forks: usize,
}

impl Capacity {
    /// Half is for the tree, and half for the forks, of which there are always enough for a step.
    fn within(bytes: usize, bytes_per_fork: usize) -> Capacity {
        let forks = bytes / 2 / (bytes_per_fork + FORK_BYTES);
        Capacity { nodes: bytes / 2 / NODE_BYTES, forks: forks.max(3 * MOST_LEAVES) }
    }
}

/// What a search may use of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// The search ends when its tree is full. With none, it takes what [`Search::bytes`] says.
    pub bytes: Option<usize>,
    /// Each beyond the first is the caller's to start, with [`SharedSearch::help`].
    pub threads: usize,
}

impl Default for Resources {
    fn default() -> Resources {
        Resources { bytes: None, threads: 1 }
    }
}

/// The position to move in, as the model has evaluated it.
pub(crate) struct Root<'a> {
    pub game: &'a Referee,
    /// The moves that may be chosen.
    pub moves: &'a [Move],
    pub logits: &'a [f32],
    pub value: Option<f32>,
    /// Of every value in the search.
    pub material_share: f32,
    pub proves_every_move: bool,
}
