//! The plain forward pass over whole sequences, on LibTorch. It is the reference for all other kernels.

use std::{cell::Cell, collections::HashMap};

use herd_checkpoint::{Attention, Block, Config, FeedForward, Norm, NormPlace, Precision, Shape, Weights};
use herd_encoding::{Bags, VALUE_OUTPUTS, squares};
use herd_model::{Sequences, rope};
use tch::{Kind, Tensor};

use crate::{
    device::{load_cuda, with_seed},
    shim,
};

/// The head's rows are rounded up to this, because LibTorch compiles CPU kernels for each shape that it meets.
const ROW_STEP: usize = 32;
/// The number of boards is rounded up to this, for the same reason.
const BOARD_STEP: usize = 8;

/// One row for each wanted token.
pub struct Logits {
    /// The logits of its legal moves, padded with minus infinity.
    pub moves: Tensor,
    /// The logits of a loss, a draw and a win, if the model has a value head.
    pub values: Tensor,
}

struct Parameter {
    weight: Tensor,
    bias: Option<Tensor>,
}

pub struct Decoder {
    weights: Weights<Parameter>,
    shape: Shape,
    /// How many of the head's outputs are not an added value head's.
    outputs: i64,
    first_value_output: i16,
    /// In the board family, whose sequences are the squares of one position and are not causal.
    squares: Option<usize>,
    /// The type of matrix products. The residual stream and the norms stay in f32.
    kind: Kind,
    /// The type of attention. On a CPU, LibTorch spends longer setting up its many small bf16 products than on f32
    /// ones.
    attention_kind: Kind,
    device: tch::Device,
    /// For each position of the context, what multiplies a head and what multiplies it with its halves swapped.
    rotation: Option<[Tensor; 2]>,
    dropout: f64,
    /// The seed of the next dropout mask.
    dropout_seed: Cell<u64>,
}

impl Decoder {
    /// `parameters` is every tensor in one, in the order of [`Config::tensors`]. Gradients flow back to it.
    pub fn new(config: &Config, parameters: &Tensor, precision: Precision) -> Decoder {
        load_cuda();
        Decoder::from_tensors(config, split(config, parameters), precision)
    }

    /// `tensors` are in the order of [`Config::tensors`].
    pub(crate) fn from_tensors(config: &Config, tensors: Vec<Tensor>, precision: Precision) -> Decoder {
        let device = tensors[0].device();
        let names = config.tensors().into_iter().map(|(name, _)| name);
        let named: HashMap<String, Tensor> = names.zip(tensors).collect();
        let get = |name: String| named[&name].shallow_clone();
        let weights = Weights::build(config, |part| Parameter {
            weight: get(part.weight_name()),
            bias: part.bias_name().map(get),
        });
        let kind = if precision == Precision::Bf16 { Kind::BFloat16 } else { Kind::Float };
        let attention_kind = if device.is_cuda() { kind } else { Kind::Float };
        let rotation = rope::table(&config.shape).map(|table| {
            let table = Tensor::from_slice(&table).view([config.shape.context as i64, 1, -1]);
            let halves = table.to(device).to_kind(attention_kind).chunk(2, -1);
            [Tensor::cat(&[&halves[0], &halves[0]], -1), Tensor::cat(&[&-&halves[1], &halves[1]], -1)]
        });
        Decoder {
            weights,
            shape: config.shape,
            outputs: config.vocabulary.outputs as i64,
            first_value_output: config.value_outputs().map_or(0, |outputs| outputs.start as i16),
            squares: config.squares(),
            kind,
            attention_kind,
            device,
            rotation,
            dropout: 0.0,
            dropout_seed: Cell::new(0),
        }
    }

    /// For training: drops this share of the input, the attention, the activations and each layer's output.
    /// What is dropped follows from the seed.
    pub(crate) fn set_dropout(&mut self, dropout: f64, seed: u64) {
        self.dropout = dropout;
        self.dropout_seed.set(seed);
    }

    fn seeded(&self, draw: impl FnOnce() -> Tensor) -> Tensor {
        if self.dropout == 0.0 {
            return draw();
        }
        with_seed(self.device, self.dropout_seed.replace(self.dropout_seed.get().wrapping_add(1)), draw)
    }

    fn drop_some(&self, x: Tensor) -> Tensor {
        if self.dropout > 0.0 { self.seeded(|| x.dropout(self.dropout, true)) } else { x }
    }

