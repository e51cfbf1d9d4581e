//! One thread's share of the files, which it reads in a new order in each pass.

use std::{
    mem,
    sync::{Arc, mpsc},
    thread, vec,
};

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{StreamError, mixer::Plan, random};
use crate::{ReadError, Record, read};

/// A Parquet file is read in parts, in a random order, each with this many bytes for each game of a shuffle.
const PART_BYTES_PER_GAME: u64 = 1 << 10;
const CHUNK_ENTRIES: usize = 256;
const CHUNK_BYTES: usize = 256 << 10;
/// Enough to go on with while a lane waits for its server.
const CHUNKS_AHEAD: usize = 32;

/// Where an entry is. An entry is a game, or the error that stands for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LanePosition {
    pub pass: u64,
    /// This and the next count in the pass's order.
    file: usize,
    part: usize,
    entry: u64,
    /// About how many bytes of the pass come before it.
    pub bytes: u64,
}

impl LanePosition {
    pub fn start(pass: u64) -> LanePosition {
        LanePosition { pass, ..LanePosition::default() }
    }
}

/// An empty one ends the pass.
type Chunk = Vec<(Result<Record, ReadError>, LanePosition)>;

pub(super) struct Lane {
    plan: Arc<Plan>,
    index: usize,
    seed: u64,
    /// Of the next game, or of the start of a pass.
    pub position: LanePosition,
    /// Read ahead, so that the end of a pass is known with its last game.
    next: Option<Record>,
    chunk: vec::IntoIter<(Result<Record, ReadError>, LanePosition)>,
    /// None between passes.
    chunks: Option<mpsc::Receiver<Chunk>>,
}

impl Lane {
    pub fn new(plan: Arc<Plan>, index: usize, seed: u64, position: LanePosition) -> Lane {
        Lane { plan, index, seed, position, next: None, chunk: Vec::new().into_iter(), chunks: None }
    }

    /// Begins to read the rest of the pass, unless that is under way.
    pub fn start(&mut self) {
        if self.chunks.is_some() {
            return;
        }
        let (sender, receiver) = mpsc::sync_channel(CHUNKS_AHEAD);
        self.chunks = Some(receiver);
        let reader = Reader { plan: self.plan.clone(), index: self.index, seed: self.seed, sender };
        let from = self.position;
        // A pool of its own, so that waiting for a server holds up no other work.
        let threads = self.plan.options.threads.div_ceil(self.plan.lanes.len()).max(1);
        thread::spawn(move || {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().ok()?;
            pool.install(|| reader.read_pass(from))
        });
    }

    /// None if a whole pass has no game.
    pub fn next_game(&mut self, on_skip: &mut dyn FnMut(&ReadError)) -> Result<Option<Record>, StreamError> {
        if self.next.is_none() {
            self.start();
            self.read_ahead(on_skip)?;
        }
        let game = self.next.take();
        if game.is_some() {
            self.read_ahead(on_skip)?;
        }
        Ok(game)
    }

    fn read_ahead(&mut self, on_skip: &mut dyn FnMut(&ReadError)) -> Result<(), StreamError> {
        while let (None, Some(chunks)) = (&self.next, &self.chunks) {
            match self.chunk.next() {
                Some((Ok(game), _)) if game.moves.is_empty() => {}
                Some((Ok(game), position)) => {
                    self.next = Some(game);
                    self.position = position;
                }
                Some((Err(error), _)) if error.is_whole_file() => return Err(error.into()),
                Some((Err(error), _)) => on_skip(&error),
                None => {
                    self.chunk = chunks.recv().map_err(|_| StreamError::ThreadFailed)?.into_iter();
                    if self.chunk.as_slice().is_empty() {
                        self.chunks = None;
                        self.position = LanePosition::start(self.position.pass + 1);
                    }
                }
            }
        }
        Ok(())
    }
}

struct Reader {
    plan: Arc<Plan>,
    index: usize,
    seed: u64,
    sender: mpsc::SyncSender<Chunk>,
}

impl Reader {
    /// None if nobody listens any more.
    fn read_pass(&self, from: LanePosition) -> Option<()> {
        let mut files: Vec<_> = self.plan.lanes[self.index].files.iter().collect();
        files.shuffle(&mut random(&[self.seed, from.pass, self.index as u64, u64::MAX]));
        let part_bytes = PART_BYTES_PER_GAME.saturating_mul(self.plan.options.shuffle_games as u64);
        let mut at = from;
        let mut earlier_files: u64 = files.iter().take(at.file).flat_map(|file| file.size()).sum();
        while let Some(&file) = files.get(at.file) {
            let mut parts = read::parts(file.clone(), &self.plan.wanted, part_bytes);
            parts.shuffle(&mut random(&[self.seed, from.pass, self.index as u64, at.file as u64]));
            let mut earlier_bytes = earlier_files;
            for (index, part) in parts.into_iter().enumerate() {
                let bytes = part.bytes;
                if index == at.part || part.has_failed {
                    let from = LanePosition { bytes: earlier_bytes, ..at };
                    self.read_part(part, from)?;
                    at = LanePosition { part: index + 1, entry: 0, ..at };
                }
                earlier_bytes = earlier_bytes.saturating_add(bytes);
            }
            earlier_files += file.size().unwrap_or(0);
            at = LanePosition { file: at.file + 1, part: 0, entry: 0, ..at };
        }
        self.sender.send(Chunk::new()).ok()
    }

    fn read_part(&self, part: read::Part, from: LanePosition) -> Option<()> {
        let meter = part.meter.clone();
        let mut entry = from.entry;
        let mut chunk = Chunk::new();
        let mut chunk_bytes = 0;
        for game in part.games(from.entry) {
            let position = LanePosition { entry, bytes: from.bytes.saturating_add(meter.get()), ..from };
            entry += u64::from(!game.as_ref().is_err_and(ReadError::is_note));
            chunk_bytes += game.as_ref().map_or(0, Record::heap_bytes);
            chunk.push((game, position));
            if chunk.len() == CHUNK_ENTRIES || chunk_bytes >= CHUNK_BYTES {
                self.sender.send(mem::take(&mut chunk)).ok()?;
                chunk_bytes = 0;
            }
        }
        if chunk.is_empty() { Some(()) } else { self.sender.send(chunk).ok() }
    }
}
