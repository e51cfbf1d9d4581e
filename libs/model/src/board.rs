//! The `board` family. Each position is a sequence of its squares, which all see each other, and
//! nothing is kept from one step to the next.

use std::ops::Range;

use herd_encoding::squares;

use crate::{
    batch::{Batch, PAGE},
    cpu::{add_scaled, dot},
};

/// Makes `boards` a batch of the squares of these wanted tokens.
pub(crate) fn spread(batch: &Batch, wanted: &[u32], squares: usize, boards: &mut Batch) {
    boards.clear();
    let pages = squares.div_ceil(PAGE);
    for (board, &token) in wanted.iter().enumerate() {
        boards.tokens.push_parts(batch.tokens.get(token as usize), squares);
        boards.positions.extend(0..squares as u32);
        boards.lasts.resize(boards.positions.len(), squares as u32 - 1);
        boards.page_starts.resize(boards.positions.len(), (board * pages) as u32);
    }
    boards.page_count = wanted.len() * pages;
    boards.pages.extend(0..boards.page_count as u32);
}

/// How many outputs are means over the squares. Each of the others is of a pair of squares.
const POOLED: usize = squares::head_rows(0)[0];

/// One position's outputs, from what the head made of its squares.
pub(crate) struct Outputs<'a> {
    /// One for each square.
    rows: &'a [f32],
    squares: usize,
    step_width: usize,
    means: [f32; POOLED],
}

impl Outputs<'_> {
    #[inline(always)]
    pub fn new(rows: &[f32], squares: usize, width: usize) -> Outputs<'_> {
        let mut means = [0.0; POOLED];
        for row in rows.chunks_exact(rows.len() / squares) {
            means.iter_mut().zip(row).for_each(|(mean, value)| *mean += value / squares as f32);
        }
        Outputs { rows, squares, step_width: squares::head_rows(width)[1], means }
    }

    /// Where a pair's two vectors lie among the rows, and what their product is multiplied by.
    #[inline(always)]
    fn factors(&self, output: usize) -> Option<([Range<usize>; 2], f32)> {
        let (pair, stride, width) =
            (output.checked_sub(POOLED)?, self.rows.len() / self.squares, self.step_width);
        let (from, to) =
            (pair / self.squares * stride + POOLED, pair % self.squares * stride + POOLED + width);
        Some(([from..from + width, to..to + width], (width as f32).sqrt().recip()))
    }

    #[inline(always)]
    pub fn get(&self, output: usize) -> f32 {
        match self.factors(output) {
            Some(([from, to], scale)) => scale * dot(&self.rows[from], &self.rows[to]),
            None => self.means[output],
        }
    }

    /// Adds an output's gradient to `gradients`, which are laid out as the rows are.
    #[inline(always)]
    pub fn add_gradient(&self, output: usize, gradient: f32, gradients: &mut [f32]) {
        let Some(([from, to], scale)) = self.factors(output) else {
            let rows = gradients.chunks_exact_mut(self.rows.len() / self.squares);
            return rows.for_each(|row| row[output] += gradient / self.squares as f32);
        };
        add_scaled(&mut gradients[from.clone()], gradient * scale, &self.rows[to.clone()]);
        add_scaled(&mut gradients[to], gradient * scale, &self.rows[from]);
    }
}
