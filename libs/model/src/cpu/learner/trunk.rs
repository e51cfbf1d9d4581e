//! The decoder from its input to its last norm, forwards and backwards.

use herd_checkpoint::{Config, Weights};
use herd_encoding::Bags;

use super::{PartRanges, block::SavedActivations, dropout::Dropout, matrix::Matrix, ops::BlockOps, spans};
use crate::{
    Sequences,
    cpu::{rows, simd::Simd},
};

pub(super) struct Trunk<S, F> {
    parts: Weights<PartRanges>,
    saved: Vec<SavedActivations>,
    ops: BlockOps<S, F>,
    /// Mask 0 is for the input, and the blocks' masks follow.
    pub dropout: Dropout,
    squares: Option<usize>,
    /// The embedding rows that make each row of the stream.
    tokens: Bags,
    /// The wanted rows of the stream.
    wanted: Vec<usize>,
    /// The residual stream in the forward pass, and its gradients in the backward pass.
    stream: Matrix,
    /// The wanted rows, before the last norm.
    last: Matrix,
    /// The wanted rows after the last norm.
    pub output: Matrix,
}

impl<S: Simd, F: Simd<Element = f32>> Trunk<S, F> {
    pub fn new(config: &Config, simd: S, floats: F) -> Trunk<S, F> {
        let (parts, ops) =
            (spans(config), BlockOps::new(config.shape, config.squares().is_none(), simd, floats));
        let saved = parts.blocks.iter().map(|_| SavedActivations::default()).collect();
        let (dropout, tokens, wanted, stream, last, output) = Default::default();
        Trunk { parts, saved, ops, dropout, squares: config.squares(), tokens, wanted, stream, last, output }
    }

    pub fn forward(&mut self, weights: &[f32], input: &Sequences) {
        self.lay_out(input);
        let (width, embedding) = (self.ops.shape.width, &weights[self.parts.embedding.weight.clone()]);
        let stream = self.stream.reshape(self.tokens.len(), width).zero();
        vectorised!(self.ops.simd, {
            for (token, sum) in stream.rows_mut().enumerate() {
                for &row in self.tokens.get(token) {
                    rows::add(sum, &embedding[usize::from(row) * width..][..width]);
                }
            }
            if let Some(positions) = &self.parts.positions {
                for tokens in &self.ops.sequences {
                    rows::add(
                        &mut stream.values_mut()[tokens.start * width..tokens.end * width],
                        positions.of(weights).0,
                    );
                }
            }
        });
        self.dropout.at(0).apply(self.ops.simd, stream.values_mut());
        for (layer, (block, saved)) in self.parts.blocks.iter().zip(&mut self.saved).enumerate() {
            self.ops.forward(weights, block, self.dropout.at(1 + layer), saved, stream);
        }
        for (copy, &row) in self.last.reshape(self.wanted.len(), width).rows_mut().zip(&self.wanted) {
            copy.copy_from_slice(stream.row(row));
        }
        match &self.parts.final_norm {
            Some(norm) => {
                self.ops.norm(weights, norm, &self.last);
                std::mem::swap(&mut self.output, &mut self.ops.operand);
            }
            None => std::mem::swap(&mut self.output, &mut self.last),
        }
    }

    /// `gradients` are the output's.
    pub fn backward(&mut self, weights: &[f32], gradients: &Matrix, weight_gradients: &mut [f32]) {
        let width = self.ops.shape.width;
        let gradients = match &self.parts.final_norm {
            Some(norm) => {
                self.ops.gradients.copy(gradients);
                self.ops.norm_backward(weights, norm, &self.last, weight_gradients, self.output.zero());
                &self.output
            }
            None => gradients,
        };
        let stream = self.stream.reshape(self.tokens.len(), width).zero();
        for (gradients, &row) in gradients.rows().zip(&self.wanted) {
            rows::add(stream.row_mut(row), gradients);
        }
        for (layer, (block, saved)) in self.parts.blocks.iter().zip(&mut self.saved).enumerate().rev() {
            self.ops.backward(weights, block, self.dropout.at(1 + layer), saved, stream, weight_gradients);
        }
        self.dropout.at(0).apply(self.ops.simd, stream.values_mut());

        vectorised!(self.ops.simd, {
            if let Some(positions) = &self.parts.positions {
                for tokens in &self.ops.sequences {
                    rows::add(
                        positions.of_mut(weight_gradients).0,
                        &stream.values()[tokens.start * width..tokens.end * width],
                    );
                }
            }
            let embedding = self.parts.embedding.of_mut(weight_gradients).0;
            for (token, gradients) in stream.rows().enumerate() {
                for &row in self.tokens.get(token) {
                    rows::add(&mut embedding[usize::from(row) * width..][..width], gradients);
                }
            }
        });
    }

    /// Lays the input out with no padding: each sequence ends at its last wanted token. In a model that sees no past,
    /// it is one wanted token, or that token's squares.
    fn lay_out(&mut self, input: &Sequences) {
        self.tokens.clear();
        self.wanted.clear();
        self.ops.sequences.clear();
        let length = input.length as i64;
        let sees_the_past = self.squares.is_none() && self.ops.shape.attention;
        for wanted in input.wanted.chunk_by(|a, b| sees_the_past && a / length == b / length) {
            let (first_row, last_token) =
                (self.tokens.len(), wanted.iter().copied().fold(0, i64::max) as usize);
            if let Some(squares) = self.squares {
                self.tokens.push_parts(input.tokens.get(last_token), squares);
                self.wanted.extend(first_row..self.tokens.len());
            } else {
                let first_token =
                    if sees_the_past { last_token - last_token % input.length } else { last_token };
                (first_token..=last_token).for_each(|token| self.tokens.push(input.tokens.get(token)));
                self.wanted.extend(wanted.iter().map(|&token| first_row + token as usize - first_token));
            }
            self.ops.sequences.push(first_row..self.tokens.len());
        }
    }
}
