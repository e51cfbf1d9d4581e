//! What each column of a table is for, in every format of table.

use std::{cell::LazyCell, iter, sync::Arc};

use herd_rules::{Game, Outcome};

use super::{
    cell_lines::{Reached, line_of},
    content::{Content, content},
    labels,
    numbered_results::{Scale, is_number},
};
use crate::{
    error::{Problem, excerpt},
    filter::{RATING_TAGS, parse_rating},
    limits,
    read::{Wanted, replay::Replayer, results},
    record::is_one_of,
};

/// How many rows show what the columns hold.
pub(in crate::read) const SAMPLE_ROWS: usize = 20;
const MOVE_HEADINGS: [&str; 9] =
    ["pgn", "moves", "movetext", "movelist", "transcript", "line", "san", "uci", "着法"];
/// Such a column is often blank in all the first rows, so its content cannot show what it is.
const START_HEADINGS: [&str; 4] = ["fen", "initialfen", "startfen", "startingfen"];
/// Such a column gives the result where it holds one, and may also hold names or causes.
const WINNER_HEADINGS: [&str; 2] = ["winner", "outcome"];
const SLASHES_OF_TWO_FENS: usize = 14;
const MOST_HEADINGS_SHOWN: usize = 20;

/// One game of a table.
#[derive(Default)]
pub(in crate::read) struct Row {
    pub tags: Vec<(String, String)>,
    pub moves: String,
    /// It counts only if nothing else in the row gives the result, since its scale is a guess.
    pub numbered_result: Option<Result<Outcome, Problem>>,
    pub problem: Option<Problem>,
}

#[derive(Clone)]
struct Column {
    /// The tag that it gives: none in a table with no header, and an empty one if it is passed over.
    tag: Option<String>,
    /// For a column that may give results as numbers.
    scale: Option<Scale>,
}

impl Column {
    fn new<'a>(heading: Option<&str>, first_cells: impl Iterator<Item = &'a str>) -> Column {
        let tag = heading.map(tag_for);
        let shown = Scale::shown_by(first_cells);
        let scale = match tag {
            Some(tag) if is_one_of(tag, &["Result", "outcome"]) => shown.or(Some(Scale::AssumedPoints)),
            Some(tag) if !is_one_of(tag, &WINNER_HEADINGS) => None,
            // A winner's 0 and 1 may as well be the numbers of the sides.
            _ => shown.map(|scale| if scale.is_evident() { scale } else { Scale::Other }),
        };
        Column { tag: tag.map(str::to_owned), scale }
    }

    fn gives(&self, tags: &[&str]) -> bool {
        self.tag.as_deref().is_some_and(|tag| tags.contains(&tag))
    }
}

#[derive(Clone, Default)]
pub(in crate::read) struct Columns {
    columns: Vec<Column>,
    pub(super) moves: Option<usize>,
    /// The first column of positions, whether or not the moves start from them.
    pub(super) fen: Option<usize>,
    /// Whether the first rows' moves were seen to start from their positions. If not, each row is checked.
    has_shown_start: bool,
    replayer: Arc<Replayer>,
    /// Whether the column of moves was seen to hold some.
    pub has_shown_moves: bool,
}

/// `asked` is the heading that the user has named.
pub(super) fn heads_moves(heading: &str, asked: Option<&str>) -> bool {
    asked.map_or_else(
        || is_one_of(heading.trim(), &MOVE_HEADINGS),
        |asked| heading.trim().eq_ignore_ascii_case(asked),
    )
}

/// Whether a value is a game's own moves, by its heading and its text.
pub(in crate::read) fn are_moves(heading: &str, text: impl FnOnce() -> String) -> bool {
    heads_moves(heading, None) && content(&text()) == Content::Moves
}

/// `white_rating`, `White Elo` and the like all give `WhiteElo`.
fn tag_for(heading: &str) -> &str {
    let letters = heading.to_ascii_lowercase().replace([' ', '_', '-', '.'], "").replace("rating", "elo");
    let rating = RATING_TAGS.into_iter().find(|tag| tag.eq_ignore_ascii_case(&letters));
    let start = is_one_of(&letters, &START_HEADINGS).then_some("FEN");
    rating.or(start).or(labels::tag_for(heading.trim())).unwrap_or(heading.trim())
}

pub(super) fn is_header(row: &[String], asked: Option<&str>) -> bool {
    let heads_games = |name: &String| {
        heads_moves(name, None) || heads_moves(name, asked) || is_one_of(name, &["fen", "epd"])
    };
    // With a result or a number beside it, the word is the label of one game.
    let is_value = |cell: &String| results::parse_tag(cell).is_some() || cell.parse::<f64>().is_ok();
    let heads_details =
        row.iter().map(|name| tag_for(name)).any(|tag| tag == "Result" || RATING_TAGS.contains(&tag))
            && row.iter().all(|name| name.is_empty() || !is_value(name));
    row.len() > 1 && (row.iter().any(heads_games) || row.len() > 2 && heads_details)
}

