//! What a reader accepts at most. These keep its memory bounded whatever a file holds.

/// A table's cell may be as long.
pub const LINE_BYTES: usize = 4 << 20;
/// The longest chess game that the rules allow has 17,697.
pub const PLIES: usize = 20_000;
pub const TAGS: usize = 256;
pub const TAG_BYTES: usize = 64 << 10;
/// Variations inside variations.
pub const NESTING: usize = 1_000;
/// A JSON book, unlike JSON Lines, is the one kind of file that is held in memory whole.
pub const JSON_BYTES: usize = 32 << 20;
