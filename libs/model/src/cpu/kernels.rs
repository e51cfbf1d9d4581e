//! The decoder's steps on one core.

use herd_checkpoint::{NormPlace, Shape};

use super::{
    attention::{Attention, Layer},
    element::Element,
    interleaved::InterleavedAttention,
    linear::{Multiplier, Sink, TileHook},
    matrix::{Buffer, TILE_ROWS, row_stride},
    part::CpuPart,
    rows,
    scoring::Scorer,
    simd::{LANES, Simd},
};
use crate::{
    batch::Batch,
    forward::{Done, Kernels, LayerAttention},
};

/// A session's KV cache and scratch space. `P` multiplies by the linear layers, and `S` does the rest.
pub(super) struct Workspace<S: Simd, P> {
    simd: S,
    shape: Shape,
    multiplier: Multiplier<P>,
    pub attention: Attention<S>,
    scorer: Scorer,
    scratch: Vec<f32>,
}

impl<S: Simd, P: Simd> Workspace<S, P> {
    pub fn new(simd: S, products: P, shape: Shape) -> Workspace<S, P> {
        let (multiplier, attention) = (Multiplier::new(products), Attention::new(simd, shape));
        Workspace {
            simd,
            shape,
            multiplier,
            attention,
            scorer: Scorer::new(),
            scratch: vec![0.0; shape.width],
        }
    }
}

/// The intermediate values of a batch on its way through the decoder.
#[derive(Default)]
pub(super) struct Activations {
    rows: usize,
    stream: Buffer,
    operand: Buffer,
    /// The elements from one row of the operand to the next.
    stride: usize,
    /// Where the next operand is written while this one is read.
    spare: Buffer,
    product: Buffer,
    product_width: usize,
}

impl Activations {
    /// Makes the operand ready for rows of this width.
    fn shape_operand<E: Element>(&mut self, width: usize) {
        self.stride = row_stride::<E>(width);
        self.operand.grow_to::<E>(self.rows.next_multiple_of(TILE_ROWS) * self.stride);
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn operand_row<E: Element>(&self, row: usize, width: usize) -> Vec<f32> {
        self.operand.view::<E>()[row * self.stride..][..width].iter().map(|value| value.widen()).collect()
    }

    /// Makes the operand this one row.
    pub fn set_operand<E: Element>(&mut self, row: &[f32]) {
        self.rows = 1;
        self.shape_operand::<E>(row.len());
        rows::narrow(self.operand.view_mut::<E>(), row);
    }

    /// Does all of [`Kernels::attend`] but the work that it returns.
    pub fn attention<'a, E: Element>(
        &'a mut self,
        batch: &'a Batch,
        layer: LayerAttention<'a, CpuPart>,
        width: usize,
    ) -> Layer<'a, E> {
        let LayerAttention { number, qk_norms, only_wanted } = layer;
        if only_wanted {
            for (row, token) in batch.wanted.iter().map(|&token| token as usize).enumerate() {
                self.stream.view_mut::<f32>().copy_within(token * width..(token + 1) * width, row * width);
            }
            self.rows = batch.wanted.len();
        }
        let gains = qk_norms.map(|norms| norms.each_ref().map(|norm| norm.values.view()));
        let (qkv, output) = (self.product.rows(self.product_width), self.operand.rows(self.stride));
        Layer { batch, number, gains, qkv, only_wanted, output }
    }
}

pub(super) struct CpuKernels<'a, S: Simd, P> {
    workspace: &'a mut Workspace<S, P>,
    activations: &'a mut Activations,
    /// The attention of the batch's other half, which advances between the tiles of each product.
    interleaved: Option<InterleavedAttention<'a, S::Element>>,
}

/// Where a product goes.
enum Destination {
    Product,
    Stream,
    Operand,
}

impl<'a, S: Simd, P: Simd> CpuKernels<'a, S, P> {
    pub fn new(
        workspace: &'a mut Workspace<S, P>,
        activations: &'a mut Activations,
        interleaved: Option<InterleavedAttention<'a, S::Element>>,
    ) -> Self {
        CpuKernels { workspace, activations, interleaved }
    }

    pub fn finish_interleaved(self) {
        self.interleaved
            .into_iter()
            .for_each(|interleaved| interleaved.finish(&mut self.workspace.attention));
    }

