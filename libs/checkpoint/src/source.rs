//! Where a checkpoint's files come from.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use serde_json::Value;

use crate::CheckpointError;

const MAX_JSON_MIB: u64 = 64;
const MAX_WEIGHTS_GIB: u64 = 32;

/// The most bytes that a checkpoint's file of this name may have, and that rule in words.
pub fn size_limit(name: &str) -> (u64, String) {
    match name.ends_with(".json") {
        true => (MAX_JSON_MIB << 20, format!("a checkpoint's JSON may have at most {MAX_JSON_MIB} MiB")),
        false => (MAX_WEIGHTS_GIB << 30, format!("a file of weights may have at most {MAX_WEIGHTS_GIB} GiB")),
    }
}

/// Reads the whole of one of a checkpoint's files. One that claims too large a `size` is refused unread.
pub fn read_within_limit(name: &str, size: u64, file: impl Read) -> io::Result<Vec<u8>> {
    let (limit, rule) = size_limit(name);
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.try_reserve_exact(size as usize)?;
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit {
            return Ok(bytes);
        }
    }
    Err(io::Error::new(ErrorKind::FileTooLarge, rule))
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_within_limit(&path.to_string_lossy(), file.metadata()?.len(), file)
}

/// A folder, or something like one.
pub trait Source {
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, CheckpointError>;

    fn require(&self, name: &str) -> Result<Vec<u8>, CheckpointError> {
        self.read(name)?.ok_or_else(|| CheckpointError::Missing(name.to_owned()))
    }

    fn json(&self, name: &str) -> Result<Value, CheckpointError> {
        let bytes = self.require(name)?;
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|cause| CheckpointError::Json(name.to_owned(), cause))
    }
}

pub(crate) struct Folder<'a>(pub &'a Path);

impl Source for Folder<'_> {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, CheckpointError> {
        match read_file(&self.0.join(name)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| CheckpointError::Io { path: self.0.join(name), cause }),
        }
    }
}