/// Whether a column under this heading can bear on a game's moves, or on whether it is trained on.
pub(in crate::read) fn is_needed_for_training(heading: &str, wanted: &Wanted) -> bool {
    let tag = tag_for(heading);
    let lower_case = heading.to_lowercase();
    heads_moves(heading, wanted.moves_column.as_deref())
        || is_one_of(tag, &RATING_TAGS)
        || is_one_of(tag, &WINNER_HEADINGS)
        || is_one_of(tag, &["Result", "Labels", "Game", "Variant", "Format", "Red"])
        || ["fen", "epd", "position", "start", "board"].iter().any(|word| lower_case.contains(word))
        // These tell the games apart, and show how xiangqi's ranks are numbered.
        || wanted.game != Some(Game::Chess) && is_one_of(tag, &["White", "Site", "Event"])
}

impl Columns {
    /// The moves are under the heading that is asked for, or a usual one, or else in the column that holds some.
    pub fn find(
        header: Option<&[String]>,
        rows: &[Vec<String>],
        replayer: &Replayer,
    ) -> Result<Columns, Problem> {
        let asked = replayer.wanted.moves_column.as_deref().filter(|_| header.is_some());
        let headings = header.unwrap_or_default();
        let width = header.or(rows.first().map(Vec::as_slice)).map_or(0, <[String]>::len);
        let contents: Vec<Vec<Content>> =
            rows.iter().map(|row| row.iter().map(|cell| content(cell)).collect()).collect();
        let count = |column: usize, kinds: &[Content]| {
            contents.iter().filter(|row| row.get(column).is_some_and(|cell| kinds.contains(cell))).count()
        };
        let mostly = |kinds: &[Content]| -> Vec<usize> {
            (0..width).filter(|&column| 2 * count(column, kinds) > rows.len()).collect()
        };
        let named: Vec<usize> =
            (0..headings.len()).filter(|&column| heads_moves(&headings[column], asked)).collect();
        // Data sets also list the position after every move, which is no start.
        let lists_positions = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            2 * cells.filter(|cell| cell.matches('/').count() >= SLASHES_OF_TWO_FENS).count() > rows.len()
        };
        let mut fens = mostly(&[Content::Fen]);
        fens.retain(|&column| !named.contains(&column) && !lists_positions(column));
        let fen = fens.first().copied();
        let has_fens = fen.is_some() || headings.iter().any(|heading| is_one_of(heading, &["fen", "epd"]));
        let kinds = if has_fens { &[Content::Moves, Content::LaterMoves][..] } else { &[Content::Moves] };

        let cell = |row: usize, column: usize| {
            rows.get(row).and_then(|row| row.get(column)).map_or("", String::as_str)
        };
        let is_blank = |column: usize| (0..rows.len()).all(|row| cell(row, column).is_empty());
        let shown = |columns: &mut dyn Iterator<Item = usize>| {
            let names = columns.take(MOST_HEADINGS_SHOWN).flat_map(|column| headings.get(column));
            names.map(|name| excerpt(name)).collect::<Vec<_>>().join(", ")
        };
        // A table may give each game twice, as in SAN and in UCI.
        let are_alike = |left: usize, right: usize| {
            let lines = |row| {
                [left, right].map(|column| line_of(cell(row, column), "", replayer).map(|(_, moves)| moves))
            };
            let mut pairs =
                (0..rows.len()).map(lines).filter(|pair| pair.iter().any(Option::is_some)).peekable();
            header.is_some() && pairs.peek().is_some() && pairs.all(|[left, right]| left == right)
        };
        let filled = named.iter().find(|&&column| count(column, kinds) > 0);
        let filled = filled.or(named.iter().find(|&&column| asked.is_some() || is_blank(column)));
        let moves = match (filled, &mostly(kinds)[..]) {
            (Some(&column), _) => Some(column),
            _ if asked.is_some() => return Err(Problem::NoMovesColumn(shown(&mut (0..width)))),
            (None, &[first, ref others @ ..]) if others.iter().all(|&other| are_alike(first, other)) => {
                Some(first)
            }
            (None, []) if header.is_some() && has_fens => None,
            (None, []) => Some(*named.first().ok_or_else(|| Problem::NoMovesColumn(shown(&mut (0..width))))?),
            (None, several) => return Err(Problem::SeveralMovesColumns(shown(&mut several.iter().copied()))),
        };
        let column_at = |column: usize| {
            Column::new(
                headings.get(column).map(String::as_str),
                (0..rows.len()).map(|row| cell(row, column)),
            )
        };
        let mut columns: Vec<Column> = (0..width).map(column_at).collect();

