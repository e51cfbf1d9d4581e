//! Everything that is lines of text: PGN, move lists, FEN and EPD lists, tables, labelled exports and DhtmlXQ.
//!
//! People mix these freely, so one reader takes them all, deciding line by line what it has before it.

mod assembler;
mod backlog;
mod cell_lines;
mod columns;
mod content;
mod delimited;
mod dhtmlxq;
mod labels;
mod layout;
mod numbered_results;
mod prose;
mod scanner;
mod semicolons;
mod tags;
mod words;

use std::iter;

pub(super) use self::columns::{Columns, SAMPLE_ROWS, are_moves, is_needed_for_training};
use self::{
    assembler::Assembler,
    columns::Row,
    delimited::{Table, has_odd_quotes},
    prose::{Progress, Tally},
    scanner::Scanner,
    tags::Tag,
    words::{Kind, Token, Tokens},
};
use super::{draft::Draft, lines::Lines, replay::Replayer, results};
use crate::{
    Record,
    error::{Fault, Place, Problem},
    notation::Written,
};

/// How many lines a tag's value may run over.
const TAG_LINES: usize = 20;

pub(super) struct Games {
    /// None after the last.
    lines: Option<Lines>,
    parser: Parser,
}

impl Games {
    pub fn new(lines: Lines, replayer: Replayer) -> Result<Games, Problem> {
        let begin_with_semicolons = semicolons::begin_games(lines.ahead());
        let table = if begin_with_semicolons { None } else { Table::recognise(lines.ahead(), &replayer)? };
        Ok(Games {
            lines: Some(lines),
            parser: Parser { table, begin_with_semicolons, ..Parser::new(replayer) },
        })
    }
}

impl Iterator for Games {
    type Item = Result<Record, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(game) = self.parser.games.finished.pop() {
                return Some(game);
            }
            match self.lines.as_mut()?.next() {
                Ok(Some((line, number))) => self.parser.line(line, Place::Line(number)),
                Ok(None) => {
                    self.parser.end();
                    self.lines = None;
                }
                Err(fault) => {
                    self.parser.games.break_off(fault);
                    self.lines = None;
                }
            }
        }
    }
}

/// What a reader of Parquet or JSON finds.
pub(super) enum Entry {
    Row(Row, Place),
    Game(Draft),
    /// The file cannot be read any further.
    Failure(Fault),
}

impl From<Fault> for Entry {
    fn from(fault: Fault) -> Entry {
        if fault.ends_the_file() {
            return Entry::Failure(fault);
        }
        let mut draft = Draft::default();
        draft.fault = Some(fault);
        Entry::Game(draft)
    }
}

/// A row's moves may be written in any way that a text file's may.
pub(super) fn games_of(
    entries: impl Iterator<Item = Entry> + Send + 'static,
    replayer: Replayer,
) -> super::Games<Fault> {
    let mut parser = Parser::new(replayer);
    let mut entries = Some(entries);
    Box::new(iter::from_fn(move || {
        loop {
            if let Some(game) = parser.games.finished.pop() {
                return Some(game);
            }
            match entries.as_mut()?.next() {
                Some(Entry::Row(row, place)) => parser.game_of_row(row, place, false),
                Some(Entry::Game(draft)) => parser.games.add_game(draft),
                Some(Entry::Failure(fault)) => parser.games.break_off(fault),
                None => {
                    parser.games.end_of_file();
                    entries = None;
                }
            }
        }
    }))
}

struct Parser {
    table: Option<Table>,
    /// A row whose quoted cell goes on in the next line, and where it starts.
    open_row: Option<(String, Place)>,
    /// Whether `;` begins a game in this file, and not a comment.
    begin_with_semicolons: bool,
    tally: Tally,
    games: Assembler,
    scanner: Scanner,
    tokens: Tokens,
    block: dhtmlxq::Block,
    /// A tag whose value goes on in the next line.
    open_tag: Option<OpenTag>,
    /// The end of the last line, if it may be the start of a score such as `1 - 0`.
    open_score: Option<String>,
    /// Whether the last line was blank or ended in a result, as the line before a game's first tag does.
    follows_a_break: bool,
}

struct OpenTag {
    text: String,
    place: Place,
    lines: usize,
}

impl Parser {
    fn new(replayer: Replayer) -> Parser {
        Parser {
            table: None,
            open_row: None,
            begin_with_semicolons: false,
            tally: Tally::default(),
            games: Assembler::new(replayer),
            scanner: Scanner::default(),
            tokens: Tokens::default(),
            block: dhtmlxq::Block::default(),
            open_tag: None,
            open_score: None,
            follows_a_break: false,
        }
    }

    fn line(&mut self, line: &str, place: Place) {
        if self.begin_with_semicolons {
            let after_cut = semicolons::after_cut_game(line);
            if after_cut.is_some() {
                self.games.fail(Problem::Malformed("this line starts in the middle of a game"), place);
                self.games.finish();
            }
            self.games_between_semicolons(after_cut.unwrap_or(line), place);
        } else if self.table.is_some() {
            self.line_of_table(line.trim_start_matches('\u{feff}'), place);
        } else {
            self.text(line, place);
        }
    }

