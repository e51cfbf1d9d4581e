//! The rules' count of material, as a check on the value head, which does not see an exchange through to its end.

use herd_checkpoint::{Config, Family};
use herd_rules::Board;

/// A lead of this much, in hundredths of a soldier or pawn, is by itself worth a value of tanh(1), or 0.76.
const LEAD: f32 = 300.0;

/// The share of each value that is a count of material, for a model that has not learnt from its own searches.
pub const MATERIAL_SHARE: f32 = 0.3;
/// A smaller share is not worth the time of the count.
const LEAST_SHARE: f32 = 0.03;

/// The share that suits a model. As self-play teaches it what material is worth, the count only gets in its way.
pub fn material_share_of(config: &Config) -> f32 {
    // After this many positions the share is half. A family that is told the count learns it much sooner.
    let half_way = if config.family == Family::Tactical { 1.5e6 } else { 30e6 };
    let share = MATERIAL_SHARE / (1.0 + config.origin.self_play_positions.unwrap_or(0) as f32 / half_way);
    if share < LEAST_SHARE { 0.0 } else { share }
}

/// The material's part in a position's value. It is worked out before the model answers.
#[derive(Clone, Copy)]
pub(super) struct Material {
    share: f32,
    lead: f32,
}

impl Material {
    pub fn of(board: &Board, share: f32) -> Material {
        let lead = if share > 0.0 { board.settled_lead() as f32 / LEAD } else { 0.0 };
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

#[cfg(test)]
mod tests {
    use herd_checkpoint::Preset;
    use herd_rules::Game;

    use super::*;

    #[test]
    fn the_share_of_material_falls_with_self_play() {
        let shares = |preset| {
            let Preset { family, shape, .. } = Preset::named(preset).unwrap();
            let mut config = Config::new(Game::Xiangqi, family, shape).unwrap();
            [None, Some(1_500_000), Some(30_000_000)].map(|positions| {
                config.origin.self_play_positions = positions;
                (material_share_of(&config) * 100.0).round()
            })
        };
        assert_eq!(shares("tactical-tiny"), [30.0, 15.0, 0.0]);
        assert_eq!(shares("sighted-tiny"), [30.0, 29.0, 15.0]);
    }
}