        // Tables of games often give the final position, and tables of openings always do.
        let with_fens: Vec<usize> = (0..width)
            .filter(|&column| Some(column) != moves && count(column, &[Content::Fen]) > 0)
            .collect();
        let moves_of = |row: usize| moves.map_or("", |moves| cell(row, moves));
        let starts_of = |row| with_fens.iter().map(move |&column| cell(row, column)).chain([""]);
        let reached_by = |row| Reached::by(moves_of(row), starts_of(row), replayer);
        let reached_in = LazyCell::new(|| Vec::from_iter((0..rows.len()).map(reached_by)));
        let mut has_shown_start = false;
        for &column in &with_fens {
            let positions =
                || (0..rows.len()).map(|row| (row, cell(row, column))).filter(|(_, fen)| !fen.is_empty());
            let is_start = |&(row, fen): &(usize, &str)| line_of(moves_of(row), fen, replayer).is_some();
            let started = positions().filter(is_start).count();
            let reached = positions().filter(|&(row, fen)| reached_in[row].has(fen)).count();
            if reached > started || lists_positions(column) {
                columns[column].tag = Some(String::new());
                fens.retain(|&other| other != column);
            } else {
                has_shown_start |= started > reached;
            }
        }
        // A column that is headed as the start comes before one that only holds positions.
        if let Some(start) = fens.into_iter().min_by_key(|&column| !columns[column].gives(&["FEN"])) {
            columns[start].tag = Some("FEN".to_owned());
        }
        Ok(Columns {
            columns,
            moves,
            fen,
            has_shown_start,
            replayer: Arc::new(Replayer::new(replayer.wanted.clone(), 0)),
            has_shown_moves: moves.is_some_and(|moves| count(moves, kinds) > 0),
        })
    }

    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    /// Takes in the headings that have been added at the end, as a later object's keys are in JSON.
    pub fn extend_to(&mut self, headings: &[String]) {
        for (column, heading) in headings.iter().enumerate().skip(self.width()) {
            self.columns.push(Column::new(Some(heading), iter::empty()));
            self.moves = self.moves.or(heads_moves(heading, None).then_some(column));
        }
    }

    /// Whether the cells have moves or a position where the rows have theirs.
    pub(super) fn has_game(&self, cells: &[String]) -> bool {
        let mut columns = self.moves.into_iter().chain(self.fen);
        columns.any(|column| cells.get(column).is_some_and(|cell| content(cell).is_game()))
    }

    /// The row as one that is left out, if a column of ratings shows that the filter refuses it.
    pub fn refused_row<T: AsRef<str>>(&self, cell: impl Fn(usize) -> T) -> Option<Row> {
        let filter = self.replayer.wanted.filter.as_ref().filter(|filter| filter.min_rating > 0)?;
        let holds_ratings = |&column: &usize| self.columns[column].gives(&RATING_TAGS);
        let mut ratings =
            (0..self.width()).filter(holds_ratings).filter_map(|column| parse_rating(cell(column).as_ref()));
        let cause = ratings.find_map(|rating| filter.refusal_of_rating(|| rating))?;
        Some(Row { problem: Some(Problem::Filtered(cause)), ..Row::default() })
    }

    pub fn row(&self, cells: Vec<String>) -> Row {
        self.refused_row(|column| cells.get(column).map_or("", String::as_str))
            .unwrap_or_else(|| self.whole_row(cells))
    }

    pub fn whole_row(&self, cells: Vec<String>) -> Row {
        let mut row = Row::default();
        let mut names = Vec::new();
        let mut winner = None;
        for (index, cell) in cells.into_iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let Some(column) = self.columns.get(index) else {
                row.problem = Some(Problem::Malformed("this row has more cells than the first one"));
                continue;
            };
            let scale = column.scale.filter(|_| is_number(&cell));
            match (&column.tag, scale) {
                _ if cell.len() > limits::LINE_BYTES => {
                    row.problem =
                        Some(Problem::GameLimit { what: "bytes in a cell", most: limits::LINE_BYTES });
                }
                _ if Some(index) == self.moves => row.moves = cell,
                (Some(tag), _) if tag.is_empty() => {}
                (tag, Some(scale)) if scale != Scale::Other || tag.as_deref() == Some("Result") => {
                    row.numbered_result = row.numbered_result.filter(Result::is_ok).or(scale.read(&cell));
                }
                (Some(tag), None)
                    if is_one_of(tag, &WINNER_HEADINGS) && results::parse_tag(&cell).flatten().is_some() =>
                {
                    winner = Some(cell);
                }
                (Some(tag), _) => row.tags.push((tag.clone(), cell)),
                (None, None) if results::parse(&cell).is_some() => row.tags.push(("Result".to_owned(), cell)),
                (None, _) => names.push(cell),
            }
        }
        if !self.has_shown_start {
            row.tags.retain(|(name, fen)| {
                name != "FEN" || !Reached::by(&row.moves, [""], &self.replayer).has(fen)
            });
        }
        row.tags.extend(winner.map(|colour| ("Result".to_owned(), colour)));
        row.tags.extend((!names.is_empty()).then(|| ("Title".to_owned(), names.join(" "))));
        row
    }
}
