//! A file's bytes, decompressed.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

/// Enough to tell every binary format.
const HEAD_BYTES: u64 = 1024;
/// A download is sometimes compressed again on its way.
const MOST_LAYERS: usize = 2;

pub(super) type Bytes = Box<dyn Read + Send>;

pub(super) struct Input {
    /// A copy of the first bytes.
    pub head: Vec<u8>,
    /// From the very start.
    pub bytes: Bytes,
    pub is_decompressed: bool,
}

impl Input {
    pub fn decompress(file: Bytes) -> io::Result<Input> {
        let mut input = Input::new(file)?;
        for _ in 0..MOST_LAYERS {
            input = Input::new(match input.head[..] {
                [0x1f, 0x8b, ..] => {
                    Box::new(Decompressed("gzip", flate2::read::MultiGzDecoder::new(input.bytes)))
                }
                // The second is a skippable frame, with which parallel compressors begin.
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    Box::new(Decompressed("zstd", zstd::Decoder::new(input.bytes)?))
                }
                _ => break,
            })?;
            input.is_decompressed = true;
        }
        Ok(input)
    }

    /// For the formats whose index comes last, when they cannot be read in place.
    pub fn into_temporary_file(mut self) -> io::Result<File> {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut self.bytes, &mut copy)?;
        Ok(copy)
    }

    fn new(mut bytes: Bytes) -> io::Result<Input> {
        let mut head = Vec::new();
        bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Input { bytes: Box::new(Cursor::new(head.clone()).chain(bytes)), head, is_decompressed: false })
    }
}

/// Says in its errors that the compression is at fault.
pub(super) struct Decompressed<R>(pub &'static str, pub R);

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|cause| {
            io::Error::new(cause.kind(), format!("its {} data is damaged or cut short ({cause})", self.0))
        })
    }
}

/// Gives the bytes of any part of a file.
pub(super) type ReadPart = Arc<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>;

pub(super) struct RandomAccess {
    pub size: u64,
    pub read_part: ReadPart,
}

impl RandomAccess {
    pub fn of(file: File) -> io::Result<RandomAccess> {
        let size = file.metadata()?.len();
        Ok(RandomAccess { size, read_part: Arc::new(move |part| part_of(&file, part)) })
    }

    pub fn read(&self, part: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (part.end - part.start) as usize];
        (self.read_part)(part)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// Parts of one file share its offset, so each must be read before the next is taken.
pub(super) fn part_of(mut file: &File, part: Range<u64>) -> io::Result<Bytes> {
    file.seek(SeekFrom::Start(part.start))?;
    Ok(Box::new(file.try_clone()?.take(part.end - part.start)))
}

/// Counts the bytes that have been read from a file.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicU64>);

impl Meter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(super) fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    pub(super) fn count(&self, bytes: Bytes) -> Bytes {
        Box::new(Metered { bytes, meter: self.clone() })
    }
}

struct Metered {
    bytes: Bytes,
    meter: Meter,
}

impl Read for Metered {
    /// Fills the buffer, so that the count does not depend on how a network has cut the bytes up.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.bytes.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        self.meter.add(filled as u64);
        Ok(filled)
    }
}
