//! Turns files of openings into the book that a job's workers fetch.

use std::collections::HashSet;

use herd_arena::{Stream, engine::has_possible_pieces, stream};
use herd_jobs::{BlobHash, Book, BookChoice, Opening};
use herd_proto::Message;
use herd_records::{Record, Wanted};
use herd_rules::{Game, Position, Referee};
use rand::seq::SliceRandom;

use crate::{Caller, Cluster, Error, JobSettings, Result, games::Games, models::public_name};

pub struct UploadedBook {
    pub choice: BookChoice,
    /// The same for the same openings, whatever the seed.
    pub digest: BlobHash,
    /// Whether any opening starts from a position of its own.
    pub has_fens: bool,
}

/// The game's first plies, stopping short of any position that is already decided. Also its last position's key.
fn opening(record: Record, plies: usize) -> Option<(u64, Opening)> {
    let mut referee = Referee::new(record.start);
    let (mut playable, mut key) = (referee.verdict().is_none().then_some(0)?, referee.board().key());
    for &next in record.moves.iter().take(plies) {
        referee.play_unchecked(next);
        if referee.verdict().is_some() {
            break;
        }
        (playable, key) = (playable + 1, referee.board().key());
    }
    Some((key, Opening::new(referee.start(), &record.moves[..playable])))
}

/// An engine may exit on such an opening, which would fail the whole job. A book that holds nothing else was made
/// for an engine that takes them, and stays as it is.
fn leave_out_impossible(book: &mut Book, game: Game, caller: &Caller) {
    let is_possible = |opening: &Opening| opening.start(game).is_ok_and(|start| has_possible_pieces(&start));
    let impossible = book.openings.iter().filter(|opening| !is_possible(opening)).count();
    if (1..book.openings.len()).contains(&impossible) {
        book.openings.retain(is_possible);
        caller.note(format!(
            "openings: {impossible} left out with pieces that no game can lead to, since an engine plays"
        ));
    }
}

/// Draws up to `wanted` distinct openings without replacement, in an order that follows from the seed.
pub async fn upload(
    cluster: &Cluster,
    settings: &JobSettings,
    game: Game,
    wanted: u64,
    seed: u64,
    has_engine: bool,
) -> Result<UploadedBook> {
    let caller = cluster.caller();
    let files = &settings.openings;
    let plies = settings.opening_plies;
    let moves_column = cluster.settings.moves_column.clone();
    let mut games =
        Games::read(files, Wanted { game: Some(game), moves_column, ..Wanted::default() }, caller);
    let mut book = Book::default();
    let mut seen = HashSet::new();
    let mut decided = 0;
    while let Some(record) = games.next_where(|_| Ok(())) {
        match opening(record?, plies) {
            // Two roads to one position are one opening: their games would be alike.
            Some((key, opening)) => book.openings.extend(seen.insert(key).then_some(opening)),
            None => decided += 1,
        }
    }
    let decided =
        if decided > 0 { format!(", {decided} left out as already decided") } else { String::new() };
    caller.note(format!("openings: {}, {} distinct{decided}", games.summary(), book.openings.len()));
    if games.unreadable > games.read {
        return Err(Error::UnreadableBook {
            skipped: games.unreadable,
            entries: games.unreadable + games.read,
        });
    }
    if book.openings.is_empty() {
        return Err(Error::EmptyBook);
    }
    if has_engine {
        leave_out_impossible(&mut book, game, caller);
    }
    let digest = BlobHash::of(&book.encode());
    let names: Vec<_> = files.iter().map(|file| public_name(file)).collect();
    let source = format!("{} to ply {plies} (digest {digest:.16})", names.join(", "));
    let has_fens =
        book.openings.iter().any(|opening| opening.start(game).is_ok_and(|start| !start.looks_like_start()));
    book.openings.shuffle(&mut stream(seed, Stream::Book));
    book.openings.truncate(wanted as usize);
    let hash = cluster.client.upload_book(&book).await?;
    Ok(UploadedBook {
        choice: BookChoice { hash, size: book.openings.len() as u64, source },
        digest,
        has_fens,
    })
}
