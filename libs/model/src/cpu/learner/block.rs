//! One block of the decoder, forwards and backwards.

use std::mem::take;

use herd_checkpoint::{Attention, Block, Norm};

use super::{PartRanges, dropout::Dropout, matrix::Matrix, ops::BlockOps, pointwise};
use crate::cpu::{rows, simd::Simd};

/// What a block's forward pass leaves for its backward pass. The rest is quicker to work out again.
#[derive(Default)]
pub(super) struct SavedActivations {
    input: Matrix,
    /// The queries, keys and values before QK-norm, if there is one.
    raw_qkv: Matrix,
    qkv: Matrix,
    mixed: Matrix,
    /// The stream between attention and the feed-forward layer.
    middle: Matrix,
    inner: Matrix,
    /// In a post-norm decoder, the stream before each norm.
    sums: [Matrix; 2],
}

/// A block's masks.
struct Masks {
    attention: Dropout,
    attention_out: Dropout,
    activations: Dropout,
    down: Dropout,
}

impl Masks {
    fn new(dropout: Dropout) -> Masks {
        let [attention, attention_out, activations, down] = [0, 1, 2, 3].map(|place| dropout.at(place));
        Masks { attention, attention_out, activations, down }
    }
}

impl<S: Simd, F: Simd<Element = f32>> BlockOps<S, F> {
    pub fn forward(
        &mut self,
        weights: &[f32],
        block: &Block<PartRanges>,
        dropout: Dropout,
        saved: &mut SavedActivations,
        stream: &mut Matrix,
    ) {
        let (shape, count, masks) = (self.shape, stream.count, Masks::new(dropout));
        if let Some(attention) = &block.attention {
            self.attend(weights, attention, &masks, saved, stream);
        }
        self.pre_norm(weights, &block.feed_forward_norm, saved.middle.copy(stream));
        let inner = saved.inner.reshape(count, block.up.weight.len() / shape.width);
        self.linear.forward(weights, &block.up, &self.operand, inner, false);
        self.activate(inner, masks.activations);
        self.add_to_stream(weights, &block.down, None, masks.down, stream);
        self.post_norm(weights, &block.feed_forward_norm, &mut saved.sums[1], stream);
    }

    fn attend(
        &mut self,
        weights: &[f32],
        parts: &Attention<PartRanges>,
        masks: &Masks,
        saved: &mut SavedActivations,
        stream: &mut Matrix,
    ) {
        let (shape, count) = (self.shape, stream.count);
        self.pre_norm(weights, &parts.norm, saved.input.copy(stream));
        let qkv = saved.qkv.reshape(count, shape.width + 2 * shape.kv_width());
        self.linear.forward(weights, &parts.qkv, &self.operand, qkv, false);
        if let Some(norms) = &parts.qk_norms {
            self.each_head(
                saved.raw_qkv.copy(qkv),
                qkv,
                norms,
                #[inline(always)]
                |norm, raw, normed| {
                    pointwise::norm(
                        raw,
                        norm.of(weights).0,
                        rows::moments(raw, Norm::Rms, shape.norm_epsilon),
                        normed,
                    )
                },
            );
        }
        self.rotate(qkv, &self.angles[0]);
        let mixed = saved.mixed.reshape(count, shape.width);
        self.sequences.iter().for_each(|tokens| self.attention.forward(qkv, tokens, masks.attention, mixed));
        self.add_to_stream(weights, &parts.out, Some(mixed), masks.attention_out, stream);
        self.post_norm(weights, &parts.norm, &mut saved.sums[0], stream);
    }

    /// Takes the stream's gradients from the block's output to its input.
    pub fn backward(
        &mut self,
        weights: &[f32],
        block: &Block<PartRanges>,
        dropout: Dropout,
        saved: &mut SavedActivations,
        stream: &mut Matrix,
        weight_gradients: &mut [f32],
    ) {
        let (masks, mut spare) = (Masks::new(dropout), take(&mut self.spare));
        self.post_norm_backward(weights, &block.feed_forward_norm, &saved.sums[1], weight_gradients, stream);
        self.activate(&saved.inner, masks.activations);
        let gradients = self.masked(stream, masks.down, &mut spare);
        self.linear_backward(weights, &block.down, None, gradients, weight_gradients);
        self.activate_backward(&mut saved.inner, masks.activations);
        self.pre_norm(weights, &block.feed_forward_norm, &saved.middle);
        self.linear_backward(weights, &block.up, None, &saved.inner, weight_gradients);
        self.pre_norm_backward(weights, &block.feed_forward_norm, &saved.middle, weight_gradients, stream);
        self.spare = spare;
        if let Some(attention) = &block.attention {
            self.attend_backward(weights, attention, &masks, saved, stream, weight_gradients);
        }
    }

    fn attend_backward(
        &mut self,
        weights: &[f32],
        parts: &Attention<PartRanges>,
        masks: &Masks,
        saved: &SavedActivations,
        stream: &mut Matrix,
        weight_gradients: &mut [f32],
    ) {
        let mut spare = take(&mut self.spare);
        self.post_norm_backward(weights, &parts.norm, &saved.sums[0], weight_gradients, stream);
        let gradients = self.masked(stream, masks.attention_out, &mut spare);
        self.linear_backward(weights, &parts.out, Some(&saved.mixed), gradients, weight_gradients);
        let qkv_gradients = spare.reshape(saved.qkv.count, saved.qkv.width).zero();
        for tokens in &self.sequences {
            self.attention.backward(&saved.qkv, tokens, masks.attention, &self.gradients, qkv_gradients);
        }
        self.rotate(qkv_gradients, &self.angles[1]);
        if let Some(norms) = &parts.qk_norms {
            let (mut normed, epsilon) = (vec![0.0; self.shape.head_width()], self.shape.norm_epsilon);
            self.each_head(
                &saved.raw_qkv,
                qkv_gradients,
                norms,
                #[inline(always)]
                |norm, raw, gradients| {
                    normed.copy_from_slice(gradients);
                    gradients.fill(0.0);
                    let (gains, gain_gradients) = (norm.of(weights).0, norm.of_mut(weight_gradients).0);
                    pointwise::norm_backward(
                        raw,
                        gains,
                        (Norm::Rms, epsilon),
                        &normed,
                        gain_gradients,
                        gradients,
                    );
                },
            );
        }
        self.pre_norm(weights, &parts.norm, &saved.input);
        self.linear_backward(weights, &parts.qkv, None, qkv_gradients, weight_gradients);
        self.pre_norm_backward(weights, &parts.norm, &saved.input, weight_gradients, stream);
        self.spare = spare;
    }
}
