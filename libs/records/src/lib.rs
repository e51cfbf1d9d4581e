//! Game files in and out: notations, containers, tables, text encodings and opening books.
//!
//! [`read`] streams the games of any supported file, telling its kind from its content and checking every
//! move. [`Writer`] writes them in a [`Format`], and [`GameStream`] shuffles sources of any size for training.
//! URLs need the feature `remote`. `docs/game-files.md` lists what is read and written.
//!
//! ```
//! use herd_records::{Format, Writer, read};
//!
//! let folder = tempfile::tempdir()?;
//! let (given, converted) = (folder.path().join("given.txt"), folder.path().join("converted.txt"));
//! std::fs::write(&given, "1. 炮二平五 马８进７ 2. 马二进三 1-0")?;
//!
//! let mut writer = Writer::create(&converted, Format::Moves)?;
//! for record in read(&[given], None) {
//!     writer.write(&record?)?;
//! }
//! writer.finish()?;
//! assert_eq!(std::fs::read_to_string(converted)?, "h2e2 h9g7 h0g2\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Without `files`, only spelling and writing games as text is left, which builds for WebAssembly.
#![cfg_attr(not(feature = "files"), allow(dead_code, unused_imports))]

#[cfg(feature = "files")]
mod error;
#[cfg(feature = "files")]
mod filter;
pub mod limits;
mod notation;
#[cfg(feature = "files")]
mod parallel;
#[cfg(feature = "files")]
mod read;
mod record;
#[cfg(feature = "files")]
mod source;
#[cfg(feature = "files")]
mod stream;
mod transcript;
mod write;

#[cfg(feature = "files")]
pub use error::ReadError;
#[cfg(feature = "files")]
pub use filter::{Filter, GameFacts, share_of_hash};
#[cfg(feature = "files")]
pub use parallel::map_in_parallel;
#[cfg(feature = "files")]
pub use read::{GameFile, Wanted, files, is_url, read, read_files};
pub use record::{NULL_MOVE, Record};
#[cfg(feature = "files")]
pub use source::Source;
#[cfg(feature = "files")]
pub use stream::{GameStream, Skipped, StreamError, StreamOptions, StreamPosition};
pub use transcript::{Scene, Transcript, spell};
pub use write::{Format, UnknownFormat, Unwritable, write_text, write_text_unchecked};
#[cfg(feature = "files")]
pub use write::{Output, SpelledGame, Speller, Writer};
