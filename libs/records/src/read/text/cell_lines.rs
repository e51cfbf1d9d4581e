//! Plays the moves in a table's cell, to learn how the row's other cells bear on them.

use std::collections::HashSet;

use herd_rules::{Board, Move, Position};

use super::{content::tokens_of, words::Kind};
use crate::{
    error::Place,
    read::{draft::Draft, fen, replay::Replayer},
};

/// A cell's moves, if it has some and all are legal. A blank `start` is the usual one.
pub(super) fn line_of(cell: &str, start: &str, replayer: &Replayer) -> Option<(Board, Vec<Move>)> {
    let mut draft = Draft::default();
    draft.add_tag("FEN", start.to_owned(), Place::File);
    let tokens = tokens_of(cell)?;
    for token in tokens.all() {
        if let (Kind::Move(written), true) = (token.kind, token.is_move()) {
            draft.add_move(written, tokens.text(token), Place::File);
        }
    }
    replayer.main_line(&draft, &draft.moves).ok().filter(|(_, moves)| !moves.is_empty())
}

/// The positions after each of a cell's moves. Only their pieces are kept, since programs differ over a FEN's
/// other fields and may leave them out.
#[derive(Default)]
pub(super) struct Reached(HashSet<String>);

fn pieces(fen: &str) -> &str {
    fen.split_whitespace().next().unwrap_or_default()
}

impl Reached {
    /// From each of the `starts` at which the moves are legal.
    pub fn by<'a>(cell: &str, starts: impl IntoIterator<Item = &'a str>, replayer: &Replayer) -> Reached {
        let mut reached = Reached::default();
        for (mut board, moves) in starts.into_iter().filter_map(|start| line_of(cell, start, replayer)) {
            for legal in moves {
                board.play_unchecked(legal);
                reached.0.insert(pieces(&board.fen()).to_owned());
            }
        }
        reached
    }

    pub fn has(&self, position: &str) -> bool {
        let parse = |side| fen::parse(fen::game_of(position), &format!("{} {side}", pieces(position))).ok();
        parse("w").or_else(|| parse("b")).is_some_and(|board| self.0.contains(pieces(&board.fen())))
    }
}
