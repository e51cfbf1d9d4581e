//! The outputs of the head that make each move's logit.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use herd_rules::{
    Move, Position,
    xiangqi::{Kind, SQUARES, Squares},
};

use super::{
    CAPTURES, KINDS, Xiangqi,
    outcomes::{Before, Outcomes},
    placement, seen_by,
};
use crate::{
    Bags,
    sighted::{
        STREAKS, Table, VALUE_OUTPUTS,
        lanes::{Lanes, MOST_LANES, load, push_bags, splat, store, when},
        moves::{Moves, change},
        safety::{HANGING, SAFETIES},
        tables,
    },
};

/// The dearest of some pieces is counted as a capture of it would be.
const BEST_PIECES: usize = CAPTURES;
/// Every step that some piece of the mover can make.
const STEPS: usize = 2062;

tables! { OUTPUTS, VALUE_OUTPUTS;
    STEP[STEPS]
    FROM[KINDS, SQUARES]
    TO[KINDS, SQUARES]
    TAKES[KINDS, CAPTURES, SAFETIES]    // on arrival
    SAFETY[KINDS, SAFETIES, SAFETIES]   // before, after
    CHECK[5, 2]                         // none, then 0, 1, 2 or more replies; the piece hangs
    OURS_HANGING[BEST_PIECES, BEST_PIECES]      // before, after
    THEIRS_HANGING[BEST_PIECES, BEST_PIECES]    // newly, at all
    SEQUEL[KINDS, 3, 2]                 // another piece, the same again, or back; takes the last mover
    AIMS[KINDS, BEST_PIECES, 8]         // what the piece then attacks, its freedom
    PALACES[5, 5]                       // change in attacked squares: theirs, ours
    SPACE[7, 7]                         // change in reach: ours, theirs
    REPEATS[2, 3, STREAKS]              // checks, times that the position reached has stood
}

/// Numbers each pair of squares that a piece of the player at the bottom can step between.
static STEP_NUMBERS: LazyLock<[[u16; SQUARES]; SQUARES]> = LazyLock::new(|| {
    const ADVISOR_SQUARES: [usize; 5] = [3, 5, 13, 21, 23];
    const ELEPHANT_SQUARES: [usize; 7] = [2, 6, 18, 22, 26, 38, 42];
    let (mut numbers, mut count) = ([[0; SQUARES]; SQUARES], 0);
    for (from, row) in numbers.iter_mut().enumerate() {
        for (to, number) in row.iter_mut().enumerate() {
            let both_in = |squares: &[usize]| squares.contains(&from) && squares.contains(&to);
            let possible = match ((from / 9).abs_diff(to / 9), (from % 9).abs_diff(to % 9)) {
                (0, 0) => false,
                (0, _) | (_, 0) | (1, 2) | (2, 1) => true,
                (1, 1) => both_in(&ADVISOR_SQUARES),
                (2, 2) => both_in(&ELEPHANT_SQUARES),
                _ => false,
            };
            // Steps that only a made-up position allows share the first number.
            if possible {
                *number = count;
                count += 1;
            }
        }
    }
    assert_eq!(usize::from(count), STEPS);
    numbers
});

#[inline(always)]
pub(super) fn push<S: Simd>(simd: S, game: &Xiangqi, legal: &[Move], choices: &mut Bags) {
    let Xiangqi { history, threats, .. } = game;
    let board = placement(&history.board);
    let us = history.board.side_to_move();
    let contents = &threats.contents;
    let before = Before::of(game);
    let ours_hanging =
        contents.best_piece(simd, (threats.hanging & board.of_side(us)).bits(), Kind::General as u8);
    let our_reach = threats.reach[us as usize];
    let their_reach = threats.reach[!us as usize];

    for legal in legal.chunks(Lanes::<S>::LEN) {
        let moves = Moves::new(simd, legal);
        let mover = contents.on(simd, moves.from);
        let kind = mover.kind;
        let capture = contents.on(simd, moves.to).kind + 1;
        let from = seen_by(simd, us, moves.from);
        let to = seen_by(simd, us, moves.to);
        let step = step_numbers::<S>(from, to, legal.len());
        let after = Outcomes::of(simd, &before, kind, moves.from, moves.to);

        let check = moves.each_where(after.checks, |check| 1 + board.count_replies(check, 3));
        let hangs = check.simd_ne(1) & after.safety.simd_ge(HANGING as u16);
        // Cannons, chariots and generals count their free squares in pairs.
        let mobility = kind.simd_ge(Kind::Cannon as u16).select((after.mobility + 1) >> 1, after.mobility);
        let palaces = [
            change(simd, (our_reach & Squares::palace(!us)).len(), after.in_palace[0], 0, 2),
            change(simd, (their_reach & Squares::palace(us)).len(), after.in_palace[1], 0, 2),
        ];
        let space = [
            change(simd, our_reach.len(), after.space[0], 1, 3),
            change(simd, their_reach.len(), after.space[1], 1, 3),
        ];
        let rows = [
            STEP.rows(simd, [load(simd, &step)]),
            FROM.rows(simd, [kind, from]),
            TO.rows(simd, [kind, to]),
            TAKES.rows(simd, [kind, capture, after.safety]),
            SAFETY.rows(simd, [kind, mover.safety, after.safety]),
            CHECK.rows(simd, [check, when::<S>(hangs, 1)]),
            OURS_HANGING.rows(simd, [splat(simd, ours_hanging), after.ours_hanging]),
            THEIRS_HANGING.rows(simd, [after.theirs_newly_hanging, after.theirs_hanging]),
            SEQUEL.rows(simd, [kind, moves.sequel(history), moves.takes_last_mover(history)]),
            AIMS.rows(simd, [kind, after.best_attacked, mobility.min(7)]),
            PALACES.rows(simd, palaces),
            SPACE.rows(simd, space),
            REPEATS.rows(
                simd,
                [check.min(1), moves.times_seen_after(history), splat(simd, history.streak as u16)],
            ),
        ];
        push_bags(simd, rows, legal.len(), choices);
    }
}

/// Of the first `count` lanes.
#[inline(always)]
fn step_numbers<S: Simd>(from: Lanes<S>, to: Lanes<S>, count: usize) -> [u16; MOST_LANES] {
    let numbers = STEP_NUMBERS.as_flattened();
    let mut steps = [0; MOST_LANES];
    store::<S>(from * SQUARES as u16 + to, &mut steps);
    for step in &mut steps[..count] {
        *step = numbers[usize::from(*step)];
    }
    steps
}
