//! A fixed-depth search on material and placement, which settles captures at its leaves.

use std::sync::atomic::{AtomicBool, Ordering};

use herd_rules::{Board, Move, MoveList, Position, Referee, Side, Verdict, with_position};
use rand::seq::SliceRandom;

use crate::{Failure, GameRng, Pace, Player, Progress, TimeControl, TimeLimit, Turn};

const MATE: i32 = 30_000;
/// More than a capture can gain in placement, beyond the piece itself.
const PLACEMENT_MARGIN: i32 = 150;

pub(super) struct AlphaBeta {
    pub depth: u8,
    /// It searches to its depth whatever the time, so it may lose on it.
    pub tc: Option<TimeControl>,
}

impl Player for AlphaBeta {
    fn pace(&self) -> Pace {
        Pace::Search
    }

    fn time_limit(&self) -> Option<TimeLimit> {
        self.tc.map(TimeLimit::Clock)
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        Ok(alphabeta(turn.game, self.depth, turn.rng, turn.abandoned).into())
    }
}

/// The best move at this depth, drawn at random among equals. Any legal move once `abandoned` is set.
pub fn alphabeta(game: &Referee, depth: u8, rng: &mut GameRng, abandoned: &AtomicBool) -> Move {
    let mut moves: MoveList = game.legal_moves().iter().copied().collect();
    moves.shuffle(rng);
    let mut search = Search::new(abandoned);
    // A likely best move first lets the rest be refuted cheaply. Coarsely, so that near equals stay shuffled.
    let glance = |&legal: &Move| {
        let mut next = game.board().clone();
        next.play_unchecked(legal);
        with_position!(&next, position => search.score(position, 0, 1, -MATE, MATE)) / 8
    };
    if depth > 2 {
        moves.sort_by_cached_key(glance);
    } else {
        moves.sort_by_key(|&legal| -urgency(game.board(), legal));
    }
    let (mut best, mut alpha) = (moves[0], -MATE - 1);
    for legal in moves {
        // Only the root asks the referee.
        let next = game.after(legal);
        let score = match next.verdict() {
            Some(verdict) => worth(verdict, game.board().side_to_move(), 0),
            // The opponent's reply may be what completes a perpetual check.
            None if next.board().in_check() && next.is_repeat() => -MATE / 2,
            None => {
                with_position!(next.board(), position => -search.score(position, depth - 1, 1, -MATE, -alpha))
            }
        };
        if score > alpha {
            (best, alpha) = (legal, score);
        }
    }
    best
}

/// What the position is worth to the side to move, in hundredths of a soldier or pawn.
pub fn appraise(board: &Board, depth: u8) -> i32 {
    with_position!(board, position => Search::new(&AtomicBool::new(false)).score(position, depth, 0, -MATE, MATE))
}

fn worth(verdict: Verdict, side: Side, ply: usize) -> i32 {
    (verdict.outcome.half_points(side) as i32 - 1) * (MATE - ply as i32)
}

/// Dear victims first, taken by cheap pieces.
fn urgency(position: &impl Position, legal: Move) -> i32 {
    match position.captured_value(legal) {
        0 => 0,
        victim => 16 * victim - position.mover_value(legal),
    }
}

struct Search<'a> {
    abandoned: &'a AtomicBool,
    /// At each ply, the last quiet move that refuted a line.
    killers: [Option<Move>; 64],
}

impl<'a> Search<'a> {
    fn new(abandoned: &'a AtomicBool) -> Search<'a> {
        Search { abandoned, killers: [None; 64] }
    }

    fn score(&mut self, position: &impl Position, depth: u8, ply: usize, mut alpha: i32, beta: i32) -> i32 {
        if self.abandoned.load(Ordering::Relaxed) || ply >= self.killers.len() {
            return position.evaluate();
        }
        let mut moves = MoveList::new();
        if depth == 0 && !position.in_check() {
            let standing = position.evaluate();
            if standing >= beta {
                return beta;
            }
            alpha = alpha.max(standing);
            position.legal_captures(&mut moves);
            moves.retain(|capture| standing + position.captured_value(*capture) + PLACEMENT_MARGIN > alpha);
        } else {
            position.legal_moves(&mut moves);
            if moves.is_empty() {
                return worth(position.verdict_without_moves(), position.side_to_move(), ply);
            }
        }
        let killer = self.killers[ply];
        let mut urgencies = [0; 256];
        for (slot, &legal) in urgencies.iter_mut().zip(&moves) {
            *slot = urgency(position, legal) + i32::from(killer == Some(legal));
        }
        let mut any_urgent = true;
        for tried in 0..moves.len() {
            // Chosen one at a time, since most nodes are cut off after a move or two.
            if any_urgent {
                let next_best = (tried..moves.len()).max_by_key(|&index| urgencies[index]).unwrap_or(tried);
                moves.swap(tried, next_best);
                urgencies.swap(tried, next_best);
                any_urgent = urgencies[tried] > 0;
            }
            let mut next = position.clone();
            next.play_unchecked(moves[tried]);
            // At the horizon the opponent may stand still, so a move that gains too little needs no reply.
            if depth <= 1 && !next.in_check() && -next.evaluate() <= alpha {
                continue;
            }
            alpha = alpha.max(-self.score(&next, depth.saturating_sub(1), ply + 1, -beta, -alpha));
            if alpha >= beta {
                if urgencies[tried] == 0 {
                    self.killers[ply] = Some(moves[tried]);
                }
                return beta;
            }
        }
        alpha
    }
}
