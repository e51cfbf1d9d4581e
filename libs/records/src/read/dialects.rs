//! Which notation a game is in, and whether every move is legal in it.
//!
//! Files seldom say, and `e4` or `h2h4` is a move in several. So the dialects that the words allow are tried,
//! likeliest first, and one is accepted only if the whole game is legal in it.

use arrayvec::ArrayVec;
use herd_rules::{Board, Game, Move, Position};

use super::draft::{Draft, Noted};
use crate::{
    NULL_MOVE,
    error::{Fault, Problem},
    notation::{self, Algebraic, Dialect, Flaw, Reading, Written},
    record::find_tag,
};

/// Where a replay broke off.
struct Stop {
    index: usize,
    flaw: Flaw,
    start: Box<Board>,
    played: Vec<Move>,
}

/// A start, and legal moves from it.
pub(super) type Line = (Board, Vec<Move>);

/// The moves being replayed.
pub(super) struct Words<'a> {
    pub draft: &'a Draft,
    pub moves: &'a [Noted],
    pub null_moves: bool,
}

impl Words<'_> {
    /// The line from the first start that allows one, else the error of the attempt that got furthest.
    pub fn best_line(&self, starts: impl IntoIterator<Item = Board>) -> Result<Line, Fault> {
        let mut furthest: Option<Stop> = None;
        for start in starts {
            for dialect in self.dialects(start.game()) {
                match self.play(&start, dialect).and_then(|played| self.confirm(&start, dialect, played)) {
                    Ok(played) => return Ok((start, played)),
                    Err(stop) if matches!(stop.flaw, Flaw::RankNumbering) => return Err(self.explain(stop)),
                    Err(stop) if furthest.as_ref().is_none_or(|known| stop.index > known.index) => {
                        furthest = Some(stop);
                    }
                    Err(_) => {}
                }
            }
        }
        Err(furthest.map_or_else(|| Problem::NoGames.into(), |stop| self.explain(stop)))
    }

    fn dialects(&self, game: Game) -> ArrayVec<Dialect, 3> {
        let algebraic =
            |first_rank| Dialect::Algebraic(Reading { first_rank, caseless: self.is_caseless(game) });
        let mut dialects = ArrayVec::new();
        match (game, self.first()) {
            (Game::Chess, _) => dialects.push(algebraic(1)),
            (_, Some(Written::Algebraic(_))) => {
                let likelier = self.first_rank().unwrap_or(0);
                dialects.extend([algebraic(likelier), algebraic(1 - likelier)]);
            }
            _ => {
                dialects.push(Dialect::Native);
                // Fairy-Stockfish's `h3e3 h10g8` and WinBoard's `E0a2 Hg7` only start like ICCS.
                if self.algebraic().next().is_some() && (self.names_rank_ten() || self.starts_in_mixed_case())
                {
                    dialects.extend([algebraic(0), algebraic(1)]);
                }
            }
        }
        dialects
    }

    fn play(&self, start: &Board, dialect: Dialect) -> Result<Vec<Move>, Stop> {
        let mut board = start.clone();
        let mut played = Vec::with_capacity(self.moves.len());
        for (index, noted) in self.moves.iter().enumerate() {
            match noted.written.resolve(self.draft.word(noted), dialect, &board) {
                Ok(legal) => {
                    board.play_unchecked(legal);
                    played.push(legal);
                }
                Err(flaw) => match notation::pass(&board, NULL_MOVE) {
                    Some(passed) if flaw == Flaw::Null && self.null_moves => {
                        board = passed;
                        played.push(NULL_MOVE);
                    }
                    _ => return Err(Stop { index, flaw, start: start.clone().into(), played }),
                },
            }
        }
        Ok(played)
    }

    /// Turns down a line that is legal but may not be the one meant.
    fn confirm(&self, start: &Board, dialect: Dialect, played: Vec<Move>) -> Result<Vec<Move>, Stop> {
        let doubt = match (dialect, start) {
            (Dialect::Native, _) => self.first_out_of_turn(start).map(|index| (index, Flaw::OutOfTurn)),
            (Dialect::Algebraic(reading), Board::Xiangqi(_)) if self.first_rank().is_none() => {
                let other = Dialect::Algebraic(Reading { first_rank: 1 - reading.first_rank, ..reading });
                self.play(start, other).is_ok().then_some((0, Flaw::RankNumbering))
            }
            _ => None,
        };
        match doubt {
            Some((index, flaw)) => Err(Stop { index, flaw, start: start.clone().into(), played }),
            None => Ok(played),
        }
    }

    /// A Chinese move is often legal for either side, so a lost one can go unnoticed. Where a game gives each
    /// side its own numerals, it must end with them in step. A slip that later moves put right is let pass.
    fn first_out_of_turn(&self, start: &Board) -> Option<usize> {
        let numerals = |index: usize| match self.moves[index].written {
            Written::Relative(relative) => relative.numerals,
            _ => None,
        };
        let mover =
            |index: usize| if index.is_multiple_of(2) { start.side_to_move() } else { !start.side_to_move() };
        let indices = || 0..self.moves.len();
        let first = indices().rev().take_while(|&index| numerals(index) == Some(!mover(index))).last()?;
        indices().any(|index| numerals(index) == Some(mover(first))).then_some(first)
    }

    fn explain(&self, stop: Stop) -> Fault {
        let Stop { index, flaw, start: mut board, played } = stop;
        for &legal in &played[..index] {
            match notation::pass(&board, legal) {
                Some(passed) => *board = passed,
                None => board.play_unchecked(legal),
            }
        }
        let noted = &self.moves[index];
        let text = self.draft.word(noted).to_owned();
        Problem::Move { text, ply: index + 1, flaw, fen: board.fen() }.at(noted.place)
    }

    pub fn opening(&self) -> String {
        let shown: Vec<&str> = self.moves.iter().take(4).map(|noted| self.draft.word(noted)).collect();
        shown.join(" ") + if self.moves.len() > shown.len() { " ..." } else { "" }
    }

    pub fn first(&self) -> Option<Written> {
        self.moves
            .iter()
            .map(|noted| noted.written)
            .find(|written| !matches!(written, Written::Junk | Written::Null))
    }

    fn algebraic(&self) -> impl Iterator<Item = Algebraic> {
        self.moves.iter().filter_map(|noted| match noted.written {
            Written::Algebraic(algebraic) => Some(algebraic),
            _ => None,
        })
    }

    /// Whether a move starts with a letter that no chess move does.
    pub fn could_be_xiangqi(&self) -> bool {
        matches!(self.first(), Some(Written::Coordinates(_)))
            || self.algebraic().filter_map(Algebraic::lead).any(|lead| b"CHEAP".contains(&lead))
            || self.algebraic().any(Algebraic::has_lost_case)
            || self.names_rank_ten()
    }

    fn names_rank_ten(&self) -> bool {
        self.moves.iter().any(|noted| self.draft.word(noted).contains("10"))
    }

    fn starts_in_mixed_case(&self) -> bool {
        let word = self.moves.first().map_or("", |first| self.draft.word(first));
        word.contains(char::is_uppercase) && word.contains(char::is_lowercase)
    }

    fn is_caseless(&self, game: Game) -> bool {
        let is_upper_case_uci = |noted: &Noted| {
            matches!(noted.written, Written::Coordinates(_))
                && !self.draft.word(noted).contains(char::is_lowercase)
        };
        self.algebraic().any(Algebraic::has_lost_case)
            || game == Game::Chess && self.moves.iter().any(is_upper_case_uci)
    }

    /// The number of xiangqi's first rank, where the habits of pychess or WinBoard give it away.
    fn first_rank(&self) -> Option<u8> {
        let tag_holds =
            |name, part| find_tag(&self.draft.tags, name).is_some_and(|value| value.contains(part));
        if tag_holds("Site", "pychess") || self.algebraic().any(|written| written.lead() == Some(b'P')) {
            Some(1)
        } else {
            let has_bare_square = || self.algebraic().any(|written| written.lead().is_none());
            (tag_holds("Event", "Computer Chess Game") || has_bare_square()).then_some(0)
        }
    }
}
