//! Shuffles excerpts into batches of like length, and encodes them ahead of the replicas.

use std::thread::Scope;

use crossbeam_channel::Receiver;
use herd_checkpoint::Config;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    Recipe,
    lesson::{Excerpt, Lesson},
};

/// Batches that are sorted by length together: enough to pad little, few enough to stay well mixed.
const BATCHES_IN_BUCKET: usize = 32;

/// One pass over the excerpts.
fn epoch<'a>(
    excerpts: &[Excerpt<'a>],
    recipe: &Recipe,
    rng: &mut Xoshiro256PlusPlus,
) -> Vec<Vec<Excerpt<'a>>> {
    let mut excerpts = excerpts.to_vec();
    excerpts.shuffle(rng);
    excerpts.iter_mut().for_each(|excerpt| excerpt.mirrored = recipe.mirror && rng.random());
    excerpts
        .chunks_mut(BATCHES_IN_BUCKET * recipe.batch_games)
        .for_each(|bucket| bucket.sort_by_key(Excerpt::tokens));
    let mut batches: Vec<_> = excerpts.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
    batches.shuffle(rng);
    batches
}

/// Endless, and the same for the same seed.
pub(crate) fn shuffled<'a>(
    excerpts: &'a [Excerpt<'a>],
    recipe: &'a Recipe,
    seed: u64,
) -> impl Iterator<Item = Vec<Excerpt<'a>>> + Send {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    std::iter::repeat_with(move || epoch(excerpts, recipe, &mut rng)).flatten()
}

/// Deals a batch out like cards, so that each replica gets a like share. A small batch makes fewer lessons.
pub(crate) fn deal(config: &Config, batch: &[Excerpt], replicas: usize) -> Vec<Lesson> {
    (0..replicas.min(batch.len()))
        .map(|first| Lesson::new(config, batch.iter().skip(first).step_by(replicas)))
        .collect()
}

/// Encodes batches on `threads` threads, and yields them in their order. Dropping it ends the threads.
pub(crate) fn prefetch<'scope, 'a: 'scope>(
    scope: &'scope Scope<'scope, '_>,
    config: &'a Config,
    batches: impl Iterator<Item = Vec<Excerpt<'a>>> + Send + 'scope,
    replicas: usize,
    threads: usize,
) -> impl Iterator<Item = Vec<Lesson>> {
    let (mut inboxes, mut outboxes) = (Vec::new(), Vec::<Receiver<_>>::new());
    for _ in 0..threads {
        let ((inbox, work), (done, outbox)) =
            (crossbeam_channel::bounded::<Vec<_>>(1), crossbeam_channel::bounded(2));
        scope.spawn(move || work.iter().try_for_each(|batch| done.send(deal(config, &batch, replicas)).ok()));
        inboxes.push(inbox);
        outboxes.push(outbox);
    }
    scope.spawn(move || {
        batches.zip(inboxes.iter().cycle()).try_for_each(|(batch, inbox)| inbox.send(batch).ok())
    });
    (0..threads).cycle().map_while(move |turn| outboxes[turn].recv().ok())
}
