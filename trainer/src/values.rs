//! Values from -1 to 1, and the value head's targets that are made of them.

use herd_arena::appraise;
use herd_rules::{Board, Outcome, Side};

/// A lead of this many hundredths of a soldier or pawn counts as about three quarters of a win.
const DECISIVE_LEAD: f32 = 800.0;

/// 1 for a win and -1 for a loss.
pub(crate) fn of_outcome(outcome: Outcome, side: Side) -> f32 {
    outcome.half_points(side) as f32 - 1.0
}

/// The mover's lead once the captures have been played out.
pub(crate) fn of_material(board: &Board) -> f32 {
    (appraise(board, 0) as f32 / DECISIVE_LEAD).tanh()
}

/// The chances of a loss, a draw and a win whose win minus loss is `expected`. They leave as much to a draw as
/// they can if the game was drawn, and otherwise nothing.
pub(crate) fn chances(expected: f32, drawn: bool) -> [f32; 3] {
    let expected = expected.clamp(-1.0, 1.0);
    let draw = if drawn { 1.0 - expected.abs() } else { 0.0 };
    [(1.0 - draw - expected) / 2.0, draw, (1.0 - draw + expected) / 2.0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_keep_the_expected_score() {
        assert_eq!(chances(0.5, false), [0.25, 0.0, 0.75]);
        assert_eq!(chances(-0.25, true), [0.25, 0.75, 0.0]);
        assert_eq!(chances(1.5, true), [0.0, 0.0, 1.0]);
    }
}
