//! A model on the Hugging Face Hub as a checkpoint's folder.

use std::io;

use herd_checkpoint::{CheckpointError, Source, read_file, size_limit};
use herd_remote::HubModel;

use crate::{Error, Result};

pub struct Repository(HubModel);

impl Repository {
    pub fn new(name: &str) -> Result<Repository> {
        HubModel::new(name).map(Repository).map_err(|cause| Error::Invalid(cause.to_string()))
    }
}

impl Source for Repository {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, CheckpointError> {
        let (most_bytes, _) = size_limit(name);
        let cached = self.0.fetch(name, most_bytes).map_err(io::Error::other);
        let bytes = cached.and_then(|path| path.as_deref().map(read_file).transpose());
        bytes.map_err(|cause| CheckpointError::Io { path: name.into(), cause })
    }
}
