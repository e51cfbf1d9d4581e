//! The outputs of the head that make each move's logit.

use fearless_simd::prelude::*;
use herd_rules::{
    Move, Position as _,
    chess::{Kind, Position},
};

use super::{
    Chess, KINDS, SQUARES, VICTIMS,
    outcomes::{Before, Changes, Outcomes},
    seen_by,
    threats::{self, Placement},
};
use crate::{
    Bags,
    sighted::{
        STREAKS, Table, VALUE_OUTPUTS,
        lanes::{Lanes, load, push_bags, splat, when},
        moves::{Moves, change},
        safety::{HANGING, SAFETIES, safeties},
        tables,
    },
};

tables! { OUTPUTS, VALUE_OUTPUTS;
    FROM[KINDS, SQUARES]
    TO[KINDS, SQUARES]
    STEP[KINDS, 15, 15]                 // change of rank, of file
    BECOMES[KINDS, KINDS]
    TAKES[KINDS, VICTIMS, SAFETIES]     // on arrival
    SAFETY[KINDS, SAFETIES, SAFETIES]   // before, after
    CHECK[5, 2]                         // none, then 0, 1, 2 or more replies; the piece hangs
    OURS_HANGING[VICTIMS, VICTIMS]      // before, after
    THEIRS_HANGING[VICTIMS, VICTIMS]    // newly, at all
    SEQUEL[KINDS, 3, 2]                 // takes the last mover
    KINGS[5, 5]                         // change in attacked squares around theirs, around ours
    SPACE[7, 7]                         // change in reach: ours, theirs
    REPEATS[2, 3, STREAKS]              // stalemates, times that the position reached has stood
}

#[inline(always)]
pub(super) fn push<S: Simd>(simd: S, game: &Chess, legal: &[Move], choices: &mut Bags) {
    let Chess { history, contents, .. } = game;
    let position = game.position();
    let us = position.side_to_move();
    let ours = game.threats[us as usize];
    let theirs = game.threats[!us as usize];
    let before = Before {
        placement: Placement::of(position).seen_by(us),
        hanging: threats::seen_by(us, theirs.hanging),
    };
    let ours_hanging = contents.best_piece(simd, ours.hanging.into(), Kind::King as u8);

    for legal in legal.chunks(Lanes::<S>::LEN) {
        let moves = Moves::new(simd, legal);
        let mover = contents.on(simd, moves.from);
        let kind = mover.kind;
        let from = seen_by(us, moves.from);
        let to = seen_by(us, moves.to);
        let is_pawn = kind.simd_eq(Kind::Pawn as u16);
        let promotion = moves.each_where(is_pawn & to.simd_ge(56), |legal| {
            Position::promotion(legal).map_or(0, |kind| kind as usize)
        });
        let target = contents.on(simd, moves.to).kind + 1;
        let in_passing = is_pawn & (from & 7).simd_ne(to & 7) & target.simd_eq(0);
        let victim = target + when::<S>(in_passing, 1);
        let becomes = kind.max(promotion);
        let changes = Changes::new::<S>(from, to, becomes, in_passing.select(to - 8, to));
        let after = Outcomes::of(simd, &before, &changes, legal.len());

        let safety = safeties(simd, load(simd, &after.flags));
        let checks = load(simd, &after.checks).simd_ne(0);
        let may_stalemate = load(simd, &after.plain_replies).simd_eq(0);
        let replies = moves.each_where(checks | may_stalemate, |legal| count_replies(position, legal));
        let check = when::<S>(checks, replies.min(3) + 1);
        let stalemates = when::<S>(may_stalemate & !checks & replies.simd_eq(0), 1);
        let hangs = check.simd_ne(1) & safety.simd_ge(HANGING as u16);
        let kings = [
            change(
                simd,
                (ours.reach & theirs.near_king).count_ones() as usize,
                load(simd, &after.near_king[0]),
                0,
                2,
            ),
            change(
                simd,
                (theirs.reach & ours.near_king).count_ones() as usize,
                load(simd, &after.near_king[1]),
                0,
                2,
            ),
        ];
        let space = [
            change(simd, ours.reach.count_ones() as usize, load(simd, &after.space[0]), 1, 3),
            change(simd, theirs.reach.count_ones() as usize, load(simd, &after.space[1]), 1, 3),
        ];
        let rows = [
            FROM.rows(simd, [kind, from]),
            TO.rows(simd, [kind, to]),
            STEP.rows(simd, [kind, (to >> 3) + 7 - (from >> 3), (to & 7) + 7 - (from & 7)]),
            BECOMES.rows(simd, [kind, becomes]),
            TAKES.rows(simd, [kind, victim, safety]),
            SAFETY.rows(simd, [kind, mover.safety, safety]),
            CHECK.rows(simd, [check, when::<S>(hangs, 1)]),
            OURS_HANGING.rows(simd, [splat(simd, ours_hanging), load(simd, &after.ours_hanging)]),
            THEIRS_HANGING
                .rows(simd, [load(simd, &after.theirs_newly_hanging), load(simd, &after.theirs_hanging)]),
            SEQUEL.rows(simd, [kind, moves.sequel(history), moves.takes_last_mover(history)]),
            KINGS.rows(simd, kings),
            SPACE.rows(simd, space),
            REPEATS.rows(
                simd,
                [stalemates, moves.times_seen_after(history), splat(simd, history.streak as u16)],
            ),
        ];
        push_bags(simd, rows, legal.len(), choices);
    }
}

fn count_replies(position: &Position, legal: Move) -> usize {
    let mut next = position.clone();
    next.play_unchecked(legal);
    next.count_legal_moves()
}
