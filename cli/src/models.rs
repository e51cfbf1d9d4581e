//! What MODEL means on the command line: a name in the registry, or a checkpoint's folder.

use std::path::Path;

use anyhow::{Context, Result};
use herd_checkpoint::Checkpoint;
use herd_proto::{
    Client, rpc,
    wire::{ModelInfo, Reference},
};

use crate::{cluster::Cluster, commands::Common};

pub fn load_folder(folder: &Path) -> Result<Checkpoint> {
    Checkpoint::load(folder).with_context(|| format!("the checkpoint {}", folder.display()))
}

fn is_path(model: &str) -> bool {
    model.contains('/') || model.starts_with('.')
}

/// `None` for a folder. A name in the registry wins over a folder of the same name.
async fn look_up(client: &Client, model: &str) -> Result<Option<ModelInfo>> {
    if is_path(model) {
        return Ok(None);
    }
    match rpc!(client, resolve, Reference { text: model.to_owned() }).await {
        Err(herd_proto::ClientError::Refused(_)) if Path::new(model).is_dir() => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Makes sure that the cluster has the checkpoint, and says which it is.
pub async fn pin(client: &Client, model: &str) -> Result<ModelInfo> {
    match look_up(client, model).await? {
        Some(info) => Ok(info),
        None => Ok(client.upload_checkpoint(&load_folder(model.as_ref())?).await?),
    }
}

/// A path needs no cluster.
pub async fn fetch(common: &Common, model: &str) -> Result<Checkpoint> {
    let model = model.strip_prefix("model:").unwrap_or(model);
    if !is_path(model) {
        let cluster = Cluster::connect(common).await?;
        if let Some(info) = look_up(&cluster.client, model).await? {
            return Checkpoint::from_bundle(&cluster.client.download(&info.hash).await?)
                .with_context(|| info.label());
        }
    }
    load_folder(model.as_ref())
}
