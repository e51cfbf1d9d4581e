//! Numbers the rows of an embedding or a head.

/// A run of rows, indexed by `N` features.
pub(super) struct Table<const N: usize> {
    pub first: usize,
    pub sizes: [usize; N],
}

impl<const N: usize> Table<N> {
    #[inline(always)]
    pub fn row(&self, features: [usize; N]) -> u16 {
        (self.first + features.iter().zip(self.sizes).fold(0, |row, (feature, size)| row * size + feature))
            as u16
    }
}

/// Lays tables end to end from row `$first`, and names the total.
macro_rules! tables {
    ($total:ident, $first:expr;) => { pub(crate) const $total: usize = $first; };
    ($total:ident, $first:expr; $name:ident[$($size:expr),+] $($rest:tt)*) => {
        const $name: Table<{ [$($size),+].len() }> = Table { first: $first, sizes: [$($size),+] };
        tables!($total, $name.first + 1 $(* $size)+; $($rest)*);
    };
}
pub(super) use tables;
