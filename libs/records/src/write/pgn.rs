//! One record as text.

use herd_rules::{Board, Game, Move, Outcome, Position, Side};

use crate::{
    Format, NULL_MOVE, Record,
    notation::{self, coordinates, san, spelling},
    record::{is_derived, is_in_tag_name},
};

/// The next turn starts a new line once one is this long, which keeps it within PGN's 80 columns.
const LINE_BYTES: usize = 52;

#[derive(Debug, thiserror::Error)]
pub enum Unwritable {
    #[error("a chess game cannot be written as {0}, which is for xiangqi: use pgn or moves")]
    XiangqiOnly(Format),
    #[error("cannot write a game whose move {0} at ply {1} is illegal")]
    Illegal(Move, usize),
}

/// Appends the record to `text`. After an error, part of it may be there.
pub fn write(record: &Record, format: Format, text: &mut String) -> Result<(), Unwritable> {
    write_game(record, format, true, text)
}

/// Faster than [`write_text`](crate::write_text), for a record that is known to be legal, as one just read is.
/// An illegal move may panic or leave nonsense.
pub fn write_unchecked(record: &Record, format: Format, text: &mut String) -> Result<(), Unwritable> {
    write_game(record, format, false, text)
}

pub(super) fn write_game(
    record: &Record,
    format: Format,
    is_checked: bool,
    text: &mut String,
) -> Result<(), Unwritable> {
    if format != Format::Moves {
        each_tag(record, format, |name, value| push_tag(name, value, text))?;
        text.push('\n');
    }
    write_moves(record, format, is_checked, text)
}

pub(super) fn write_moves(
    record: &Record,
    format: Format,
    is_checked: bool,
    text: &mut String,
) -> Result<(), Unwritable> {
    let is_legal =
        |board: &Board, played| if is_checked { board.is_legal(played) } else { played != NULL_MOVE };
    if format == Format::Moves {
        if is_checked {
            each_move(record, is_legal, |_, _, _| {})?;
        }
        write_line(&record.moves, text);
        return Ok(());
    }
    let mut line_start = text.len();
    each_move(record, is_legal, |board, legal, ply| {
        let starts_a_turn = board.side_to_move() == Side::First;
        if starts_a_turn && text.len() - line_start > LINE_BYTES {
            text.pop();
            text.push('\n');
            line_start = text.len();
        }
        if starts_a_turn || ply == 0 {
            push_number(board.move_number(), text);
            text.push_str(if starts_a_turn { ". " } else { "... " });
        }
        push_move(board, legal, format, text);
        text.push(' ');
    })?;
    text.push_str(result_of(record));
    text.push_str("\n\n");
    Ok(())
}

fn result_of(record: &Record) -> &'static str {
    record.outcome.map_or("*", Outcome::name)
}

pub(crate) fn push_move(board: &Board, legal: Move, format: Format, text: &mut String) {
    match (board, format) {
        (Board::Chess(position), _) => san::push(position, legal, text),
        (Board::Xiangqi(position), Format::Wxf) => spelling::push_wxf(position, legal, text),
        (Board::Xiangqi(position), Format::Chinese) => spelling::push_chinese(position, legal, text),
        (Board::Xiangqi(_), _) => coordinates::push_iccs(legal, text),
    }
}

fn write_line(moves: &[Move], text: &mut String) {
    for (ply, &played) in moves.iter().enumerate() {
        if ply > 0 {
            text.push(' ');
        }
        coordinates::push_plain(played, text);
    }
    text.push('\n');
}

/// Visits each move with the position before it and its index.
fn each_move(
    record: &Record,
    is_legal: impl Fn(&Board, Move) -> bool,
    mut visit: impl FnMut(&Board, Move, usize),
) -> Result<(), Unwritable> {
    let mut board = record.start.clone();
    for (ply, &played) in record.moves.iter().enumerate() {
        if is_legal(&board, played) {
            visit(&board, played, ply);
            board.play_unchecked(played);
        } else {
            let passed = notation::pass(&board, played).ok_or(Unwritable::Illegal(played, ply + 1))?;
            visit(&board, played, ply);
            board = passed;
        }
    }
    Ok(())
}

fn push_number(number: u32, text: &mut String) {
    if number >= 10 {
        push_number(number / 10, text);
    }
    text.push(char::from(b'0' + (number % 10) as u8));
}

/// Visits each tag that is written, with its value.
pub(super) fn each_tag(
    record: &Record,
    format: Format,
    mut visit: impl FnMut(&str, &str),
) -> Result<(), Unwritable> {
    let notation = match (record.start.game(), format) {
        (Game::Chess, Format::Pgn | Format::Moves) => None,
        (Game::Chess, _) => return Err(Unwritable::XiangqiOnly(format)),
        (_, Format::Wxf) => Some("WXF"),
        (_, Format::Chinese) => Some("Chinese"),
        (_, Format::Iccs | Format::Pgn | Format::Moves) => Some("ICCS"),
    };
    let kept = || record.tags.iter().filter(|(name, value)| !is_derived(name, value));
    let has = |wanted: &str| kept().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
    match record.start.game() {
        _ if has("Game") => {}
        Game::Xiangqi => visit("Game", "Chinese Chess"),
        // Without a White tag, nothing else would tell a short chess game from xiangqi.
        Game::Chess if !has("White") => visit("Game", "Chess"),
        Game::Chess => {}
    }
    // PGN puts the result right after the players.
    let before_result = kept().position(|(name, _)| name == "Black").map_or(usize::MAX, |black| black + 1);
    kept().take(before_result).for_each(|(name, value)| visit(name, value));
    visit("Result", result_of(record));
    kept().skip(before_result).for_each(|(name, value)| visit(name, value));
    if !record.start.is_start() {
        visit("SetUp", "1");
        visit("FEN", &record.start.fen());
    }
    if let Some(notation) = notation {
        visit("Format", notation);
    }
    Ok(())
}

fn push_tag(name: &str, value: &str, text: &mut String) {
    text.push('[');
    text.extend(name.chars().map(|c| if is_in_tag_name(c) { c } else { '_' }));
    text.push_str(if name.is_empty() { "_ \"" } else { " \"" });
    for c in value.chars() {
        match c {
            '"' | '\\' => text.extend(['\\', c]),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') => text.push(' '),
            _ => text.push(c),
        }
    }
    text.push_str("\"]\n");
}
