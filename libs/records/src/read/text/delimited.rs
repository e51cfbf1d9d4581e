//! Tables in text: CSV, TSV, and lines of a name and its moves.
//!
//! One line cannot tell a name from a damaged move, so the file's first lines decide whether it is a table.

use std::io::{Cursor, SeekFrom};

use super::{
    columns::{Columns, Row, SAMPLE_ROWS, heads_moves, is_header},
    content::{Content, content},
    tags,
};
use crate::{error::Problem, read::replay::Replayer};

/// Likeliest first. None stands for the gap between a name and `1.`.
const DELIMITERS: [Option<u8>; 6] = [Some(b'\t'), Some(b','), Some(b';'), Some(b'|'), None, Some(b':')];

/// Cuts text into rows and cells: as CSV with a delimiter, or with none, before the `1.` that follows a name.
struct Divider(Option<csv::Reader<Cursor<Vec<u8>>>>);

impl Divider {
    fn new(delimiter: Option<u8>) -> Divider {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).trim(csv::Trim::All);
        Divider(delimiter.map(|byte| builder.delimiter(byte).from_reader(Cursor::default())))
    }

    /// The first rows that are not blank, each with its text. A row whose quote is left open has no cells.
    fn rows<'a>(&mut self, text: &'a str, most: usize) -> Vec<(&'a str, Vec<String>)> {
        let Some(reader) = &mut self.0 else {
            let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
            return lines.take(most).map(|line| (line, name_and_moves(line))).collect();
        };
        // The reader takes the end of its input for a closing quote. With more after the text, an open one shows.
        *reader.get_mut().get_mut() = [text, "\n."].concat().into_bytes();
        reader.seek_raw(SeekFrom::Start(0), csv::Position::new()).expect("it reads from memory");
        let mut rows = Vec::new();
        let mut record = csv::StringRecord::new();
        let mut start = 0;
        while rows.len() < most && start < text.len() && reader.read_record(&mut record).unwrap_or(false) {
            let end = reader.position().byte() as usize;
            let row = text[start..end.min(text.len())].trim_matches(['\n', '\r']);
            if !row.trim().is_empty() {
                let is_closed = end <= text.len() + 1;
                rows.push((row, record.iter().filter(|_| is_closed).map(str::to_owned).collect()));
            }
            start = end;
        }
        rows
    }

    /// None if a quote is left open.
    fn cells(&mut self, row: &str) -> Option<Vec<String>> {
        self.rows(row, 1).pop().map(|(_, cells)| cells).filter(|cells| !cells.is_empty())
    }
}

fn name_and_moves(line: &str) -> Vec<String> {
    let starts = line.match_indices("1.").map(|(at, _)| at).take(3);
    let mut apart = starts.filter(|&at| !line[..at].ends_with(char::is_alphanumeric));
    match apart.find(|&at| content(&line[at..]) == Content::Moves) {
        Some(at @ 1..) => {
            vec![line[..at].trim_matches([' ', '\t', ':', '：', ',', '-']).into(), line[at..].into()]
        }
        _ => vec![line.into()],
    }
}

/// A game on each line, with its name or other details beside it.
pub(super) struct Table {
    divider: Divider,
    /// The header, or else the first row. Titles may come before it.
    first_line: String,
    has_header: bool,
    has_begun: bool,
    columns: Columns,
}

fn is_comment_line(line: &str) -> bool {
    line.starts_with(['#', '%']) || line.starts_with("//")
}

/// A list of moves, as Python prints it, starts with a bracket too.
fn is_comment_or_tag(line: &str) -> bool {
    let line = line.trim_start();
    is_comment_line(line) || line.starts_with(['[', '{']) && !line.starts_with("['")
}

pub(super) fn has_odd_quotes(line: &str) -> bool {
    !line.matches('"').count().is_multiple_of(2)
}

fn first_line_of(row: &str) -> &str {
    row.split(['\n', '\r']).next().unwrap_or(row)
}

impl Table {
    /// An error for a table with a header in which the moves cannot be told.
    pub fn recognise(leading: &str, replayer: &Replayer) -> Result<Option<Table>, Problem> {
        let is_present = |delimiter: &Option<u8>| leading.as_bytes().contains(&delimiter.unwrap_or(b'.'));
        // A table of one column has no delimiter to show.
        let has_one_column =
            heads_moves(first_line_of(leading).trim_matches('"'), replayer.wanted.moves_column.as_deref());
        let mut delimiters =
            DELIMITERS.into_iter().filter(|delimiter| has_one_column || is_present(delimiter));
        delimiters.find_map(|delimiter| Table::divided_by(delimiter, leading, replayer)).transpose()
    }

