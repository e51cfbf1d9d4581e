//! From a draft to a record: which game it is, and where it starts.

use arrayvec::ArrayVec;
use herd_rules::{Board, Game};

use super::{
    Wanted,
    dialects::{Line, Words},
    draft::{Draft, Noted},
    fen,
};
use crate::{
    Record,
    error::{Fault, Problem},
    notation::Written,
    record::find_tag,
};

/// Replays the drafts of one file.
pub(super) struct Replayer {
    wanted: Wanted,
    /// Settles the kind of a game too short to show it.
    previous: Option<Game>,
}

impl Replayer {
    pub fn new(wanted: Wanted) -> Replayer {
        Replayer { wanted, previous: None }
    }

    pub fn replay(&mut self, draft: &mut Draft) -> Result<Record, Fault> {
        if let Some(fault) = draft.fault.take() {
            return Err(fault);
        }
        let (start, moves) = self.main_line(draft, &draft.moves)?;
        let found = start.game();
        self.previous = Some(found);
        match self.wanted.game {
            Some(wanted) if wanted != found => Err(Problem::OtherGame { found, wanted }.at(draft.place)),
            _ => Ok(Record { tags: std::mem::take(&mut draft.tags), start, moves, outcome: draft.outcome }),
        }
    }

    /// Plays some of the draft's moves from its start.
    pub fn main_line(&self, draft: &Draft, moves: &[Noted]) -> Result<Line, Fault> {
        let words = Words { draft, moves, null_moves: self.wanted.null_moves };
        let Some((fen, place)) = &draft.fen else {
            return words.best_line(self.likely_games(&words).into_iter().map(Board::start));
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

    fn likely_games(&self, words: &Words) -> ArrayVec<Game, 2> {
        let has = |name| find_tag(&words.draft.tags, name).is_some();
        let expected = self.wanted.game.or(self.previous);
        let likeliest = match (words.draft.game, words.first()) {
            (Some(game), _) => return [game].into_iter().collect(),
            (_, Some(Written::Relative(_))) => return [Game::Xiangqi].into_iter().collect(),
            (_, Some(Written::Coordinates(_))) => expected.unwrap_or(Game::Xiangqi),
            // `1. e4 e5` is also xiangqi as WinBoard writes it, but WinBoard then names the variant.
            (_, Some(_)) if has("White") || has("Variant") => Game::Chess,
            (_, Some(_)) => expected.unwrap_or(Game::Chess),
            (_, None) => expected.unwrap_or(if has("White") { Game::Chess } else { Game::Xiangqi }),
        };
        match likeliest {
            Game::Xiangqi => [Game::Xiangqi, Game::Chess].into(),
            Game::Chess if words.could_be_xiangqi() => [Game::Chess, Game::Xiangqi].into(),
            Game::Chess => [Game::Chess].into_iter().collect(),
        }
    }
}
