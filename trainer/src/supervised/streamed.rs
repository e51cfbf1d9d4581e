//! Batches from a stream of games, for sets that are remote or too large to cache.

use std::{collections::BTreeMap, iter, sync::Arc};

use herd_encoding::Encoding;
use herd_records::{
    GameFacts, GameStream, Record, Source, StreamError, StreamOptions, StreamPosition, share_of_hash,
};
use rand::{RngExt, seq::SliceRandom};

use super::order::{
    BATCHES_IN_BUCKET, Batch, Cursor, Excerpt, Row, add_to_rows, excerpts_of, random, tokens_in,
};
use crate::{
    Corpus, Recipe, TrainError,
    corpus::{MemoryShard, StoredGame},
    seed_from,
};

/// The held-out games are taken from this many at the stream's start. It is the stream's first three windows.
const SAMPLE_GAMES: usize = 14_336;
/// Under a strict filter the sample is smaller, so that the first step does not wait for it.
const MOST_SKIPPED_FOR_SAMPLE: usize = 50_000;
const LEAST_SAMPLE_GAMES: usize = 2048;

/// A game, and the position after it.
type Placed = (Record, StreamPosition);

impl From<StreamError> for TrainError {
    fn from(error: StreamError) -> TrainError {
        match error {
            StreamError::Changed => TrainError::ChangedData,
            other => TrainError::Source(other.into()),
        }
    }
}

pub struct StreamedGames {
    stream: GameStream,
    /// Kept, so that a new run need not read them again.
    first_games: Vec<Placed>,
    /// Those of the Hub's data sets, by their names.
    pub(super) revisions: BTreeMap<String, String>,
    /// The first games, split as any corpus is.
    pub sample: Arc<Corpus>,
}

impl StreamedGames {
    /// The recipe gives the filter, the weights and the size of the shuffle.
    pub fn open(
        sources: Vec<Source>,
        options: StreamOptions,
        recipe: &Recipe,
    ) -> Result<StreamedGames, TrainError> {
        let revisions =
            sources.iter().filter_map(|one| Some((one.name.clone(), one.revision.clone()?))).collect();
        let options = StreamOptions {
            filter: recipe.filter(),
            weights: recipe.weights.clone(),
            shuffle_games: recipe.shuffle_games,
            ..options
        };
        let mut stream = GameStream::open(sources, options)?;
        let mut first_games = Vec::new();
        let mut shard = MemoryShard::default();
        while let Some(game) = stream.next().transpose()? {
            shard.push(&game, recipe.only_mates);
            first_games.push((game, stream.position()));
            let is_slow = stream.skipped().values().sum::<usize>() >= MOST_SKIPPED_FOR_SAMPLE;
            let most = if is_slow { LEAST_SAMPLE_GAMES } else { SAMPLE_GAMES };
            if first_games.len() >= most || stream.position().passes() > 0 {
                break;
            }
        }
        let sample = Corpus::of_sample(shard, stream.skipped(), stream.game(), recipe)?.into();
        Ok(StreamedGames { stream, first_games, revisions, sample })
    }

    /// Whether the sample is all that there is.
    pub fn is_sampled_whole(&self) -> bool {
        self.first_games.last().is_some_and(|(_, position)| position.passes() > 0)
    }

    /// The stream checks its own sources and filters, so this stands only for the split.
    pub(super) fn fingerprint(recipe: &Recipe) -> u64 {
        seed_from(&[recipe.validation.to_bits(), recipe.test.to_bits()])
    }

    /// Goes to the start of the cursor's bucket, and returns that position.
    pub(super) fn seek(&mut self, cursor: &Cursor) -> Result<StreamPosition, TrainError> {
        let position = match cursor.stream_position.as_str() {
            "" => self.stream.start_of_pass(cursor.pass - 1),
            saved => serde_json::from_str(saved).map_err(|cause| TrainError::State(cause.to_string()))?,
        };
        if position != self.stream.start_of_pass(0) || self.first_games.is_empty() {
            self.stream.seek(&position)?;
            self.first_games.clear();
        }
        Ok(position)
    }

