//! Aligned storage, and the matrix product.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{
    element::Element,
    rows,
    simd::{LANES, Line, Simd},
};

/// Rows of a tile. A product's operand has room for a multiple of it.
pub(super) const TILE_ROWS: usize = 6;
/// Rows whose operands stay in the second-level cache while every weight passes by.
pub(super) const BLOCK_ROWS: usize = 64 * TILE_ROWS;

/// Zeroed memory that starts on a cache line and only grows.
#[derive(Default)]
pub(super) struct Buffer(pub Vec<Line>);

impl Buffer {
    pub fn grow_to<T>(&mut self, count: usize) {
        let lines = (count * size_of::<T>()).div_ceil(size_of::<Line>());
        if lines > self.0.len() {
            self.0.resize(lines, Line::zeroed());
        }
    }

    pub fn rows<T: Pod>(&mut self, stride: usize) -> Rows<'_, T> {
        Rows { values: self.view_mut(), stride }
    }

    #[inline(always)]
    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    pub fn view_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The elements from one row of an operand to the next. An odd number of whole lines keeps a tile's rows out of
/// each other's cache sets.
pub(super) fn row_stride<E: Element>(width: usize) -> usize {
    (width.div_ceil(E::PER_LINE) | 1) * E::PER_LINE
}

pub(super) struct Rows<'a, T> {
    pub values: &'a mut [T],
    pub stride: usize,
}

impl<T> Rows<'_, T> {
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn strip(&mut self, row: usize, strip: usize) -> &mut [T; LANES] {
        self.values[row * self.stride + strip * LANES..].first_chunk_mut().expect("rows hold whole strips")
    }
}

pub(super) struct Product<'a> {
    pub rows: usize,
    pub operand: &'a [u32],
    /// The words from one row of the operand to the next.
    pub stride: usize,
    /// The words in a row of the operand.
    pub depth: usize,
    pub packed: &'a [Line],
    /// Whether to add to the output or replace it.
    pub accumulate: bool,
}

/// Where a product finds its operands and leaves its result.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    /// The words from one word of the operand's row to the next.
    pub word: usize,
    /// How many strips of 16 outputs there are.
    pub strips: usize,
    /// The lines from one strip to the next.
    pub strip: usize,
    /// The lines from one word of input to the next.
    pub line: usize,
    /// The values from one row of the output to the next.
    pub output: usize,
}

/// A tile calls its `tick` once for this many words.
const TICK_WORDS: usize = 16;

impl Product<'_> {
    #[inline(always)]
    pub fn write_strided<S: Simd>(
        &self,
        simd: S,
        strides: Strides,
        output: &mut [f32],
        mut tick: impl FnMut(),
    ) {
        let [fours, twos] = [4, 2].map(|width| if S::WIDE { strides.strips / width * width } else { 0 });
        for block in (0..self.rows).step_by(BLOCK_ROWS) {
            let rows = block..self.rows.min(block + BLOCK_ROWS);
            self.tiles::<S, 4>(simd, strides, rows.clone(), 0..fours, output, &mut tick);
            self.tiles::<S, 2>(simd, strides, rows.clone(), fours..twos, output, &mut tick);
            self.tiles::<S, 1>(simd, strides, rows, twos..strides.strips, output, &mut tick);
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        strides: Strides,
        rows: Range<usize>,
        strips: Range<usize>,
        output: &mut [f32],
        tick: &mut impl FnMut(),
    ) {
        for strip in strips.step_by(WIDTH) {
            for row in rows.clone().step_by(if S::NARROW { 2 } else { TILE_ROWS }) {
                let corner = &mut output[row * strides.output + strip * LANES..];
                if !S::NARROW {
                    self.tile::<S, WIDTH, TILE_ROWS>(simd, strides, row, strip, corner, tick);
                } else if row + 1 < rows.end {
                    self.tile::<S, WIDTH, 2>(simd, strides, row, strip, corner, tick);
                } else {
                    self.tile::<S, WIDTH, 1>(simd, strides, row, strip, corner, tick);
                }
            }
        }
    }

    #[inline(always)]
    #[allow(unsafe_code, clippy::needless_range_loop)]
    fn tile<S: Simd, const WIDTH: usize, const HEIGHT: usize>(
        &self,
        simd: S,
        strides: Strides,
        first_row: usize,
        strip: usize,
        output: &mut [f32],
        tick: &mut impl FnMut(),
    ) {
        let operand_place = |row: usize, word: usize| row * self.stride + word * strides.word;
        let packed_place = |column: usize, word: usize| column * strides.strip + word * strides.line;
        let operand = &self.operand[first_row * self.stride..][..=operand_place(HEIGHT - 1, self.depth - 1)];
        let packed = &self.packed[strip * strides.strip..][..=packed_place(WIDTH - 1, self.depth - 1)];
        let mut sums = [[S::Vector::zeroed(); WIDTH]; HEIGHT];
        // A loop of its own between ticks, or the compiler would keep some sums on the stack.
        let mut first = 0;
        while first < self.depth {
            tick();
            let end = self.depth.min(first + TICK_WORDS);
            for word in std::mem::replace(&mut first, end)..end {
                let mut weights = [S::Vector::zeroed(); WIDTH];
                for column in 0..WIDTH {
                    // SAFETY: `packed` was cut just above to reach the place of the last column and word.
                    weights[column] = simd.load(unsafe { packed.get_unchecked(packed_place(column, word)) });
                }
                for row in 0..HEIGHT {
                    // SAFETY: `operand` was cut just above to reach the place of the last row and word.
                    let input = simd.splat(unsafe { *operand.get_unchecked(operand_place(row, word)) });
                    for column in 0..WIDTH {
                        sums[row][column] = simd.dot(sums[row][column], input, weights[column]);
                    }
                }
            }
        }
        for row in 0..HEIGHT {
            if first_row + row < self.rows {
                let lines = output[row * strides.output..][..WIDTH * LANES].as_chunks_mut::<LANES>().0;
                for column in 0..WIDTH {
                    let mut sum = simd.floats(sums[row][column]);
                    if self.accumulate {
                        rows::add(&mut sum, &lines[column]);
                    }
                    lines[column] = sum;
                }
            }
        }
    }
}
