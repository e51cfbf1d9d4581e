//! Choosing jobs, deleting models, and measuring the home folder.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use globset::Glob;
use herd_jobs::{JobKind, JobState, JobStatus, ModelDeletion};
pub use humantime::parse_duration as parse_age;
use walkdir::WalkDir;

use crate::{Cluster, Error, Result};

/// A job must meet every condition that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobFilter {
    /// The id of a job, a ladder or a tournament, or a pattern of ids such as `loop.m.*`.
    pub id: Option<String>,
    pub states: Vec<JobState>,
    pub kinds: Vec<JobKind>,
    /// `NAME` or `NAME@STEP`, as one of the players.
    pub model: Option<String>,
    /// The least time since the job was submitted.
    pub older_than: Option<Duration>,
}

impl JobFilter {
    /// The id, unless that is a pattern.
    pub fn plain_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|id| !id.contains(['*', '?', '[', '{']))
    }

    fn admits(&self, job: &JobStatus) -> bool {
        let age = (UNIX_EPOCH + Duration::from_millis(job.created_ms)).elapsed().unwrap_or_default();
        let mut models = job.spec.players().iter().filter_map(|player| player.model.as_ref());
        (self.states.is_empty() || self.states.contains(&job.state))
            && (self.kinds.is_empty() || self.kinds.contains(&job.spec.kind()))
            && self
                .model
                .as_ref()
                .is_none_or(|name| models.any(|model| model.name == *name || model.label() == *name))
            && self.older_than.is_none_or(|least| age >= least)
    }
}

/// What deleting a checkpoint or a name would do, or has done.
pub struct Deletion {
    pub in_cluster: ModelDeletion,
    /// What the name's runs have left in the home folder.
    pub files: Vec<PathBuf>,
    /// The space in the cluster and in the home folder together.
    pub bytes: u64,
    tag: Option<String>,
}

/// The size of a file, or of all that a folder holds.
pub fn size_on_disk(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

impl Cluster {
    /// An id that nothing has is an error, but a pattern may match nothing.
    pub async fn select_jobs(&self, filter: &JobFilter) -> Result<Vec<JobStatus>> {
        let mut jobs = match filter.plain_id() {
            Some(id) => self.find_jobs(id).await?,
            None => {
                let pattern = Glob::new(filter.id.as_deref().unwrap_or("*"));
                let pattern = pattern.map_err(|cause| Error::Invalid(cause.to_string()))?.compile_matcher();
                self.client.jobs().await?.into_iter().filter(|job| pattern.is_match(&job.id)).collect()
            }
        };
        jobs.retain(|job| filter.admits(job));
        Ok(jobs)
    }

    /// Says what deleting `NAME` or `NAME@TAG` would do. It fails if something that is running needs the model.
    pub async fn plan_deletion(&self, model: &str) -> Result<Deletion> {
        let model = model.strip_prefix("model:").unwrap_or(model);
        let (name, tag) = model.split_once('@').map_or((model, None), |(name, tag)| (name, Some(tag)));
        let in_cluster = self.client.delete_model(name, tag, None).await?;
        let files = if in_cluster.is_whole_name { self.files_of_run(name)? } else { Vec::new() };
        let bytes = in_cluster.bytes + files.iter().map(|path| size_on_disk(path)).sum::<u64>();
        Ok(Deletion { in_cluster, files, bytes, tag: tag.map(Into::into) })
    }

    /// Deletes nothing if the model has changed since the plan was made.
    pub async fn delete_model(&self, plan: Deletion) -> Result<Deletion> {
        let ModelDeletion { model, fingerprint, bytes: planned_bytes, .. } = plan.in_cluster;
        let in_cluster =
            self.client.delete_model(&model.name, plan.tag.as_deref(), Some(fingerprint)).await?;
        for path in &plan.files {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.map_err(Error::at(path))?;
        }
        let bytes = plan.bytes - planned_bytes + in_cluster.bytes;
        Ok(Deletion { in_cluster, files: plan.files, bytes, tag: plan.tag })
    }

    /// A new run with the name would take these for its own.
    fn files_of_run(&self, name: &str) -> Result<Vec<PathBuf>> {
        let home = self.settings.open_home()?;
        // They may belong to a model of the same name in the home's own cluster.
        if self.embedded().is_none() && home.join("redis").exists() {
            return Ok(Vec::new());
        }
        let places = ["feeds/{}", "tensorboard/{}", "unpublished/{}.state", "unpublished/{}.best"];
        Ok(places
            .iter()
            .map(|place| home.join(place.replace("{}", name)))
            .filter(|path| path.exists())
            .collect())
    }
}
