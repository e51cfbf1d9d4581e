use std::{fmt, ops::Range, str::FromStr};

use herd_encoding::{Encoding, EncodingError, Family, VALUE_OUTPUTS, Vocabulary, squares};
use herd_rules::Game;
use serde::{Deserialize, Serialize};

use crate::{Origin, Probe};

/// One version covers `config.json`, the tensors' names and the encodings.
pub const FORMAT_VERSION: u32 = 1;

/// The contents of `config.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub format_version: u32,
    pub game: Game,
    pub family: Family,
    pub shape: Shape,
    pub vocabulary: Vocabulary,
    /// Whether a family that has no value head of its own was given one, as three rows after the head's others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub added_value_head: bool,
    #[serde(default)]
    pub origin: Origin,
    /// The probe holds only for the weights that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

/// The decoder's settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub width: usize,
    pub layers: usize,
    /// Without it a block is only its feed-forward layer, so the model sees only the present position.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub attention: bool,
    pub heads: usize,
    /// Fewer than `heads` for grouped queries; as many when left out.
    pub kv_heads: Option<usize>,
    /// `width / heads` when left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head_width: Option<usize>,
    pub feed_forward_width: usize,
    /// The length of the context, in tokens.
    pub context: usize,
    pub norm: Norm,
    pub norm_place: NormPlace,
    pub norm_epsilon: f32,
    pub positions: Positions,
    pub rope_theta: f32,
    pub feed_forward: FeedForward,
    pub qk_norm: bool,
    /// Whether the blocks' linear layers have biases.
    pub biases: bool,
    /// Whether the head is the embedding.
    #[serde(default)]
    pub tied: bool,
    /// Only a model that has been widened for the kernels has any, so it is never stored.
    #[serde(skip)]
    pub padding: Padding,
}

fn yes() -> bool {
    true
}

/// How many of the stream's values, and of each head's, are zeros that norms and RoPE must leave out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding {
    pub width: usize,
    pub head_width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Norm {
    Rms,
    Layer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NormPlace {
    Pre,
    Post,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Positions {
    /// Rotates the pairs (i, i + half a head).
    Rope,
    Learned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FeedForward {
    Swiglu,
    Relu,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error("shape.{field} is {value}, but must be {rule}")]
    Shape { field: &'static str, value: f64, rule: &'static str },
    #[error("the vocabulary has {found:?} inputs and outputs, but the family's has {expected:?}")]
    Vocabulary { found: (usize, usize), expected: (usize, usize) },
    #[error("added_value_head is set, but the {0} family has a value head of its own")]
    ValueHead(Family),
    #[error("the probe is damaged: {0}")]
    Probe(String),
    #[error("shape.tied needs a family that has a token a move, and {0} has not")]
    Tied(Family),
    #[error("the board family's squares are in no order, so shape.positions must be \"learned\"")]
    Rotated,
    #[error(
        "shape.attention can be false only in the sighted and tactical families, with no learned positions"
    )]
    NoAttention,
    #[error("unknown precision {0:?}: the precisions are f32, bf16 and int8")]
    Precision(String),
    #[error("unknown preset {0:?}: the presets are {names}", names = crate::Preset::names())]
    Preset(String),
}

impl Config {
    pub fn new(game: Game, family: Family, shape: Shape) -> Result<Config, ConfigError> {
        Config::with_tokens(game, family, shape, Vec::new())
    }

    pub(crate) fn with_tokens(
        game: Game,
        family: Family,
        shape: Shape,
        tokens: Vec<String>,
    ) -> Result<Config, ConfigError> {
        shape.check()?;
        if shape.tied && !family.has_one_token_per_move() {
            return Err(ConfigError::Tied(family));
        }
        if family == Family::Board && shape.positions != Positions::Learned {
            return Err(ConfigError::Rotated);
        }
        if !shape.attention
            && (!family.sees_the_board_in_one_token() || shape.positions == Positions::Learned)
        {
            return Err(ConfigError::NoAttention);
        }
        let vocabulary = family.vocabulary(game, tokens)?;
        Ok(Config {
            format_version: FORMAT_VERSION,
            game,
            family,
            shape,
            vocabulary,
            added_value_head: false,
            origin: Origin::default(),
            probe: None,
        })
    }

    /// Reads the header of a bundle, with no need of its weights. `None` if more of the bundle is needed.
    pub fn from_bundle_start(start: &[u8]) -> Option<Result<Config, serde_json::Error>> {
        let (length, rest) = start.split_first_chunk()?;
        let header = serde_json::from_slice(rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?);
        let text = |header: serde_json::Value| {
            serde_json::from_str(header["__metadata__"]["config.json"].as_str().unwrap_or_default())
        };
        Some(header.and_then(text))
    }

