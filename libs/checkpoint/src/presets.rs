use crate::{ConfigError, Family, FeedForward, Norm, NormPlace, Padding, Positions, Shape};

/// A named model. The trainer has a recipe for each.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    pub name: &'static str,
    pub family: Family,
    pub shape: Shape,
}

impl Shape {
    /// The family's decoder at a size: width, layers, heads, feed-forward width and context.
    pub const fn of(
        family: Family,
        [width, layers, heads, feed_forward_width, context]: [usize; 5],
    ) -> Shape {
        let llama = Shape {
            width,
            layers,
            attention: true,
            heads,
            kv_heads: None,
            head_width: None,
            feed_forward_width,
            context,
            norm: Norm::Rms,
            norm_place: NormPlace::Pre,
            norm_epsilon: 1e-6,
            positions: Positions::Rope,
            rope_theta: 10_000.0,
            feed_forward: FeedForward::Swiglu,
            qk_norm: false,
            biases: false,
            tied: false,
            padding: Padding { width: 0, head_width: 0 },
        };
        match family {
            Family::Sighted => Shape { norm_epsilon: 1e-5, rope_theta: 1000.0, ..llama },
            Family::Tactical => Shape { norm_epsilon: 1e-5, attention: false, ..llama },
            Family::Board => Shape { norm_epsilon: 1e-5, positions: Positions::Learned, ..llama },
            Family::ChessLlama => llama,
            Family::Chessgpt => Shape { qk_norm: true, tied: true, ..llama },
            Family::Elephantformer => Shape {
                norm: Norm::Layer,
                norm_place: NormPlace::Post,
                norm_epsilon: 1e-5,
                positions: Positions::Learned,
                feed_forward: FeedForward::Relu,
                biases: true,
                ..llama
            },
        }
    }
}

const fn preset(name: &'static str, family: Family, size: [usize; 5]) -> Preset {
    Preset { name, family, shape: Shape::of(family, size) }
}

impl Preset {
    /// The first is the default. One that is named after its family is the published model.
    pub const ALL: [Preset; 13] = [
        preset("sighted-tiny", Family::Sighted, [128, 2, 4, 256, 128]),
        preset("sighted-small", Family::Sighted, [256, 4, 4, 512, 128]),
        preset("sighted-base", Family::Sighted, [512, 8, 8, 1024, 256]),
        // With no attention, the context only cuts games up, so that a batch mixes many.
        preset("tactical-tiny", Family::Tactical, [128, 2, 4, 256, 32]),
        // A board model has no past to see. Its short context only cuts games up, so that a batch mixes many.
        preset("board-tiny", Family::Board, [64, 2, 2, 128, 16]),
        preset("board-base", Family::Board, [256, 8, 8, 768, 16]),
        preset("elephantformer", Family::Elephantformer, [256, 6, 8, 1024, 512]),
        preset("elephantformer-tiny", Family::Elephantformer, [128, 2, 4, 256, 512]),
        // Its tokens and heads on the blocks that train fastest on a CPU.
        Preset {
            name: "elephantformer-small",
            family: Family::Elephantformer,
            shape: Shape::of(Family::Sighted, [128, 3, 4, 256, 256]),
        },
        preset("chess-llama", Family::ChessLlama, [512, 8, 8, 1024, 256]),
        preset("chess-llama-tiny", Family::ChessLlama, [128, 2, 4, 256, 256]),
        preset("chessgpt", Family::Chessgpt, [1280, 21, 20, 3584, 256]),
        preset("chessgpt-tiny", Family::Chessgpt, [128, 2, 4, 256, 256]),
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
