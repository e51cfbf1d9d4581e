//! JSON Lines, and books in JSON: `{"openings": [["H2-E2", ...], ...]}`, or a list of objects.

use std::{borrow::Cow, iter};

use serde_json::{Map, Value};

use super::{
    draft::Draft,
    fen,
    lines::Lines,
    replay::Replayer,
    text::{Columns, Entry, SAMPLE_ROWS, are_moves},
};
use crate::{
    error::{Fault, Place, Problem},
    limits,
    notation::Written,
    record::is_one_of,
};

/// Enough text to hold the first line of any table.
const LEADING_BYTES: usize = 256 << 10;

type Values = Box<dyn Iterator<Item = Result<(Value, Place), Fault>> + Send>;

/// A PGN can start with a brace or a bracket too, but not with these.
pub(super) fn recognises(leading: &str) -> bool {
    let text = leading.trim_start();
    if let Some(rest) = text.strip_prefix('[') {
        return rest.trim_start().starts_with(['{', '[', '"']);
    }
    let key = text.strip_prefix('{').and_then(|rest| rest.trim_start().strip_prefix('"'));
    key.and_then(|key| key.split_once('"')).is_some_and(|(_, rest)| rest.trim_start().starts_with(':'))
}

/// Objects are the rows of a table, whose columns are their keys.
pub(super) fn read(
    mut lines: Lines,
    replayer: &Replayer,
) -> Result<impl Iterator<Item = Entry> + Send + use<>, Problem> {
    lines.rest(LEADING_BYTES)?;
    let first_line = lines.ahead().trim().split_once(['\n', '\r']).map(|(first, _)| first);
    let is_json_lines =
        first_line.is_some_and(|line| serde_json::from_str::<Value>(&without_nans(line)).is_ok());
    let mut values = if is_json_lines { of_each_line(lines) } else { of_whole_text(lines)? };

    let sample: Vec<_> = values.by_ref().take(SAMPLE_ROWS).collect();
    let objects = || sample.iter().flatten().filter_map(|(value, _)| value.as_object());
    let mut headings = Vec::new();
    let rows: Vec<_> = objects().map(|object| cells(object.clone(), &mut headings)).collect();
    let mut columns =
        if rows.is_empty() { Columns::default() } else { Columns::find(Some(&headings), &rows, replayer)? };
    Ok(sample.into_iter().chain(values).map(move |value| match value {
        Ok((Value::Object(object), place)) => {
            let cells = cells(object, &mut headings);
            columns.extend_to(&headings);
            Entry::Row(columns.row(cells), place)
        }
        Ok((other, place)) => Entry::Game(draft_of(&other, place)),
        Err(fault) => fault.into(),
    }))
}

/// Python writes a missing number as `NaN`, which is not JSON.
fn without_nans(line: &str) -> Cow<'_, str> {
    if line.contains(": NaN") && serde_json::from_str::<Value>(line).is_err() {
        line.replace(": NaN", ": null").into()
    } else {
        line.into()
    }
}

fn of_each_line(lines: Lines) -> Values {
    let mut lines = Some(lines);
    let next_line = move || match lines.as_mut()?.next().transpose()? {
        Ok((line, number)) => {
            let place = Place::Line(number);
            // Files that were joined keep their byte-order marks.
            let line = without_nans(line.trim_start_matches('\u{feff}'));
            let mut values = Vec::new();
            for document in serde_json::Deserializer::from_str(&line).into_iter() {
                match document {
                    Ok(document) => {
                        values.extend(entries_of(document).into_iter().map(|one| Ok((one, place))))
                    }
                    Err(_) => values.push(Err(Problem::Malformed("this line is not valid JSON").at(place))),
                }
            }
            Some(values)
        }
        Err(fault) => {
            lines = None;
            Some(vec![Err(fault)])
        }
    };
    Box::new(iter::from_fn(next_line).flatten())
}

fn of_whole_text(mut lines: Lines) -> Result<Values, Problem> {
    let too_long = Problem::FileLimit { what: "the JSON text", bytes: limits::JSON_BYTES };
    let text = lines.rest(limits::JSON_BYTES)?.ok_or(too_long)?;
    let mut entries = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter() {
        entries.extend(entries_of(document?));
    }
    Ok(Box::new(entries.into_iter().zip(1..).map(|(entry, number)| Ok((entry, Place::Entry(number))))))
}

fn entries_of(mut document: Value) -> Vec<Value> {
    let is_list = |key: &str| is_one_of(key, &["openings", "games", "positions", "puzzles"]);
    if let Value::Object(fields) = &mut document
        && let Some(list) = fields.keys().find(|key| is_list(key) && fields[key.as_str()].is_array()).cloned()
        // A game may list its positions beside its moves.
        && !fields.iter().any(|(key, value)| are_moves(key, || text_of(value.clone())))
    {
        document = fields[list.as_str()].take();
    }
    let is_one_move =
        |entry: &Value| entry.as_str().is_some_and(|word| Written::parse(word) != Written::Junk);
    match document {
        Value::Array(entries) if !entries.iter().all(is_one_move) || entries.is_empty() => entries,
        entry => vec![entry],
    }
}

fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(words) if words.iter().all(Value::is_string) => {
            words.iter().flat_map(Value::as_str).collect::<Vec<_>>().join(" ")
        }
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// The object's values in the order of `headings`, to which its new keys are added.
fn cells(object: Map<String, Value>, headings: &mut Vec<String>) -> Vec<String> {
    let mut cells = Vec::new();
    for (key, value) in object {
        let column =
            headings.iter().position(|known| known.eq_ignore_ascii_case(&key)).unwrap_or(headings.len());
        if column == headings.len() && column < limits::TAGS {
            headings.push(key);
        }
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text_of(value);
    }
    cells
}

/// A position, or a list of moves. An empty list is the starting position.
fn draft_of(entry: &Value, place: Place) -> Draft {
    let mut draft = Draft::new(None, place);
    match entry {
        Value::String(text) if text.split_whitespace().next().is_some_and(fen::is_placement) => {
            draft.add_tag("FEN", text.clone(), place);
        }
        moves => add_moves(&mut draft, moves),
    }
    if draft.fen.is_none() && draft.moves.is_empty() && !entry.is_array() {
        draft.fail(Problem::Malformed("it has neither a FEN nor moves"), place);
    }
    draft
}

fn add_moves(draft: &mut Draft, moves: &Value) {
    match moves {
        Value::Array(words) if !words.iter().any(Value::is_array) => {
            words.iter().for_each(|word| add_moves(draft, word))
        }
        Value::String(words) => {
            for word in words.split_whitespace() {
                draft.add_move(Written::parse(word.trim_end_matches(['+', '#'])), word, draft.place);
            }
        }
        other => draft.add_move(Written::Junk, &other.to_string(), draft.place),
    }
}
