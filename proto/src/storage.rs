//! The calls that delete things, and that say what holds the space.

use herd_jobs::{BlobHash, DiskUsage, ModelDeletion};

use crate::{Client, ClientError, Convert, rpc, wire};

impl Client {
    /// Deletes a checkpoint, or with no tag the whole name. Unless `confirmed` is given, this only says what
    /// would go. `confirmed` is that answer's fingerprint.
    pub async fn delete_model(
        &self,
        name: &str,
        tag: Option<&str>,
        confirmed: Option<BlobHash>,
    ) -> Result<ModelDeletion, ClientError> {
        let request = wire::DeletionRequest {
            name: name.into(),
            tag: tag.map(Into::into),
            confirmed: confirmed.to_wire(),
        };
        Ok(Convert::from_wire(rpc!(self, delete_model, request).await?)?)
    }

    pub async fn remove_tag(&self, name: &str, tag: &str) -> Result<(), ClientError> {
        rpc!(self, set_tag, wire::Tag { model: name.into(), tag: tag.into(), remove: true }).await.map(drop)
    }

    /// Deletes none if one is running. Returns the bytes freed.
    pub async fn delete_jobs(&self, ids: Vec<String>) -> Result<u64, ClientError> {
        Ok(rpc!(self, delete_jobs, wire::JobIds { ids }).await?.bytes)
    }

    pub async fn usage(&self) -> Result<DiskUsage, ClientError> {
        Ok(Convert::from_wire(rpc!(self, get_usage, wire::Empty {}).await?)?)
    }
}
