use std::{
    io::{self, Write},
    path::Path,
};

use super::{Format, Output, pgn};
use crate::Record;

/// Writes records as UTF-8 text. A regular file is replaced only by [`finish`](Writer::finish).
pub struct Writer {
    output: Output,
    format: Format,
    game: String,
}

impl Writer {
    /// `-` is standard output. A name that ends in `.zst` or `.gz` is compressed.
    pub fn create(path: &Path, format: Format) -> io::Result<Writer> {
        Ok(Writer { output: Output::create(path)?, format, game: String::new() })
    }

    /// A record that the format cannot hold, or with an illegal move, is an error of kind
    /// [`InvalidInput`](io::ErrorKind::InvalidInput). None of it is written, and the writer stays usable.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.game.clear();
        pgn::write(record, self.format, &mut self.game)
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        self.output.write_all(self.game.as_bytes())
    }

    pub fn finish(self) -> io::Result<()> {
        self.output.finish()
    }
}
