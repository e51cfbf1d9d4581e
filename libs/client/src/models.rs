//! What a model's name means: a name in the registry, or a checkpoint from outside it.

use std::path::Path;

use herd_checkpoint::{Checkpoint, Parent};
use herd_jobs::{Model, ModelHash, ModelInfo, Provenance};
use herd_proto::Client;

use crate::{
    Cluster, Error, Result, Settings,
    hub::Repository,
    publisher::{describe, upload_checkpoint},
};

/// From a path, or from the Hub for `hf:OWNER/NAME`.
pub fn load_outside(place: &str) -> Result<Checkpoint> {
    let loaded = match place.strip_prefix("hf:") {
        None if herd_records::is_url(place.as_ref()) => {
            let url = public_name(place.as_ref());
            return Err(Error::Invalid(format!(
                "{url} is a URL: download the checkpoint, or give hf:OWNER/NAME"
            )));
        }
        Some(name) => Checkpoint::read(&Repository::new(name)?),
        None => Checkpoint::load(place.as_ref()),
    };
    loaded.map_err(|cause| Error::Checkpoint { name: place.into(), cause })
}

pub fn is_path(model: &str) -> bool {
    model.contains('/') || model.starts_with('.') || model.starts_with("hf:")
}

/// As [`Cluster::provenance`], for a checkpoint from outside the registry.
pub fn provenance_outside(place: &str) -> Result<Provenance> {
    let checkpoint = load_outside(place)?;
    let info = describe(checkpoint.config(), ModelHash::of(&checkpoint.to_bundle()));
    Ok(Provenance { info, model: Model::default(), config: Some(checkpoint.config().clone()) })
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

impl Settings {
    /// As [`Cluster::fetch_model`], but a path needs no cluster.
    pub async fn fetch_model(&self, model: &str) -> Result<Checkpoint> {
        let place = model.strip_prefix("model:").unwrap_or(model);
        if is_path(place) {
            load_outside(place)
        } else {
            Cluster::connect(self.clone())?.fetch_model(model).await
        }
    }
}

impl Cluster {
    /// Makes sure that the cluster has the checkpoint, and says which it is.
    pub async fn pin_model(&self, model: &str) -> Result<ModelInfo> {
        if let Some(info) = self.weightless_models.get(model) {
            return Ok(info.clone());
        }
        match look_up(&self.client, model).await? {
            Some(info) => Ok(info),
            None => Ok(upload_checkpoint(&self.client, &load_outside(model)?).await?),
        }
    }

    pub async fn fetch_model(&self, model: &str) -> Result<Checkpoint> {
        Ok(self.fetch(model).await?.0)
    }

    /// The weights to begin a run from, and what its checkpoints will record of them.
    pub async fn fetch_parent(&self, model: &str) -> Result<(Checkpoint, Parent)> {
        let (checkpoint, info) = self.fetch(model).await?;
        let (model, hash) = match info {
            Some(info) => (info.label(), info.hash),
            None => (
                public_name(model.strip_prefix("model:").unwrap_or(model).as_ref()),
                ModelHash::of(&checkpoint.to_bundle()),
            ),
        };
        Ok((checkpoint, Parent { model, hash: hash.to_string() }))
    }

    async fn fetch(&self, model: &str) -> Result<(Checkpoint, Option<ModelInfo>)> {
        let model = model.strip_prefix("model:").unwrap_or(model);
        let Some(info) = look_up(&self.client, model).await? else { return Ok((load_outside(model)?, None)) };
        if info.known_family().is_none() {
            return Err(Error::OwnFamily { model: info.label(), family: info.family });
        }
        let checkpoint = Checkpoint::from_bundle(&self.client.download(info.hash).await?);
        Ok((checkpoint.map_err(|cause| Error::Checkpoint { name: info.label(), cause })?, Some(info)))
    }

    pub async fn provenance(&self, model: &str) -> Result<Provenance> {
        let model = model.strip_prefix("model:").unwrap_or(model);
        let Some(info) = look_up(&self.client, model).await? else { return provenance_outside(model) };
        let (run, config) = tokio::try_join!(self.client.run(&info.name), self.client.config(&info))?;
        Ok(Provenance { info, model: run.model, config })
    }
}

/// What a checkpoint may record of a place. It is passed to others, so it names no folder of this machine,
/// and no password or query of a URL.
pub fn public_name(place: &Path) -> String {
    let is_remote = herd_records::is_url(place) || place.to_string_lossy().starts_with("hf:");
    match place.file_name().filter(|_| !is_remote) {
        Some(name) => name.to_string_lossy().into_owned(),
        None => herd_records::GameFile::public_name(place),
    }
}
