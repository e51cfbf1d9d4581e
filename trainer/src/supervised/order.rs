//! The order in which games are learnt: shuffled, in batches of like length. It follows from the seed, so a
//! few numbers say where a run is in it.

use std::sync::Arc;

use herd_encoding::Encoding;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{Corpus, Recipe, Window, corpus::Place, seed_from};

/// Batches that are sorted by length together: enough to pad little, few enough to stay well mixed.
const BATCHES_IN_BUCKET: usize = 32;
/// How many of the latest rows are tried for room when packing.
const OPEN_ROWS: usize = 64;

/// One window of one game.
#[derive(Clone, Copy)]
pub(super) struct Excerpt {
    pub place: Place,
    pub first_ply: u16,
    pub tokens: u16,
    pub mirrored: bool,
}

/// One sequence of a batch: an excerpt, or several packed together.
pub(super) type Row = Vec<Excerpt>;

pub(super) fn tokens_in(row: &Row) -> usize {
    row.iter().map(|excerpt| usize::from(excerpt.tokens)).sum()
}

/// A game's end has a target too, in a family that predicts it.
pub(super) fn plies_with_targets(encoding: &Encoding, plies: usize) -> usize {
    plies + usize::from(encoding.end_output().is_some())
}

/// Every ply of every game is in exactly one excerpt.
pub(super) fn excerpts(corpus: &Corpus, places: &[Place], encoding: &Encoding) -> Vec<Excerpt> {
    let of_game = |&place: &Place| {
        Window::all(encoding, plies_with_targets(encoding, corpus.game(place).plies())).map(move |window| {
            Excerpt {
                place,
                first_ply: window.plies.start as u16,
                tokens: window.tokens as u16,
                mirrored: false,
            }
        })
    };
    places.iter().flat_map(of_game).collect()
}

/// The next batch to be learnt. It is stored, so its field numbers never change meaning.
#[derive(Clone, Copy, prost::Message)]
pub(super) struct Cursor {
    /// The fingerprint of the corpus that the other fields refer to.
    #[prost(uint64, tag = "1")]
    pub fingerprint: u64,
    #[prost(uint64, tag = "2")]
    pass: u64,
    /// Where its bucket begins among the pass's excerpts.
    #[prost(uint64, tag = "3")]
    bucket: u64,
    #[prost(uint64, tag = "4")]
    batch: u64,
    #[prost(double, tag = "5")]
    epochs_before_pass: f64,
    #[prost(double, tag = "6")]
    pub epochs: f64,
}

impl Cursor {
    /// Begins a new pass, over the corpus with this fingerprint.
    pub fn next_pass(self, fingerprint: u64) -> Cursor {
        Cursor {
            fingerprint,
            pass: self.pass + 1,
            bucket: 0,
            batch: 0,
            epochs_before_pass: self.epochs,
            ..self
        }
    }
}

pub(super) struct Order {
    pub excerpts: Arc<[Excerpt]>,
    pub recipe: Recipe,
    pub seed: u64,
}

impl Order {
    /// Hands `take` each batch, with the cursor after it, until it answers None.
    pub fn for_each_batch(
        &self,
        mut cursor: Cursor,
        mut take: impl FnMut(Vec<Row>, Cursor) -> Option<()>,
    ) -> Option<()> {
        loop {
            let mut shuffled: Vec<u32> = (0..self.excerpts.len() as u32).collect();
            shuffled.shuffle(&mut self.rng(&[cursor.pass]));
            while let Some(rest @ [_, ..]) = shuffled.get(cursor.bucket as usize..) {
                let (used, batches) = self.bucket(rest, &mut self.rng(&[cursor.pass, cursor.bucket]));
                let count = batches.len() as f64;
                for batch in batches.into_iter().skip(cursor.batch as usize) {
                    cursor.batch += 1;
                    let done = cursor.bucket as f64 + used as f64 * (cursor.batch as f64 / count);
                    cursor.epochs = cursor.epochs_before_pass + done / shuffled.len() as f64;
                    take(batch, cursor)?;
                }
                (cursor.bucket, cursor.batch) = (cursor.bucket + used as u64, 0);
            }
            cursor = cursor.next_pass(cursor.fingerprint);
        }
    }

    fn rng(&self, place: &[u64]) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(seed_from(&[&[self.seed], place].concat()))
    }

    /// How many of these excerpts fill a bucket, and its batches.
    fn bucket(&self, shuffled: &[u32], rng: &mut Xoshiro256PlusPlus) -> (usize, Vec<Vec<Row>>) {
        let (recipe, mut rows) = (&self.recipe, Vec::<Row>::new());
        for &index in shuffled {
            let excerpt =
                Excerpt { mirrored: recipe.mirror && rng.random(), ..self.excerpts[index as usize] };
            let is_full = rows.len() == BATCHES_IN_BUCKET * recipe.batch_games;
            let mut open = rows.iter_mut().rev().take(if recipe.pack { OPEN_ROWS } else { 0 });
            match open.rfind(|row| tokens_in(row) + usize::from(excerpt.tokens) <= recipe.shape.context) {
                Some(row) => row.push(excerpt),
                None if is_full => break,
                None => rows.push(vec![excerpt]),
            }
        }
        rows.sort_by_key(tokens_in);
        let mut batches: Vec<_> = rows.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
        batches.shuffle(rng);
        (rows.iter().map(Vec::len).sum(), batches)
    }
}