    pub fn encoding(&self) -> Encoding {
        let Shape { context, attention, .. } = self.shape;
        Encoding::new(self.family, self.game, &self.vocabulary, context, attention, self.value_outputs())
            .expect("a configuration is checked")
    }

    /// How many squares the decoder cuts each token into, in the family that does.
    pub fn squares(&self) -> Option<usize> {
        (self.family == Family::Board).then(|| squares::count(self.game))
    }

    /// The outputs that are the logits of a loss, a draw and a win for the side to move, if it has them.
    pub fn value_outputs(&self) -> Option<Range<u16>> {
        let first = match self.family.sees_the_board() {
            true => 0,
            false => self.added_value_head.then_some(self.vocabulary.outputs as u16)?,
        };
        Some(first..first + VALUE_OUTPUTS as u16)
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let expected =
            Config::with_tokens(self.game, self.family, self.shape, self.vocabulary.tokens.clone())?
                .vocabulary;
        let sizes = |vocabulary: &Vocabulary| (vocabulary.inputs, vocabulary.outputs);
        if self.vocabulary != expected {
            return Err(ConfigError::Vocabulary {
                found: sizes(&self.vocabulary),
                expected: sizes(&expected),
            });
        }
        if self.added_value_head && self.family.sees_the_board() {
            return Err(ConfigError::ValueHead(self.family));
        }
        self.probe.as_ref().map_or(Ok(()), |probe| probe.position(self.game).map(drop))
    }
}

impl Shape {
    pub const WIDEST_HEAD: usize = 256;

    pub fn head_width(&self) -> usize {
        self.head_width.unwrap_or(self.width / self.heads)
    }

    /// The width of one token's queries in one layer.
    pub fn query_width(&self) -> usize {
        self.heads * self.head_width()
    }

    pub fn kv_heads(&self) -> usize {
        self.kv_heads.unwrap_or(self.heads)
    }

    /// The width of one token's keys in one layer, which is also that of its values.
    pub fn kv_width(&self) -> usize {
        self.kv_heads() * self.head_width()
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        let require = |field, value: f64, holds: bool, rule| match holds {
            true => Ok(()),
            false => Err(ConfigError::Shape { field, value, rule }),
        };
        let sizes = [("width", self.width), ("feed_forward_width", self.feed_forward_width)];
        for (field, size) in sizes {
            require(field, size as f64, (1..=32768).contains(&size), "from 1 to 32768")?;
        }
        require("context", self.context as f64, (16..=32768).contains(&self.context), "from 16 to 32768")?;
        require("layers", self.layers as f64, (1..=256).contains(&self.layers), "from 1 to 256")?;
        let heads = |holds, rule| require("heads", self.heads as f64, holds, rule);
        heads((1..=self.width).contains(&self.heads), "from 1 to the width")?;
        heads(self.head_width.is_some() || self.width.is_multiple_of(self.heads), "a divisor of the width")?;
        heads(self.width.div_ceil(self.heads) <= Shape::WIDEST_HEAD, "at least width / 256")?;
        let head_width = |holds, rule| require("head_width", self.head_width() as f64, holds, rule);
        head_width((1..=Shape::WIDEST_HEAD).contains(&self.head_width()), "from 1 to 256")?;
        head_width(self.query_width() <= 32768, "at most 32768 / heads")?;
        head_width(
            self.positions != Positions::Rope || self.head_width().is_multiple_of(2),
            "even, for RoPE",
        )?;
        let groups = self.heads.is_multiple_of(self.kv_heads());
        require("kv_heads", self.kv_heads() as f64, groups, "a divisor of heads")?;
        for (field, value) in [("norm_epsilon", self.norm_epsilon), ("rope_theta", self.rope_theta)] {
            require(field, value.into(), value > 0.0 && value.is_finite(), "positive")?;
        }
        Ok(())
    }
}

/// What matrix products are computed in. Sums and stored weights are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    Bf16,
    /// Only for the linear layers of a model that plays on a CPU.
    Int8,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Precision::F32 => 4,
            Precision::Bf16 => 2,
            Precision::Int8 => 1,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Precision::F32 => "f32",
            Precision::Bf16 => "bf16",
            Precision::Int8 => "int8",
        })
    }
}

impl FromStr for Precision {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        [Precision::F32, Precision::Bf16, Precision::Int8]
            .into_iter()
            .find(|precision| precision.to_string() == text)
            .ok_or_else(|| ConfigError::Precision(text.to_owned()))
    }
}
