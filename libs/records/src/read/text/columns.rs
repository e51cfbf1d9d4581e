//! What each column of a table is for, in every format of table.

use herd_rules::{Board, Game, Move, Position};

use super::{
    content::{Content, content, tokens_of},
    labels,
    words::Kind,
};
use crate::{
    error::{Place, Problem, excerpt},
    filter::{Filter, RATING_TAGS, parse_rating},
    limits,
    read::{Wanted, draft::Draft, fen, replay::Replayer, results},
    record::is_one_of,
};

/// How many rows show what the columns hold.
pub(in crate::read) const SAMPLE_ROWS: usize = 20;
const MOVE_HEADINGS: [&str; 9] =
    ["pgn", "moves", "movetext", "movelist", "transcript", "line", "san", "uci", "着法"];
/// Such a column is often blank in all the first rows, so its content cannot show what it is.
const START_HEADINGS: [&str; 3] = ["initialfen", "startfen", "startingfen"];
/// Such a column gives the result where it holds one, and may also hold names or causes.
const WINNER_HEADINGS: [&str; 2] = ["winner", "outcome"];
const SLASHES_OF_TWO_FENS: usize = 14;
const MOST_HEADINGS_SHOWN: usize = 20;

/// One game of a table.
#[derive(Default)]
pub(in crate::read) struct Row {
    pub tags: Vec<(String, String)>,
    pub moves: String,
    pub problem: Option<Problem>,
}

#[derive(Clone, Default)]
pub(in crate::read) struct Columns {
    /// The tag that each column gives. None in a table with no header.
    tags: Vec<Option<String>>,
    pub(super) moves: Option<usize>,
    /// The column of positions, and whether the moves start from them. In tables of openings they end there.
    fen: Option<(usize, bool)>,
    /// Its least rating is checked before the rest of a row is read.
    filter: Option<Filter>,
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
        let fen = mostly(&[Content::Fen])
            .into_iter()
            .find(|&column| !named.contains(&column) && !lists_positions(column));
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
                [left, right].map(|column| line_of(cell(row, column), replayer).map(|(_, moves)| moves))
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
        let is_start = |fen| moves.is_none_or(|moves| !lead_to(cell(0, moves), cell(0, fen), replayer));
        Ok(Columns {
            tags: (0..width).map(|column| Some(tag_for(headings.get(column)?).to_owned())).collect(),
            moves,
            fen: fen.map(|fen| (fen, is_start(fen))),
            filter: replayer.wanted.filter.clone(),
            has_shown_moves: moves.is_some_and(|moves| count(moves, kinds) > 0),
        })
    }

    pub(super) fn width(&self) -> usize {
        self.tags.len()
    }

    pub(super) fn fen_column(&self) -> Option<usize> {
        self.fen.map(|(column, _)| column)
    }

    /// Takes in the headings that have been added at the end, as a later object's keys are in JSON.
    pub fn extend_to(&mut self, headings: &[String]) {
        for (column, heading) in headings.iter().enumerate().skip(self.width()) {
            self.tags.push(Some(tag_for(heading).to_owned()));
            self.moves = self.moves.or(heads_moves(heading, None).then_some(column));
        }
    }

    /// Whether the cells have moves or a position where the rows have theirs.
    pub(super) fn has_game(&self, cells: &[String]) -> bool {
        let mut columns = self.moves.into_iter().chain(self.fen_column());
        columns.any(|column| cells.get(column).is_some_and(|cell| content(cell).is_game()))
    }

    /// The row as one that is left out, if a column of ratings shows that the filter refuses it.
    pub fn refused_row<T: AsRef<str>>(&self, cell: impl Fn(usize) -> T) -> Option<Row> {
        let filter = self.filter.as_ref().filter(|filter| filter.min_rating > 0)?;
        let holds_ratings =
            |&column: &usize| self.tags[column].as_deref().is_some_and(|tag| RATING_TAGS.contains(&tag));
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
        for (column, cell) in cells.into_iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            match (self.tags.get(column), self.fen) {
                (None, _) => {
                    row.problem = Some(Problem::Malformed("this row has more cells than the first one"))
                }
                _ if cell.len() > limits::LINE_BYTES => {
                    row.problem =
                        Some(Problem::GameLimit { what: "bytes in a cell", most: limits::LINE_BYTES });
                }
                _ if Some(column) == self.moves => row.moves = cell,
                (_, Some((fen, is_start))) if fen == column => {
                    row.tags.extend(is_start.then(|| ("FEN".to_owned(), cell)));
                }
                (Some(Some(tag)), _) if tag.is_empty() => {}
                (Some(Some(tag)), _)
                    if is_one_of(tag, &WINNER_HEADINGS) && results::parse_tag(&cell).flatten().is_some() =>
                {
                    winner = Some(cell);
                }
                (Some(Some(tag)), _) => row.tags.push((tag.clone(), cell)),
                (Some(None), _) if results::parse(&cell).is_some() => {
                    row.tags.push(("Result".to_owned(), cell))
                }
                (Some(None), _) => names.push(cell),
            }
        }
        row.tags.extend(winner.map(|colour| ("Result".to_owned(), colour)));
        row.tags.extend((!names.is_empty()).then(|| ("Title".to_owned(), names.join(" "))));
        row
    }
}

/// A cell's moves, if it has some that are legal from the usual start.
fn line_of(cell: &str, replayer: &Replayer) -> Option<(Board, Vec<Move>)> {
    let mut draft = Draft::default();
    let tokens = tokens_of(cell)?;
    for token in tokens.all() {
        if let (Kind::Move(written), true) = (token.kind, token.is_move()) {
            draft.add_move(written, tokens.text(token), Place::File);
        }
    }
    replayer.main_line(&draft, &draft.moves).ok().filter(|(_, moves)| !moves.is_empty())
}

/// Whether the moves, played from the usual start, reach this position.
fn lead_to(moves: &str, position: &str, replayer: &Replayer) -> bool {
    let Some((mut board, moves)) = line_of(moves, replayer) else { return false };
    for legal in moves {
        board.play_unchecked(legal);
    }
    !board.looks_like_start()
        && fen::parse(board.game(), position).is_ok_and(|given| given.key() == board.key())
}
