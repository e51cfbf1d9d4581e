//! The distinct games that a recipe admits, split by their hashes. The games stay in mapped files: in
//! memory, each has only its place.

mod cache;
mod labels;
mod shard;

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf, sync::Arc};

pub use cache::Cache;
use herd_records::{GameFacts, share_of_hash};
use herd_rules::Game;
pub(crate) use labels::Candidate;
use shard::Shard;
pub(crate) use shard::{MemoryShard, Place, Shards, StoredGame};
use xxhash_rust::xxh3::Xxh3;

use crate::{Recipe, TrainError, recipe::result_name, seed_from};

/// A held-out set larger than this costs time and tells no more. Any beyond it are still not trained on.
const MOST_SCORED_GAMES: usize = 2000;

pub struct Corpus {
    pub(crate) shards: Arc<Shards>,
    /// When none was asked for, that of the files.
    pub game: Game,
    pub stats: CorpusStats,
    // Each in the order of its games' hashes, so that the order of the files does not matter.
    pub(crate) training: Vec<Place>,
    pub(crate) validation: Vec<Place>,
    pub(crate) test: Vec<Place>,
    /// A hash of the games, their results and labels, and the split.
    pub(crate) fingerprint: u64,
}

/// What became of the files' games.
#[derive(Debug, Default)]
pub struct CorpusStats {
    /// Whether no file had to be parsed.
    pub was_cached: bool,
    /// The games that were read, without those skipped.
    pub read: usize,
    /// How many games were skipped, by cause.
    pub skipped: BTreeMap<String, usize>,
    pub duplicates: usize,
    pub without_moves: usize,
    /// This count and those below are of the games that were kept.
    pub labelled: usize,
    /// How many have each number of plies.
    pub lengths: BTreeMap<usize, usize>,
    pub training: usize,
    pub validation: usize,
    pub test: usize,
}

impl CorpusStats {
    pub fn games(&self) -> usize {
        self.lengths.values().sum()
    }

    pub fn positions(&self) -> usize {
        self.lengths.iter().map(|(plies, games)| plies * games).sum()
    }

    /// The plies of the game that is this share of the way from the shortest to the longest.
    pub fn length_at(&self, share: f64) -> usize {
        let (rank, mut shorter) = ((self.games().saturating_sub(1) as f64 * share) as usize, 0);
        let reaches = |(_, games): &(&usize, &usize)| {
            shorter += **games;
            shorter > rank
        };
        self.lengths.iter().find(reaches).map_or(0, |(&plies, _)| plies)
    }
}

impl Corpus {
    pub fn load(
        paths: &[PathBuf],
        game: Option<Game>,
        recipe: &Recipe,
        cache: &Cache,
    ) -> Result<Corpus, TrainError> {
        let entries = cache.load(paths, game)?;
        let was_cached = entries.iter().all(|entry| entry.was_cached);
        let shards: Vec<Shard> = entries.into_iter().map(|entry| entry.shard).collect();
        Corpus::of(Shards(shards), game, recipe, was_cached)
    }

    /// The first games of a stream, which has passed over `skipped` to find them.
    pub(crate) fn of_sample(
        mut games: MemoryShard,
        skipped: &herd_records::Skipped,
        game: Game,
        recipe: &Recipe,
    ) -> Result<Corpus, TrainError> {
        games.skipped.extend(skipped.iter().map(|(&cause, &count)| (cause.to_owned(), count)));
        Corpus::of(games.finish(), Some(game), recipe, false)
    }

    fn of(
        shards: Shards,
        game: Option<Game>,
        recipe: &Recipe,
        was_cached: bool,
    ) -> Result<Corpus, TrainError> {
        let first_game = shards.games().next().map(|(_, game)| game.game());
        let mut corpus = Corpus {
            shards: shards.into(),
            game: game.or(first_game).unwrap_or_default(),
            stats: CorpusStats { was_cached, ..CorpusStats::default() },
            training: Vec::new(),
            validation: Vec::new(),
            test: Vec::new(),
            fingerprint: 0,
        };
        let mut games = corpus.admit(recipe)?;
        games.sort_unstable();
        for copies in games.chunk_by_mut(|a, b| a.0 == b.0).filter(|copies| copies.len() > 1) {
            copies.sort_by_key(|&(_, place)| {
                let game = corpus.game(place);
                (game.labels().is_empty(), Reverse(game.outcome().map(|outcome| outcome as u8)))
            });
            corpus.stats.duplicates += copies.len() - 1;
        }
        // Of a game's copies, the one that tells most is now the first.
        games.dedup_by_key(|&mut (digest, _)| digest);
        corpus.split(&games, recipe);
        Ok(corpus)
    }

    pub(crate) fn game(&self, place: Place) -> StoredGame<'_> {
        self.shards.game(place)
    }

    /// The hash and place of each game that passes the filters.
    fn admit(&mut self, recipe: &Recipe) -> Result<Vec<(u64, Place)>, TrainError> {
        let (mut games, mut skip_reasons) = (Vec::new(), BTreeMap::<&str, usize>::new());
        for (cause, count) in self.shards.0.iter().flat_map(|shard| &shard.skipped) {
            *skip_reasons.entry(cause).or_default() += count;
        }
        let filter = recipe.filter();
        for (place, game) in self.shards.games() {
            if game.game() != self.game {
                return Err(TrainError::BothGames);
            }
            match filter.refusal(&game) {
                Some(cause) => *skip_reasons.entry(cause).or_default() += 1,
                None if game.plies() == 0 => self.stats.without_moves += 1,
                None => games.push((game.digest(), place)),
            }
        }
        self.stats.read = games.len() + self.stats.without_moves;
        self.stats.skipped =
            skip_reasons.into_iter().map(|(cause, count)| (cause.to_owned(), count)).collect();
        Ok(games)
    }

    /// The lowest hashes are for validation and the highest for the test, so a game keeps its side as
    /// others are added.
    fn split(&mut self, games: &[(u64, Place)], recipe: &Recipe) {
        let below = |threshold: f64| games.partition_point(|&(digest, _)| share_of_hash(digest) < threshold);
        // Among a few dozen games none may fall below the threshold, or all may.
        let test_start = below(1.0 - recipe.test).max(1).min(games.len());
        let least = usize::from(recipe.validation > 0.0);
        let validation_end = below(recipe.validation).max(least).min(test_start.saturating_sub(1));
        let places =
            |games: &[(u64, Place)], most| games.iter().take(most).map(|&(_, place)| place).collect();
        self.validation = places(&games[..validation_end], MOST_SCORED_GAMES);
        self.training = places(&games[validation_end..test_start], usize::MAX);
        self.test = places(&games[test_start..], MOST_SCORED_GAMES);
        self.stats.validation = validation_end;
        self.stats.training = self.training.len();
        self.stats.test = games.len() - test_start;

        let mut fingerprint = Xxh3::with_seed(seed_from(&[validation_end as u64, test_start as u64]));
        for &(digest, place) in games {
            let game = self.game(place);
            let (plies, is_labelled) = (game.plies(), !game.labels().is_empty());
            fingerprint.update(&digest.to_le_bytes());
            fingerprint.update(result_name(game.outcome()).as_bytes());
            fingerprint.update(game.labels().0);
            *self.stats.lengths.entry(plies).or_default() += 1;
            self.stats.labelled += usize::from(is_labelled);
        }
        self.fingerprint = fingerprint.digest();
    }
}
