use std::{
    io::{self, Write},
    path::Path,
};

use super::{Format, Output, Unwritable, parquet::TableWriter, pgn};
use crate::Record;

/// Writes records as UTF-8 text or as Parquet. A regular file is replaced only by [`finish`](Writer::finish).
pub struct Writer {
    output: Output,
    speller: Speller,
    table: Option<TableWriter>,
}

/// The part of a [`Writer`]'s work that several threads can share.
#[derive(Clone, Copy)]
pub struct Speller {
    format: Format,
    is_for_table: bool,
}

/// A game that is ready to be written.
pub struct SpelledGame {
    text: String,
    /// Empty if they are part of the text.
    tags: Vec<(String, String)>,
}

impl Speller {
    /// For a record that is known to be legal, as one just read is. An illegal move may panic or leave nonsense.
    pub fn spell_unchecked(self, record: &Record) -> Result<SpelledGame, Unwritable> {
        self.spell(record, false)
    }

    fn spell(self, record: &Record, is_checked: bool) -> Result<SpelledGame, Unwritable> {
        let mut game = SpelledGame { text: String::new(), tags: Vec::new() };
        if self.is_for_table {
            pgn::each_tag(record, self.format, |name, value| game.tags.push((name.into(), value.into())))?;
            pgn::write_moves(record, self.format, is_checked, &mut game.text)?;
            game.text = game.text.trim_end().replace('\n', " ");
        } else {
            pgn::write_game(record, self.format, is_checked, &mut game.text)?;
        }
        Ok(game)
    }
}

impl Writer {
    /// `-` is standard output. A name that ends in `.zst` or `.gz` is compressed, and one in `.parquet` is a table.
    pub fn create(path: &Path, format: Format) -> io::Result<Writer> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet")) {
            return Writer::create_table(path, format);
        }
        Ok(Writer {
            output: Output::create(path)?,
            speller: Speller { format, is_for_table: false },
            table: None,
        })
    }

    /// Parquet, whatever the name, with the moves in this format.
    pub fn create_table(path: &Path, format: Format) -> io::Result<Writer> {
        let speller = Speller { format, is_for_table: true };
        Ok(Writer { output: Output::create(path)?, speller, table: Some(TableWriter::new()?) })
    }

    /// A record that the format cannot hold, or with an illegal move, is an error of kind
    /// [`InvalidInput`](io::ErrorKind::InvalidInput). None of it is written, and the writer stays usable.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let game = self.speller.spell(record, true);
        self.write_spelled(game.map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?)
    }

    pub fn speller(&self) -> Speller {
        self.speller
    }

    pub fn write_spelled(&mut self, game: SpelledGame) -> io::Result<()> {
        match &mut self.table {
            Some(table) => table.write(game.text, game.tags),
            None => self.output.write_all(game.text.as_bytes()),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if let Some(table) = self.table {
            table.finish(&mut self.output)?;
        }
        self.output.finish()
    }
}
