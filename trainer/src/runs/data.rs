//! Game files read into a corpus, with an account of what became of them.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use herd_checkpoint::DataSource;
use herd_client::{Caller, Settings, games, models::public_name};
use herd_jobs::BlobHash;
use herd_rules::Game;

use super::{Result, RunError};
use crate::{Cache, Corpus, CorpusStats, Recipe};

/// With no game given, the corpus is of the files' own.
pub async fn read(
    files: &[PathBuf],
    game: Option<Game>,
    recipe: &Recipe,
    threads: usize,
    settings: &Settings,
) -> Result<Corpus> {
    let folder = settings.open_home()?.join("cache").join("games");
    let files = files.to_vec();
    let recipe = recipe.clone();
    let caller = settings.caller.clone();
    let load = tokio::task::spawn_blocking(move || {
        let on_skip = &|error: &herd_records::ReadError| caller.note(format!("skipped {error}"));
        Corpus::load(&files, game, &recipe, &Cache { folder: &folder, threads, on_skip })
    });
    let corpus = tokio::select! {
        corpus = load => corpus??,
        _ = settings.caller.stopped() => return Err(RunError::StoppedAtStart),
    };
    describe(&corpus.stats, &settings.caller);
    Ok(corpus)
}

fn describe(stats: &CorpusStats, caller: &Caller) {
    let CorpusStats { duplicates, without_moves, labelled, training, validation, test, .. } = stats;
    let read = games::summary(stats.read, &stats.skipped);
    let cached = if stats.was_cached { ", from the cache" } else { "" };
    caller.note(format!("{read}, {duplicates} duplicates, {without_moves} with no moves{cached}"));
    if stats.games() > 0 {
        let [least, low, median, high, most] = [0.0, 0.1, 0.5, 0.9, 1.0].map(|share| stats.length_at(share));
        caller.note(format!(
            "{} positions; plies a game: least {least}, 10% {low}, median {median}, 90% {high}, most {most}",
            stats.positions()
        ));
        caller.note(format!(
            "games: {training} to learn, {validation} for validation, {test} for the test; {labelled} have labels"
        ));
    }
}

/// What a checkpoint records of each DATA argument.
pub async fn sources(paths: &[PathBuf], caller: &Caller) -> Result<Vec<DataSource>> {
    let paths = paths.to_vec();
    let source = |path: &PathBuf| match content_hash(path) {
        Some(hash) => DataSource::Hashed { name: public_name(path), hash: hash.to_string() },
        None => DataSource::Named(public_name(path)),
    };
    tokio::select! {
        sources = tokio::task::spawn_blocking(move || paths.iter().map(source).collect()) => Ok(sources?),
        _ = caller.stopped() => Err(RunError::StoppedAtStart),
    }
}

/// That of a folder is of its files' hashes, a line each, in the order that they are read.
/// A pipe has none, because hashing it would use it up.
fn content_hash(path: &Path) -> Option<BlobHash> {
    let of_file = |path: &Path| path.is_file().then(|| BlobHash::of_reader(File::open(path).ok()?).ok())?;
    if !path.is_dir() {
        return of_file(path).filter(|_| path != Path::new("-"));
    }
    let hashes = herd_records::files(&[path.to_owned()]).filter_map(|file| of_file(&file.path));
    Some(BlobHash::of(hashes.map(|hash| format!("{hash}\n")).collect::<String>().as_bytes()))
}

pub fn names(paths: &[PathBuf]) -> Vec<DataSource> {
    paths.iter().map(|path| DataSource::Named(public_name(path))).collect()
}
