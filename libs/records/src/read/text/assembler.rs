//! Decides where one game of a text ends and the next begins.

use std::collections::BTreeMap;

use herd_rules::{Game, Outcome, Side};

use super::{
    backlog::Backlog,
    columns::Row,
    labels,
    layout::{self, Layout},
    prose::Progress,
};
use crate::{
    error::{Fault, Place, Problem, excerpt},
    notation::Written,
    read::{draft::Draft, replay::Replayer, results},
    record::find_tag,
};

const EITHER_LAYOUT: &str =
    "these lines are legal as one game and as a game each: number the moves, as in 1. e4 e5, to show which";

pub(super) struct Assembler {
    pub finished: Backlog,
    draft: Draft,
    seen: Seen,
    /// The file has shown itself to be a list of bare moves with a game on each line.
    a_game_a_line: bool,
    /// The file has had a line with a result and then moves.
    pub has_results_first: bool,
    /// Whether every game so far had a result after its moves. None before the first.
    always_closed: Option<bool>,
}

/// What the current game's text has held so far.
#[derive(Default)]
struct Seen {
    first_tag: Option<String>,
    last_number: Option<u32>,
    /// How many moves came before the last number, and whether it announced the second side's move.
    numbered_at: Option<(usize, Side)>,
    /// `1.` came again after one move. Unless `2.` follows the next, that move was a game of its own.
    first_number_again: bool,
    /// The result that stood before the moves.
    leading_result: Option<(Option<Outcome>, Place)>,
    result: Option<Place>,
    /// What a row's number says of the result.
    numbered_result: Option<Result<Outcome, Problem>>,
    /// Pairs of digits that end a line, by how many moves came before. After a game's last move they are a score.
    digit_pairs: BTreeMap<usize, (String, Place)>,
    /// Prose after PGN tags. It is harmless after the game's end, and damage before it.
    prose: Option<(String, Place)>,
    bare_lines: usize,
    moves_before_this_line: usize,
}

