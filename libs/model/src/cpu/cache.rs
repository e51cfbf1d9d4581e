//! The KV cache.
//!
//! For one head, a page holds its keys with a position a lane, and then its values with a dimension a lane,
//! so that neither half of attention has to add across lanes.

use std::marker::PhantomData;

use bytemuck::Zeroable;
use herd_checkpoint::Shape;

use super::{
    element::Element,
    rows,
    simd::{LANES, Line},
};
use crate::batch::{Batch, PAGE};

const _: () = assert!(PAGE == LANES);
pub(super) const MAX_HEAD_WIDTH: usize = Shape::WIDEST_HEAD;

pub(super) struct Cache<E> {
    shape: Shape,
    pages: Vec<Box<[Line]>>,
    /// The key being stored. Its words past the head's width stay zero.
    key: [u32; MAX_HEAD_WIDTH],
    element: PhantomData<E>,
}

impl<E: Element> Cache<E> {
    /// Lines for 16 dimensions of a page's values.
    pub const STRIP_LINES: usize = PAGE / E::PER_WORD;

    pub fn new(shape: Shape) -> Cache<E> {
        Cache { shape, pages: Vec::new(), key: [0; MAX_HEAD_WIDTH], element: PhantomData }
    }

    /// The lines of one head's keys in a page, padded with zeros to an even number.
    #[inline(always)]
    pub fn key_lines(head_width: usize) -> usize {
        (head_width / E::PER_WORD).next_multiple_of(2)
    }

    /// The lines of one head's keys and values in a page.
    #[inline(always)]
    fn head_lines(head_width: usize) -> usize {
        Self::key_lines(head_width) + head_width.div_ceil(LANES) * Self::STRIP_LINES
    }

    pub fn page_bytes(&self) -> usize {
        self.place(self.shape.layers, 0) * size_of::<Line>()
    }

    /// Makes room for the batch, and copies its pages.
    pub fn prepare(&mut self, batch: &Batch) {
        let lines = self.place(self.shape.layers, 0);
        // Pages whose size is a power of two would all compete for the same cache sets.
        let padded_page = || vec![Line::zeroed(); lines + 65].into();
        self.pages.resize_with(batch.page_count.max(self.pages.len()), padded_page);
        for copy in &batch.copies {
            let pages = self.pages.get_disjoint_mut([copy.source as usize, copy.target as usize]);
            let [source, target] = pages.expect("a page is copied to another");
            target[..lines].copy_from_slice(&source[..lines]);
        }
    }

    /// Where a head's lines start in every page.
    pub fn place(&self, layer: usize, kv_head: usize) -> usize {
        (layer * self.shape.kv_heads() + kv_head) * Self::head_lines(self.shape.head_width())
    }

    #[inline(always)]
    pub fn lines(&self, page: u32, first: usize, count: usize) -> &[Line] {
        &self.pages[page as usize][first..][..count]
    }

    /// The lines of one head.
    #[inline(always)]
    pub fn head(&self, page: u32, place: usize, head_width: usize) -> &[Line] {
        self.lines(page, place, Self::head_lines(head_width))
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn store(&mut self, page: u32, place: usize, slot: usize, key: &[f32], value: &[f32]) {
        let lines = &mut self.pages[page as usize][place..][..Self::head_lines(key.len())];
        let (keys, values) = lines.split_at_mut(Self::key_lines(key.len()));
        rows::narrow::<E>(bytemuck::cast_slice_mut(&mut self.key), key);
        for (line, &word) in keys.iter_mut().zip(&self.key) {
            line.0[slot] = word;
        }
        for (strip, value) in value.chunks(LANES).enumerate() {
            let line = &mut values[strip * Self::STRIP_LINES + slot / E::PER_WORD];
            // A copy, which cannot overlap the values, so that the loop vectorises.
            let mut words = line.0;
            for lane in 0..value.len() {
                words[lane] = E::put(words[lane], slot % E::PER_WORD, value[lane]);
            }
            line.0 = words;
        }
    }
}
