//! Shuffled batches of positions, from game files or from a job.

use std::{
    collections::BTreeMap,
    iter,
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
    pin::pin,
    sync::Arc,
    thread,
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use futures::TryStreamExt;
use herd_client::tables::games_of;
use herd_encoding::arrays::Arrays;
use herd_jobs::{Annotations, MoveNote, StoredGame};
use herd_records::{Filter, GameStream, ReadError, Source, StreamError, StreamOptions};
use herd_rules::{Game, Position, Side};
use pyo3::prelude::*;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use serde::Deserialize;

use crate::{
    batch::{Targets, TrainingBatch},
    error::{HerdError, invalid, raise},
    interpreter::{SIGNAL_CHECK, run_until_stopped},
    keywords::Keywords,
    shuffle::{self, Example, PlayedGame, Shuffle},
};

/// How many batches are made side by side, and how many more may wait to be taken.
const BATCHES_AHEAD: usize = 8;

/// The positions are shuffled here, so the stream need not read far ahead to shuffle its games.
const GAMES_AHEAD: usize = 2048;

type Made = PyResult<(Arrays, Targets)>;

/// An iterator of `TrainingBatch`, which another thread keeps filled until it is dropped.
#[pyclass(module = "herd", frozen)]
pub struct Batches {
    console: Py<PyAny>,
    made: Receiver<Made>,
    notes: Receiver<String>,
    /// Threads do not survive a fork.
    process: u32,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Py<TrainingBatch>>> {
        if self.process != std::process::id() {
            return Err(invalid("these batches were begun in another process: ask for them after the fork"));
        }
        loop {
            let received = py.detach(|| self.made.recv_timeout(SIGNAL_CHECK));
            self.notes
                .try_iter()
                .try_for_each(|note| self.console.call_method1(py, "note", (note,)).map(drop))?;
            match received {
                Ok(made) => {
                    return made
                        .and_then(|(arrays, targets)| TrainingBatch::of(py, arrays, targets))
                        .map(Some);
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            }
        }
    }
}

struct Order {
    size: NonZeroUsize,
    /// With none, there is no end.
    epochs: Option<NonZeroU64>,
    seed: u64,
    /// How many positions are shuffled together.
    buffer: usize,
}

impl Order {
    fn take_from(keywords: &mut Keywords) -> PyResult<Order> {
        Ok(Order {
            size: keywords.take("size")?.ok_or_else(|| invalid("a batch needs a size"))?,
            epochs: keywords.take("epochs")?,
            seed: keywords.take("seed")?.unwrap_or_else(rand::random),
            buffer: keywords.take("shuffle")?.unwrap_or(usize::MAX),
        })
    }

    /// `next_game` is given the number of the epoch, and returns None at its end.
    fn start(
        self,
        console: &Bound<'_, PyAny>,
        notes: Receiver<String>,
        next_game: impl FnMut(u64) -> Option<PyResult<Vec<Example>>> + Send + 'static,
    ) -> PyResult<Batches> {
        let (sender, made) = crossbeam_channel::bounded(BATCHES_AHEAD);
        thread::Builder::new().name("batches".into()).spawn(move || {
            if let Err(error) = self.make(next_game, &sender) {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Batches { console: console.clone().unbind(), made, notes, process: std::process::id() })
    }

    fn make(
        &self,
        mut next_game: impl FnMut(u64) -> Option<PyResult<Vec<Example>>>,
        sender: &Sender<Made>,
    ) -> PyResult<()> {
        // A pool of its own, because the shared one is dead in a forked process.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(herd_client::threads_or_cores(None).min(BATCHES_AHEAD));
        let pool = pool.build().map_err(|cause| HerdError::new_err(cause.to_string()))?;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        for epoch in 0..self.epochs.map_or(u64::MAX, u64::from) {
            let mut shuffle = Shuffle::new(iter::from_fn(|| next_game(epoch)), self.buffer, &mut rng);
            for round in 0.. {
                let drawn = (0..BATCHES_AHEAD).map(|_| shuffle.draw(self.size.get()));
                let mut drawn = drawn.collect::<PyResult<Vec<_>>>()?;
                drawn.retain(|examples| !examples.is_empty());
                match (drawn.len(), round) {
                    (0, 0) => return Ok(()),
                    (0, _) => break,
                    _ => {}
                }
                let batches: Vec<_> = pool.install(|| drawn.into_par_iter().map(shuffle::batch).collect());
                if batches.into_iter().any(|batch| sender.send(Ok(batch)).is_err()) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Files {
    data: Vec<PathBuf>,
    game: Option<Game>,
    moves_column: Option<String>,
    min_rating: u32,
}

#[pyfunction]
pub fn batches(console: &Bound<'_, PyAny>, keywords: &str) -> PyResult<Batches> {
    let mut keywords = Keywords::parse(keywords)?;
    let order = Order::take_from(&mut keywords)?;
    let Files { data, game, moves_column, min_rating } = keywords.into_rest()?;
    let (tell, notes) = crossbeam_channel::unbounded();
    let options = StreamOptions {
        game,
        moves_column,
        filter: Filter { min_rating, ..Filter::default() },
        seed: order.seed,
        shuffle_games: GAMES_AHEAD,
        on_skip: Arc::new(move |error: &ReadError| drop(tell.send(format!("skipped {error}")))),
        ..StreamOptions::default()
    };
    let unreadable = |cause: StreamError| HerdError::new_err(cause.to_string());
    let open = || GameStream::open(Source::open_all(&data, &BTreeMap::new())?, options);
    let mut stream = console.py().detach(open).map_err(unreadable)?;
    order.start(console, notes, move |epoch| {
        let record = (GameStream::position(&stream).passes() == epoch).then(|| stream.next())??;
        Some(record.map_err(unreadable).map(|record| {
            let plies = 0..record.moves.len();
            PlayedGame::new(record, Vec::new()).examples(plies)
        }))
    })
}

/// The positions after the opening in which the job's player with this index moved, or else any player.
fn examples(game: StoredGame, player: Option<usize>) -> PyResult<Vec<Example>> {
    let record = game.record().map_err(raise)?;
    let opening = game.played.opening_plies as usize;
    let opener = record.start.side_to_move() as usize;
    let mover = |ply: usize| game.job.spec.player_index(game.number, Side::BOTH[(opener + ply) % 2]);
    let plies = (opening..record.moves.len()).filter(|&ply| player.is_none_or(|player| player == mover(ply)));
    let notes = match &game.played.annotations {
        Annotations::Notes(notes) => [&vec![MoveNote::default(); opening][..], notes].concat(),
        _ => Vec::new(),
    };
    Ok(PlayedGame::new(record, notes).examples(plies))
}

#[pyfunction]
pub fn job_batches(console: &Bound<'_, PyAny>, keywords: &str, id: String) -> PyResult<Batches> {
    let mut keywords = Keywords::parse(keywords)?;
    let order = Order::take_from(&mut keywords)?;
    let player: Option<usize> = keywords.take("player")?;
    let games = run_until_stopped(console, async move |_, caller| {
        let cluster = keywords.connect(&caller)?;
        let results = cluster.results(&id).await.map_err(raise)?;
        let mut stored = pin!(games_of(&cluster.client, &results.reports));
        let mut games = Vec::new();
        while let Some(game) = stored.try_next().await.map_err(raise)? {
            games.extend(examples(game, player)?);
        }
        Ok(games)
    })?;
    let mut next_epoch = 0;
    order.start(console, crossbeam_channel::never(), move |epoch| {
        (std::mem::replace(&mut next_epoch, epoch + 1) == epoch).then(|| Ok(games.clone()))
    })
}
