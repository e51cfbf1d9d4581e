use std::collections::HashSet;

use herd_records::Record;
use herd_rules::{Board, Move, Outcome, Position, Side};

use crate::Recipe;

/// A held-out set larger than this costs time and tells no more.
const MOST_VALIDATION_GAMES: usize = 2000;

pub(crate) struct Example {
    /// None for the usual start.
    pub start: Option<Box<Board>>,
    pub moves: Box<[Move]>,
    pub outcome: Option<Outcome>,
    digest: u64,
}

impl Recipe {
    /// Why the game is not one to train on, if it is not.
    pub fn admits(&self, record: &Record) -> Result<(), &'static str> {
        let rating = |side| {
            record.tag(&format!("{}Elo", record.start.game().colour(side)))?.trim().parse::<u32>().ok()
        };
        let ends_in_mate = || {
            let mut board = record.start.clone();
            record.moves.iter().for_each(|&played| board.play_unchecked(played));
            board.count_legal_moves() == 0 && board.verdict_without_moves().outcome != Outcome::Draw
        };
        if self.min_rating > 0
            && Side::BOTH.into_iter().any(|side| rating(side).unwrap_or(0) < self.min_rating)
        {
            Err("not rated min_rating or more")
        } else if self.only_mates && !ends_in_mate() {
            Err("not ended in mate")
        } else if self.family.is_told_the_winner() && matches!(record.outcome, None | Some(Outcome::Draw)) {
            Err("with no winner")
        } else {
            Ok(())
        }
    }
}

/// Distinct games, in memory.
#[derive(Default)]
pub struct Corpus {
    examples: Vec<Example>,
    seen: HashSet<u64>,
    duplicates: usize,
}

impl Corpus {
    /// Leaves out a game with no moves, or one that is here already.
    pub fn add(&mut self, record: Record) {
        let moves: Vec<[u8; 2]> = record.moves.iter().map(|played| played.bits().to_le_bytes()).collect();
        let digest = xxhash_rust::xxh3::xxh3_64_with_seed(moves.as_flattened(), record.start.key());
        if record.moves.is_empty() {
            return;
        }
        if self.seen.insert(digest) {
            let start = (!record.start.is_start()).then(|| Box::new(record.start));
            self.examples.push(Example {
                start,
                moves: record.moves.into(),
                outcome: record.outcome,
                digest,
            });
        } else {
            self.duplicates += 1;
        }
    }

    pub fn duplicates(&self) -> usize {
        self.duplicates
    }

    /// Each game's length in plies, shortest first.
    pub fn lengths(&self) -> Vec<usize> {
        let mut lengths: Vec<usize> = self.examples.iter().map(|example| example.moves.len()).collect();
        lengths.sort_unstable();
        lengths
    }

    /// Training and validation games. Those with the lowest digests are held out, so the split follows from
    /// the games and not from their order or the seed.
    pub(crate) fn split(mut self, share: f64) -> (Vec<Example>, Vec<Example>) {
        self.examples.sort_unstable_by_key(|example| example.digest);
        let wanted = ((self.examples.len() as f64 * share).ceil() as usize).min(MOST_VALIDATION_GAMES);
        let training = self.examples.split_off(wanted.min(self.examples.len().saturating_sub(1)));
        (training, self.examples)
    }
}
