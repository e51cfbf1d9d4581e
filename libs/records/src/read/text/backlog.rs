//! Finished drafts wait here, to be replayed a batch at a time on all cores.

use std::collections::VecDeque;

use rayon::prelude::*;

use crate::{
    Record,
    error::Fault,
    read::{draft::Draft, replay::Replayer},
};

/// Several hundred games: enough to be worth waking the other cores.
const BATCH_BYTES: usize = 2 << 20;
/// A stream has several files open, and is quicker if each batch stays in its core's cache.
const STREAMED_BATCH_BYTES: usize = 256 << 10;
/// Fewer are not worth handing to another thread.
const LEAST_SHARE: usize = 8;

pub(super) struct Backlog {
    replayer: Replayer,
    drafts: Vec<Draft>,
    bytes: usize,
    /// These come before the drafts.
    replayed: VecDeque<Result<Record, Fault>>,
}

impl Backlog {
    pub fn new(replayer: Replayer) -> Backlog {
        Backlog { replayer, drafts: Vec::new(), bytes: 0, replayed: VecDeque::new() }
    }

    pub fn push(&mut self, mut draft: Draft) {
        self.bytes += draft.bytes();
        self.replayer.screen(&mut draft);
        self.drafts.push(draft);
        let most_bytes =
            if self.replayer.wanted.filter.is_some() { STREAMED_BATCH_BYTES } else { BATCH_BYTES };
        if self.bytes >= most_bytes || self.replayer.expected().is_none() {
            self.catch_up();
        }
    }

    pub fn push_fault(&mut self, fault: Fault) {
        self.catch_up();
        self.replayed.push_back(Err(fault));
    }

    /// The next game, if it has been replayed.
    pub fn pop(&mut self) -> Option<Result<Record, Fault>> {
        self.replayed.pop_front()
    }

    /// Replays all that waits, and returns the replayer as the next game will find it.
    pub fn catch_up(&mut self) -> &Replayer {
        let (assumed, replayer) = (self.replayer.expected(), &mut self.replayer);
        let play = |draft: &Draft| draft.fault.is_none().then(|| replayer.main_line(draft, &draft.moves));
        let mut lines = Vec::new();
        if self.drafts.len() >= 2 * LEAST_SHARE {
            self.drafts.par_iter().with_min_len(LEAST_SHARE).map(play).collect_into_vec(&mut lines);
        }
        let mut lines = lines.into_iter();
        for draft in self.drafts.drain(..) {
            // After a game of the other kind, the same words may mean other moves.
            let line = lines.next().flatten().filter(|_| replayer.expected() == assumed);
            self.replayed.push_back(replayer.conclude(draft, line));
        }
        self.bytes = 0;
        replayer
    }
}
