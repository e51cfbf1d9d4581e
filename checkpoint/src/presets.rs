use crate::{ConfigError, Family, FeedForward, Norm, NormPlace, Positions, Shape};

/// A named model with the training settings that suit its size.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    pub name: &'static str,
    pub family: Family,
    pub shape: Shape,
    pub learning_rate: f64,
    pub batch_games: usize,
}

const fn sighted(name: &'static str, shape: [usize; 4], learning_rate: f64, batch_games: usize) -> Preset {
    let [width, layers, heads, context] = shape;
    let shape = Shape {
        width,
        layers,
        heads,
        kv_heads: None,
        feed_forward_width: 2 * width,
        context,
        norm: Norm::Rms,
        norm_place: NormPlace::Pre,
        norm_epsilon: 1e-5,
        positions: Positions::Rope,
        rope_theta: 1000.0,
        feed_forward: FeedForward::Swiglu,
        qk_norm: false,
        biases: false,
    };
    Preset { name, family: Family::Sighted, shape, learning_rate, batch_games }
}

impl Preset {
    /// The first is the default.
    pub const ALL: [Preset; 3] = [
        sighted("sighted-tiny", [128, 2, 4, 128], 2e-3, 16),
        sighted("sighted-small", [256, 4, 4, 128], 1.5e-3, 48),
        sighted("sighted-base", [512, 8, 8, 256], 8e-4, 256),
    ];

    pub fn named(name: &str) -> Result<Preset, ConfigError> {
        Preset::ALL
            .into_iter()
            .find(|preset| preset.name == name)
            .ok_or_else(|| ConfigError::Preset(name.to_owned()))
    }

    pub fn names() -> String {
        Preset::ALL.map(|preset| preset.name).join(", ")
    }
}
