//! Where a checkpoint's files come from.

use std::{fs, io::ErrorKind, path::Path};

use serde_json::Value;

use crate::CheckpointError;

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
        match fs::read(self.0.join(name)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| CheckpointError::Io { path: self.0.join(name), cause }),
        }
    }
}
