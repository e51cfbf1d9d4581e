//! Work on a stream of games, on all cores.

use std::{iter, mem};

use rayon::prelude::*;

use crate::{ReadError, Record};

/// About a thousand games.
const BATCH_BYTES: usize = 1 << 20;

type Game = Result<Record, ReadError>;

/// Applies `work` to each record, and keeps the order. One batch is read while the one before is worked on,
/// in the current rayon pool.
pub fn map_in_parallel<T: Send>(
    games: impl Iterator<Item = Game> + Send,
    work: impl Fn(&Record) -> T + Sync,
) -> impl Iterator<Item = Result<T, ReadError>> {
    let mut games = games.fuse();
    let mut ahead = batch(&mut games);
    let next = move || {
        let current = Some(mem::take(&mut ahead)).filter(|current| !current.is_empty())?;
        let apply = |game: Game| game.map(|record| work(&record));
        let done: Vec<_>;
        (ahead, done) = rayon::join(|| batch(&mut games), || current.into_par_iter().map(apply).collect());
        Some(done)
    };
    iter::from_fn(next).flatten()
}

fn batch(games: &mut impl Iterator<Item = Game>) -> Vec<Game> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some(game) = games.next()
    {
        bytes += size_of::<Game>() + game.as_ref().map_or(0, Record::heap_bytes);
        batch.push(game);
    }
    batch
}
