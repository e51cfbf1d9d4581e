//! What a model's name means: a name in the registry, or a checkpoint from outside it.

use std::path::Path;

use herd_checkpoint::Checkpoint;
use herd_jobs::ModelInfo;
use herd_proto::Client;

use crate::{Cluster, Error, Result, hub::Repository, publisher::upload_checkpoint};

/// From a path, or from the Hub for `hf:OWNER/NAME`.
pub fn load_outside(place: &str) -> Result<Checkpoint> {
    let loaded = match place.strip_prefix("hf:") {
        Some(name) => Checkpoint::read(&Repository::new(name)?),
        None => Checkpoint::load(place.as_ref()),
    };
    loaded.map_err(|cause| Error::Checkpoint { name: place.into(), cause })
}

pub fn is_path(model: &str) -> bool {
    model.contains('/') || model.starts_with('.') || model.starts_with("hf:")
}

/// `None` for a path. A name in the registry wins over a file of the same name.
async fn look_up(client: &Client, model: &str) -> Result<Option<ModelInfo>> {
    if is_path(model) {
        return Ok(None);
    }
    match client.resolve(&model.into()).await {
        Err(herd_proto::ClientError::Refused(_)) if Path::new(model).exists() => Ok(None),
        found => Ok(Some(found?)),
    }
}

impl Cluster {
    /// Makes sure that the cluster has the checkpoint, and says which it is.
    pub async fn pin_model(&self, model: &str) -> Result<ModelInfo> {
        match look_up(&self.client, model).await? {
            Some(info) => Ok(info),
            None => Ok(upload_checkpoint(&self.client, &load_outside(model)?).await?),
        }
    }

    pub async fn fetch_model(&self, model: &str) -> Result<Checkpoint> {
        let model = model.strip_prefix("model:").unwrap_or(model);
        let Some(info) = look_up(&self.client, model).await? else { return load_outside(model) };
        Checkpoint::from_bundle(&self.client.download(info.hash).await?)
            .map_err(|cause| Error::Checkpoint { name: info.label(), cause })
    }
}
