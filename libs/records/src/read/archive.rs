//! The files within a ZIP archive, each streamed from its place in it.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use flate2::{CrcReader, read::DeflateDecoder};
use zip::{CompressionMethod, ZipArchive};

use super::{
    GameFile, files,
    input::{Bytes, Decompressed, Input, Meter, part_of},
};
use crate::error::Problem;

pub(super) fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

/// In order of name, as in a folder. They share one open file, so each must be read before the next is taken.
pub(super) fn members(
    archive: &GameFile,
    input: Input,
    meter: Meter,
) -> Result<impl Iterator<Item = (PathBuf, Result<Input, Problem>)> + use<>, Problem> {
    let file = archive.seekable(input)?;
    meter.reset();
    let mut archive = ZipArchive::new(file.try_clone()?).map_err(damaged)?;
    if archive.file_names().any(|name| matches!(name, "[Content_Types].xml" | "mimetype")) {
        return Err(Problem::Document("an Office document"));
    }
    let is_wanted = |name: &str| !name.ends_with('/') && !Path::new(name).iter().any(files::is_hidden);
    let repeated = repeated_names(&file, archive.central_directory_start())?;
    let mut names: Vec<(PathBuf, Option<usize>)> = (0..archive.len())
        .filter_map(|index| Some((archive.name_for_index(index)?, Some(index))))
        .chain(repeated.iter().map(|name| (name.as_str(), None)))
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, index)| (name.trim_start_matches('/').replace(char::is_control, "?").into(), index))
        .collect();
    names.sort();
    Ok(names.into_iter().map(move |(name, index)| {
        (
            name,
            index.ok_or(Problem::RepeatedName).and_then(|index| member(&mut archive, index, &file, &meter)),
        )
    }))
}

/// The `zip` crate shows only the last member of each name, so the others are looked for in the archive's list.
fn repeated_names(file: &File, list_start: u64) -> io::Result<Vec<String>> {
    let mut list = BufReader::new(file);
    list.seek(SeekFrom::Start(list_start))?;
    let mut seen = HashSet::new();
    let mut repeated = Vec::new();
    // An entry's fixed part gives the lengths of the name, extra field and comment that follow it.
    let mut fixed = [0; 46];
    while list.read_exact(&mut fixed).is_ok() && fixed.starts_with(b"PK\x01\x02") {
        let length = |at: usize| u16::from_le_bytes([fixed[at], fixed[at + 1]]);
        let mut name = vec![0; length(28).into()];
        list.read_exact(&mut name)?;
        list.seek_relative(i64::from(length(30)) + i64::from(length(32)))?;
        repeated.extend(seen.replace(name).map(|name| String::from_utf8_lossy(&name).into_owned()));
    }
    Ok(repeated)
}

/// The archive's own readers borrow it, and so could not be kept in an iterator beside it.
fn member(
    archive: &mut ZipArchive<File>,
    index: usize,
    file: &File,
    meter: &Meter,
) -> Result<Input, Problem> {
    let entry = archive.by_index_raw(index).map_err(damaged)?;
    let start = entry.data_start();
    let stored = meter.count(part_of(file, start..start.saturating_add(entry.compressed_size()))?);
    let bytes: Bytes = match entry.compression() {
        _ if entry.encrypted() => return Err(Problem::Refused("a file with a password")),
        CompressionMethod::STORE => stored,
        CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stored)),
        _ => return Err(Problem::Refused("a file that is zipped by another method than Deflate")),
    };
    let checked = Checked { bytes: CrcReader::new(bytes), checksum: entry.crc32() };
    Ok(Input::decompress(Box::new(Decompressed("ZIP", checked)))?)
}

fn damaged(cause: zip::result::ZipError) -> io::Error {
    io::Error::other(format!("its ZIP data is damaged or cut short ({cause})"))
}

struct Checked {
    bytes: CrcReader<Bytes>,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(buffer)? {
            0 if !buffer.is_empty() && self.bytes.crc().sum() != self.checksum => {
                Err(io::Error::other("wrong checksum"))
            }
            count => Ok(count),
        }
    }
}
