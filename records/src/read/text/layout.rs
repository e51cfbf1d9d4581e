//! Whether lines of bare moves are one game each, or one game together.

use crate::{
    notation::Written,
    read::{
        draft::{Draft, Noted},
        replay::Replayer,
    },
};

/// A list's layout is first judged on this many lines, or on fewer that hold this many moves.
pub(super) const SAMPLE_LINES: usize = 16;
pub(super) const SAMPLE_MOVES: usize = 2_000;
/// A line that is legal for this long from the start is no accident.
const TELLING_PLIES: usize = 4;

pub(super) fn lines(draft: &Draft) -> impl Iterator<Item = &[Noted]> {
    draft.moves.chunk_by(|left, right| left.place == right.place)
}

pub(super) fn is_a_game_a_line(draft: &Draft, replayer: &Replayer) -> bool {
    let count = lines(draft).count();
    if count < 2 {
        return false;
    }
    let is_legal = |moves: &[Noted]| replayer.main_line(draft, moves).is_ok();
    let starting = lines(draft).filter(|line| is_legal(&line[..line.len().min(TELLING_PLIES)])).count();
    if is_legal(&draft.moves) {
        // Legal both ways: lists in coordinates are written by programs, a game a line; others by people.
        starting == count && matches!(draft.moves[0].written, Written::Coordinates(_))
    } else {
        // Many single moves of an opening are also legal first moves, so short lines must all be.
        starting == count || starting * 2 > count && lines(draft).any(|line| line.len() > 2)
    }
}
