//! Games turned into the decoder's input and targets.

use std::ops::Range;

use herd_checkpoint::{Config, window_start};
use herd_model::Sequences;
use herd_rules::{Board, Move, MoveList, Position, xiangqi};

use crate::corpus::Example;

/// What `cross_entropy` leaves out.
pub(crate) const NO_TARGET: i64 = -100;

/// As much of a game as fits in the context: exactly what the model sees when it plays these plies.
#[derive(Clone)]
pub(crate) struct Excerpt<'a> {
    example: &'a Example,
    first_seen: usize,
    taught: Range<usize>,
    pub mirrored: bool,
}

impl Excerpt<'_> {
    pub fn tokens(&self) -> usize {
        self.taught.end - self.first_seen
    }
}

/// Every ply of every game is taught in exactly one excerpt.
pub(crate) fn excerpts(examples: &[Example], context: usize) -> Vec<Excerpt<'_>> {
    let mut excerpts = Vec::with_capacity(examples.len());
    for example in examples {
        let mut ply = 0;
        while ply < example.moves.len() {
            let first_seen = window_start(ply, context);
            let end = example.moves.len().min(first_seen + context);
            excerpts.push(Excerpt { example, first_seen, taught: ply..end, mirrored: false });
            ply = end;
        }
    }
    excerpts
}

#[derive(Default)]
pub(crate) struct Lesson {
    pub sequences: Sequences,
    /// At each wanted token, which of the legal moves was played.
    pub moves: Vec<i64>,
    /// And what the game came to for the mover, in half points.
    pub outcomes: Vec<i64>,
}

impl Lesson {
    pub fn new<'a>(config: &Config, excerpts: impl Iterator<Item = &'a Excerpt<'a>> + Clone) -> Lesson {
        let mut lesson = Lesson::default();
        // Few lengths, because LibTorch prepares kernels for each shape that it meets.
        lesson.sequences.length =
            excerpts.clone().map(Excerpt::tokens).max().unwrap_or(0).next_multiple_of(8);
        excerpts.for_each(|excerpt| lesson.add(config, excerpt));
        lesson
    }

    fn add(&mut self, config: &Config, excerpt: &Excerpt) {
        let (example, input) = (excerpt.example, &mut self.sequences);
        let mut start = example.start.as_deref().cloned().unwrap_or_else(|| Board::start(config.game));
        let mut orient: fn(Move) -> Move = |played| played;
        if let (true, Board::Xiangqi(position)) = (excerpt.mirrored, &mut start) {
            *position = position.mirrored();
            orient = |played| Move::xiangqi(xiangqi::mirror(played.from()), xiangqi::mirror(played.to()));
        }
        let (mut encoder, mut legal) =
            (config.encoder(&start).expect("the corpus is of the model's game"), MoveList::new());
        for (ply, played) in
            example.moves[..excerpt.taught.end].iter().map(|&played| orient(played)).enumerate()
        {
            if ply >= excerpt.first_seen {
                encoder.push_token(&mut input.tokens);
            }
            if excerpt.taught.contains(&ply) {
                encoder.board().legal_moves(&mut legal);
                encoder.push_choices(&legal, &mut input.choices);
                input.wanted.push(input.tokens.len() as i64 - 1);
                input.choice_counts.push(legal.len() as i64);
                self.moves.push(
                    legal.iter().position(|&choice| choice == played).expect("recorded moves are legal")
                        as i64,
                );
                let side = encoder.board().side_to_move();
                self.outcomes
                    .push(example.outcome.map_or(NO_TARGET, |outcome| outcome.half_points(side) as i64));
            }
            encoder.advance(played);
        }
        (excerpt.tokens()..input.length).for_each(|_| input.tokens.push(&[]));
    }

    pub fn positions(&self) -> usize {
        self.moves.len()
    }
}
