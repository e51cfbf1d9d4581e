//! Games read into a corpus or opened as a stream, with an account of what became of them.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use herd_checkpoint::{Config, DataSource};
use herd_client::{Caller, Settings, games, models::public_name};
use herd_jobs::BlobHash;
use herd_records::{ReadError, Source, StreamOptions, is_url};
use herd_rules::Game;

use super::{Result, RunError};
use crate::{Cache, Corpus, CorpusStats, GameBatches, Recipe, TrainError, supervised::StreamedGames};

/// What is asked of a run's DATA arguments.
pub struct Request<'a> {
    pub paths: &'a [PathBuf],
    /// When None, that of the files.
    pub game: Option<Game>,
    pub recipe: &'a Recipe,
    pub seed: u64,
    pub threads: usize,
    /// The revisions of the Hub's data sets that the run has begun with.
    pub pinned: BTreeMap<String, String>,
}

pub enum Games {
    Cached(Corpus),
    /// With what a checkpoint records of its sources.
    Streamed(Box<StreamedGames>, Vec<DataSource>),
}

impl Games {
    /// For a stream, only its first games.
    pub fn corpus(&self) -> &Corpus {
        match self {
            Games::Cached(corpus) => corpus,
            Games::Streamed(stream, _) => &stream.sample,
        }
    }

    pub fn into_batches(
        self,
        config: &Config,
        recipe: &Recipe,
        seed: u64,
    ) -> Result<GameBatches, TrainError> {
        match self {
            Games::Cached(corpus) => GameBatches::new(corpus, config, recipe, seed),
            Games::Streamed(stream, _) => GameBatches::streamed(*stream, config, recipe, seed),
        }
    }
}

async fn unless_stopped<T: Send + 'static>(
    caller: &Caller,
    work: impl FnOnce() -> Result<T, TrainError> + Send + 'static,
) -> Result<T> {
    tokio::select! {
        done = tokio::task::spawn_blocking(work) => Ok(done??),
        _ = caller.stopped() => Err(RunError::StoppedAtStart),
    }
}

/// Streams the games if any are remote or the recipe asks for it, and otherwise reads them into the cache.
pub async fn open(request: Request<'_>, settings: &Settings) -> Result<Games> {
    let Request { paths, game, recipe, seed, threads, pinned } = request;
    let caller = &settings.caller;
    let must_stream = recipe.stream || !recipe.weights.is_empty();
    if must_stream || paths.iter().any(|path| is_url(path)) {
        let owned_paths = paths.to_vec();
        let sources = unless_stopped(caller, move || Ok(Source::open_all(&owned_paths, &pinned)?)).await?;
        if must_stream || sources.iter().all(Source::can_stream) {
            let noted = caller.clone();
            let on_skip = Arc::new(move |error: &ReadError| noted.note(format!("skipped {error}")));
            let moves_column = settings.moves_column.clone();
            let options =
                StreamOptions { game, moves_column, seed, threads, on_skip, ..StreamOptions::default() };
            return stream(sources, options, recipe, caller).await;
        }
    }
    Ok(Games::Cached(read(paths, game, recipe, threads, settings).await?))
}

async fn stream(
    sources: Vec<Source>,
    options: StreamOptions,
    recipe: &Recipe,
    caller: &Caller,
) -> Result<Games> {
    let mut recorded = Vec::new();
    for source in &sources {
        let hash = source.version().map_err(TrainError::from)?;
        let megabytes = source.files.iter().flat_map(|file| file.size()).sum::<u64>() as f64 / 1e6;
        caller.note(format!(
            "streaming {} at {hash}: {} files, {megabytes:.1} MB",
            source.name,
            source.files.len()
        ));
        recorded.push(DataSource::Hashed { name: public_name(source.name.as_ref()), hash });
    }
    let recipe = recipe.clone();
    let stream = unless_stopped(caller, move || StreamedGames::open(sources, options, &recipe)).await?;
    if !stream.is_sampled_whole() {
        caller.note("these figures are of the stream's first games, which give the held-out ones");
    }
    describe(&stream.sample.stats, caller);
    Ok(Games::Streamed(stream.into(), recorded))
}

/// Reads every game into the cache. With no game given, the corpus is of the files' own.
pub async fn read(
    files: &[PathBuf],
    game: Option<Game>,
    recipe: &Recipe,
    threads: usize,
    settings: &Settings,
) -> Result<Corpus> {
    if recipe.stream || !recipe.weights.is_empty() {
        return Err(TrainError::Recipe("`stream` and `weights` are only for herd train".into()).into());
    }
    let folder = settings.open_home()?.join("cache").join("games");
    let files = files.to_vec();
    let recipe = recipe.clone();
    let caller = settings.caller.clone();
    let moves_column = settings.moves_column.clone();
    let load = move || {
        let on_skip = &|error: &ReadError| caller.note(format!("skipped {error}"));
        let cache = Cache { folder: &folder, threads, moves_column: moves_column.as_deref(), on_skip };
        Corpus::load(&files, game, &recipe, &cache)
    };
    let corpus = unless_stopped(&settings.caller, load).await?;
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

/// What a checkpoint records of each DATA argument that is read whole.
pub async fn sources(paths: &[PathBuf], caller: &Caller) -> Result<Vec<DataSource>> {
    let paths = paths.to_vec();
    let source = |path: &PathBuf| -> Result<DataSource, TrainError> {
        let hash = if is_url(path) {
            Some(Source::open_all(std::slice::from_ref(path), &BTreeMap::new())?[0].version()?)
        } else {
            content_hash(path).map(|hash| hash.to_string())
        };
        let name = public_name(path);
        Ok(match hash {
            Some(hash) => DataSource::Hashed { name, hash },
            None => DataSource::Named(name),
        })
    };
    unless_stopped(caller, move || paths.iter().map(source).collect()).await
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
