use herd_rules::{Board, Move, Position};

/// How many positions running have been repeats, counted up to 4.
pub(super) const STREAKS: usize = 5;

/// A position, and what the features need of how it came about.
#[derive(Clone)]
pub(super) struct History {
    pub board: Board,
    pub last: Option<Move>,
    /// The kind of piece that the last move took, counted from 1.
    pub last_capture: usize,
    pub our_last: Option<Move>,
    /// The positions since the last capture, before this one.
    earlier: Vec<PastPosition>,
    /// The [`ends`] of every move so far, combined by exclusive or. Two positions since the last capture can be the
    /// same only if this is.
    moved: u64,
    /// Only a move whose [`ends`] are among these can repeat a position.
    returns: u64,
    pub streak: usize,
}

#[derive(Clone)]
struct PastPosition {
    key: u64,
    moved: u64,
}

/// A bit for each of the move's squares. Some squares share one, which only lets a few more moves be looked at.
#[inline(always)]
fn ends(legal: Move) -> u64 {
    1 << (legal.from() % 64) ^ 1 << (legal.to() % 64)
}

impl History {
    pub fn new(board: Board) -> History {
        History {
            board,
            last: None,
            last_capture: 0,
            our_last: None,
            earlier: Vec::new(),
            moved: 0,
            returns: 0,
            streak: 0,
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, legal: Move, capture: usize) {
        self.last_capture = capture;
        self.our_last = self.last.replace(legal);
        self.earlier.push(PastPosition { key: self.board.key(), moved: self.moved });
        self.moved ^= ends(legal);
        if capture > 0 {
            self.earlier.clear();
        }
        self.board.play_unchecked(legal);
        let key = self.board.key();
        let mut is_repeat = false;
        self.returns = 0;
        // Each pair is a position with the same side to move as this one, and then one with the same as the next.
        // The latest pair is too recent to come back.
        for pair in self.earlier.rchunks(2).skip(1) {
            is_repeat |= pair[0].key == key;
            let difference = pair[pair.len() - 1].moved ^ self.moved;
            self.returns |= if difference.count_ones() == 2 { difference } else { 0 };
        }
        self.streak = if is_repeat { (self.streak + 1).min(STREAKS - 1) } else { 0 };
    }

    /// Whether any move could repeat a position. If not, [`History::times_seen_after`] is 0 for every move.
    #[inline(always)]
    pub fn may_repeat(&self) -> bool {
        self.returns != 0
    }

    /// How often the position after this move has stood, up to 2.
    #[inline(always)]
    pub fn times_seen_after(&self, candidate: Move) -> usize {
        if ends(candidate) & !self.returns != 0 { 0 } else { self.count_after(candidate) }
    }

    #[cold]
    fn count_after(&self, candidate: Move) -> usize {
        let mut next = self.board.clone();
        next.play_unchecked(candidate);
        let reached = next.key();
        self.earlier.iter().filter(|earlier| earlier.key == reached).count().min(2)
    }
}
