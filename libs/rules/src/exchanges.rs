//! A count of material once the captures on the board have been played out.
//!
//! It is an input of the `tactical` family, so stored checkpoints depend on every result here.

use crate::{Board, Move, MoveList, Position, with_position};

/// Bounds the time of a position in which everything can be captured.
const MOST_POSITIONS: u32 = 64;
/// More than a capture can gain in placement, beyond the piece itself.
const PLACEMENT_MARGIN: i32 = 150;
/// Pieces whose values are this close, as a horse's and a cannon's are, may be traded.
const EVEN_TRADE: i32 = 60;
/// What it is worth to be mated: more than a side's pieces.
const MATED: i32 = -10_000;

impl Board {
    /// The mover's lead in hundredths of a soldier or pawn, if each side captures for as long as that gains.
    pub fn settled_lead(&self) -> i32 {
        let mut positions_left = MOST_POSITIONS;
        with_position!(self, position => settle(position, MATED, -MATED, &mut positions_left))
    }
}

fn settle(position: &impl Position, mut alpha: i32, beta: i32, positions_left: &mut u32) -> i32 {
    let standing = position.evaluate();
    let Some(left) = positions_left.checked_sub(1) else { return standing };
    *positions_left = left;
    let mut moves = MoveList::new();
    if position.in_check() {
        position.legal_moves(&mut moves);
    } else if standing >= beta {
        return beta;
    } else {
        alpha = alpha.max(standing);
        position.legal_captures(&mut moves);
    }
    // Dear victims first, taken by cheap pieces. The move itself breaks ties, so the list's order does not matter.
    let urgency = |legal: Move| (position.captured_value(legal), -position.mover_value(legal), legal);
    while let Some(index) = (0..moves.len()).max_by_key(|&index| urgency(moves[index])) {
        let legal = moves.swap_remove(index);
        let victim = position.captured_value(legal);
        // The opponent may stand still, and later moves take no more. A promotion counts only for what it takes.
        if standing + victim + PLACEMENT_MARGIN <= alpha {
            break;
        }
        if !position.in_check()
            && position.mover_value(legal) > victim + EVEN_TRADE
            && position.can_be_retaken(legal)
        {
            continue;
        }
        let mut next = position.clone();
        next.play_unchecked(legal);
        alpha = alpha.max(-settle(&next, -beta, -alpha, positions_left));
        if alpha >= beta {
            return beta;
        }
    }
    alpha
}
