use std::{fmt, io, path::Path, sync::Arc};

use arrayvec::ArrayVec;
use herd_rules::{FenError, Game};

use crate::{GameFile, notation::Flaw};

/// A game that was skipped, a file that could not be read to its end, or a note of text that holds no game.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {}", name_of(.path), .fault.place, .fault.problem)]
pub struct ReadError {
    path: Arc<Path>,
    fault: Fault,
    is_in_folder: bool,
}

impl ReadError {
    pub(crate) fn new(file: &GameFile, fault: Fault) -> ReadError {
        ReadError::maker(file)(fault)
    }

    /// Its errors share one copy of the path, since a filter may refuse most of a file's games.
    pub(crate) fn maker(file: &GameFile) -> impl Fn(Fault) -> ReadError + use<> {
        let path: Arc<Path> = file.path.as_path().into();
        let is_in_folder = file.is_in_folder;
        move |fault| ReadError { path: path.clone(), fault, is_in_folder }
    }

    /// True when the file is refused, or the rest of it is. False when reading goes on.
    pub fn is_whole_file(&self) -> bool {
        self.fault.ends_the_file() && !self.is_note()
    }

    /// True for what is passed over as no game at all: prose, games in comments, and a folder's other files.
    pub fn is_note(&self) -> bool {
        match *self.fault.problem {
            Problem::Prose { .. } | Problem::CommentedGames(_) => true,
            Problem::NoGames | Problem::NoMovesColumn(_) | Problem::Document(_) => self.is_in_folder,
            _ => false,
        }
    }

    /// True for a game that the caller's [`Filter`](crate::Filter) refuses.
    pub fn is_filtered(&self) -> bool {
        self.fault.is_filtered()
    }

    /// How many entries of a list it may stand for. Prose counts only where there is too much to be titles.
    pub fn lost_entries(&self) -> usize {
        match *self.fault.problem {
            Problem::Prose { ref lines, is_most_of_the_file: true } => lines.count,
            _ => usize::from(!self.is_note()),
        }
    }

    /// A short class, for counting errors by cause.
    pub fn cause(&self) -> &'static str {
        match &*self.fault.problem {
            Problem::Io(_) | Problem::Parquet(_) | Problem::RepeatedName => "unreadable file",
            Problem::Filtered(cause) => cause,
            Problem::NoMovesColumn(_) | Problem::SeveralMovesColumns(_) => "no column of moves",
            Problem::Refused(_) | Problem::Document(_) => "unsupported format",
            Problem::Json(_) => "bad JSON",
            Problem::NoGames | Problem::Prose { .. } | Problem::CommentedGames(_) => "no usable game",
            Problem::UnknownResult(_) | Problem::OtherScale { .. } => "unreadable result",
            Problem::FileLimit { .. } | Problem::GameLimit { .. } => "too large",
            Problem::Move { flaw, .. } => flaw.cause(),
            Problem::Fen { .. } => "bad position",
            Problem::Variant(_) => "unsupported variant",
            Problem::OtherGame { .. } => "other game",
            Problem::Malformed(_) => "malformed game",
        }
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// An error that does not yet know its file.
#[derive(Debug)]
pub(crate) struct Fault {
    place: Place,
    problem: Box<Problem>,
}

impl Fault {
    pub fn ends_the_file(&self) -> bool {
        use Problem::*;
        matches!(
            *self.problem,
            Io(_)
                | Parquet(_)
                | NoMovesColumn(_)
                | SeveralMovesColumns(_)
                | OtherScale { .. }
                | RepeatedName
                | Refused(_)
                | Document(_)
                | Json(_)
                | NoGames
                | FileLimit { .. }
        )
    }

    pub fn is_filtered(&self) -> bool {
        matches!(*self.problem, Problem::Filtered(_))
    }

