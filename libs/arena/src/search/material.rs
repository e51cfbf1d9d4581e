//! The rules' count of material, as a check on the value head, which does not see an exchange through to its end.

use herd_rules::Board;

use crate::players::settle_captures;

/// A lead of this much, in hundredths of a soldier or pawn, is by itself worth a value of tanh(1), or 0.76.
const LEAD: f32 = 300.0;
/// Bounds the time of a position in which everything can be captured.
const MOST_POSITIONS: u64 = 200;

/// The material's part in a position's value. It is worked out before the model answers.
#[derive(Clone, Copy)]
pub(super) struct Material {
    share: f32,
    lead: f32,
}

impl Material {
    pub fn of(board: &Board, share: f32) -> Material {
        let lead = if share > 0.0 { settle_captures(board, MOST_POSITIONS) as f32 / LEAD } else { 0.0 };
        Material { share, lead }
    }

    /// The two are averaged as log-odds, so that material still tells moves apart where the model is sure.
    pub fn blend(self, value: f32) -> f32 {
        if self.share == 0.0 {
            return value;
        }
        ((1.0 - self.share) * value.clamp(-0.999, 0.999).atanh() + self.share * self.lead).tanh()
    }
}
