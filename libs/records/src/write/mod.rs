//! From records to a file.

mod format;
#[cfg(feature = "files")]
mod output;
#[cfg(feature = "files")]
mod parquet;
mod pgn;
#[cfg(feature = "files")]
mod writer;

pub use format::{Format, UnknownFormat};
#[cfg(feature = "files")]
pub use output::Output;
pub(crate) use pgn::push_move;
pub use pgn::{Unwritable, write as write_text, write_unchecked as write_text_unchecked};
#[cfg(feature = "files")]
pub use writer::{SpelledGame, Speller, Writer};
