//! The `sighted` family: a token a ply that holds the whole board, seen from the mover's side.
//!
//! Stored checkpoints depend on every row number here, so a change needs a new format version.

mod chess;
mod threats;
mod xiangqi;

use herd_rules::{Board, Game, Move, Position};

use super::Encoder;

/// The head's first outputs are the logits of a loss, a draw and a win for the side to move.
pub const VALUE_OUTPUTS: usize = 3;
/// How many positions running have been repeats, counted up to 4.
const STREAKS: usize = 5;

/// Rows of the embedding and of the head.
pub(super) fn sizes(game: Game) -> (usize, usize) {
    match game {
        Game::Xiangqi => (xiangqi::INPUTS, xiangqi::OUTPUTS),
        Game::Chess => (chess::INPUTS, chess::OUTPUTS),
    }
}

pub(super) fn encoder(board: Board) -> Box<dyn Encoder> {
    let trail = Trail {
        board,
        last: None,
        last_capture: 0,
        our_last: None,
        earlier: Vec::new(),
        vacated: 0,
        streak: 0,
    };
    match trail.board.game() {
        Game::Xiangqi => Box::new(xiangqi::Sighted(trail)),
        Game::Chess => Box::new(chess::Sighted(trail)),
    }
}

/// A run of rows, indexed by `N` features.
struct Table<const N: usize> {
    first: usize,
    sizes: [usize; N],
}

impl<const N: usize> Table<N> {
    #[inline(always)]
    fn row(&self, features: [usize; N]) -> u16 {
        (self.first + features.iter().zip(self.sizes).fold(0, |row, (feature, size)| row * size + feature))
            as u16
    }
}

/// Lays tables end to end from row `$first`, and names the total.
macro_rules! tables {
    ($total:ident, $first:expr;) => { pub(super) const $total: usize = $first; };
    ($total:ident, $first:expr; $name:ident[$($size:expr),+] $($rest:tt)*) => {
        const $name: Table<{ [$($size),+].len() }> = Table { first: $first, sizes: [$($size),+] };
        tables!($total, $name.first + 1 $(* $size)+; $($rest)*);
    };
}
use tables;

/// A position, and what the features need of how it came about.
struct Trail {
    board: Board,
    last: Option<Move>,
    /// The kind of piece that the last move took, counted from 1.
    last_capture: usize,
    our_last: Option<Move>,
    /// The positions since the last capture, before this one.
    earlier: Vec<u64>,
    /// The squares left since then: only a move to one of them can repeat a position.
    vacated: u128,
    streak: usize,
}

impl Trail {
    fn advance(&mut self, legal: Move, capture: usize) {
        self.last_capture = capture;
        self.our_last = self.last.replace(legal);
        self.earlier.push(self.board.key());
        self.vacated |= 1 << legal.from();
        if capture > 0 {
            self.earlier.clear();
            self.vacated = 0;
        }
        self.board.play_unchecked(legal);
        self.streak =
            if self.earlier.contains(&self.board.key()) { (self.streak + 1).min(STREAKS - 1) } else { 0 };
    }

    /// How often the position after this move has stood, up to 2.
    #[inline(always)]
    fn times_seen_after(&self, candidate: Move) -> usize {
        if self.vacated >> candidate.to() & 1 == 0 {
            return 0;
        }
        let mut next = self.board.clone();
        next.play_unchecked(candidate);
        let reached = next.key();
        self.earlier.iter().filter(|&&key| key == reached).count().min(2)
    }

    /// 0 if another piece than last time moves, 1 if the same does again, 2 if it goes back.
    #[inline(always)]
    fn sequel(&self, candidate: Move) -> usize {
        let again = self.our_last.filter(|last| last.to() == candidate.from());
        again.map_or(0, |last| 1 + usize::from(last.from() == candidate.to()))
    }

    #[inline(always)]
    fn takes_last_mover(&self, candidate: Move) -> usize {
        self.last.is_some_and(|last| last.to() == candidate.to()).into()
    }
}

/// How a count changed, in `steps`, held within `limit` either way and counted from 0.
#[inline(always)]
fn change(before: usize, after: usize, steps: isize, limit: isize) -> usize {
    (((after as isize - before as isize) / steps).clamp(-limit, limit) + limit) as usize
}

/// How many values [`safety`] takes.
const SAFETIES: usize = 5;
/// Safeties from this one up mean that the piece is attacked.
const ATTACKED: usize = 2;
/// Safeties from this one up mean that taking the piece would gain material.
const HANGING: usize = 3;

/// 0 alone, 1 defended, 2 attacked and defended, 3 attacked by a cheaper piece and defended, 4 attacked and alone.
#[inline(always)]
fn safety(attacked: bool, defended: bool, outvalued: bool) -> usize {
    [0, 1, 4, 2][2 * usize::from(attacked) + usize::from(defended)] + usize::from(outvalued & defended)
}
