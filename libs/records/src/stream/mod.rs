//! Games from sources of any size, filtered, interleaved and shuffled in bounded memory, pass after pass.
//!
//! Each lane reads its files in turn, on a thread of its own. The mixer draws a window of games from the lanes and
//! shuffles it. All of this follows from the seed, whatever the timing, so a [`StreamPosition`] needs to say only where
//! each lane stood when a window began.

mod lane;
mod mixer;

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
};

use herd_rules::Game;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use self::mixer::{Mixer, Plan, Window, WindowStart};
use crate::{Filter, ReadError, Record, Source, Wanted, read_files};

/// How many games were passed over, by cause.
pub type Skipped = BTreeMap<&'static str, usize>;

#[derive(Clone)]
pub struct StreamOptions {
    /// When None, that of the first game.
    pub game: Option<Game>,
    pub moves_column: Option<String>,
    pub filter: Filter,
    /// Each source's share of the games, with short sources repeated. When empty, a pass has every game once.
    pub weights: Vec<f64>,
    pub seed: u64,
    /// How many games are shuffled together.
    pub shuffle_games: usize,
    /// For checking moves. Each lane has at least one.
    pub threads: usize,
    /// Hears of the first games that cannot be read.
    pub on_skip: Arc<dyn Fn(&ReadError) + Send + Sync>,
}

impl StreamOptions {
    pub const SHUFFLE_GAMES: usize = 32_768;
}

impl Default for StreamOptions {
    fn default() -> StreamOptions {
        StreamOptions {
            game: None,
            moves_column: None,
            filter: Filter::default(),
            weights: Vec::new(),
            seed: 0,
            shuffle_games: StreamOptions::SHUFFLE_GAMES,
            threads: thread::available_parallelism().map_or(1, usize::from),
            on_skip: Arc::new(|_| {}),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{0} cannot be streamed, since its size is not known: save it to a file")]
    NoSize(String),
    #[error(
        "there are {weights} weights for {sources} sources: give one above 0 for each, and at most {}",
        mixer::MOST_WEIGHTS
    )]
    Weights { weights: usize, sources: usize },
    #[error("no game of {0} has moves and passes the filters")]
    NoGames(String),
    #[error("the sources, weights, filters or shuffle are not those that the position was saved with")]
    Changed,
    #[error("a thread that reads games has failed")]
    ThreadFailed,
}

/// The place before a game in a [`GameStream`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamPosition {
    fingerprint: u64,
    window: WindowStart,
    /// How many of the window's games come before it.
    taken: usize,
    epochs: f64,
}

impl StreamPosition {
    /// How often every source has been read through.
    pub fn passes(&self) -> u64 {
        self.window.passes()
    }

    /// As [`passes`](Self::passes), with the present one estimated from its bytes.
    pub fn epochs(&self) -> f64 {
        self.epochs
    }
}

/// It ends only after an error.
pub struct GameStream {
    plan: Arc<Plan>,
    fingerprint: u64,
    window: Window,
    /// How many of the window's games have been given out.
    taken: usize,
    /// How many of the next window's are passed over, after a seek.
    known: usize,
    /// None until the first game is asked for. Dropping it ends the threads.
    windows: Option<mpsc::Receiver<Result<Window, StreamError>>>,
    has_failed: bool,
    skipped: Skipped,
}

impl GameStream {
    pub fn open(sources: Vec<Source>, options: StreamOptions) -> Result<GameStream, StreamError> {
        let mut wanted = Wanted {
            game: options.game,
            moves_column: options.moves_column.clone(),
            filter: Some(Filter::default()),
            null_moves: false,
        };
        if let Some(source) = sources.iter().find(|source| !source.can_stream()) {
            // A file that is missing has a better message of its own.
            source.version()?;
            return Err(StreamError::NoSize(source.name.clone()));
        }
        if wanted.game.is_none() {
            wanted.game = Some(first_game(&sources, &wanted)?);
        }
        wanted.filter = Some(options.filter.clone());
        let fingerprint = fingerprint(&sources, &wanted, &options)?;
        let plan = Arc::new(Plan::new(sources, wanted, options)?);
        let window = Window::before(plan.start_of_pass(0), 0.0);
        let skipped = Skipped::new();
        Ok(GameStream {
            plan,
            fingerprint,
            window,
            taken: 0,
            known: 0,
            windows: None,
            has_failed: false,
            skipped,
        })
    }