    /// The vocabulary's outputs, for each wanted token. Spare rows may follow.
    pub fn outputs(&self, input: &Sequences) -> Tensor {
        let head = self.head(input);
        // Narrowing costs a copy of the gradient even when it cuts nothing.
        if head.size()[1] == self.outputs { head } else { head.narrow(1, 0, self.outputs) }
    }

    fn head(&self, input: &Sequences) -> Tensor {
        if self.squares.is_some() {
            return self.board_outputs(input.wanted.iter().map(|&token| input.tokens.get(token as usize)));
        }
        let spare = (input.wanted.len().next_multiple_of(ROW_STEP) - input.wanted.len()) as i64;
        let wanted = self.indices(&input.wanted).constant_pad_nd([0, spare]);
        let stream = self.stream(&input.tokens, input.length).flatten(0, 1);
        self.project(stream.index_select(0, &wanted)).to_kind(Kind::Float)
    }

    /// For each of these positions' tokens, in the board family. Spare rows may follow.
    fn board_outputs<'a>(&self, positions: impl Iterator<Item = &'a [u16]>) -> Tensor {
        let (count, mut tokens) = (self.squares.expect("only the board family asks"), Bags::default());
        positions.for_each(|rows| tokens.push_parts(rows, count));
        (tokens.len()..tokens.len().next_multiple_of(BOARD_STEP * count)).for_each(|_| tokens.push(&[]));
        let sizes = squares::head_rows(self.shape.width).map(|rows| rows as i64);
        let projected = self.project(self.stream(&tokens, count)).to_kind(self.attention_kind);
        let [pooled, from, to] = &projected.split_with_sizes(sizes, -1)[..] else { unreachable!() };
        let steps = (from / (sizes[1] as f64).sqrt()).matmul(&to.transpose(1, 2)).to_kind(Kind::Float);
        Tensor::cat(&[pooled.mean_dim(1, false, Kind::Float), steps.flatten(1, 2)], 1)
    }

    fn project(&self, mut stream: Tensor) -> Tensor {
        if let Some(norm) = &self.weights.final_norm {
            stream = self.norm(norm, &stream, self.shape.norm);
        }
        self.linear(&self.weights.head, &stream)
    }

    /// What the last block leaves of sequences of this length.
    fn stream(&self, tokens: &Bags, length: usize) -> Tensor {
        let (length, width) = (length as i64, self.shape.width as i64);
        let starts = self.indices(bytemuck::cast_slice::<u32, i32>(&tokens.ends)).constant_pad_nd([1, 0]);
        let rows = self.rows(tokens);
        let (mut stream, ..) = Tensor::embedding_bag(
            &self.weights.embedding.weight,
            &rows,
            &starts,
            false,
            0,
            false,
            None::<Tensor>,
            true,
        );
        stream = stream.view([-1, length, width]);
        if let Some(positions) = &self.weights.positions {
            stream = positions.weight.narrow(0, 0, length) + stream;
        }
        stream = self.drop_some(stream);
        let rotation =
            self.rotation.as_ref().map(|tables| tables.each_ref().map(|table| table.narrow(0, 0, length)));
        for block in &self.weights.blocks {
            if let Some(parts) = &block.attention {
                stream = self.residual(stream, &parts.norm, |x| self.attention(parts, x, rotation.as_ref()));
            }
            stream = self.residual(stream, &block.feed_forward_norm, |x| self.feed_forward(block, x));
        }
        stream
    }

    /// Sums each move's outputs, and lays the moves out a position a row.
    pub fn logits(&self, input: &Sequences) -> Logits {
        let (outputs, positions) = (self.head(input), input.wanted.len() as i64);
        let most = input.choice_counts.iter().copied().max().unwrap_or(0);
        let bag = (input.choices.rows.len() / input.choices.len()) as i64;
        // One gather serves both heads, because each costs a whole matrix of gradients.
        let mut picks = vec![0i16; (positions * (most * bag + VALUE_OUTPUTS as i64)) as usize];
        let mut rows: &[i16] = bytemuck::cast_slice(&input.choices.rows);
        for (row, &count) in picks.chunks_mut((most * bag) as usize + VALUE_OUTPUTS).zip(&input.choice_counts)
        {
            let (values, moves) = row.split_at_mut(VALUE_OUTPUTS);
            values.iter_mut().zip(self.first_value_output..).for_each(|(pick, output)| *pick = output);
            let own = rows.split_off(..(count * bag) as usize).expect("as many bags as counted");
            moves[..own.len()].copy_from_slice(own);
        }
        let picked = outputs.gather(1, &self.indices(&picks).view([positions, -1]), false);
        let [values, moves] = &picked.split_with_sizes([VALUE_OUTPUTS as i64, most * bag], 1)[..] else {
            unreachable!()
        };
        let moves = moves.view([positions, most, bag]).sum_dim_intlist(-1, false, None);
        let absent = Tensor::arange(most, (Kind::Int64, self.device))
            .ge_tensor(&self.indices(&input.choice_counts).unsqueeze(1));
        Logits { moves: moves.masked_fill(&absent, f64::NEG_INFINITY), values: values.shallow_clone() }
    }

    fn indices<T: tch::kind::Element>(&self, values: &[T]) -> Tensor {
        shim::upload(values, self.device).to_kind(Kind::Int64)
    }

    fn rows(&self, bags: &Bags) -> Tensor {
        self.indices(bytemuck::cast_slice::<u16, i16>(&bags.rows))
    }

    fn residual(&self, stream: Tensor, norm: &Parameter, layer: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        let layer = |x: &Tensor| self.drop_some(layer(x));
        match self.shape.norm_place {
            NormPlace::Pre => layer(&self.norm(norm, &stream, self.shape.norm)) + stream,
            NormPlace::Post => self.norm(norm, &(layer(&stream) + stream), self.shape.norm),
        }
    }

    fn norm(&self, norm: &Parameter, x: &Tensor, kind: Norm) -> Tensor {
        let (size, epsilon) = (norm.weight.size(), f64::from(self.shape.norm_epsilon));
        match kind {
            // LibTorch's fused kernel needs both in one type. It sums in f32 whichever that is.
            Norm::Rms => x.rms_norm(size, Some(norm.weight.to_kind(x.kind())), epsilon),
            Norm::Layer => x.layer_norm(size, Some(&norm.weight), norm.bias.as_ref(), epsilon, false),
        }
    }

    fn linear(&self, layer: &Parameter, x: &Tensor) -> Tensor {
        let bias = layer.bias.as_ref().map(|bias| bias.to_kind(self.kind));
        x.to_kind(self.kind).linear(&layer.weight.to_kind(self.kind), bias)
    }

    fn attention(&self, parts: &Attention<Parameter>, x: &Tensor, rotation: Option<&[Tensor; 2]>) -> Tensor {
        let (heads, kv_heads) = (self.shape.heads as i64, self.shape.kv_heads() as i64);
        let head_width = self.shape.head_width() as i64;
        let all_heads = self
            .linear(&parts.qkv, x)
            .to_kind(self.attention_kind)
            .unflatten(-1, [heads + 2 * kv_heads, head_width]);
        let qkv = all_heads.split_with_sizes([heads, kv_heads, kv_heads], 2);
        let [queries, keys] = [0, 1].map(|index| {
            let mut x = qkv[index].shallow_clone();
            if let Some(norms) = &parts.qk_norms {
                x = self.norm(&norms[index], &x, Norm::Rms);
            }
            if let Some([cosines, signed_sines]) = rotation {
                x = (&x * cosines).addcmul(&x.roll([head_width / 2], [-1]), signed_sines);
            }
            x.transpose(1, 2)
        });
        let values = qkv[2].transpose(1, 2);
        let mixed = self.seeded(|| {
            Tensor::scaled_dot_product_attention(
                &queries,
                &keys,
                &values,
                None::<Tensor>,
                self.dropout,
                self.squares.is_none(),
                None,
                heads != kv_heads,
            )
        });
        self.linear(&parts.out, &mixed.transpose(1, 2).flatten(2, 3))
    }

    fn feed_forward(&self, block: &Block<Parameter>, x: &Tensor) -> Tensor {
        let inner = self.linear(&block.up, x);
        let active = match self.shape.feed_forward {
            FeedForward::Relu => inner.relu(),
            FeedForward::Swiglu => {
                let halves = inner.chunk(2, -1);
                halves[0].silu() * &halves[1]
            }
        };
        self.linear(&block.down, &self.drop_some(active))
    }
}

/// Views of each tensor in `flat`, in the order of [`Config::tensors`].
pub(crate) fn split(config: &Config, flat: &Tensor) -> Vec<Tensor> {
    let signed = |(_, sides): (String, Vec<usize>)| sides.into_iter().map(|side| side as i64).collect();
    let shapes: Vec<Vec<i64>> = config.tensors().into_iter().map(signed).collect();
    let sizes: Vec<i64> = config.tensor_ranges().iter().map(|(_, range)| range.len() as i64).collect();
    flat.split_with_sizes(sizes, 0).iter().zip(&shapes).map(|(piece, sides)| piece.view(&sides[..])).collect()
}
