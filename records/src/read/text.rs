//! ICCS PGN.

use herd_rules::{Board, Game, Move, Outcome, Position};

use super::{Wanted, lines::Lines};
use crate::{Record, error::*, record::is_derived};

pub(super) struct Games(Lines, Game);

impl Games {
    pub fn new(lines: Lines, wanted: Wanted) -> Games {
        Games(lines, wanted.game.unwrap_or_default())
    }

    fn game(&mut self) -> Result<Option<Record>, Fault> {
        let mut board = Board::start(self.1);
        let mut record = Record { tags: vec![], start: board.clone(), moves: vec![], outcome: None };
        let mut fault = None;
        while let Some((line, number)) = self.0.next()? {
            if let Some((name, value)) = line.strip_prefix('[').and_then(|tag| tag.split_once(" \"")) {
                let value = value.trim_end_matches("\"]");
                if name == "FEN" {
                    board = Board::from_fen(self.1, value).map_err(|cause| Problem::Fen { cause, opening: String::new() })?;
                    record.start = board.clone();
                } else if !is_derived(name, value) {
                    record.tags.push((name.into(), value.into()));
                }
                continue;
            }
            for word in line.split_whitespace().filter(|word| !word.ends_with('.')) {
                record.outcome = Outcome::ALL.into_iter().find(|outcome| outcome.name() == word);
                if word == "*" || record.outcome.is_some() {
                    return fault.map_or(Ok(Some(record)), Err);
                }
                if let Some(legal) = Move::parse(self.1, word).filter(|&found| board.is_legal(found)) {
                    board.play_unchecked(legal);
                    record.moves.push(legal);
                } else {
                    let (text, ply) = (excerpt(word), record.moves.len() + 1);
                    fault.get_or_insert(Problem::Move { text, ply, flaw: Flaw::Illegal, fen: board.fen() }.at(Place::Line(number)));
                }
            }
        }
        fault.map_or(Ok(Some(record).filter(|record| !record.moves.is_empty())), Err)
    }
}

impl Iterator for Games {
    type Item = Result<Record, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        self.game().transpose()
    }
}