    /// Hands `take` each batch, until it answers None.
    pub(super) fn for_each_batch(
        mut self,
        mut cursor: Cursor,
        encoding: &Encoding,
        recipe: &Recipe,
        seed: u64,
        mut take: impl FnMut(Batch) -> Option<()>,
    ) -> Result<(), TrainError> {
        let mut position = self.seek(&cursor)?;
        let StreamedGames { mut stream, first_games, sample, .. } = self;
        let later_games = iter::from_fn(|| Some(stream.next()?.map(|game| (game, stream.position()))));
        let mut games = first_games.into_iter().map(Ok).chain(later_games).peekable();
        let mut empty_buckets = 0;
        loop {
            let start = position.clone();
            let mut rng = random(seed, &[cursor.pass, cursor.bucket]);
            // The first buckets are small, so that the first step comes quickly.
            let planned = BATCHES_IN_BUCKET.min(1 << cursor.bucket.min(16));
            let most_rows = planned * recipe.batch_games;
            let mut shard = MemoryShard::default();
            let mut rows: Vec<Row> = Vec::new();
            while position.passes() == start.passes() {
                if let Some(Ok((record, _))) = games.peek()
                    && let Some((place, game)) = shard.push(record, recipe.only_mates)
                    && is_for_training(&sample, recipe, game)
                {
                    let mirrored = recipe.mirror && rng.random();
                    let mut excerpts =
                        excerpts_of(place, game, encoding).map(|one| Excerpt { mirrored, ..one });
                    if !excerpts.next().is_none_or(|first| add_to_rows(&mut rows, first, most_rows, recipe)) {
                        break;
                    }
                    // A game is never split between buckets, since a position can only be between games.
                    for later in excerpts {
                        add_to_rows(&mut rows, later, usize::MAX, recipe);
                    }
                }
                position = games.next().ok_or(StreamError::ThreadFailed)??.1;
            }
            empty_buckets = if rows.is_empty() { empty_buckets + 1 } else { 0 };
            if empty_buckets > 1 {
                return Err(TrainError::NoGames);
            }

            let shards = Arc::new(shard.finish());
            let mut batches = evenly(rows, planned, recipe, &mut rng);
            batches.shuffle(&mut rng);
            let count = batches.len() as f64;
            let earlier_epochs = cursor.epochs_before_pass - (cursor.pass - 1) as f64;
            cursor.stream_position = serde_json::to_string(&start).expect("a position serialises");
            for rows in batches.into_iter().skip(cursor.batch as usize) {
                cursor.batch += 1;
                let left = (position.epochs() - start.epochs()) * (1.0 - cursor.batch as f64 / count);
                cursor.epochs = earlier_epochs + position.epochs() - left;
                if take(Batch { shards: shards.clone(), rows, cursor: cursor.clone() }).is_none() {
                    return Ok(());
                }
            }
            cursor.bucket += 1;
            cursor.batch = 0;
        }
    }
}

/// As in a corpus, a game's hash decides. The sample may also have held out its lowest, for want of any other.
fn is_for_training(sample: &Corpus, recipe: &Recipe, game: StoredGame) -> bool {
    let lowest = sample.validation.first().map(|&place| sample.game(place).digest());
    (recipe.validation..1.0 - recipe.test).contains(&share_of_hash(game.digest()))
        && lowest != Some(game.digest())
}

/// Batches of rows of like length. A bucket's few rows too many or too few are spread over all of them.
fn evenly(mut rows: Vec<Row>, planned: usize, recipe: &Recipe, rng: &mut impl rand::Rng) -> Vec<Vec<Row>> {
    // Otherwise one game's excerpts, which are equally long, would stay together.
    rows.shuffle(rng);
    rows.sort_by_key(tokens_in);
    let count = planned.min(rows.len().div_ceil(recipe.batch_games));
    let bound = |batch: usize| batch * rows.len() / count;
    (0..count).map(|batch| rows[bound(batch)..bound(batch + 1)].to_vec()).collect()
}
