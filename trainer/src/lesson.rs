//! Games turned into the decoder's input and targets.

use std::ops::Range;

use herd_checkpoint::{Bags, Encoding};
use herd_model::Sequences;
use herd_rules::{Board, Move, MoveList, Outcome, Position, Side, xiangqi};

use crate::corpus::Example;

/// What `cross_entropy` leaves out.
pub(crate) const NO_TARGET: i64 = -100;

/// As much of a game as fits in the context: exactly what the model sees when it plays these plies.
#[derive(Clone)]
pub(crate) struct Excerpt<'a> {
    example: &'a Example,
    first_seen: usize,
    taught: Range<usize>,
    pub tokens: usize,
    pub mirrored: bool,
}

/// One sequence of a batch: an excerpt, or several packed together.
pub(crate) type Row<'a> = Vec<Excerpt<'a>>;

pub(crate) fn tokens_in(row: &Row) -> usize {
    row.iter().map(|excerpt| excerpt.tokens).sum()
}

/// Every ply of every game is taught in exactly one excerpt. So is its end, to a family that learns that.
pub(crate) fn excerpts<'a>(examples: &'a [Example], encoding: &Encoding) -> Vec<Excerpt<'a>> {
    let mut excerpts = Vec::with_capacity(examples.len());
    for example in examples {
        let (mut ply, plies) = (0, example.moves.len() + usize::from(encoding.end_output().is_some()));
        while ply < plies {
            let first_seen = encoding.window_start(ply);
            let end = plies.min(first_seen + encoding.window());
            let tokens = encoding.tokens_for(end - first_seen);
            excerpts.push(Excerpt { example, first_seen, taught: ply..end, tokens, mirrored: false });
            ply = end;
        }
    }
    excerpts
}

#[derive(Default)]
pub(crate) struct Lesson {
    pub sequences: Sequences,
    /// For a family that scores only legal moves: which of them was played at each wanted token.
    pub moves: Vec<i64>,
    /// And what the game came to for the mover, in half points.
    pub outcomes: Vec<i64>,
    /// For the others: the outputs that the played move picks, one in each softmax.
    pub picks: Bags,
}

impl Lesson {
    pub fn new<'a>(encoding: &Encoding, rows: impl Iterator<Item = &'a Row<'a>> + Clone) -> Lesson {
        let mut lesson = Lesson::default();
        // Few lengths, because LibTorch prepares kernels for each shape that it meets.
        lesson.sequences.length = rows.clone().map(tokens_in).max().unwrap_or(0).next_multiple_of(8);
        for row in rows {
            row.iter().for_each(|excerpt| lesson.add(encoding, excerpt));
            (tokens_in(row)..lesson.sequences.length).for_each(|_| lesson.sequences.tokens.push(&[]));
        }
        lesson
    }

    fn add(&mut self, encoding: &Encoding, excerpt: &Excerpt) {
        let (example, input) = (excerpt.example, &mut self.sequences);
        let mut start = example.start.as_deref().cloned().unwrap_or_else(|| Board::start(encoding.game));
        let mut orient: fn(Move) -> Move = |played| played;
        if let (true, Board::Xiangqi(position)) = (excerpt.mirrored, &mut start) {
            *position = position.mirrored();
            orient = |played| Move::xiangqi(xiangqi::mirror(played.from()), xiangqi::mirror(played.to()));
        }
        let winner = if example.outcome == Some(Outcome::SecondWins) { Side::Second } else { Side::First };
        let (mut encoder, mut legal, only_legal) =
            (encoding.encoder(start, winner), MoveList::new(), encoding.softmaxes().is_empty());
        for ply in 0..excerpt.taught.end {
            if ply >= excerpt.first_seen {
                encoder.push_tokens(ply == excerpt.first_seen, &mut input.tokens);
            }
            let played = example.moves.get(ply).map(|&played| orient(played));
            if excerpt.taught.contains(&ply) {
                input.wanted.push(input.tokens.len() as i64 - 1);
                match played {
                    None => self.picks.push(encoding.end_output().as_slice()),
                    Some(played) if !only_legal => encoder.push_choices(&[played], &mut self.picks),
                    Some(played) => {
                        encoder.board().legal_moves(&mut legal);
                        encoder.push_choices(&legal, &mut input.choices);
                        input.choice_counts.push(legal.len() as i64);
                        self.moves.push(
                            legal
                                .iter()
                                .position(|&choice| choice == played)
                                .expect("recorded moves are legal") as i64,
                        );
                        let side = encoder.board().side_to_move();
                        self.outcomes.push(
                            example.outcome.map_or(NO_TARGET, |outcome| outcome.half_points(side) as i64),
                        );
                    }
                }
            }
            played.inspect(|&played| encoder.advance(played));
        }
    }

    pub fn positions(&self) -> usize {
        self.sequences.wanted.len()
    }
}
