//! Games as a Parquet table: a row for each, with its moves in `movetext` and a column for each tag.
//!
//! A table's columns are fixed before its first row, so the rows wait in a temporary file until every tag is known.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    sync::Arc,
};

use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::Output;
use crate::{filter::RATING_TAGS, limits, record::is_one_of};

const MOVES_HEADING: &str = "movetext";
/// Small row groups let a reader start anywhere, and keep the writer's memory low.
const GROUP_ROWS: usize = 8192;
const GROUP_BYTES: usize = 32 << 20;

struct Column {
    name: String,
    /// Whether it holds ratings, all of which are numbers or unknown.
    is_numeric: bool,
}

/// Each cell with its column.
type Row = Vec<(usize, String)>;

pub(super) struct TableWriter {
    columns: Vec<Column>,
    rows: BufWriter<zstd::Encoder<'static, File>>,
}

impl TableWriter {
    pub fn new() -> io::Result<TableWriter> {
        let rows = BufWriter::new(zstd::Encoder::new(tempfile::tempfile()?, 1)?);
        Ok(TableWriter { columns: vec![Column { name: MOVES_HEADING.into(), is_numeric: false }], rows })
    }

    pub fn write(&mut self, moves: String, tags: Vec<(String, String)>) -> io::Result<()> {
        let mut row: Row = vec![(0, moves)];
        for (mut name, value) in tags {
            // A game may have two tags of one name, or one named as the moves are.
            let index = loop {
                let index = self.column(&name)?;
                if row.iter().all(|&(taken, _)| taken != index) {
                    break index;
                }
                name.push('_');
            };
            self.columns[index].is_numeric &=
                matches!(&*value, "" | "?" | "-") || value.parse::<i32>().is_ok();
            row.push((index, value));
        }
        serde_json::to_writer(&mut self.rows, &row)?;
        self.rows.write_all(b"\n")
    }

    fn column(&mut self, name: &str) -> io::Result<usize> {
        if let Some(index) = self.columns.iter().position(|known| known.name.eq_ignore_ascii_case(name)) {
            return Ok(index);
        }
        if self.columns.len() > limits::TAGS {
            let rule = format!("a table has at most {} kinds of tag: write PGN", limits::TAGS);
            return Err(io::Error::other(rule));
        }
        self.columns.push(Column { name: name.to_owned(), is_numeric: is_one_of(name, &RATING_TAGS) });
        Ok(self.columns.len() - 1)
    }

    pub fn finish(self, output: &mut Output) -> io::Result<()> {
        let mut file = self.rows.into_inner()?.finish()?;
        file.rewind()?;
        let mut lines = BufReader::new(zstd::Decoder::new(file)?).lines();
        let field = |column: &Column| {
            Field::new(&column.name, if column.is_numeric { DataType::Int32 } else { DataType::Utf8 }, true)
        };
        let schema = Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()));
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
        let mut writer = ArrowWriter::try_new(output, schema.clone(), Some(properties.build()))?;
        loop {
            let mut rows: Vec<Row> = Vec::new();
            let mut bytes = 0;
            while rows.len() < GROUP_ROWS
                && bytes < GROUP_BYTES
                && let Some(line) = lines.next().transpose()?
            {
                bytes += line.len();
                rows.push(serde_json::from_str(&line)?);
            }
            if rows.is_empty() {
                writer.close()?;
                return Ok(());
            }
            let arrays = self.columns.iter().enumerate().map(|(index, column)| array(&rows, index, column));
            writer
                .write(&RecordBatch::try_new(schema.clone(), arrays.collect()).map_err(io::Error::other)?)?;
            writer.flush()?;
        }
    }
}

fn array(rows: &[Row], index: usize, column: &Column) -> ArrayRef {
    let cells =
        rows.iter().map(|row| row.iter().find(|&&(at, _)| at == index).map(|(_, cell)| cell.as_str()));
    if column.is_numeric {
        Arc::new(cells.map(|cell| cell?.parse::<i32>().ok()).collect::<Int32Array>())
    } else {
        Arc::new(cells.collect::<StringArray>())
    }
}
