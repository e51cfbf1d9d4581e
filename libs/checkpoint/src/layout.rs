//! Which tensors a configuration has. Training and each inference back end build theirs from this one list.

use std::{convert::Infallible, ops::Range};

use herd_encoding::{VALUE_OUTPUTS, squares};

use crate::{Config, FeedForward, Norm, NormPlace, Positions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A table whose rows are summed.
    Embedding,
    Linear,
    /// A linear layer whose output is added to the residual stream.
    Residual,
    /// A gain for each of `rows` values.
    Norm,
    /// A table whose rows are multiplied with the decoder's output.
    Head,
}

/// A weight of `rows` by `columns` and perhaps a bias of `rows`.
#[derive(Clone, Debug)]
pub struct Part {
    name: String,
    pub role: Role,
    pub rows: usize,
    pub columns: usize,
    pub has_bias: bool,
    /// Where its weight starts among all of a model's values.
    offset: usize,
}

impl Part {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn weight_name(&self) -> String {
        format!("{}.weight", self.name)
    }

    pub fn bias_name(&self) -> Option<String> {
        self.has_bias.then(|| format!("{}.bias", self.name))
    }

    /// Where its weight lies among all of a model's values. A tied head's is the embedding's.
    pub fn weight_range(&self) -> Range<usize> {
        self.offset..self.offset + self.rows * self.columns
    }

    /// Where its bias lies, right after the weight. The range is empty if it has none.
    pub fn bias_range(&self) -> Range<usize> {
        let start = self.weight_range().end;
        start..start + if self.has_bias { self.rows } else { 0 }
    }

    /// The names and dimensions of its tensors, the weight first.
    pub fn tensors(&self) -> impl Iterator<Item = (String, Vec<usize>)> + use<> {
        let dimensions =
            if self.role == Role::Norm { vec![self.rows] } else { vec![self.rows, self.columns] };
        let bias = self.bias_name().map(|name| (name, vec![self.rows]));
        std::iter::once((self.weight_name(), dimensions)).chain(bias)
    }
}

pub struct Weights<T> {
    pub embedding: T,
    pub positions: Option<T>,
    pub blocks: Vec<Block<T>>,
    /// Only a pre-norm decoder has one.
    pub final_norm: Option<T>,
    pub head: T,
}

pub struct Block<T> {
    pub attention: Option<Attention<T>>,
    pub feed_forward_norm: T,
    /// For SwiGLU, the gate's rows and then the others.
    pub up: T,
    pub down: T,
}

pub struct Attention<T> {
    pub norm: T,
    /// The rows of Q, K and V, stacked.
    pub qkv: T,
    /// The norms of queries and of keys.
    pub qk_norms: Option<[T; 2]>,
    pub out: T,
}

impl<T> Weights<T> {
    /// Calls `make` once for each part, always in the same order.
    pub fn try_build<E>(
        config: &Config,
        mut make: impl FnMut(&Part) -> Result<T, E>,
    ) -> Result<Weights<T>, E> {
        let shape = &config.shape;
        let (width, inner) = (shape.width, shape.feed_forward_width);
        let mut end = 0;
        let mut part = |name: &str, role, rows, columns, has_bias| {
            let offset = if role == Role::Head && shape.tied { 0 } else { end };
            let part = Part { name: name.to_owned(), role, rows, columns, has_bias, offset };
            end = part.bias_range().end;
            make(&part)
        };
        let shifts = shape.norm == Norm::Layer;
        let outputs = config.vocabulary.outputs + if config.added_value_head { VALUE_OUTPUTS } else { 0 };
        let inputs = if shape.tied { outputs } else { config.vocabulary.inputs };
        let embedding = part("embedding", Role::Embedding, inputs, width, false)?;
        let positions = (shape.positions == Positions::Learned)
            .then(|| {
                part("positions", Role::Embedding, config.squares().unwrap_or(shape.context), width, false)
            })
            .transpose()?;
        let mut blocks = Vec::new();
        for layer in 0..shape.layers {
            let mut part = |name: &str, role, rows, columns, has_bias| {
                part(&format!("blocks.{layer}.{name}"), role, rows, columns, has_bias)
            };
            let up_rows = if shape.feed_forward == FeedForward::Swiglu { 2 * inner } else { inner };
            let attention = || {
                let qkv_rows = shape.query_width() + 2 * shape.kv_width();
                Ok(Attention {
                    norm: part("attention_norm", Role::Norm, width, 1, shifts)?,
                    qkv: part("qkv", Role::Linear, qkv_rows, width, shape.biases)?,
                    qk_norms: match shape.qk_norm {
                        true => Some([
                            part("query_norm", Role::Norm, shape.head_width(), 1, false)?,
                            part("key_norm", Role::Norm, shape.head_width(), 1, false)?,
                        ]),
                        false => None,
                    },
                    out: part("attention_out", Role::Residual, width, shape.query_width(), shape.biases)?,
                })
            };
            blocks.push(Block {
                attention: shape.attention.then(attention).transpose()?,
                feed_forward_norm: part("feed_forward_norm", Role::Norm, width, 1, shifts)?,
                up: part("up", Role::Linear, up_rows, width, shape.biases)?,
                down: part("down", Role::Residual, width, inner, shape.biases)?,
            });
        }
        let final_norm = (shape.norm_place == NormPlace::Pre)
            .then(|| part("final_norm", Role::Norm, width, 1, shifts))
            .transpose()?;
        let head_name = if shape.tied { "embedding" } else { "head" };
        let head_rows = config.squares().map_or(outputs, |_| squares::head_rows(width).iter().sum());
        let head = part(head_name, Role::Head, head_rows, width, !config.family.has_one_token_per_move())?;
        Ok(Weights { embedding, positions, blocks, final_norm, head })
    }

    pub fn build(config: &Config, mut make: impl FnMut(&Part) -> T) -> Weights<T> {
        let Ok(weights) = Weights::try_build::<Infallible>(config, |part| Ok(make(part)));
        weights
    }
}

impl Config {
    /// In the order of [`Weights::build`]. A tied head is left out: it has no tensor of its own.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        Weights::build(self, |part| parts.push(part.clone()));
        parts.truncate(parts.len() - usize::from(self.shape.tied));
        parts
    }

    /// Every tensor's name and dimensions, in the order of [`Weights::build`].
    pub fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        self.parts().iter().flat_map(Part::tensors).collect()
    }

    /// Every tensor's name and place among the model's values, in the order of [`Config::tensors`].
    pub fn tensor_ranges(&self) -> Vec<(String, Range<usize>)> {
        let ranges =
            |part: &Part| part.tensors().map(|(name, _)| name).zip([part.weight_range(), part.bias_range()]);
        self.parts().iter().flat_map(ranges).collect()
    }

    pub fn parameters(&self) -> usize {
        self.parts().last().map_or(0, |part| part.bias_range().end)
    }
}
