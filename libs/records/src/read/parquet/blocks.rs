//! A Parquet file's bytes, fetched in blocks, of which the last few are kept.
//!
//! The reader asks for each page and each page's header alone, which would be far too many requests to a server.

use std::{
    collections::VecDeque,
    io::{self, Read},
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use parquet::{
    errors::ParquetError,
    file::reader::{ChunkReader, Length},
};

use crate::{
    error::Problem,
    read::{
        GameFile,
        input::{Input, RandomAccess},
    },
};

const BLOCK_BYTES: u64 = 2 << 20;
const SPARE_BLOCKS: usize = 2;
const MOST_BLOCKS: usize = 32;

#[derive(Clone)]
pub(super) struct Blocks {
    file: Arc<RandomAccess>,
    cache: Arc<Mutex<Cache>>,
    capacity: usize,
}

#[derive(Default)]
struct Cache {
    /// Each with its start. The one that was used last is at the back.
    blocks: VecDeque<(u64, Bytes)>,
    /// The reader turns errors into text, so the cause of a failed fetch is kept here.
    failure: Option<io::Error>,
}

impl Blocks {
    pub fn new(file: &GameFile, input: Input) -> io::Result<Blocks> {
        Ok(Blocks {
            file: Arc::new(file.random_access(input)?),
            cache: Arc::default(),
            capacity: SPARE_BLOCKS,
        })
    }

    /// In a large row group, each column is read from a block of its own.
    pub fn for_columns(&self, columns: usize) -> Blocks {
        Blocks { capacity: (columns + SPARE_BLOCKS).min(MOST_BLOCKS), ..self.clone() }
    }

    /// The failure of the disk or the network, if that is behind the problem.
    pub fn blame(&self, problem: Problem) -> Problem {
        self.cache().failure.take().map_or(problem, Problem::Io)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().expect("nothing panics under it")
    }

    /// From `offset` to the end of its block.
    fn rest_of_block(&self, offset: u64) -> io::Result<Bytes> {
        if offset >= self.file.size {
            return Ok(Bytes::new());
        }
        let start = offset - offset % BLOCK_BYTES;
        let mut cache = self.cache();
        let cached = cache.blocks.iter().position(|&(known, _)| known == start);
        let block = match cached.and_then(|index| cache.blocks.remove(index)) {
            Some((_, block)) => block,
            None => match self.file.read(start..self.file.size.min(start + BLOCK_BYTES)) {
                Ok(block) => block.into(),
                Err(cause) => return Err(cache.failure.insert(cause).kind().into()),
            },
        };
        cache.blocks.push_back((start, block.clone()));
        if cache.blocks.len() > self.capacity {
            cache.blocks.pop_front();
        }
        Ok(block.slice((offset - start) as usize..))
    }
}

impl Length for Blocks {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for Blocks {
    type T = BlockReader;

    fn get_read(&self, start: u64) -> Result<BlockReader, ParquetError> {
        Ok(BlockReader { blocks: self.clone(), offset: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.file.size {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        let block = self.rest_of_block(start)?;
        if length <= block.len() {
            return Ok(block.slice(..length));
        }
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub(super) struct BlockReader {
    blocks: Blocks,
    offset: u64,
}

impl Read for BlockReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blocks.rest_of_block(self.offset)?.as_ref().read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
