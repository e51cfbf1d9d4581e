//! Games written out as the decoder's input.

use std::ops::Range;

use herd_encoding::{Encoder, Encoding};
use herd_model::Sequences;
use herd_rules::{Board, Move, MoveList, Position, Side, xiangqi};

/// A game, whose moves are legal.
pub struct GameView<'a> {
    pub start: &'a Board,
    pub moves: &'a [Move],
    /// Who is to win, for a family that is told.
    pub winner: Side,
}

/// Swaps left and right, in a game whose rules do not tell them apart. Returns what does the same to a move.
pub(crate) fn mirror(start: &mut Board) -> Option<fn(Move) -> Move> {
    match start {
        Board::Xiangqi(position) => {
            *position = position.mirrored();
            Some(|played| Move::xiangqi(xiangqi::mirror(played.from()), xiangqi::mirror(played.to())))
        }
        Board::Chess(_) => None,
    }
}

/// As much of a game as fits in the context: exactly what the model sees when it plays these plies.
#[derive(Clone, Debug)]
pub struct Window {
    first_seen: usize,
    pub plies: Range<usize>,
    pub tokens: usize,
}

impl Window {
    /// Each of a game's plies is in exactly one of these.
    pub fn all(encoding: &Encoding, plies: usize) -> impl Iterator<Item = Window> {
        let from = move |ply| (ply < plies).then(|| Window::from_ply(encoding, ply, plies));
        std::iter::successors(from(0), move |window| from(window.plies.end))
    }

    pub(crate) fn from_ply(encoding: &Encoding, ply: usize, plies: usize) -> Window {
        let first_seen = encoding.window_start(ply);
        let end = plies.min(first_seen + encoding.window());
        Window { first_seen, plies: ply..end, tokens: encoding.tokens_for(end - first_seen) }
    }
}

/// Writes the rows of one micro-batch. A row is one window, or several packed together.
pub struct SequenceBuilder<'a> {
    encoding: &'a Encoding,
    sequences: Sequences,
    legal: MoveList,
}

/// A position in a window. Nothing is predicted there unless it is wanted.
pub struct Ply<'a> {
    /// The ply's number, counted from the game's start.
    pub number: usize,
    /// The move that was played here. None at the game's end.
    pub played: Option<Move>,
    pub encoder: &'a dyn Encoder,
    sequences: &'a mut Sequences,
    legal: &'a mut MoveList,
}

impl Ply<'_> {
    pub fn mover(&self) -> Side {
        self.encoder.board().side_to_move()
    }

    /// Asks for the head's outputs here, with no legal filter.
    pub fn want(&mut self) {
        self.sequences.wanted.push(self.sequences.tokens.len() as i64 - 1);
    }

    /// Asks for a logit for each legal move, in any family. Returns the moves in the logits' order.
    pub fn want_legal_moves(&mut self) -> &[Move] {
        self.want();
        self.encoder.board().legal_moves(self.legal);
        push_choices(self.sequences, self.encoder, self.legal);
        self.legal
    }

    /// Asks for a logit for each of these legal moves.
    pub fn want_moves(&mut self, moves: &[Move]) {
        self.want();
        push_choices(self.sequences, self.encoder, moves);
    }
}

fn push_choices(sequences: &mut Sequences, encoder: &dyn Encoder, moves: &[Move]) {
    encoder.push_choices(moves, &mut sequences.choices);
    sequences.choice_counts.push(moves.len() as i64);
}

impl<'a> SequenceBuilder<'a> {
    /// `longest` is the most tokens in any row.
    pub fn new(encoding: &'a Encoding, longest: usize) -> SequenceBuilder<'a> {
        // Few lengths, because LibTorch prepares kernels for each shape that it meets.
        let length = longest.next_multiple_of(8).min(encoding.context);
        let sequences = Sequences { length, ..Sequences::default() };
        SequenceBuilder { encoding, sequences, legal: MoveList::new() }
    }

    /// Adds the window to the present row, and shows `visit` each of its plies.
    pub fn write(&mut self, view: &GameView, window: &Window, mut visit: impl FnMut(Ply)) {
        let mut encoder = self.encoding.encoder(view.start.clone(), view.winner);
        for number in 0..window.plies.end {
            if number >= window.first_seen {
                encoder.push_tokens(number == window.first_seen, &mut self.sequences.tokens);
            }
            let played = view.moves.get(number).copied();
            if number >= window.plies.start {
                let (sequences, legal) = (&mut self.sequences, &mut self.legal);
                visit(Ply { number, played, encoder: &*encoder, sequences, legal });
            }
            if let Some(played) = played {
                encoder.advance(played);
            }
        }
    }

    pub fn end_row(&mut self) {
        while !self.sequences.tokens.len().is_multiple_of(self.sequences.length) {
            self.sequences.tokens.push(&[]);
        }
    }

    pub fn finish(self) -> Sequences {
        self.sequences
    }
}
