//! From a draft to a record: which game it is, and where it starts.

use std::iter;

use herd_rules::{Board, Game};

use super::{
    Wanted,
    dialects::{Line, Words},
    draft::{Draft, Noted},
    fen, results,
};
use crate::{
    Record,
    error::{Fault, Problem},
    filter::{RATING_TAGS, rating_of},
    notation::Written,
    record::{find_tag, is_one_of},
};

/// Replays the drafts of one file.
#[derive(Default)]
pub(super) struct Replayer {
    pub wanted: Wanted,
    /// How many more games the caller knows already, and will pass over.
    known: u64,
    /// Settles the kind of a game too short to show it.
    previous: Option<Game>,
}

impl Replayer {
    pub fn new(wanted: Wanted, known: u64) -> Replayer {
        Replayer { wanted, known, previous: None }
    }

    /// All that [`Replayer::main_line`] takes from the games before.
    pub fn expected(&self) -> Option<Game> {
        self.wanted.game.or(self.previous)
    }

    /// Marks the file's next draft as failed if its moves need not be played.
    pub fn screen(&mut self, draft: &mut Draft) {
        let refusal = if self.known > 0 {
            self.known -= 1;
            Some("read before")
        } else {
            self.wanted.filter.as_ref().and_then(|filter| {
                let of_rating = filter.refusal_of_rating(|| rating_of(&draft.tags));
                of_rating.or_else(|| filter.refusal_of_ending(draft.outcome, draft.moves.len()))
            })
        };
        if let Some(cause) = refusal {
            draft.fail(Problem::Filtered(cause), draft.place);
        }
    }

    pub fn replay(&mut self, mut draft: Draft) -> Result<Record, Fault> {
        self.screen(&mut draft);
        self.conclude(draft, None)
    }

    /// Makes the file's next record. `line` is the draft's main line, if that has been played already.
    pub fn conclude(&mut self, draft: Draft, line: Option<Result<Line, Fault>>) -> Result<Record, Fault> {
        if let Some(fault) = draft.fault {
            return Err(fault);
        }
        // Lists of positions keep other things under this name.
        if let Some((result, place)) = &draft.other_result
            && draft.outcome.is_none()
            && !draft.moves.is_empty()
            && results::parse_tag(result).is_none()
        {
            return Err(Problem::UnknownResult(result.clone()).at(*place));
        }
        let (start, moves) = line.unwrap_or_else(|| self.main_line(&draft, &draft.moves))?;
        let found = start.game();
        self.previous = Some(found);
        if let Some(wanted) = self.wanted.game.filter(|&wanted| wanted != found) {
            return Err(Problem::OtherGame { found, wanted }.at(draft.place));
        }
        let mut record = Record { tags: draft.tags, start, moves, outcome: draft.outcome };
        if let Some(filter) = &self.wanted.filter {
            if let Some(cause) = filter.refusal(&record) {
                return Err(Problem::Filtered(cause).at(draft.place));
            }
            record
                .tags
                .retain(|(name, _)| is_one_of(name, &RATING_TAGS) || name.eq_ignore_ascii_case("Labels"));
            record.tags.shrink_to_fit();
        }
        Ok(record)
    }

    /// Plays some of the draft's moves from its start.
    pub fn main_line(&self, draft: &Draft, moves: &[Noted]) -> Result<Line, Fault> {
        let words = Words { draft, moves, null_moves: self.wanted.null_moves };
        let Some((fen, place)) = &draft.fen else {
            return words.best_line(self.likely_games(&words).map(Board::start));
        };
        let game = draft.game.unwrap_or_else(|| fen::game_of(fen));
        let start = fen::parse(game, fen);
        let line = match start {
            Ok(start) => words.best_line([start]),
            Err(cause) => Err(Problem::Fen { cause, opening: words.opening() }.at(*place)),
        };
        // With no side given, the moves show whose turn it is.
        if line.is_err()
            && fen::names_no_side(fen)
            && let Ok(start) = fen::parse(game, &format!("{fen} b"))
        {
            return words.best_line([start]).or(line);
        }
        line
    }

    fn likely_games(&self, words: &Words) -> impl Iterator<Item = Game> {
        let has = |name| find_tag(&words.draft.tags, name).is_some();
        let expected = self.expected();
        let (likeliest, is_certain) = match (words.draft.game, words.first()) {
            (Some(game), _) => (game, true),
            (_, Some(Written::Relative(_))) => (Game::Xiangqi, true),
            (_, Some(Written::Coordinates(_))) => (expected.unwrap_or(Game::Xiangqi), false),
            // `1. e4 e5` is also xiangqi as WinBoard writes it, but WinBoard then names the variant.
            (_, Some(_)) if has("White") || has("Variant") => (Game::Chess, false),
            (_, Some(_)) => (expected.unwrap_or(Game::Chess), false),
            (_, None) => (expected.unwrap_or(if has("White") { Game::Chess } else { Game::Xiangqi }), false),
        };
        // Asked only once the likeliest has failed, since it goes through every move.
        let other = move || match likeliest {
            _ if is_certain => None,
            Game::Xiangqi => Some(Game::Chess),
            Game::Chess => words.could_be_xiangqi().then_some(Game::Xiangqi),
        };
        iter::once(likeliest).chain(iter::once_with(other).flatten())
    }
}