impl Assembler {
    pub fn new(replayer: Replayer) -> Assembler {
        let (draft, seen) = Default::default();
        Assembler {
            finished: Backlog::new(replayer),
            draft,
            seen,
            a_game_a_line: false,
            has_results_first: false,
            always_closed: None,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.seen.result.is_some()
    }

    pub fn progress(&self) -> Progress {
        if self.is_closed() {
            Progress::Between
        } else if !self.draft.moves.is_empty() {
            Progress::UnderWay
        } else if self.is_announced() || self.a_game_a_line || self.seen.leading_result.is_some() {
            Progress::Announced
        } else {
            Progress::Between
        }
    }

    pub fn is_announced(&self) -> bool {
        self.seen.first_tag.is_some() || self.draft.fen.is_some()
    }

    fn is_past_header(&self) -> bool {
        self.is_closed() || !self.draft.moves.is_empty()
    }

    fn is_bare(&self) -> bool {
        !self.is_announced() && self.seen.last_number.is_none()
    }

    fn start_at(&mut self, place: Place) {
        if self.draft.place == Place::File {
            self.draft.place = place;
        }
    }

    pub fn fail(&mut self, problem: Problem, place: Place) {
        self.draft.fail(problem, place);
    }

    pub fn tag(&mut self, name: &str, value: String, follows_a_break: bool, place: Place) {
        // In a list of positions, only a tag that comes again shows where the next one starts.
        let is_next_game = self.seen.first_tag.as_ref().is_none_or(|first| {
            first.eq_ignore_ascii_case(name) && (follows_a_break || self.draft.fen.is_some())
                || name.eq_ignore_ascii_case("FEN") && self.draft.fen.is_some()
                || follows_a_break && find_tag(&self.draft.tags, name).is_some()
        });
        if is_next_game || self.is_past_header() {
            self.finish();
            self.seen.first_tag = Some(name.to_owned());
            self.start_at(place);
        }
        self.draft.add_tag(name, value, place);
    }

    pub fn broken_tag(&mut self, place: Place) {
        if self.seen.first_tag.is_none() || self.is_past_header() {
            self.finish();
            self.seen.first_tag = Some(String::new());
        }
        self.fail(Problem::Malformed("the tag that starts here is never closed"), place);
    }

    pub fn fen(&mut self, fen: &str, place: Place) {
        if self.is_past_header() || self.draft.fen.is_some() {
            self.finish();
        }
        self.start_at(place);
        self.draft.add_tag("FEN", fen.to_owned(), place);
    }

    /// Starts the game of a table's row, whose moves are still to come.
    pub fn row(&mut self, row: Row, place: Place) {
        self.finish();
        self.seen.first_tag = Some(String::new());
        self.start_at(place);
        self.seen.numbered_result = row.numbered_result;
        row.problem.into_iter().for_each(|problem| self.fail(problem, place));
        row.tags.into_iter().for_each(|(name, value)| self.draft.add_tag(&name, value, place));
    }

    pub fn end_of_row(&mut self, place: Place) {
        if !self.is_past_header() && self.draft.fen.is_none() {
            self.fail(Problem::Malformed("this row has no moves"), place);
        }
        self.finish();
    }

    /// Returns whether the line gave the game a tag or its result.
    pub fn prose(&mut self, line: &str, place: Place) -> bool {
        match labels::parse(line) {
            Some(("Result", value)) if self.is_past_header() && self.draft.outcome.is_none() => {
                self.settle_first_number();
                self.draft.add_tag("Result", value.to_owned(), place);
            }
            _ if self.seen.first_tag.is_some() && !self.is_closed() => {
                self.seen.prose.get_or_insert_with(|| (excerpt(line), place));
                let Some(outcome) = results::ending(line).filter(|_| self.is_past_header()) else {
                    return false;
                };
                self.result(outcome, place);
            }
            Some((tag, value)) => {
                if self.is_past_header() || find_tag(&self.draft.tags, tag).is_some() {
                    self.finish();
                }
                self.draft.add_tag(tag, value.to_owned(), place);
            }
            None => return false,
        }
        true
    }

    #[inline]
    pub fn number(&mut self, number: u32, side: Side) {
        self.seen.first_number_again &= number != 2 || self.draft.moves.len() != 2;
        self.settle_first_number();
        if let Some(result) = self.seen.result
            && self.seen.last_number.is_some_and(|last| number > 1 && number.abs_diff(last) <= 1)
        {
            self.go_on_after_result(result);
        } else if self.is_closed() || number == 1 && self.draft.moves.len() >= 2 {
            self.finish();
        }
        self.seen.first_number_again = number == 1 && side == Side::First && self.draft.moves.len() == 1;
        self.seen.last_number = Some(number);
        self.seen.numbered_at = Some((self.draft.moves.len(), side));
    }

    #[inline]
    fn settle_first_number(&mut self) {
        if self.seen.first_number_again && self.draft.moves.len() > 1 {
            self.finish_first_move();
        }
    }

    #[cold]
    fn finish_first_move(&mut self) {
        let later_moves = self.draft.moves.split_off(1);
        let next = self.draft.part(&later_moves);
        self.finish();
        self.draft = next;
        self.seen.last_number = Some(1);
        self.seen.numbered_at = Some((0, Side::First));
    }

    #[inline]
    pub fn add_move(&mut self, written: Written, word: &str, place: Place) {
        match self.seen.result {
            None => {}
            Some(result) if result != place => self.finish(),
            Some(_) if written == Written::Junk => return,
            Some(result) => self.go_on_after_result(result),
        }
        if self.draft.moves.is_empty() {
            self.start_at(place);
            self.seen.prose = None;
        } else if self.seen.prose.is_some() {
            self.take_prose_for_damage();
        }
        self.draft.add_move(written, word, place);
    }

    /// Takes the result with which a line starts, if it belongs to the game after it: when that game follows on
    /// the line, when the last game had its result first too, or when no game has come before it.
    pub fn take_leading_result(&mut self, outcome: Option<Outcome>, has_game: bool, place: Place) -> bool {
        let is_first =
            self.always_closed.is_none() && self.progress() == Progress::Between && !self.is_closed();
        let closes_tagged_game = self.seen.first_tag.is_some() && self.progress() == Progress::UnderWay;
        let follows_another = self.seen.leading_result.is_some();
        let leads = !closes_tagged_game && (has_game || follows_another || is_first && outcome.is_some());
        if leads {
            self.has_results_first |= has_game;
            if self.is_past_header() || follows_another && self.draft.place != place {
                self.finish();
            }
            self.seen.leading_result = Some((outcome, place));
        }
        leads
    }

    /// The `Result` tag outranks the mark after the moves.
    pub fn result(&mut self, outcome: Option<Outcome>, place: Place) {
        self.settle_first_number();
        if self.is_announced() || self.is_past_header() {
            self.take_prose_for_damage();
            self.draft.outcome = self.draft.outcome.or(outcome);
            self.seen.result = Some(place);
        }
    }

    pub fn digit_pair(&mut self, digits: String, place: Place) {
        if self.progress() == Progress::UnderWay {
            self.settle_first_number();
            self.seen.digit_pairs.insert(self.draft.moves.len(), (digits, place));
        }
    }

    /// A last word `0-0` is a double forfeit in xiangqi, or if it lacks the number that White's move would have,
    /// or if the tag says so and no number announces it as a move. Before a `*`, it takes both signs.
    fn take_double_forfeit(&mut self) {
        let Some(last) = self.draft.moves.last().filter(|last| self.draft.word(last) == "0-0") else {
            return;
        };
        let place = last.place;
        let is_xiangqi = self.draft.game == Some(Game::Xiangqi)
            || matches!(self.draft.moves[0].written, Written::Relative(_));
        let since_number = self.seen.numbered_at.map(|(at, side)| (self.draft.moves.len() - at, side));
        let lacks_its_number = matches!(since_number, Some((2, Side::Second) | (3, Side::First)));
        let tag_says_so = self.draft.other_result.as_ref().is_some_and(|(result, _)| result.starts_with('0'));
        let is_forfeit = match since_number {
            _ if self.is_closed() => lacks_its_number && tag_says_so && self.draft.outcome.is_none(),
            _ if is_xiangqi => true,
            Some((1, _)) => false,
            _ if lacks_its_number => self.draft.outcome.is_none(),
            _ => tag_says_so,
        };
        if is_forfeit {
            self.draft.moves.pop();
            self.seen.result = Some(place);
        }
    }

    fn go_on_after_result(&mut self, result: Place) {
        self.fail(Problem::Malformed("the moves go on after the result"), result);
        self.seen.result = None;
    }

    fn take_prose_for_damage(&mut self) {
        if let Some((line, place)) = self.seen.prose.take() {
            self.draft.add_move(Written::Junk, &line, place);
        }
    }

    pub fn end_of_line(&mut self) {
        let moves = self.draft.moves.len();
        if !self.is_bare() || std::mem::replace(&mut self.seen.moves_before_this_line, moves) == moves {
            return;
        }
        self.seen.bare_lines += 1;
        let is_sample = self.seen.bare_lines >= layout::SAMPLE_LINES || moves > layout::SAMPLE_MOVES;
        if is_sample && self.seen.bare_lines > 1 && self.seen.bare_lines.is_power_of_two() {
            self.a_game_a_line = layout::of(&self.draft, self.finished.catch_up()) == Layout::AGameALine;
        }
        if self.a_game_a_line {
            self.finish();
        }
    }

    /// Ends the current game, if one has begun.
    pub fn finish(&mut self) {
        self.settle_first_number();
        self.take_double_forfeit();
        if self.seen.bare_lines > 1 && self.is_bare() && self.draft.fault.is_none() {
            let layout = layout::of(&self.draft, self.finished.catch_up());
            self.a_game_a_line = layout == Layout::AGameALine;
            match layout {
                Layout::AGameALine => return self.finish_each_line(),
                Layout::Either => self.fail(Problem::Malformed(EITHER_LAYOUT), self.draft.place),
                Layout::OneGame => {}
            }
        }
        if let Some(score) = self.seen.digit_pairs.remove(&self.draft.moves.len()) {
            self.draft.other_result = Some(score);
        }
        let has_content = self.is_past_header() || self.draft.fen.is_some();
        if let Some((outcome, place)) = self.seen.leading_result {
            self.draft.outcome = self.draft.outcome.or(outcome);
            if !has_content && self.has_results_first {
                self.fail(Problem::Malformed("this result has no moves"), place);
            }
        }
        match self.seen.numbered_result.take().filter(|_| self.draft.outcome.is_none()) {
            Some(Ok(outcome)) => self.draft.outcome = Some(outcome),
            Some(Err(problem)) if !self.draft.moves.is_empty() => self.fail(problem, self.draft.place),
            _ => {}
        }
        if !has_content && self.is_announced() {
            self.fail(
                Problem::Malformed("these tags have no moves, position or result after them"),
                self.draft.place,
            );
        }
        if has_content || self.draft.fault.is_some() {
            self.always_closed = Some(self.is_closed() && self.always_closed != Some(false));
            self.finished.push(self.draft.take());
        }
        self.forget();
    }

    /// Some programs write no result after the moves, so only a break with the file's habit shows a cut.
    pub fn end_of_file(&mut self) {
        if self.always_closed == Some(true) && self.draft.outcome.is_some() && !self.is_closed() {
            let place = self.draft.moves.last().map_or(self.draft.place, |last| last.place);
            self.fail(
                Problem::Malformed("the file ends before this game's result, so it seems cut short"),
                place,
            );
        }
        self.finish();
        self.finished.catch_up();
    }

    fn finish_each_line(&mut self) {
        let mut moves = 0;
        for line in layout::lines(&self.draft) {
            let mut game = self.draft.part(line);
            moves += line.len();
            game.other_result = self.seen.digit_pairs.remove(&moves);
            let closing = self.draft.outcome.filter(|_| self.seen.result == Some(game.place));
            game.outcome = closing.or(self.seen.leading_result.take().and_then(|(outcome, _)| outcome));
            self.finished.push(game);
        }
        self.forget();
    }

    fn forget(&mut self) {
        self.draft.take();
        self.seen = Seen::default();
    }

    /// Adds a game that was put together elsewhere.
    pub fn add_game(&mut self, draft: Draft) {
        self.finish();
        self.finished.push(draft);
    }

    /// The text cannot be read any further. A game without its result may be incomplete, so is not given.
    pub fn break_off(&mut self, fault: Fault) {
        if self.is_closed() {
            self.finish();
        }
        self.finished.push_fault(fault);
    }
}