    pub fn is_prose(&self) -> bool {
        matches!(*self.problem, Problem::Prose { .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Place {
    #[default]
    File,
    Line(u64),
    /// Of a JSON book.
    Entry(usize),
    /// Of a Parquet table.
    Row(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::File => Ok(()),
            Place::Line(line) => write!(f, ":{line}"),
            Place::Entry(entry) => write!(f, ": entry {entry}"),
            Place::Row(row) => write!(f, ": row {row}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error(
        "this is {0}, which is not supported: save the games as PGN, XQF, CSV or Parquet, plain, .gz, .zst or .zip"
    )]
    Refused(&'static str),
    #[error("this is {0}, not a file of games")]
    Document(&'static str),
    #[error("a later file in the archive has the same name, so this one cannot be read: rename one of them")]
    RepeatedName,
    #[error("no game was found in {lines}")]
    Prose { lines: LineNumbers, is_most_of_the_file: bool },
    #[error("the moves after ; in {0} are taken for a comment, since not every game begins with ;")]
    CommentedGames(LineNumbers),
    #[error("the result {0:?} is not understood: write 1-0, 0-1, 1/2-1/2 or *")]
    UnknownResult(String),
    #[error(
        "the result {number} does not fit the rows above, whose numbers were taken for a win ({}), a draw ({}) \
         and a loss ({}): write 1-0, 0-1 and 1/2-1/2",
        .read_as[0], .read_as[1], .read_as[2]
    )]
    OtherScale { number: f64, read_as: [f64; 3] },
    #[error("bad JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("its Parquet data cannot be read, and may be damaged or cut short ({0})")]
    Parquet(String),
    #[error("the moves were not found among its columns ({0}): name theirs with --moves-column")]
    NoMovesColumn(String),
    #[error("several columns hold different moves ({0}): choose one with --moves-column")]
    SeveralMovesColumns(String),
    #[error("the game is left out: {0}")]
    Filtered(&'static str),
    #[error("no usable game or position was found")]
    NoGames,
    #[error("{what} is longer than the limit of {} MiB", .bytes >> 20)]
    FileLimit { what: &'static str, bytes: usize },
    #[error("the game has more than the limit of {most} {what}")]
    GameLimit { what: &'static str, most: usize },
    #[error("{} {text} at ply {ply}: {flaw} (position {fen})", flaw.cause())]
    Move { text: String, ply: usize, flaw: Flaw, fen: String },
    #[error("{cause}{}", unplayable(.opening))]
    Fen { cause: FenError, opening: String },
    #[error("the variant {0} is not supported: only xiangqi and standard chess are")]
    Variant(String),
    #[error("this game is {found}, but {wanted} is wanted")]
    OtherGame { found: Game, wanted: Game },
    #[error("{0}")]
    Malformed(&'static str),
}

/// The lines that a note is about. It names the first few, and counts the rest.
#[derive(Debug, Default)]
pub(crate) struct LineNumbers {
    first: ArrayVec<u64, 10>,
    pub count: usize,
}

impl LineNumbers {
    pub fn add(&mut self, place: Place) {
        self.count += 1;
        if let (Place::Line(line), false) = (place, self.first.is_full()) {
            self.first.push(line);
        }
    }
}

impl fmt::Display for LineNumbers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let numbers = self.first.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
        match self.count - self.first.len() {
            0 if self.count == 1 => write!(f, "line {numbers}"),
            0 => write!(f, "lines {numbers}"),
            more => write!(f, "lines {numbers} and {more} more"),
        }
    }
}

fn unplayable(opening: &str) -> String {
    if opening.is_empty() { String::new() } else { format!(", so the moves {opening} cannot be played") }
}

impl Problem {
    pub fn at(self, place: Place) -> Fault {
        Fault { place, problem: Box::new(self) }
    }
}

impl<P: Into<Problem>> From<P> for Fault {
    fn from(problem: P) -> Fault {
        problem.into().at(Place::File)
    }
}

/// A file's text, made short and safe for a terminal.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(40).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}