    fn divided_by(
        delimiter: Option<u8>,
        leading: &str,
        replayer: &Replayer,
    ) -> Option<Result<Table, Problem>> {
        let asked = replayer.wanted.moves_column.as_deref();
        let mut divider = Divider::new(delimiter);
        let sample = divider.rows(leading, SAMPLE_ROWS);
        if sample.iter().any(|(line, _)| tags::split_name(line).is_some()) {
            return None;
        }
        let (lines, rows): (Vec<&str>, Vec<Vec<String>>) = sample
            .into_iter()
            .filter(|(line, cells)| !is_comment_or_tag(line) || is_header(cells, asked))
            .unzip();
        let first_row = rows.iter().position(|row| row.iter().any(|cell| content(cell).is_game()))?;
        let body = &rows[first_row..];
        let is_lone_heading = |row: &[String]| {
            matches!(row, [heading] if heads_moves(heading, asked))
                && lines[first_row].starts_with('"')
                && body[0].len() == 1
        };
        let known_header =
            rows[..first_row].iter().position(|row| is_header(row, asked) || is_lone_heading(row));
        let mut columns = match Columns::find(known_header.map(|row| &rows[row][..]), body, replayer) {
            Ok(columns) => columns,
            Err(problem) => {
                let is_certain = asked.is_some() || matches!(problem, Problem::SeveralMovesColumns(_));
                return known_header.filter(|_| is_certain).map(|_| Err(problem));
            }
        };
        if known_header.is_none() && !looks_like_rows(&columns, body, delimiter) {
            return None;
        }
        // Headings that Herd does not know could be a title, so they count only above what is a table anyway.
        let is_headings = |&row: &usize| {
            let is_word = |cell: &String| cell.is_empty() || content(cell) == Content::Words;
            let named = rows[row].iter().filter(|cell| !cell.is_empty()).count();
            delimiter.is_some()
                && rows[row].len() == body[0].len()
                && named > 1
                && rows[row].iter().all(is_word)
        };
        let header = known_header.or(first_row.checked_sub(1).filter(is_headings));
        if let (Some(row), None) = (header, known_header) {
            columns = match Columns::find(Some(&rows[row]), body, replayer) {
                Ok(columns) => columns,
                Err(problem) => return Some(Err(problem)),
            };
        }
        let first_line = first_line_of(lines[header.unwrap_or(first_row)]).to_owned();
        Some(Ok(Table { divider, first_line, has_header: header.is_some(), has_begun: false, columns }))
    }

    /// Whether a game's moves may go on in the line after its row.
    pub fn rows_may_wrap(&self) -> bool {
        self.divider.0.is_none()
    }

    pub fn leaves_a_cell_open(&mut self, line: &str) -> bool {
        has_odd_quotes(line) && !is_comment_or_tag(line) && self.divider.cells(line).is_none()
    }

    pub fn is_header(&mut self, line: &str) -> bool {
        let is_first = first_line_of(line) == self.first_line;
        self.has_begun |= is_first;
        is_first && self.has_header
    }

    /// None for a line that is no row.
    pub fn row(&mut self, line: &str) -> Option<Row> {
        let cells = self.divider.cells(line);
        let is_commented_row = is_comment_line(line.trim_start())
            && cells.as_ref().is_some_and(|cells| self.columns.has_game(cells));
        if !is_commented_row
            && (!self.has_begun || is_comment_or_tag(line) || !line.contains(char::is_alphanumeric))
        {
            return None;
        }
        let malformed = |flaw| Some(Row { problem: Some(Problem::Malformed(flaw)), ..Row::default() });
        match cells {
            _ if is_commented_row => {
                malformed("this may be a row or a comment: remove its first mark, or the line")
            }
            None => malformed("a quote in this row is never closed"),
            Some(cells) if cells.len() == 1 && self.columns.width() > 1 => None,
            Some(cells) => Some(self.columns.row(cells)),
        }
    }
}

/// Whether lines with no known header above them are a table's.
fn looks_like_rows(columns: &Columns, rows: &[Vec<String>], delimiter: Option<u8>) -> bool {
    let Some(moves) = columns.moves.filter(|_| columns.fen != Some(0)) else { return false };
    let count = |column: usize, holds: &dyn Fn(Content) -> bool| {
        rows.iter().filter(|row| row.get(column).is_some_and(|cell| holds(content(cell)))).count()
    };
    let has_names =
        (0..columns.width()).any(|column| 2 * count(column, &|kind| kind == Content::Words) > rows.len());
    // Single moves beside words are more likely one game, with players or remarks.
    let has_line =
        |row: &Vec<String>| row.get(moves).is_some_and(|cell| cell.contains(' ') || cell.starts_with("1."));
    rows.iter().any(has_line)
        && match delimiter {
            // After moves, or at the start of a line, it starts a comment.
            Some(b';') => moves > 0 && !rows[0][0].is_empty(),
            Some(_) => has_names,
            None => has_names && count(1, &|kind| kind == Content::Moves) > 1,
        }
}
