//! The order in which games are learnt: shuffled, in batches of like length. It follows from the seed, so a
//! few numbers say where a run is in it.

use std::{collections::BTreeMap, sync::Arc};

use herd_encoding::Encoding;
use herd_records::GameFacts;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    Corpus, Recipe, Window,
    corpus::{Place, Shards, StoredGame},
    seed_from,
};

/// Batches that are sorted by length together: enough to pad little, few enough to stay well mixed.
pub(super) const BATCHES_IN_BUCKET: usize = 32;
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

/// Every ply of the game is in exactly one excerpt.
pub(super) fn excerpts_of(
    place: Place,
    game: StoredGame,
    encoding: &Encoding,
) -> impl Iterator<Item = Excerpt> {
    Window::all(encoding, plies_with_targets(encoding, game.plies())).map(move |window| Excerpt {
        place,
        first_ply: window.plies.start as u16,
        tokens: window.tokens as u16,
        mirrored: false,
    })
}

pub(super) fn excerpts(corpus: &Corpus, places: &[Place], encoding: &Encoding) -> Vec<Excerpt> {
    places.iter().flat_map(|&place| excerpts_of(place, corpus.game(place), encoding)).collect()
}

/// Packs the excerpt into a row with room, or begins a new one. False if that would be one too many.
pub(super) fn add_to_rows(rows: &mut Vec<Row>, excerpt: Excerpt, most_rows: usize, recipe: &Recipe) -> bool {
    let is_full = rows.len() >= most_rows;
    let mut open = rows.iter_mut().rev().take(if recipe.pack { OPEN_ROWS } else { 0 });
    match open.rfind(|row| tokens_in(row) + usize::from(excerpt.tokens) <= recipe.shape.context) {
        Some(row) => row.push(excerpt),
        None if is_full => return false,
        None => rows.push(vec![excerpt]),
    }
    true
}

pub(super) fn random(seed: u64, place: &[u64]) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed_from(&[&[seed], place].concat()))
}

pub(super) struct Batch {
    /// These hold the rows' games.
    pub shards: Arc<Shards>,
    pub rows: Vec<Row>,
    /// After this batch.
    pub cursor: Cursor,
}

/// The next batch to be learnt. It is stored, so its field numbers never change meaning.
#[derive(Clone, prost::Message)]
pub(super) struct Cursor {
    /// The fingerprint of the corpus that the other fields refer to.
    #[prost(uint64, tag = "1")]
    pub fingerprint: u64,
    /// From 1. A stream counts its own passes, so there it goes up only when the data changes.
    #[prost(uint64, tag = "2")]
    pub pass: u64,
    /// Where its bucket begins among the pass's excerpts, or in a stream, the bucket's number.
    #[prost(uint64, tag = "3")]
    pub bucket: u64,
    #[prost(uint64, tag = "4")]
    pub batch: u64,
    #[prost(double, tag = "5")]
    pub epochs_before_pass: f64,
    #[prost(double, tag = "6")]
    pub epochs: f64,
    /// Where its bucket begins in a stream, as JSON. Empty at the start of a pass.
    #[prost(string, tag = "7")]
    pub stream_position: String,
    /// Those of the Hub's data sets that are streamed, by their names.
    #[prost(btree_map = "string, string", tag = "8")]
    pub revisions: BTreeMap<String, String>,
}

impl Cursor {
    /// Begins a new pass, over the games that `of` refers to.
    pub fn next_pass(&self, of: &Cursor) -> Cursor {
        Cursor {
            fingerprint: of.fingerprint,
            revisions: of.revisions.clone(),
            pass: self.pass + 1,
            epochs_before_pass: self.epochs,
            epochs: self.epochs,
            ..Cursor::default()
        }
    }
}

/// Hands `take` each batch of a corpus, until it answers None.
pub(super) fn for_each_batch(
    corpus: &Corpus,
    mut cursor: Cursor,
    encoding: &Encoding,
    recipe: &Recipe,
    seed: u64,
    mut take: impl FnMut(Batch) -> Option<()>,
) -> Option<()> {
    let excerpts = excerpts(corpus, &corpus.training, encoding);
    loop {
        let mut shuffled: Vec<u32> = (0..excerpts.len() as u32).collect();
        shuffled.shuffle(&mut random(seed, &[cursor.pass]));
        while let Some(rest @ [_, ..]) = shuffled.get(cursor.bucket as usize..) {
            let rest = rest.iter().map(|&index| excerpts[index as usize]);
            let (used, batches) = bucket(rest, recipe, &mut random(seed, &[cursor.pass, cursor.bucket]));
            let count = batches.len() as f64;
            for rows in batches.into_iter().skip(cursor.batch as usize) {
                cursor.batch += 1;
                let done = cursor.bucket as f64 + used as f64 * (cursor.batch as f64 / count);
                cursor.epochs = cursor.epochs_before_pass + done / shuffled.len() as f64;
                take(Batch { shards: corpus.shards.clone(), rows, cursor: cursor.clone() })?;
            }
            cursor.bucket += used as u64;
            cursor.batch = 0;
        }
        cursor = cursor.next_pass(&cursor);
    }
}

/// How many of these excerpts fill a bucket, and its batches.
fn bucket(
    shuffled: impl Iterator<Item = Excerpt>,
    recipe: &Recipe,
    rng: &mut Xoshiro256PlusPlus,
) -> (usize, Vec<Vec<Row>>) {
    let mut rows = Vec::new();
    for excerpt in shuffled {
        let excerpt = Excerpt { mirrored: recipe.mirror && rng.random(), ..excerpt };
        if !add_to_rows(&mut rows, excerpt, BATCHES_IN_BUCKET * recipe.batch_games, recipe) {
            break;
        }
    }
    rows.sort_by_key(tokens_in);
    let mut batches: Vec<_> = rows.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
    batches.shuffle(rng);
    (rows.iter().map(Vec::len).sum(), batches)
}
