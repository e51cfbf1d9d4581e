//! From paths to records: files, then bytes, then lines or rows, then drafts of games, which are replayed.

mod archive;
mod dialects;
mod draft;
mod fen;
mod files;
mod input;
mod json;
mod lines;
mod parquet;
mod refusals;
mod replay;
mod results;
mod setup;
mod text;
mod xqf;

use std::{iter, path::PathBuf};

pub(crate) use files::list;
pub use files::{GameFile, is_url};
use herd_rules::Game;

use self::{
    input::{Input, Meter},
    parquet::ParquetFile,
    replay::Replayer,
};
use crate::{
    Filter, ReadError, Record,
    error::{Fault, Problem},
};

/// What the caller asks of every game.
#[derive(Clone, Default)]
pub struct Wanted {
    /// One of the other kind is an error.
    pub game: Option<Game>,
    /// Whether a chess game may hold [`NULL_MOVE`](crate::NULL_MOVE), which only a [`Writer`](crate::Writer)
    /// understands.
    pub null_moves: bool,
    /// The heading of the moves in every table.
    pub moves_column: Option<String>,
    /// A game that it refuses is an error. The others keep only the tags that training reads.
    pub filter: Option<Filter>,
}

type Games<E> = Box<dyn Iterator<Item = Result<Record, E>> + Send>;

/// Streams the games of files, folders (recursively, sorted by name), URLs and `-`, standard input.
///
/// With `game`, one of the other kind is an error. Reading goes on after every error.
pub fn read(
    paths: &[PathBuf],
    game: Option<Game>,
) -> impl Iterator<Item = Result<Record, ReadError>> + Send + use<> {
    read_files(files(paths), Wanted { game, ..Wanted::default() })
        .filter(|game| !game.as_ref().is_err_and(ReadError::is_note))
}

/// The files that [`read`] would read, in its order. A path that it would refuse stands for itself.
pub fn files(paths: &[PathBuf]) -> impl Iterator<Item = GameFile> + Send + use<> {
    Vec::from(paths).into_iter().flat_map(|path| list(&path, None).0)
}

/// As [`read`], with a [note](ReadError::is_note) of all that is passed over.
pub fn read_files(
    files: impl Iterator<Item = GameFile> + Send,
    wanted: Wanted,
) -> impl Iterator<Item = Result<Record, ReadError>> + Send {
    files.flat_map(move |file| parts(file, &wanted, u64::MAX)).flat_map(|part| part.games(0))
}

/// A stretch of a file that can be read without what comes before it.
pub(crate) struct Part {
    pub bytes: u64,
    /// How many of them have been read.
    pub meter: Meter,
    /// Whether it stands for a file that could not be opened, whatever parts that has.
    pub has_failed: bool,
    open: Box<dyn FnOnce(u64) -> Games<ReadError> + Send>,
}

impl Part {
    /// The first `known` games and errors are left out, at less cost than reading them.
    pub fn games(self, known: u64) -> impl Iterator<Item = Result<Record, ReadError>> + Send {
        let mut left = known;
        (self.open)(known).skip_while(move |game| {
            let is_known = left > 0 && !game.as_ref().is_err_and(ReadError::is_whole_file);
            left -= u64::from(is_known && !game.as_ref().is_err_and(ReadError::is_note));
            is_known
        })
    }
}

/// Only a Parquet file has several, each of at least `least_bytes`.
pub(crate) fn parts(file: GameFile, wanted: &Wanted, least_bytes: u64) -> Vec<Part> {
    let wanted = wanted.clone();
    let meter = Meter::default();
    let bytes = file.size().unwrap_or(0);
    let input = match file.open(&meter) {
        Ok(input) if parquet::recognises(&input.head) => match ParquetFile::open(&file, input, &wanted) {
            Ok(table) => return parts_of_table(&file, &table, &wanted, least_bytes),
            Err(problem) => Err(problem),
        },
        input => input,
    };
    let has_failed = input.is_err();
    let shared_meter = meter.clone();
    let open = move |known| match input {
        Ok(input) if archive::recognises(&input.head) => of_archive(file, input, wanted, shared_meter),
        input => of_input(file, input, Replayer::new(wanted, known)),
    };
    vec![Part { bytes, meter, has_failed, open: Box::new(open) }]
}

fn parts_of_table(file: &GameFile, table: &ParquetFile, wanted: &Wanted, least_bytes: u64) -> Vec<Part> {
    let part = |(row_groups, bytes)| {
        let meter = Meter::default();
        let rows = table.rows(row_groups, meter.clone());
        let file = file.clone();
        let wanted = wanted.clone();
        let open = move |known| named(file, Ok(text::games_of(rows, Replayer::new(wanted, known))));
        Part { bytes, meter, has_failed: false, open: Box::new(open) }
    };
    table.runs(least_bytes).into_iter().map(part).collect()
}

fn of_archive(archive: GameFile, input: Input, wanted: Wanted, meter: Meter) -> Games<ReadError> {
    match archive::members(&archive, input, meter) {
        Ok(members) => Box::new(members.flat_map(move |(name, input)| {
            of_input(archive.member(&name), input, Replayer::new(wanted.clone(), 0))
        })),
        Err(problem) => named(archive, Err(problem.into())),
    }
}

fn of_input(file: GameFile, input: Result<Input, Problem>, replayer: Replayer) -> Games<ReadError> {
    let input = if file.is_readme() { Err(Problem::Document("a README or licence")) } else { input };
    let games = input.map_err(Fault::from).and_then(|input| parse(&file, input, replayer));
    named(file, games)
}

/// Names the file in its errors, and adds one if it gave no game.
fn named(file: GameFile, games: Result<Games<Fault>, Fault>) -> Games<ReadError> {
    let mut games = games.unwrap_or_else(|fault| Box::new(iter::once(Err(fault))));
    let name_error = ReadError::maker(&file);
    let mut is_accounted_for = false;
    Box::new(iter::from_fn(move || {
        let item = games.find(|game| is_accounted_for || !game.as_ref().is_err_and(Fault::is_prose));
        let item = item.or_else(|| (!is_accounted_for).then(|| Err(Problem::NoGames.into())))?;
        if item.as_ref().is_err_and(Fault::ends_the_file) {
            games = Box::new(iter::empty());
        }
        is_accounted_for |=
            item.as_ref().err().is_none_or(|fault| fault.ends_the_file() || fault.is_filtered());
        Some(item.map_err(&name_error))
    }))
}

fn parse(file: &GameFile, input: Input, mut replayer: Replayer) -> Result<Games<Fault>, Fault> {
    if xqf::recognises(&input.head) {
        return Ok(Box::new(iter::once(replayer.replay(xqf::read(input.bytes)?))));
    }
    // Only one within an archive comes this far.
    if parquet::recognises(&input.head) {
        let table = ParquetFile::open(file, input, &replayer.wanted)?;
        return Ok(text::games_of(table.rows(table.row_groups(), Meter::default()), replayer));
    }
    refusals::check_bytes(&input.head)?;
    let lines = lines::Lines::new(input)?;
    refusals::check_text(lines.ahead())?;
    if json::recognises(lines.ahead()) {
        return Ok(text::games_of(json::read(lines, &replayer)?, replayer));
    }
    Ok(Box::new(text::Games::new(lines, replayer)?))
}
