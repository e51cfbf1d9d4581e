//! Aligned storage, and the matrix product over weights packed once.

use bytemuck::{Pod, Zeroable};

use super::{
    rows,
    simd::{Element, LANES, Line, Simd},
};

/// Rows of a tile. Matrices that take part in a product have room for a multiple of it.
pub(super) const TILE_ROWS: usize = 6;
/// Rows whose operands stay in the second-level cache while every weight passes by.
const BLOCK_ROWS: usize = 64 * TILE_ROWS;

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

    pub fn of<T: Pod>(count: usize, value: impl Fn(usize) -> T) -> Buffer {
        let mut buffer = Buffer::default();
        buffer.grow_to::<T>(count);
        buffer.view_mut()[..count].iter_mut().enumerate().for_each(|(index, slot)| *slot = value(index));
        buffer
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

/// Lays out `[outputs, inputs]` weights in strips of 16 outputs, with a line for each word of input.
pub(super) fn pack<E: Element>(weights: &[f32], inputs: usize) -> Buffer {
    Buffer::of(weights.len(), |index| {
        let (strip, within) = (index / (LANES * inputs), index % (LANES * inputs));
        let (word, lane, half) =
            (within / E::PER_LINE, within % E::PER_LINE / E::PER_WORD, within % E::PER_WORD);
        E::narrow(weights[(strip * LANES + lane) * inputs + word * E::PER_WORD + half])
    })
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

impl Product<'_> {
    #[inline(always)]
    pub fn write_to<S: Simd>(&self, simd: S, output: &mut [Line]) {
        let strips = self.packed.len() / self.depth;
        let wide_strips = if S::WIDE { strips / 4 * 4 } else { 0 };
        for block in (0..self.rows).step_by(BLOCK_ROWS) {
            let tiles = (block..self.rows.min(block + BLOCK_ROWS)).step_by(TILE_ROWS);
            for strip in (0..wide_strips).step_by(4) {
                for row in tiles.clone() {
                    self.tile::<S, 4>(simd, row, strip, &mut output[row * strips + strip..], strips);
                }
            }
            for strip in wide_strips..strips {
                for row in tiles.clone() {
                    self.tile::<S, 1>(simd, row, strip, &mut output[row * strips + strip..], strips);
                }
            }
        }
    }

    #[inline(always)]
    #[allow(unsafe_code, clippy::needless_range_loop)]
    fn tile<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        row: usize,
        strip: usize,
        output: &mut [Line],
        strips: usize,
    ) {
        let operand = &self.operand[row * self.stride..][..(TILE_ROWS - 1) * self.stride + self.depth];
        let packed = &self.packed[strip * self.depth..][..WIDTH * self.depth];
        let mut sums = [[S::Vector::zeroed(); WIDTH]; TILE_ROWS];
        for word in 0..self.depth {
            let mut weights = [S::Vector::zeroed(); WIDTH];
            for column in 0..WIDTH {
                // SAFETY: `packed` was cut to `WIDTH` strips of `depth` lines just above.
                weights[column] = simd.load(unsafe { packed.get_unchecked(column * self.depth + word) });
            }
            for row in 0..TILE_ROWS {
                // SAFETY: `operand` was cut to reach word `depth` of the tile's last row just above.
                let input = simd.splat(unsafe { *operand.get_unchecked(row * self.stride + word) });
                for column in 0..WIDTH {
                    sums[row][column] = simd.dot(sums[row][column], input, weights[column]);
                }
            }
        }
        for row in 0..TILE_ROWS {
            let lines = &mut output[row * strips..][..WIDTH];
            for column in 0..WIDTH {
                let mut sum = simd.floats(sums[row][column]);
                if self.accumulate {
                    rows::add(&mut sum, &bytemuck::cast::<Line, [f32; LANES]>(lines[column]));
                }
                lines[column] = bytemuck::cast(sum);
            }
        }
    }
}