    fn line_of_table(&mut self, line: &str, place: Place) {
        match self.open_row.take() {
            Some((mut row, start)) => {
                row.extend(["\n", line]);
                if has_odd_quotes(line) {
                    self.row(&row, start);
                } else if row.len() > crate::limits::LINE_BYTES {
                    self.give_up_on_row(&row, start);
                } else {
                    self.open_row = Some((row, start));
                }
            }
            None if self.table.as_mut().is_some_and(|table| table.leaves_a_cell_open(line)) => {
                self.open_row = Some((line.to_owned(), place));
            }
            None => self.row(line, place),
        }
    }

    /// A quote that is never closed spoils only its own line.
    fn give_up_on_row(&mut self, lines: &str, start: Place) {
        let Place::Line(first) = start else { return };
        lines.lines().zip(first..).for_each(|(line, number)| self.row(line, Place::Line(number)));
    }

    fn games_between_semicolons(&mut self, text: &str, place: Place) {
        for game in text.split(';') {
            self.text(game, place);
            self.close_movetext();
            self.games.finish();
        }
    }

    fn row(&mut self, text: &str, place: Place) {
        let Some(table) = &mut self.table else { return };
        if table.is_header(text) {
            return;
        }
        let may_wrap = table.rows_may_wrap();
        match table.row(text) {
            Some(row) => self.game_of_row(row, place, may_wrap),
            None => text.lines().for_each(|line| self.text(line, place)),
        }
    }

    /// With `may_wrap`, the game may go on in the lines after the row.
    fn game_of_row(&mut self, mut row: Row, place: Place, may_wrap: bool) {
        let moves = std::mem::take(&mut row.moves);
        let has_result =
            matches!(row.numbered_result, Some(Ok(_))) || row.tags.iter().any(|(name, _)| name == "Result");
        let is_only_a_result = moves.is_empty() && has_result;
        self.close_movetext();
        self.games.row(row, place);
        self.follows_a_break = false;
        self.open_score = None;
        if let Some(games) = moves.strip_prefix(';') {
            return self.games_between_semicolons(games, place);
        }
        moves.lines().for_each(|line| self.text(line, place));
        if is_only_a_result {
            self.games.result(None, place);
        }
        if !may_wrap {
            self.give_up_on_tag();
            self.close_movetext();
            self.games.end_of_row(place);
        }
    }

    fn text(&mut self, line: &str, place: Place) {
        let line = match line.as_bytes() {
            [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => line,
            // Files that were joined keep their byte-order marks.
            _ => line.trim_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}'),
        };
        if line.is_empty() {
            self.follows_a_break = true;
            return;
        }
        self.tally.lines += 1;
        let mut rest = self.go_on_with_tag(line);
        rest = self.go_on_with_score(rest, place);
        if self.scanner.is_in_comment() {
            // A comment may quote a tag, but not one that stands where a new game's would.
            if self.follows_a_break && matches!(tags::parse(rest), Some(Tag::Whole { .. })) {
                self.close_movetext();
            }
        } else if self.block.takes(rest) {
            self.close_movetext();
            self.block.line(rest, place, &mut self.games);
            rest = "";
        }
        while !rest.is_empty() {
            rest = match tags::parse(rest).filter(|_| !self.scanner.is_in_comment()) {
                Some(tag) => self.tag(tag, rest, place),
                None => self.movetext(rest, place),
            };
        }
        self.follows_a_break = self.scanner.is_in_comment() && results::ending(line).is_some();
        if !self.games.is_announced() && semicolons::has_commented_game(line) {
            self.tally.commented_games.add(place);
        }
        if self.games.progress() == Progress::UnderWay && !self.scanner.is_nested() {
            self.open_score = results::unfinished_score(line).map(str::to_owned);
        }
    }

