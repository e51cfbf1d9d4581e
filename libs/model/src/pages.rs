//! Who holds which pages of a session's KV cache. Forks share pages, and a sequence reads only its own positions.
//! So the first to go on from a shared page's last position writes in it, and only the others need a copy.

#[derive(Default)]
pub(crate) struct Pages {
    /// How many sequences hold each page.
    holders: Vec<u32>,
    /// How many of each page's positions have been written.
    filled: Vec<u8>,
    free: Vec<u32>,
    /// Given up, but perhaps still read by the batch being gathered.
    retired: Vec<u32>,
}

impl Pages {
    /// How many there have ever been at once.
    pub fn count(&self) -> usize {
        self.holders.len()
    }

    pub fn take(&mut self) -> u32 {
        let page = self.free.pop().unwrap_or_else(|| {
            self.holders.push(0);
            self.filled.push(0);
            self.holders.len() as u32 - 1
        });
        self.holders[page as usize] = 1;
        page
    }

    pub fn share(&mut self, pages: &[u32]) {
        pages.iter().for_each(|&page| self.holders[page as usize] += 1);
    }

    /// Whether a holder can write at this slot without changing what another holder reads.
    pub fn can_write(&self, page: u32, slot: usize) -> bool {
        self.holders[page as usize] == 1 || usize::from(self.filled[page as usize]) == slot
    }

    pub fn write(&mut self, page: u32, slot: usize) {
        self.filled[page as usize] = slot as u8 + 1;
    }

    pub fn release(&mut self, pages: &[u32]) {
        for &page in pages {
            self.holders[page as usize] -= 1;
            if self.holders[page as usize] == 0 {
                self.retired.push(page);
            }
        }
    }

    /// For when no batch is being gathered.
    pub fn recycle(&mut self) {
        self.free.append(&mut self.retired);
    }
}