    fn multiply(&mut self, part: &CpuPart, target: Destination) -> Done {
        let (Workspace { shape, multiplier, attention, .. }, activations) =
            (&mut *self.workspace, &mut *self.activations);
        let (linear, rows, stride) = (part.linear(), activations.rows, activations.stride);
        let (input, sink) = match target {
            Destination::Product => {
                activations.product_width = linear.outputs;
                activations.product.grow_to::<f32>(rows * linear.outputs);
                (&mut activations.operand, Sink::Replace(activations.product.rows(linear.outputs)))
            }
            Destination::Stream => {
                (&mut activations.operand, Sink::Add(activations.stream.rows(shape.width)))
            }
            Destination::Operand => {
                std::mem::swap(&mut activations.operand, &mut activations.spare);
                activations.shape_operand::<S::Element>(shape.feed_forward_width);
                (
                    &mut activations.spare,
                    Sink::Activate(shape.feed_forward, activations.operand.rows(activations.stride)),
                )
            }
        };
        let prefetcher =
            self.interleaved.as_ref().map(|interleaved| interleaved.prefetcher).unwrap_or_default();
        let between_tiles = &mut |prefetcher| {
            self.interleaved
                .iter_mut()
                .for_each(|interleaved| interleaved.run_prefetched(attention, prefetcher))
        };
        multiplier.apply::<S::Element>(
            linear,
            input.rows(stride),
            rows,
            sink,
            TileHook { prefetcher, between_tiles },
        );
        Ok(())
    }
}

impl<S: Simd, P: Simd> Kernels for CpuKernels<'_, S, P> {
    type Part = CpuPart;
    type Batch = Batch;

    fn embed(&mut self, batch: &Batch, table: &CpuPart, positions: Option<&CpuPart>) -> Done {
        let width = self.workspace.shape.width;
        self.activations.rows = batch.tokens.len();
        self.activations.stream.grow_to::<f32>(self.activations.rows * width);
        self.workspace.attention.cache.prepare(batch);
        vectorised!(self.workspace.simd, {
            for (token, row) in self
                .activations
                .stream
                .view_mut()
                .chunks_exact_mut(width)
                .take(self.activations.rows)
                .enumerate()
            {
                let bag = batch.tokens.get(token);
                let done = table.sum_rows::<{ 8 * LANES }>(bag, row, 0);
                let done = table.sum_rows::<{ 4 * LANES }>(bag, row, done);
                table.sum_rows::<LANES>(bag, row, done);
                if let Some(positions) = positions {
                    rows::add(row, &positions.values.view()[batch.positions[token] as usize * width..]);
                }
            }
        });
        Ok(())
    }

    fn normalise(&mut self, norm: Option<&CpuPart>) -> Done {
        let shape = self.workspace.shape;
        self.activations.shape_operand::<S::Element>(shape.width);
        vectorised!(self.workspace.simd, {
            let stream = self
                .activations
                .stream
                .view_mut::<f32>()
                .chunks_exact_mut(shape.width)
                .take(self.activations.rows);
            let operands =
                self.activations.operand.view_mut::<S::Element>().chunks_exact_mut(self.activations.stride);
            for (mut row, operand) in stream.zip(operands) {
                if shape.norm_place == NormPlace::Pre {
                    self.workspace.scratch.copy_from_slice(row);
                    row = &mut self.workspace.scratch;
                }
                if let Some(CpuPart { values, bias, .. }) = norm {
                    let unpadded = &mut row[..shape.width - shape.padding.width];
                    rows::normalise(unpadded, shape.norm, shape.norm_epsilon, values.view(), bias.as_deref());
                }
                rows::narrow(operand, row);
            }
        });
        Ok(())
    }

    fn project(&mut self, linear: &CpuPart) -> Done {
        self.multiply(linear, Destination::Product)
    }

    fn project_into_stream(&mut self, linear: &CpuPart) -> Done {
        self.multiply(linear, Destination::Stream)
    }

    fn project_and_activate(&mut self, linear: &CpuPart) -> Done {
        self.multiply(linear, Destination::Operand)
    }

    fn attend(&mut self, batch: &Batch, layer: LayerAttention<CpuPart>) -> Done {
        self.workspace.attention.run(self.activations.attention(batch, layer, self.workspace.shape.width));
        Ok(())
    }
}

impl<S: Simd, P: Simd> CpuKernels<'_, S, P> {
    /// Scores each choice against its row of the operand.
    pub fn score(&mut self, batch: &Batch, head: &CpuPart, logits: &mut [f32]) {
        let simd = self.workspace.simd;
        let biases = head.bias.as_deref().expect("a head has biases");
        vectorised!(simd, {
            let operands =
                self.activations.operand.view_mut::<S::Element>().chunks_exact_mut(self.activations.stride);
            for (wanted, operand) in operands.take(self.activations.rows).enumerate() {
                let operand = &mut operand[..head.columns.next_multiple_of(S::Element::PER_LINE)];
                // A wider operand may have left anything in the rest of the last line.
                bytemuck::fill_zeroes(&mut operand[head.columns..]);
                let choices = batch.choices_of(wanted);
                let outputs = batch.choices.span(choices.clone());
                self.workspace.scorer.compute(
                    simd,
                    bytemuck::cast_slice(operand),
                    &head.values.0,
                    biases,
                    outputs,
                );
                for choice in choices {
                    logits[choice] = self.workspace.scorer.sum(batch.choices.get(choice));
                }
            }
        });
    }

    /// The last product, whose rows may be longer than the layer's outputs.
    pub fn product(&self) -> &[f32] {
        &self.activations.product.view()[..self.activations.rows * self.activations.product_width]
    }
}