    /// Returns the part of the line that does not finish a score which the last line began.
    fn go_on_with_score<'a>(&mut self, line: &'a str, place: Place) -> &'a str {
        let Some(joined) = self.open_score.take().map(|begun| begun + line) else { return line };
        match results::score(&joined) {
            // With a dot it is the next game's first number.
            Some((outcome, rest)) if !rest.starts_with('.') => {
                self.games.result(outcome, place);
                line[line.len().saturating_sub(rest.len())..].trim_start()
            }
            _ => line,
        }
    }

    /// Returns what is left of the line.
    fn tag<'a>(&mut self, tag: Tag<'a>, line: &'a str, place: Place) -> &'a str {
        self.close_movetext();
        self.block.finish(&mut self.games);
        let follows_a_break = std::mem::take(&mut self.follows_a_break);
        match tag {
            Tag::Whole { name, value, rest } => {
                self.games.tag(name, value, follows_a_break, place);
                rest.trim_start()
            }
            Tag::Open => {
                self.open_tag = Some(OpenTag { text: line.to_owned(), place, lines: 1 });
                ""
            }
        }
    }

    /// Returns the part of the line that does not belong to an open tag.
    fn go_on_with_tag<'a>(&mut self, line: &'a str) -> &'a str {
        let Some(open) = &mut self.open_tag else { return line };
        if open.lines == TAG_LINES
            || open.text.len() > crate::limits::TAG_BYTES
            || tags::parse(line).is_some()
        {
            self.give_up_on_tag();
            return line;
        }
        open.text.extend(["\n", line]);
        open.lines += 1;
        let Some(Tag::Whole { name, value, rest }) = tags::parse(&open.text) else { return "" };
        self.games.tag(name, value, false, open.place);
        let rest = line.get(line.len().saturating_sub(rest.len())..).unwrap_or_default();
        self.open_tag = None;
        rest.trim_start()
    }

    fn give_up_on_tag(&mut self) {
        if let Some(open) = self.open_tag.take() {
            self.games.broken_tag(open.place);
        }
    }

    /// Reads up to the end of the line or to a tag, and returns what is left.
    fn movetext<'a>(&mut self, line: &'a str, place: Place) -> &'a str {
        let before = self.scanner;
        self.tokens.clear();
        let rest = self.scanner.scan(line, place, &mut self.tokens);
        if let Some(problem) = self.scanner.excess() {
            self.games.fail(problem, place);
        }
        let mut tokens = self.tokens.all();
        let leading_result = match tokens.first().map(|first| first.kind) {
            _ if before.is_nested() => None,
            Some(Kind::Result(outcome)) => Some(outcome),
            Some(Kind::Move(_)) if self.starts_with_double_forfeit() => Some(None),
            _ => None,
        };
        // A name or a number may stand before a FEN, but moves before one would be lost.
        let fen = tokens.iter().position(|token| token.kind == Kind::Fen);
        if let Some(at) = fen.filter(|&at| !prose::is_mostly_moves(&tokens[..at])) {
            self.games.fen(self.tokens.text(&tokens[at]), place);
            if let Some(outcome) = leading_result {
                self.games.take_leading_result(outcome, true, place);
            }
            tokens = &tokens[at + 1..];
            if prose::is_epd_or_remark(tokens, &self.tokens) {
                self.scanner = before;
                return "";
            }
        } else if !before.is_nested() {
            let Some(moves) = prose::movetext_of(&self.tokens, self.games.progress()) else {
                // Brackets in prose need not pair.
                self.scanner = before;
                if !self.games.prose(&line[..line.len() - rest.len()], place) {
                    self.tally.prose.add(place);
                }
                return rest;
            };
            tokens = moves;
            if let Some(outcome) = leading_result
                && self.games.take_leading_result(outcome, prose::is_mostly_moves(tokens), place)
            {
                tokens = &self.tokens.all()[1..];
            }
        }
        for (index, token) in tokens.iter().enumerate() {
            let leads_to_a_move = || tokens.get(index + 1).is_some_and(|next| next.is_move());
            match token.kind {
                Kind::Number(number, side) if leads_to_a_move() || !self.games.is_closed() => {
                    self.games.number(number, side)
                }
                Kind::Move(written) => self.games.add_move(written, self.tokens.text(token), place),
                Kind::Result(outcome) => self.games.result(outcome, place),
                Kind::End => self.games.finish(),
                Kind::Fen => self.games.fen(self.tokens.text(token), place),
                Kind::Number(..) | Kind::Digits => {}
            }
        }
        let is_a_digit = |token: &Token| token.kind == Kind::Digits && self.tokens.text(token).len() == 1;
        if let [.., first, second] = tokens
            && is_a_digit(first)
            && is_a_digit(second)
        {
            self.games.digit_pair(format!("{} {}", self.tokens.text(first), self.tokens.text(second)), place);
        }
        self.games.end_of_line();
        rest
    }

    /// Where results come first, `0-0` is one of them if what follows is not how a line of SAN goes on.
    fn starts_with_double_forfeit(&self) -> bool {
        let [first, second, ..] = self.tokens.all() else { return false };
        self.games.has_results_first
            && self.tokens.text(first) == "0-0"
            && matches!(second.kind, Kind::Number(1, _) | Kind::Move(Written::Coordinates(_)))
    }

    fn close_movetext(&mut self) {
        if let Some((what, place)) = std::mem::take(&mut self.scanner).unclosed() {
            self.games.fail(Problem::Malformed(what), place);
            self.games.finish();
        }
    }

    fn end(&mut self) {
        if let Some((row, start)) = self.open_row.take() {
            self.give_up_on_row(&row, start);
        }
        self.give_up_on_tag();
        self.close_movetext();
        self.block.finish(&mut self.games);
        self.games.end_of_file();
        for note in std::mem::take(&mut self.tally).notes() {
            self.games.finished.push_fault(note.into());
        }
    }
}
