//! Parquet tables, read a page at a time, so that memory does not grow with a file or its row groups.

mod blocks;
mod cells;

use std::{
    iter,
    ops::Range,
    panic::{self, AssertUnwindSafe},
};

use ::parquet::{
    arrow::{
        ArrowStringType, ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
            ParquetRecordBatchReaderBuilder,
        },
    },
    basic::Compression,
    errors::ParquetError,
};

use arrow_array::RecordBatch;

use self::blocks::Blocks;
use super::{
    GameFile, Wanted,
    input::{Input, Meter},
    replay::Replayer,
    text::{Columns, Entry, SAMPLE_ROWS, is_needed_for_training},
};
use crate::error::{Fault, Place, Problem};

const BATCH_ROWS: usize = 256;

pub(super) fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PAR1")
}

/// The `parquet` crate panics on some kinds of damage.
fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Problem> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(done)) => Ok(done),
        Ok(Err(cause)) => Err(Problem::Parquet(cause.to_string())),
        Err(_) => Err(Problem::Parquet("it contradicts itself".into())),
    }
}

#[derive(Clone)]
pub(super) struct ParquetFile {
    blocks: Blocks,
    metadata: ArrowReaderMetadata,
    /// The fields that are read.
    fields: Vec<usize>,
    columns: Columns,
}

impl ParquetFile {
    pub fn open(file: &GameFile, input: Input, wanted: &Wanted) -> Result<ParquetFile, Problem> {
        let blocks = Blocks::new(file, input)?;
        // Without the writer's own types, every kind of string and of list comes as one type. Views save a copy.
        let options = ArrowReaderOptions::new()
            .with_skip_arrow_metadata(true)
            .with_arrow_string_type(Some(ArrowStringType::Utf8View));
        let metadata =
            guarded(|| ArrowReaderMetadata::load(&blocks, options)).map_err(|cause| blocks.blame(cause))?;
        let mut chunks = metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        if chunks.any(|chunk| chunk.compression() == Compression::LZO) {
            return Err(Problem::Refused("Parquet that is compressed with LZO"));
        }
        let mut table = ParquetFile { blocks, metadata, fields: Vec::new(), columns: Columns::default() };
        let is_lean = wanted.filter.is_some();
        match table.choose_columns(wanted, |heading| !is_lean || is_needed_for_training(heading, wanted)) {
            // The moves may be under any heading.
            Err(Problem::NoMovesColumn(_)) if is_lean => table.choose_columns(wanted, |_| true)?,
            Ok(()) if is_lean && !table.columns.has_shown_moves => table.choose_columns(wanted, |_| true)?,
            chosen => chosen?,
        }
        Ok(table)
    }

    fn choose_columns(&mut self, wanted: &Wanted, is_read: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let fields = self.metadata.schema().fields().iter().enumerate();
        let read = fields.filter(|(_, field)| cells::can_read(field.data_type()) && is_read(field.name()));
        let headings: Vec<String>;
        (self.fields, headings) = read.map(|(index, field)| (index, field.name().clone())).unzip();
        let mut sample = self.batches(self.row_groups(), SAMPLE_ROWS);
        let sample = if headings.is_empty() { None } else { sample.next().transpose()? };
        let rows: Vec<_> = sample
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| cells::of_row(batch, row)))
            .collect();
        self.columns = Columns::find(Some(&headings), &rows, &Replayer::new(wanted.clone(), 0))?;
        Ok(())
    }

    pub fn row_groups(&self) -> Range<usize> {
        0..self.metadata.metadata().num_row_groups()
    }

    /// The bytes and the rows of these row groups, which a damaged file may overstate.
    fn measure(&self, row_groups: Range<usize>) -> (u64, u64) {
        let groups = &self.metadata.metadata().row_groups()[row_groups];
        let sum = |sum: u64, more: i64| sum.saturating_add(more.max(0) as u64);
        let chunks = groups.iter().flat_map(|group| group.columns()).map(|chunk| chunk.compressed_size());
        (chunks.fold(0, sum), groups.iter().map(|group| group.num_rows()).fold(0, sum))
    }

    /// Neighbouring row groups of at least this many bytes together, each run with its bytes.
    pub fn runs(&self, least_bytes: u64) -> Vec<(Range<usize>, u64)> {
        let all = self.row_groups();
        let mut left = self.measure(all.clone()).0;
        let mut runs = vec![(0..0, 0u64)];
        for group in all {
            if runs.last().is_some_and(|&(_, bytes)| bytes >= least_bytes && left >= least_bytes) {
                runs.push((group..group, 0));
            }
            let more = self.measure(group..group + 1).0;
            let (run, bytes) = runs.last_mut().expect("there is one from the start");
            run.end = group + 1;
            *bytes = bytes.saturating_add(more);
            left = left.saturating_sub(more);
        }
        runs
    }

    /// Reads nothing until it is asked, and ends after an error.
    fn batches(
        &self,
        row_groups: Range<usize>,
        rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch, Problem>> + Send + use<> {
        let table = self.clone();
        let mut reader: Option<ParquetRecordBatchReader> = None;
        let mut has_failed = false;
        iter::from_fn(move || {
            let next = || {
                let reader = match &mut reader {
                    Some(reader) => reader,
                    none => none.insert(table.reader(row_groups.clone(), rows)?),
                };
                Ok(reader.next().transpose()?)
            };
            let batch = if has_failed { Ok(None) } else { guarded(next) };
            has_failed |= batch.is_err();
            batch.map_err(|cause| table.blocks.blame(cause)).transpose()
        })
    }

    fn reader(
        &self,
        row_groups: Range<usize>,
        rows: usize,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let fields = ProjectionMask::roots(self.metadata.parquet_schema(), self.fields.iter().copied());
        let blocks = self.blocks.for_columns(self.fields.len());
        ParquetRecordBatchReaderBuilder::new_with_metadata(blocks, self.metadata.clone())
            .with_row_groups(row_groups.collect())
            .with_projection(fields)
            .with_batch_size(rows)
            .build()
    }

    /// `meter` follows the rows, since the blocks that hold them are fetched in no simple order.
    pub fn rows(&self, row_groups: Range<usize>, meter: Meter) -> impl Iterator<Item = Entry> + Send + use<> {
        let (bytes, rows) = self.measure(row_groups.clone());
        let mut number = self.measure(0..row_groups.start).1;
        let columns = self.columns.clone();
        self.batches(row_groups, BATCH_ROWS).flat_map(move |batch| match batch {
            Ok(batch) => {
                meter.add((bytes as f64 * batch.num_rows() as f64 / rows as f64) as u64);
                let entry = |row| {
                    number = number.saturating_add(1);
                    let refused = columns.refused_row(|column| cells::text(batch.column(column), row));
                    Entry::Row(
                        refused.unwrap_or_else(|| columns.whole_row(cells::of_row(&batch, row))),
                        Place::Row(number),
                    )
                };
                (0..batch.num_rows()).map(entry).collect()
            }
            Err(problem) => vec![Fault::from(problem).into()],
        })
    }
}
