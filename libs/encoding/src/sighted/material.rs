//! The rows by which the `tactical` family is told how the captures on the board end.

use herd_rules::{Board, Position};

use super::{Table, tables};
use crate::Bags;

const FINE_STEPS: i32 = 12;
const COARSE_STEPS: i32 = 10;
const GAIN_STEPS: i32 = 10;

// A lead has a fine row and a coarse one, so that what is learnt of it holds for its neighbours too.
tables! { ROWS, 0;
    FINE_LEAD[2 * FINE_STEPS as usize + 1]
    COARSE_LEAD[2 * COARSE_STEPS as usize + 1]
    GAIN[2 * GAIN_STEPS as usize + 1]           // what the captures add to the material as it stands
}

/// Adds to the open token. The rows are counted from `first`.
pub(super) fn push(board: &Board, first: usize, tokens: &mut Bags) {
    let lead = board.settled_lead();
    let rows = [
        FINE_LEAD.row([nearest(lead, 50, FINE_STEPS)]),
        COARSE_LEAD.row([nearest(lead, 250, COARSE_STEPS)]),
        GAIN.row([nearest(lead - board.evaluate(), 100, GAIN_STEPS)]),
    ];
    tokens.rows.extend(rows.map(|row| first as u16 + row));
}

/// The nearest multiple of `step`, up to `most` of them either way, counted from the lowest.
fn nearest(value: i32, step: i32, most: i32) -> usize {
    ((value + step / 2).div_euclid(step).clamp(-most, most) + most) as usize
}