    pub fn game(&self) -> Game {
        self.plan.wanted.game.unwrap_or_default()
    }

    /// In the windows that have been read so far.
    pub fn skipped(&self) -> &Skipped {
        &self.skipped
    }

    pub fn position(&self) -> StreamPosition {
        let Window { start, end, epochs, games, .. } = &self.window;
        let fingerprint = self.fingerprint;
        if games.is_empty() {
            return StreamPosition {
                fingerprint,
                window: end.clone(),
                taken: self.known,
                epochs: epochs.end,
            };
        }
        let share = self.taken as f64 / (self.taken + games.len()) as f64;
        let epochs = epochs.start + share * (epochs.end - epochs.start);
        StreamPosition { fingerprint, window: start.clone(), taken: self.taken, epochs }
    }

    pub fn start_of_pass(&self, pass: u64) -> StreamPosition {
        let window = self.plan.start_of_pass(pass);
        StreamPosition { fingerprint: self.fingerprint, window, taken: 0, epochs: pass as f64 }
    }

    /// The games then go on as they did after this position, with its seed.
    pub fn seek(&mut self, position: &StreamPosition) -> Result<(), StreamError> {
        if position.fingerprint != self.fingerprint {
            return Err(StreamError::Changed);
        }
        self.window = Window::before(position.window.clone(), position.epochs);
        self.known = position.taken;
        self.windows = None;
        self.has_failed = false;
        Ok(())
    }

    fn next_window(&mut self) -> Result<(), StreamError> {
        let windows = self.windows.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::sync_channel(0);
            let mut mixer = Mixer::new(self.plan.clone(), self.window.end.clone());
            thread::spawn(move || {
                loop {
                    let window = mixer.next_window();
                    let has_failed = window.is_err();
                    if sender.send(window).is_err() || has_failed {
                        return;
                    }
                }
            });
            receiver
        });
        self.window = windows.recv().map_err(|_| StreamError::ThreadFailed)??;
        self.taken = std::mem::take(&mut self.known);
        self.window.games.truncate(self.window.games.len().saturating_sub(self.taken));
        self.window
            .skipped
            .iter()
            .for_each(|(cause, count)| *self.skipped.entry(cause).or_default() += count);
        Ok(())
    }
}

impl Iterator for GameStream {
    type Item = Result<Record, StreamError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.has_failed {
            if let Some(game) = self.window.games.pop() {
                self.taken += 1;
                return Some(Ok(game));
            }
            if let Err(error) = self.next_window() {
                self.has_failed = true;
                return Some(Err(error));
            }
        }
        None
    }
}

fn first_game(sources: &[Source], wanted: &Wanted) -> Result<Game, StreamError> {
    let files = sources.iter().flat_map(|source| source.files.iter().cloned());
    let first = read_files(files, wanted.clone())
        .find(|game| game.as_ref().err().is_none_or(ReadError::is_whole_file));
    Ok(first.ok_or_else(|| StreamError::NoGames("the sources".into()))??.start.game())
}

/// It leaves out the files' names, so that a run can go on with a copy or a mirror.
fn fingerprint(sources: &[Source], wanted: &Wanted, options: &StreamOptions) -> Result<u64, ReadError> {
    let Filter {
        min_rating,
        only_mates,
        only_winners,
        only_usual_start,
        results,
        min_plies,
        max_plies,
        fraction,
    } = options.filter.clone();
    let results: Vec<u8> = results.iter().map(|result| result.map_or(0, |outcome| outcome as u8)).collect();
    let filter =
        (min_rating, only_mates, only_winners, only_usual_start, results, min_plies, max_plies, fraction);
    let settings = serde_json::json!([
        wanted.game.map(Game::name),
        wanted.moves_column,
        filter,
        options.weights,
        options.shuffle_games
    ]);
    let mut hash = Xxh3::new();
    hash.update(settings.to_string().as_bytes());
    for file in sources.iter().flat_map(|source| &source.files) {
        hash.update(&file.fingerprint()?.to_le_bytes());
    }
    Ok(hash.digest())
}

/// A generator of its own for each list of numbers.
fn random(numbers: &[u64]) -> Xoshiro256PlusPlus {
    let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    Xoshiro256PlusPlus::seed_from_u64(xxh3_64(&bytes))
}
