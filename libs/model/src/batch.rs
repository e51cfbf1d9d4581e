use std::ops::Range;

use herd_encoding::Bags;

/// Positions in a page of the KV cache. A page holds them for every layer.
pub const PAGE: usize = 16;

/// A fork's own copy of a page that it shared.
#[derive(Clone, Copy, Debug)]
pub struct PageCopy {
    pub source: u32,
    pub target: u32,
    /// How many of its positions are filled.
    pub slots: u32,
}

/// One step's work: any number of new tokens for each of many sequences, with no padding.
#[derive(Default)]
pub struct Batch {
    pub tokens: Bags,
    /// Each token's place in its sequence.
    pub positions: Vec<u32>,
    /// The last place that each token sees.
    pub lasts: Vec<u32>,
    /// Where the pages of each token's sequence start in `pages`.
    pub page_starts: Vec<u32>,
    pub pages: Vec<u32>,
    /// Every page number is below this.
    pub page_count: usize,
    /// Pages to fill from others before anything is written. No target is also a source.
    pub copies: Vec<PageCopy>,
    /// The tokens at which moves are wanted, in rising order.
    pub wanted: Vec<u32>,
    /// The outputs to sum, for each wanted token in turn.
    pub choices: Bags,
    /// Where each wanted token's choices end.
    pub choice_ends: Vec<u32>,
}

impl Batch {
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.choices.clear();
        self.copies.clear();
        for list in [
            &mut self.positions,
            &mut self.lasts,
            &mut self.page_starts,
            &mut self.pages,
            &mut self.wanted,
            &mut self.choice_ends,
        ] {
            list.clear();
        }
    }

    /// Becomes these tokens of another batch, whose pages have been made ready. They are whole sequences.
    pub(crate) fn copy_part(&mut self, whole: &Batch, tokens: Range<usize>) {
        self.clear();
        tokens.clone().for_each(|token| self.tokens.push(whole.tokens.get(token)));
        self.positions.extend(&whole.positions[tokens.clone()]);
        self.lasts.extend(&whole.lasts[tokens.clone()]);
        self.page_starts.extend(&whole.page_starts[tokens.clone()]);
        self.pages.extend(&whole.pages);
        for wanted in whole.wanted_among(&tokens) {
            self.wanted.push(whole.wanted[wanted] - tokens.start as u32);
            whole.choices_of(wanted).for_each(|choice| self.choices.push(whole.choices.get(choice)));
            self.choice_ends.push(self.choices.len() as u32);
        }
    }

    /// The places in `wanted` of those among these tokens.
    pub fn wanted_among(&self, tokens: &Range<usize>) -> Range<usize> {
        let before = |token: usize| self.wanted.partition_point(|&wanted| (wanted as usize) < token);
        before(tokens.start)..before(tokens.end)
    }

    /// The pages that this token sees.
    pub fn pages_of(&self, token: usize) -> &[u32] {
        &self.pages[self.page_starts[token] as usize..][..=self.lasts[token] as usize / PAGE]
    }

    /// The tokens of each sequence.
    pub fn sequences(&self) -> impl Iterator<Item = Range<usize>> {
        self.page_starts.chunk_by(|a, b| a == b).scan(0, |end, tokens| {
            *end += tokens.len();
            Some(*end - tokens.len()..*end)
        })
    }

    pub fn choices_of(&self, wanted: usize) -> Range<usize> {
        wanted.checked_sub(1).map_or(0, |before| self.choice_ends[before] as usize)
            ..self.choice_ends[wanted] as usize
    }
}
