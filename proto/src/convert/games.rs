//! Played games, and single moves.

use std::time::Duration;

use herd_arena::Searched;
use herd_jobs::{
    Annotations, Answer, Book, Candidate, FollowedModel, Item, Items, Label, MoveNote, Opening, Opinion,
    PlayedGame, Question, Rollouts,
};
use herd_rules::Verdict;

use super::{Convert, WireError, invalid};
use crate::wire;

messages! {
    Opening { fen, moves };
    Book { openings };
    Label { moves, scores };
    Searched { value, moves, probabilities };
    PlayedGame;
    Item { index, lease, games, worker };
    Items { job, items, precisions };
    Rollouts { job, items, stale_items };
    Question { id, game, player, position, seed, referee };
    Candidate { legal as r#move, probability };
    Answer;
}

impl Convert<wire::PlayedGame> for PlayedGame {
    fn to_wire(&self) -> wire::PlayedGame {
        let mut wire = wire::PlayedGame {
            fen: self.fen.to_wire(),
            moves: self.moves.to_wire(),
            opening_plies: self.opening_plies,
            verdict: self.verdict.to_byte().into(),
            model_hash: self.followed.map(|model| model.hash.to_string()).unwrap_or_default(),
            model_step: self.followed.map_or(0, |model| model.step),
            illegal_move: self.illegal_move.to_wire(),
            first_thinking_us: self.thinking[0].as_micros() as u64,
            second_thinking_us: self.thinking[1].as_micros() as u64,
            ..wire::PlayedGame::default()
        };
        match &self.annotations {
            Annotations::None => {}
            Annotations::Notes(notes) => wire.notes = Some(notes.to_wire()),
            Annotations::Choices { log_probabilities, values } => {
                wire.log_probabilities = log_probabilities.clone();
                wire.values = values.clone();
            }
            Annotations::Searches(searches) => wire.searches = searches.to_wire(),
            Annotations::Labels(labels) => wire.labels = labels.to_wire(),
        }
        wire
    }

    fn from_wire(wire: wire::PlayedGame) -> Result<PlayedGame, WireError> {
        let verdict = u8::try_from(wire.verdict).ok().and_then(Verdict::from_byte);
        let followed = match wire.model_hash.is_empty() {
            true => None,
            false => {
                Some(FollowedModel { hash: Convert::from_wire(wire.model_hash)?, step: wire.model_step })
            }
        };
        let annotations = if !wire.labels.is_empty() {
            Annotations::Labels(Convert::from_wire(wire.labels)?)
        } else if !wire.searches.is_empty() {
            Annotations::Searches(Convert::from_wire(wire.searches)?)
        } else if !(wire.log_probabilities.is_empty() && wire.values.is_empty()) {
            Annotations::Choices { log_probabilities: wire.log_probabilities, values: wire.values }
        } else {
            wire.notes.map(Convert::from_wire).transpose()?.map_or(Annotations::None, Annotations::Notes)
        };
        Ok(PlayedGame {
            fen: Convert::from_wire(wire.fen)?,
            moves: Convert::from_wire(wire.moves)?,
            opening_plies: wire.opening_plies,
            verdict: verdict.ok_or_else(|| invalid("a game has no verdict"))?,
            followed,
            illegal_move: Convert::from_wire(wire.illegal_move)?,
            thinking: [wire.first_thinking_us, wire.second_thinking_us].map(Duration::from_micros),
            annotations,
        })
    }
}

impl Convert<wire::MoveNotes> for Vec<MoveNote> {
    fn to_wire(&self) -> wire::MoveNotes {
        let column = |cell: fn(&MoveNote) -> Option<f32>| match self.iter().any(|note| cell(note).is_some()) {
            true => self.iter().map(|note| cell(note).unwrap_or(f32::NAN)).collect(),
            false => Vec::new(),
        };
        wire::MoveNotes {
            probabilities: column(|note| note.probability),
            values: column(|note| note.value),
            scores: column(|note| Some(note.score? as f32)),
            milliseconds: column(|note| note.milliseconds),
            top_is_legal: column(|note| note.top_is_legal.map(f32::from)),
        }
    }

    fn from_wire(wire: wire::MoveNotes) -> Result<Self, WireError> {
        let columns = [wire.probabilities, wire.values, wire.scores, wire.milliseconds, wire.top_is_legal];
        let note = |index: usize| {
            let [probability, value, score, milliseconds, top_is_legal] =
                columns.each_ref().map(|column| column.get(index).copied().filter(|cell| !cell.is_nan()));
            MoveNote {
                probability,
                value,
                score: score.map(|score| score as i32),
                milliseconds,
                top_is_legal: top_is_legal.map(|cell| cell != 0.0),
            }
        };
        Ok((0..columns.iter().map(Vec::len).max().unwrap_or(0)).map(note).collect())
    }
}

impl Convert<wire::Answer> for Answer {
    fn to_wire(&self) -> wire::Answer {
        let none = wire::Answer { id: self.id, ..wire::Answer::default() };
        match &self.opinion {
            Ok(opinion) => wire::Answer {
                r#move: opinion.chosen.to_wire(),
                candidates: opinion.candidates.to_wire(),
                chances: opinion.chances.map(Vec::from).unwrap_or_default(),
                ..none
            },
            Err(failure) => wire::Answer { failure: failure.clone(), ..none },
        }
    }

    fn from_wire(wire: wire::Answer) -> Result<Answer, WireError> {
        let opinion = Opinion {
            chosen: Convert::from_wire(wire.r#move)?,
            candidates: Convert::from_wire(wire.candidates)?,
            chances: wire.chances.try_into().ok(),
        };
        Ok(Answer {
            id: wire.id,
            opinion: if wire.failure.is_empty() { Ok(opinion) } else { Err(wire.failure) },
        })
    }
}
