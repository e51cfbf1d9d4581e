//! Shuffles excerpts into batches of like length, and encodes them ahead of the replicas.

use std::{sync::Arc, thread::Scope};

use crossbeam_channel::Receiver;
use herd_checkpoint::Encoding;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    Recipe,
    lesson::{Excerpt, Lesson, Row, tokens_in},
};

/// Batches that are sorted by length together: enough to pad little, few enough to stay well mixed.
const BATCHES_IN_BUCKET: usize = 32;
/// How many of the latest rows are tried for room when packing.
const OPEN_ROWS: usize = 64;

/// One pass over the excerpts, in batches.
fn epoch<'a>(excerpts: &[Excerpt<'a>], recipe: &Recipe, rng: &mut Xoshiro256PlusPlus) -> Vec<Vec<Row<'a>>> {
    let (mut excerpts, mut rows) = (excerpts.to_vec(), Vec::<Row>::new());
    excerpts.shuffle(rng);
    for mut excerpt in excerpts {
        excerpt.mirrored = recipe.mirror && rng.random();
        let mut open = rows.iter_mut().rev().take(if recipe.pack { OPEN_ROWS } else { 0 });
        match open.rfind(|row| tokens_in(row) + excerpt.tokens <= recipe.shape.context) {
            Some(row) => row.push(excerpt),
            None => rows.push(vec![excerpt]),
        }
    }
    rows.chunks_mut(BATCHES_IN_BUCKET * recipe.batch_games).for_each(|bucket| bucket.sort_by_key(tokens_in));
    let mut batches: Vec<_> = rows.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
    batches.shuffle(rng);
    batches
}

/// The number of batches in an epoch, and endless batches that are the same for the same seed.
pub(crate) fn shuffled<'a>(
    excerpts: &'a [Excerpt<'a>],
    recipe: &'a Recipe,
    seed: u64,
) -> (usize, impl Iterator<Item = Vec<Row<'a>>> + Send) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let first = epoch(excerpts, recipe, &mut rng);
    (
        first.len(),
        first.into_iter().chain(std::iter::repeat_with(move || epoch(excerpts, recipe, &mut rng)).flatten()),
    )
}

/// Cuts batches into lessons that fit the replicas.
#[derive(Clone, Copy)]
pub(crate) struct Dealer<'a> {
    pub encoding: &'a Encoding,
    pub replicas: usize,
    /// About as many tokens as a replica has memory for at once.
    pub most_tokens: usize,
}

impl<'a> Dealer<'a> {
    /// Deals like cards, so that each lesson gets a like share.
    pub fn deal(self, batch: &[Row]) -> Vec<Arc<Lesson>> {
        let tokens = batch.len() * batch.iter().map(tokens_in).max().unwrap_or(0);
        let lessons = tokens.div_ceil(self.most_tokens).next_multiple_of(self.replicas).min(batch.len());
        (0..lessons)
            .map(|first| Lesson::new(self.encoding, batch.iter().skip(first).step_by(lessons)).into())
            .collect()
    }

    /// Deals batches on `threads` threads, and yields them in their order. Dropping it ends the threads.
    pub fn prefetch<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        batches: impl Iterator<Item = Vec<Row<'a>>> + Send + 'scope,
        threads: usize,
    ) -> impl Iterator<Item = Vec<Arc<Lesson>>>
    where
        'a: 'scope,
    {
        let (mut inboxes, mut outboxes) = (Vec::new(), Vec::<Receiver<_>>::new());
        for _ in 0..threads {
            let ((inbox, work), (done, outbox)) =
                (crossbeam_channel::bounded::<Vec<_>>(1), crossbeam_channel::bounded(2));
            scope.spawn(move || work.iter().try_for_each(|batch| done.send(self.deal(&batch)).ok()));
            inboxes.push(inbox);
            outboxes.push(outbox);
        }
        scope.spawn(move || {
            batches.zip(inboxes.iter().cycle()).try_for_each(|(batch, inbox)| inbox.send(batch).ok())
        });
        (0..threads).cycle().map_while(move |turn| outboxes[turn].recv().ok())
    }
}
