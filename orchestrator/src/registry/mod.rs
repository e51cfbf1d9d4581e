//! Model names, with their checkpoints and tags.

mod runs;

use std::collections::BTreeMap;

use herd_jobs::{Model, ModelInfo, ModelRef};
use herd_proto::Message;
use redis::AsyncCommands;

use crate::{
    Blobs, Error,
    database::{Database, decode_all, model_key, words},
    error::{check_name, require},
};

const MAX_TAGS_AT_ONCE: usize = 64;
const MAX_INFO_BYTES: usize = 1024;

/// As `model` in `registry.lua` returns it.
pub(crate) type StoredModel = (Vec<Vec<u8>>, BTreeMap<String, u64>);

pub(crate) fn read_model(name: &str, (steps, tags): StoredModel) -> Result<Model, Error> {
    Ok(Model { name: name.to_owned(), checkpoints: decode_all(steps)?, tags })
}

pub(crate) fn no_model(name: &str) -> Error {
    Error::NotFound(format!("there is no model named {name}: `herd models` lists them"))
}

pub(crate) fn check_model_name(name: &str) -> Result<(), Error> {
    check_name("a model's name", name)
}

fn check_tag(tag: &str) -> Result<(), Error> {
    check_name("a tag", tag)?;
    require(
        tag != "latest" && !ModelRef::new("", tag).is_fixed(),
        format_args!(
            "{tag:?} cannot be set or removed as a tag: it reads as a step, a hash or the newest checkpoint"
        ),
    )
}

#[derive(Clone)]
pub struct Registry {
    database: Database,
    blobs: Blobs,
    /// Whether a backup or a replica of Redis may still refer to a state that has just been replaced.
    pub(crate) redis_has_copies: bool,
}

impl Registry {
    pub(crate) fn new(database: Database, blobs: Blobs) -> Registry {
        Registry { database, blobs, redis_has_copies: true }
    }

    /// Runs an operation that changes a name, and turns its word for a refusal into an error.
    pub(crate) async fn change(
        &self,
        operation: &str,
        name: &str,
        arguments: impl redis::ToRedisArgs,
    ) -> Result<(), Error> {
        check_model_name(name)?;
        let Some(refusal) = self.database.run::<Option<String>>(operation, (name, arguments)).await? else {
            return Ok(());
        };
        Err(Error::Conflict(match refusal.as_str() {
            "exists" => format!(
                "the model {name} exists, and is never overwritten: choose another name, or go on with --resume"
            ),
            "claimed" => format!(
                "another run is writing the model {name}: choose another name, or wait 10 s if it has died"
            ),
            "lost" => format!("another run has taken over the model {name}"),
            "loop" => format!("{name} is in a loop, where only a passed gate moves `best`"),
            "pruned" => format!("that checkpoint of {name} has just been deleted"),
            "step" => format!("{name} already has that step or a later one"),
            _ => return Err(Error::Retry),
        }))
    }

    /// Adds a checkpoint whose blob has been uploaded, and moves `latest` and these tags to it.
    pub async fn publish(&self, model: &ModelInfo, writer: &str, tags: &[String]) -> Result<(), Error> {
        let encoded = model.encode();
        require(
            encoded.len() <= MAX_INFO_BYTES,
            format_args!("a model's description may have {MAX_INFO_BYTES} bytes"),
        )?;
        require(
            tags.len() <= MAX_TAGS_AT_ONCE,
            format_args!("a checkpoint may come with {MAX_TAGS_AT_ONCE} tags"),
        )?;
        tags.iter().try_for_each(|tag| check_tag(tag))?;
        let blob = self.blobs.require(&[model.hash]).await?;
        self.change("publish", &model.name, (writer, model.step, blob, encoded, tags)).await?;
        metrics::counter!("herd_checkpoints_published_total").increment(1);
        Ok(())
    }

    /// The checkpoints before the newest `keep`.
    pub(crate) async fn oldest(&self, name: &str, keep: u32) -> Result<Vec<ModelInfo>, Error> {
        let last = -1 - keep as isize;
        decode_all(self.database.redis().zrange::<_, Vec<Vec<u8>>>(model_key(name, "steps"), 0, last).await?)
    }

    /// Removes these checkpoints, but for any that is tagged or being rated.
    pub(crate) async fn prune(&self, name: &str, checkpoints: &[ModelInfo]) -> Result<(), Error> {
        let checkpoints = words(checkpoints.iter().map(|model| format!("{} {}", model.step, model.hash)));
        self.change("prune", name, checkpoints).await
    }

    /// `tag` may also be a step.
    pub(crate) async fn tagged(&self, name: &str, tag: &str) -> Result<Option<ModelInfo>, Error> {
        Ok(decode_all(self.database.run::<Option<Vec<u8>>>("tagged", (name, tag)).await?)?.pop())
    }

    pub async fn resolve(&self, reference: &ModelRef) -> Result<ModelInfo, Error> {
        let ModelRef { name, tag } = reference;
        check_model_name(name)?;
        check_name("a tag", tag)?;
        if let Some(model) = self.tagged(name, tag).await? {
            return Ok(model);
        }
        let Model { checkpoints, tags, .. } = self.model(name).await?;
        let (Some(first), Some(last)) = (checkpoints.first(), checkpoints.last()) else {
            return Err(no_model(name));
        };
        let has_hash = |model: &&ModelInfo| reference.is_hash() && model.hash.to_string().starts_with(tag);
        checkpoints.iter().find(has_hash).cloned().ok_or_else(|| {
            let tags = tags.into_keys().collect::<Vec<_>>().join(", ");
            let steps =
                format!("{} checkpoints from step {} to {}", checkpoints.len(), first.step, last.step);
            Error::NotFound(format!(
                "{name} has no tag, step or hash {tag:?}: it has the tags {tags}, and {steps}"
            ))
        })
    }

    pub async fn set_tag(&self, checkpoint: &ModelRef, tag: &str) -> Result<(), Error> {
        check_tag(tag)?;
        self.change("tag", &checkpoint.name, (tag, self.resolve(checkpoint).await?.step)).await
    }

    pub async fn remove_tag(&self, name: &str, tag: &str) -> Result<(), Error> {
        check_tag(tag)?;
        self.change("tag", name, tag).await
    }

    /// It has no checkpoints if there is no such name.
    pub async fn model(&self, name: &str) -> Result<Model, Error> {
        read_model(name, self.database.run("model", name).await?)
    }

    /// The names that have checkpoints.
    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        let mut names: Vec<String> = self.database.redis().smembers("herd:models").await?;
        names.sort();
        futures::future::try_join_all(names.iter().map(|name| self.model(name))).await
    }

    /// Every name that has anything stored under it.
    pub(crate) async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.database.redis().sunion(&["herd:models", "herd:names"]).await?)
    }
}
