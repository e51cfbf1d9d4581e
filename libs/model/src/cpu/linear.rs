//! A linear layer in play: weights packed once, and each tile of the product finished while it is at hand.
//!
//! In int8, each output's weights have a scale, and each row of the input has a scale and an offset.

use bytemuck::Zeroable;
use herd_checkpoint::FeedForward;

use super::{
    element::Element,
    matrix::{BLOCK_ROWS, Buffer, Product, Rows, Strides, TILE_ROWS, row_stride},
    prefetcher::{Prefetcher, prefetch},
    rows,
    simd::{LANES, Line, Simd},
};

/// A panel is the weights of this many strips of 16 outputs.
const STRIPS: usize = 4;
const PANEL: usize = STRIPS * LANES;

pub(super) struct Linear {
    /// A strip after another, each with a line for every word of input.
    packed: Buffer,
    terms: Vec<PanelTerms>,
    inputs: usize,
    /// The number of outputs, rounded up to whole strips.
    pub outputs: usize,
}

/// The constants that finish each output of a panel.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(64))]
struct PanelTerms {
    biases: [f32; PANEL],
    /// In int8: what a weight of 1 stands for, and what all the weights together do.
    scales: [f32; PANEL],
    sums: [f32; PANEL],
}

/// What becomes of the outputs.
pub(super) enum Sink<'a, E> {
    Replace(Rows<'a, f32>),
    Add(Rows<'a, f32>),
    Activate(FeedForward, Rows<'a, E>),
}

/// Work that is interleaved with a product's tiles.
pub(super) struct TileHook<'a, 'b> {
    pub prefetcher: Prefetcher<'a>,
    /// Called after each tile, with what is left to prefetch.
    pub between_tiles: &'b mut dyn FnMut(Prefetcher<'a>),
}

impl Linear {
    /// `weights` has a row for each output. With `gated`, each strip of its first half is followed by that of its
    /// second, so that a tile holds both factors of SwiGLU.
    pub fn new<P: Element>(weights: &[f32], biases: Option<&[f32]>, inputs: usize, gated: bool) -> Linear {
        let (count, depth) = (weights.len() / inputs, inputs / P::PER_WORD);
        let (mut packed, mut terms) = (Buffer::default(), vec![PanelTerms::zeroed(); count.div_ceil(PANEL)]);
        packed.grow_to::<Line>(terms.len() * STRIPS * depth);
        let mut words = vec![0u32; depth];
        for output in 0..count {
            let (strip, lane) = (output / LANES, output % LANES);
            let source = if gated { strip % 2 * (count / 2) + strip / 2 * LANES + lane } else { output };
            let (row, terms) = (&weights[source * inputs..][..inputs], &mut terms[output / PANEL]);
            let elements: &mut [P] = bytemuck::cast_slice_mut(&mut words);
            terms.biases[output % PANEL] = biases.map_or(0.0, |biases| biases[source]);
            if P::IS_INTEGER {
                let (least, most) = rows::bounds(row);
                let scale = (most.max(-least) / f32::from(i8::MAX)).max(f32::MIN_POSITIVE);
                elements.iter_mut().zip(row).for_each(|(slot, weight)| *slot = P::narrow(weight / scale));
                terms.scales[output % PANEL] = scale;
                terms.sums[output % PANEL] = scale * rows::sum_of(elements, P::widen);
            } else {
                rows::narrow(elements, row);
            }
            let lines = &mut packed.0[strip * depth..][..depth];
            lines.iter_mut().zip(&words).for_each(|(line, &word)| line.0[lane] = word);
        }
        Linear { packed, terms, inputs, outputs: count.next_multiple_of(LANES) }
    }
}

/// Applies layers that were packed for `P`.
pub(super) struct Multiplier<P> {
    simd: P,
    /// In int8: the input as bytes, and what each row's 0 and its step stand for.
    bytes: Buffer,
    ranges: Vec<[f32; 2]>,
}

impl<P: Simd> Multiplier<P> {
    pub fn new(simd: P) -> Multiplier<P> {
        Multiplier { simd, bytes: Buffer::default(), ranges: Vec::new() }
    }

    /// The input has `count` rows, and room for whole tiles. Unless `P` is for integers, `E` is its element.
    pub fn apply<E: Element>(
        &mut self,
        layer: &Linear,
        input: Rows<E>,
        count: usize,
        mut sink: Sink<E>,
        TileHook { mut prefetcher, between_tiles }: TileHook,
    ) {
        let (operand, stride) = if P::Element::IS_INTEGER {
            self.quantise(input, count, layer.inputs);
            (self.bytes.view(), row_stride::<P::Element>(layer.inputs))
        } else {
            (bytemuck::cast_slice(input.values), input.stride)
        };
        let (stride, depth) = (stride / P::Element::PER_WORD, layer.inputs / P::Element::PER_WORD);
        let strides = Strides { word: 1, strips: STRIPS, strip: depth, line: 1, output: PANEL };
        let mut tile = [Line::zeroed(); TILE_ROWS * STRIPS];
        vectorised!(self.simd, {
            for block in (0..count).step_by(BLOCK_ROWS) {
                let first_rows = (block..count.min(block + BLOCK_ROWS)).step_by(TILE_ROWS);
                for (panel, terms) in layer.terms.iter().enumerate() {
                    let (packed, later) = layer.packed.0[panel * STRIPS * depth..].split_at(STRIPS * depth);
                    // The next panel is fetched meanwhile, or its first tile would wait for all of it.
                    let mut upcoming = later[..later.len().min(packed.len())].as_chunks::<STRIPS>().0.iter();
                    for first_row in first_rows.clone() {
                        let operand = &operand[first_row * stride..];
                        // Narrow tiles can leave out the rows that are only padding.
                        let rows = if P::NARROW { TILE_ROWS.min(count - first_row) } else { TILE_ROWS };
                        Product { rows, operand, stride, depth, packed, accumulate: false }.write_strided(
                            self.simd,
                            strides,
                            bytemuck::cast_slice_mut(&mut tile),
                            #[inline(always)]
                            || {
                                if let Some(lines) = upcoming.next() {
                                    prefetch(lines);
                                }
                                prefetcher.next_chunk();
                            },
                        );
                        for (row, sums) in (first_row..count).zip(tile.as_chunks::<STRIPS>().0) {
                            let strips = STRIPS.min(layer.outputs / LANES - panel * STRIPS);
                            let outputs = self.finish(row, bytemuck::cast(*sums), terms);
                            sink.take::<P>(row, panel, &outputs, strips);
                        }
                        between_tiles(prefetcher);
                    }
                }
            }
        })
    }

    fn quantise<E: Element>(&mut self, mut input: Rows<E>, count: usize, width: usize) {
        let stride = row_stride::<P::Element>(width);
        self.bytes.grow_to::<u8>(count.next_multiple_of(TILE_ROWS) * stride);
        self.ranges.resize(count, [0.0; 2]);
        vectorised!(self.simd, {
            let targets = self.bytes.view_mut::<u8>().chunks_exact_mut(stride).zip(&mut self.ranges);
            for (row, (bytes, range)) in targets.enumerate() {
                let values = &input.row(row)[..width];
                let (least, most) = rows::bounds(values);
                let step = (most - least) / f32::from(u8::MAX) + f32::MIN_POSITIVE;
                let per_step = step.recip();
                for (byte, value) in bytes.iter_mut().zip(values) {
                    *byte = rows::round((value.widen() - least) * per_step) as u8;
                }
                *range = [least, step];
            }
        })
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn finish(&self, row: usize, sums: [u32; PANEL], terms: &PanelTerms) -> [f32; PANEL] {
        let mut outputs = terms.biases;
        if P::Element::IS_INTEGER {
            let [least, step] = self.ranges[row];
            for column in 0..PANEL {
                let offset = P::multiply_add(least, terms.sums[column], outputs[column]);
                outputs[column] =
                    P::multiply_add(sums[column] as i32 as f32, step * terms.scales[column], offset);
            }
        } else {
            rows::add(&mut outputs, bytemuck::cast_slice(&sums));
        }
        outputs
    }
}

impl<E: Element> Sink<'_, E> {
    /// Takes the first `count` strips of one row of a panel.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn take<S: Simd>(&mut self, row: usize, panel: usize, outputs: &[f32; PANEL], count: usize) {
        let strips: &[[f32; LANES]; STRIPS] = bytemuck::cast_ref(outputs);
        for strip in 0..STRIPS {
            let (own, number) = (strips[strip], panel * STRIPS + strip);
            let mut active = [E::zeroed(); LANES];
            match self {
                _ if strip >= count => {}
                Sink::Replace(target) => *target.strip(row, number) = own,
                Sink::Add(target) => {
                    let mut sums = *target.strip(row, number);
                    rows::add(&mut sums, &own);
                    *target.strip(row, number) = sums;
                }
                Sink::Activate(FeedForward::Relu, target) => {
                    for lane in 0..LANES {
                        active[lane] = E::narrow(rows::larger(0.0, own[lane]));
                    }
                    *target.strip(row, number) = active;
                }
                Sink::Activate(FeedForward::Swiglu, _) if strip % 2 == 0 => {}
                Sink::Activate(FeedForward::Swiglu, target) => {
                    for lane in 0..LANES {
                        let gate = strips[strip - 1][lane];
                        active[lane] = E::narrow(gate * own[lane] / (1.0 + rows::exp::<S>(-gate)));
                    }
                    *target.strip(row, number / 2) = active;
                }
            }
        }
    }
}
