//! The positions of games, in random order, as batches to train on.

use std::sync::Arc;

use herd_encoding::arrays::Arrays;
use herd_jobs::MoveNote;
use herd_records::Record;
use herd_rules::{Board, Move, MoveList, Outcome, Position};
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::batch::Targets;

/// A game keeps its board once in this many plies, so that any position is a short replay away.
const PLIES_PER_BOARD: usize = 8;

pub struct PlayedGame {
    boards: Vec<Board>,
    moves: Vec<Move>,
    outcome: Option<Outcome>,
    /// One for each move, or none.
    notes: Vec<MoveNote>,
}

impl PlayedGame {
    pub fn new(record: Record, notes: Vec<MoveNote>) -> PlayedGame {
        let mut board = record.start;
        let mut boards = Vec::with_capacity(record.moves.len().div_ceil(PLIES_PER_BOARD));
        for stretch in record.moves.chunks(PLIES_PER_BOARD) {
            boards.push(board.clone());
            stretch.iter().for_each(|&played| board.play_unchecked(played));
        }
        PlayedGame { boards, moves: record.moves, outcome: record.outcome, notes }
    }

    /// The positions before the moves at these plies.
    pub fn examples(self, plies: impl Iterator<Item = usize>) -> Vec<Example> {
        let game = Arc::new(self);
        plies.map(|ply| Example { game: game.clone(), ply }).collect()
    }
}

/// One position of a game, and the move that was played in it.
#[derive(Clone)]
pub struct Example {
    game: Arc<PlayedGame>,
    ply: usize,
}

/// There must be at least one example, and all must be of one game.
pub fn batch(examples: Vec<Example>) -> (Arrays, Targets) {
    let mut arrays = Arrays::new(examples[0].game.boards[0].game());
    let mut targets = Targets::default();
    let mut legal = MoveList::new();
    // The games are scattered in memory, and in a loop this short the processor fetches several at once.
    let fetch =
        |Example { game, ply }: &Example| (game.boards[ply / PLIES_PER_BOARD].clone(), game.moves[*ply]);
    let fetched: Vec<(Board, Move)> = examples.iter().map(fetch).collect();
    for (Example { game, ply }, (mut board, next)) in examples.into_iter().zip(fetched) {
        let history = &game.moves[..ply];
        history[ply - ply % PLIES_PER_BOARD..].iter().for_each(|&played| board.play_unchecked(played));
        board.legal_moves(&mut legal);
        let played = legal.iter().position(|&choice| choice == next).expect("recorded moves are legal");
        let result = game.outcome.map(|outcome| outcome.half_points(board.side_to_move()) as f32 - 1.0);
        let note = game.notes.get(ply).copied().unwrap_or_default();
        targets.played.push((arrays.moves.len() + played) as i64);
        targets.results.push(result.unwrap_or(f32::NAN));
        targets.probabilities.push(note.probability.unwrap_or(f32::NAN));
        targets.values.push(note.value.unwrap_or(f32::NAN));
        arrays.push(&board, &legal, history);
    }
    (arrays, targets)
}

/// Draws examples at random from a buffer, which it keeps full from its games.
pub struct Shuffle<'a, G> {
    games: std::iter::Fuse<G>,
    buffer: Vec<Example>,
    capacity: usize,
    rng: &'a mut Xoshiro256PlusPlus,
}

impl<'a, E, G: Iterator<Item = Result<Vec<Example>, E>>> Shuffle<'a, G> {
    pub fn new(games: G, capacity: usize, rng: &'a mut Xoshiro256PlusPlus) -> Self {
        Shuffle { games: games.fuse(), buffer: Vec::new(), capacity, rng }
    }

    /// Gives fewer than `count` only once the games have run out.
    pub fn draw(&mut self, count: usize) -> Result<Vec<Example>, E> {
        while self.buffer.len() < self.capacity.max(count)
            && let Some(examples) = self.games.next()
        {
            self.buffer.extend(examples?);
        }
        let count = count.min(self.buffer.len());
        let draw_one = |_| {
            let index = self.rng.random_range(0..self.buffer.len());
            self.buffer.swap_remove(index)
        };
        Ok((0..count).map(draw_one).collect())
    }
}
