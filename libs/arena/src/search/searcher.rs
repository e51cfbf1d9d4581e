//! The searches of one player in one game, each of which goes on from the tree of the one before.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use herd_rules::Referee;

use super::{
    Capacity, HEADROOM_PLIES, LOOKAHEAD_CANDIDATES, Resources, Root, Search,
    explorer::{Explorer, ExplorerSettings, locked},
    halving::{Halving, sort_best_first},
    node::{Node, POLICY_TEMPERATURE},
    tactics::Tactics,
    tree::Tree,
};
use crate::{Evaluator, EvaluatorError, GameRng, Sampling, SequenceId};

/// Up to this many simulations, the root is searched by sequential halving, and beyond it by PUCT.
const MOST_HALVED_SIMULATIONS: usize = 256;
const MOST_CANDIDATES: usize = 16;

pub(crate) struct Searcher {
    pub(super) tree: Arc<Mutex<Tree>>,
    pub(super) explorer: Explorer,
    pub(super) halving: Option<Halving>,
    /// For each of the root's children. It is drawn once, so that the search improves on one sample of the policy.
    pub(super) noise: Vec<f32>,
    pub(super) has_value: bool,
}

impl Searcher {
    /// `sequence` is the game's.
    pub fn new(sequence: SequenceId, game: &Referee) -> Searcher {
        Searcher {
            tree: Arc::new(Mutex::new(Tree::new())),
            explorer: Explorer::new(sequence, game, ExplorerSettings::default()),
            halving: None,
            noise: Vec::new(),
            has_value: false,
        }
    }

    /// Starts on a later position of the game.
    pub fn start(
        &mut self,
        root: &Root,
        search: Search,
        sampling: Sampling,
        resources: Resources,
        evaluator: &mut dyn Evaluator,
        rng: &mut GameRng,
    ) {
        let bytes_per_fork = evaluator.bytes_per_fork();
        let capacity = match resources.bytes {
            Some(bytes) => Capacity::within(bytes, bytes_per_fork),
            None => search.capacity(bytes_per_fork),
        };
        let tree = &mut *locked(&self.tree);
        if search == Search::Lookahead {
            tree.clear();
        }
        // A fork has the window of the position that it was made in, which fills up as the game goes on.
        let period = |ply: usize| ply / (HEADROOM_PLIES / 2);
        let forks_have_room = bytes_per_fork == 0 || period(tree.ply) == period(root.game.moves().len());
        self.has_value = root.value.is_some();
        let candidates = match search {
            Search::Lookahead => Some(if self.has_value { LOOKAHEAD_CANDIDATES } else { 1 }),
            // Few enough that the best get a reply and more.
            Search::Simulations(count) if count <= MOST_HALVED_SIMULATIONS => {
                Some((count / 4).clamp(2, MOST_CANDIDATES).min(count))
            }
            Search::Simulations(_) | Search::Open => None,
        };
        let temperature = if candidates.is_some() { 1.0 } else { POLICY_TEMPERATURE };
        tree.set_root(root, temperature, search.simulations(), capacity.nodes);
        if root.proves_every_move {
            prove_moves(&mut tree.root, search, root.game);
        }
        if let Some(count) = sampling.top_k {
            keep_likeliest(&mut tree.root, count);
        }
        tree.root.update();
        self.explorer.keep_forks_of(if forks_have_room { &tree.root.children } else { &[] }, evaluator);

        self.noise = tree.root.children.iter().map(|_| sampling.gumbel_noise(rng)).collect();
        self.halving =
            candidates.map(|count| Halving::new(&tree.root, &self.noise, count, search.simulations()));
        if let Some(halving) = self.halving.as_ref().filter(|_| search == Search::Lookahead) {
            tree.most_simulations = halving.candidates.len();
        }
        let threads = if self.halving.is_some() { 1 } else { resources.threads };
        self.explorer.settings = ExplorerSettings {
            defers_logits: threads == 1,
            most_forks: capacity.forks / threads,
            material_share: root.material_share,
        };
    }

    /// Asks the evaluator for the next step's leaves. Returns false instead if the search is over.
    pub fn ask(&mut self, evaluator: &mut dyn Evaluator, game: &Referee) -> bool {
        let tree = locked(&self.tree);
        if tree.is_finished() {
            return false;
        }
        let through = match self.halving.as_mut().map(|halving| halving.next_round(&tree.root, &self.noise)) {
            Some(None) => return false,
            round => round.flatten(),
        };
        drop(tree);
        self.explorer.ask(&self.tree, through, evaluator, game);
        true
    }

    pub fn receive(&mut self, evaluator: &mut dyn Evaluator, game: &Referee) {
        self.explorer.receive(&self.tree, evaluator, game);
    }

    /// Halving has no use for more threads.
    pub fn shared(&self) -> Option<SharedSearch> {
        let shared = || SharedSearch { tree: self.tree.clone(), settings: self.explorer.settings };
        self.halving.is_none().then(shared)
    }

    pub fn end(self, evaluator: &mut dyn Evaluator) {
        self.explorer.end(evaluator);
    }
}

/// Tries the rules on every move of the root, however unlikely.
fn prove_moves(root: &mut Node, search: Search, game: &Referee) {
    let mut tactics = Tactics::of(game);
    let proof_of =
        if search == Search::Lookahead { Tactics::within_one_ply } else { Tactics::within_two_plies };
    for child in root.children.iter_mut().filter(|child| child.proof.is_none()) {
        if let Some(proof) = proof_of(&mut tactics, child.played) {
            child.prove(proof);
        }
    }
}

/// Removes all but the likeliest of the moves that are not proven to win or lose.
fn keep_likeliest(root: &mut Node, count: usize) {
    let is_open = |child: &Node| child.proof.is_none_or(|proof| proof.plies().is_none());
    let mut open: Vec<usize> =
        (0..root.children.len()).filter(|&child| is_open(&root.children[child])).collect();
    sort_best_first(&mut open, |child| root.children[child].prior);
    let removed: Vec<_> = open.iter().skip(count).map(|&child| root.children[child].played).collect();
    root.children.retain(|child| !removed.contains(&child.played));
}

/// A search in progress, for other threads to work on.
#[derive(Clone)]
pub struct SharedSearch {
    tree: Arc<Mutex<Tree>>,
    settings: ExplorerSettings,
}

impl SharedSearch {
    /// Runs simulations on an evaluator of the same model, until the search is over or `done` is set. It must
    /// have returned before the next move is started.
    pub fn help(
        &self,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
        done: &AtomicBool,
    ) -> Result<(), EvaluatorError> {
        let sequence = evaluator.begin(game.start(), HEADROOM_PLIES)?;
        let mut explorer = Explorer::new(sequence, game, self.settings);
        evaluator.ask_value(sequence, game);
        let result = loop {
            if let Err(error) = evaluator.step() {
                break Err(error);
            }
            explorer.receive(&self.tree, evaluator, game);
            if done.load(Ordering::Relaxed) || locked(&self.tree).is_finished() {
                break Ok(());
            }
            explorer.ask(&self.tree, None, evaluator, game);
        };
        explorer.end(evaluator);
        evaluator.end(sequence);
        result
    }
}
