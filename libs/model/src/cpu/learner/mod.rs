//! Training on one core, with the backward pass written out. It spends nothing on padding or on illegal
//! moves, and makes one pass over memory where LibTorch makes several. The trainer's `Decoder` is its
//! reference, and trains whatever it does not support.

mod attention;
mod block;
mod dropout;
mod head;
mod linear;
mod matrix;
mod ops;
mod pointwise;
mod trunk;

use std::{marker::PhantomData, ops::Range};

use herd_checkpoint::{Config, Precision, Weights};

use self::{dropout::Dropout, head::Head, trunk::Trunk};
use super::{
    InstructionSet,
    element::Bf16,
    simd::{LANES, Plain, Simd},
};
use crate::{Sequences, padding::needs_padding};

/// The target probabilities, as a sparse matrix with a row for each wanted token.
#[derive(Default)]
pub struct Targets {
    /// The row of each entry, in rising order.
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
    pub weights: Vec<f32>,
    /// For each row and softmax, the column that counts as correct; -1 if none does.
    pub best: Vec<i64>,
}

impl Targets {
    pub fn push(&mut self, row: i64, column: usize, weight: f32) {
        if weight > 0.0 {
            self.rows.push(row);
            self.columns.push(column as i64);
            self.weights.push(weight);
        }
    }
}

/// The loss and the correct predictions, summed over the wanted tokens.
pub struct CrossEntropy {
    pub loss: f32,
    pub correct: usize,
}

/// `weights` and `weight_gradients` hold every tensor, in the order of [`Config::tensors`]. A backward pass adds to
/// the gradient, and must follow its forward pass with the same weights and input.
pub trait Learner {
    /// From now on, drops this share wherever the decoder does. What is dropped follows from the seed.
    fn set_dropout(&mut self, share: f32, seed: u64);
    /// A row for each wanted token: the value head's three logits, and then its legal moves', filled up with
    /// minus infinity.
    fn logits(&mut self, weights: &[f32], input: &Sequences) -> Vec<f32>;
    /// `gradients` is the loss's gradient with respect to the logits.
    fn logits_backward(
        &mut self,
        weights: &[f32],
        input: &Sequences,
        gradients: &[f32],
        weight_gradients: &mut [f32],
    );
    /// The loss over all outputs, legal or not, in a family whose outputs fall into softmaxes.
    fn cross_entropy(&mut self, weights: &[f32], input: &Sequences, targets: &Targets) -> CrossEntropy;
    fn cross_entropy_backward(&mut self, weights: &[f32], gradient: f32, weight_gradients: &mut [f32]);
}

/// Where a part lies among the weights.
#[derive(Clone)]
struct PartRanges {
    weight: Range<usize>,
    /// Empty if there is none.
    bias: Range<usize>,
}

impl PartRanges {
    /// The weight and the bias.
    fn of<'a>(&self, all: &'a [f32]) -> (&'a [f32], &'a [f32]) {
        (&all[self.weight.clone()], &all[self.bias.clone()])
    }

    fn of_mut<'a>(&self, all: &'a mut [f32]) -> (&'a mut [f32], &'a mut [f32]) {
        let [weight, bias] =
            all.get_disjoint_mut([self.weight.clone(), self.bias.clone()]).expect("they do not overlap");
        (weight, bias)
    }
}

fn spans(config: &Config) -> Weights<PartRanges> {
    Weights::build(config, |part| PartRanges { weight: part.weight_range(), bias: part.bias_range() })
}

/// `S` multiplies by weights, and `F` does the rest in f32.
struct Passes<S, F> {
    trunk: Trunk<S, F>,
    head: Head<S>,
}

impl<S: Simd, F: Simd<Element = f32>> Learner for Passes<S, F> {
    fn set_dropout(&mut self, share: f32, seed: u64) {
        self.trunk.dropout = Dropout::new(share, seed);
    }

    fn logits(&mut self, weights: &[f32], input: &Sequences) -> Vec<f32> {
        self.trunk.forward(weights, input);
        self.head.logits(weights, input, &self.trunk.output)
    }

    fn logits_backward(
        &mut self,
        weights: &[f32],
        input: &Sequences,
        gradients: &[f32],
        weight_gradients: &mut [f32],
    ) {
        self.head.logits_backward(weights, input, &self.trunk.output, gradients, weight_gradients);
        self.trunk.backward(weights, &self.head.input_gradients, weight_gradients);
    }

    fn cross_entropy(&mut self, weights: &[f32], input: &Sequences, targets: &Targets) -> CrossEntropy {
        self.trunk.forward(weights, input);
        self.head.cross_entropy(weights, &self.trunk.output, targets)
    }

    fn cross_entropy_backward(&mut self, weights: &[f32], gradient: f32, weight_gradients: &mut [f32]) {
        self.head.cross_entropy_backward(weights, &self.trunk.output, gradient, weight_gradients);
        self.trunk.backward(weights, &self.head.input_gradients, weight_gradients);
    }
}

fn passes<S: Simd, F: Simd<Element = f32>>(config: &Config, products: S, floats: F) -> Box<dyn Learner> {
    Box::new(Passes { trunk: Trunk::new(config, products, floats), head: Head::new(config, products) })
}

impl dyn Learner {
    /// A model is supported if all its sizes, its attention heads' too, are whole cache lines.
    pub fn supports(Config { shape, .. }: &Config) -> bool {
        shape.head_width().is_multiple_of(LANES)
            && shape.context.is_multiple_of(LANES)
            && !needs_padding(shape)
    }

    /// The configuration must be supported.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn new(config: &Config, most: InstructionSet, precision: Precision) -> Box<dyn Learner> {
        assert!(Self::supports(config));
        #[cfg(target_arch = "x86_64")]
        {
            use super::simd::x86::{Avx2, Avx512, Avx512Bf16};
            match (precision, Avx512Bf16::within(most), Avx512::within(most), Avx2::within(most)) {
                (Precision::Bf16, Some(products), Some(floats), _) => {
                    return passes(config, products, floats);
                }
                (Precision::F32, _, Some(simd), _) => return passes(config, simd, simd),
                (Precision::F32, _, _, Some(simd)) => return passes(config, simd, simd),
                _ => {}
            }
        }
        let floats = Plain::<f32>(PhantomData);
        match precision {
            Precision::F32 => passes(config, floats, floats),
            Precision::Bf16 => passes(config, Plain::<Bf16>(PhantomData), floats),
            Precision::Int8 => unreachable!("no recipe trains in int8"),
        }
    }
}
