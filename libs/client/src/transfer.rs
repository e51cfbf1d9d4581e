//! Moving a model between clusters, as a folder with its checkpoints, tags, curves and resumable state.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use herd_jobs::{BlobHash, ModelInfo, Run};
use herd_proto::Message;
use herd_records::Output;

use crate::{Cluster, Error, Publisher, Result};

/// The wire's `Run`. It is written last, so a folder that has it is whole.
const RUN_FILE: &str = "run.pb";

/// Whether [`Cluster::export_run`] made this folder.
pub fn is_exported_run(folder: &Path) -> bool {
    folder.join(RUN_FILE).is_file()
}

/// Each of the run's blobs with its file. The state is first, because a run that goes on soon replaces it.
fn blobs(run: &Run, folder: &Path) -> Vec<(BlobHash, PathBuf)> {
    let state = run.state.map(|state| (state.hash, folder.join("state")));
    let checkpoint = |info: &ModelInfo| (info.hash, checkpoint_path(folder, info));
    state.into_iter().chain(run.model.checkpoints.iter().map(checkpoint)).collect()
}

fn checkpoint_path(folder: &Path, info: &ModelInfo) -> PathBuf {
    folder.join(format!("step-{}", info.step))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Output::create(path)?;
    file.write_all(bytes)?;
    Ok(file.finish()?)
}

impl Cluster {
    /// The folder must be new or empty. A loop's rounds stay behind, with the jobs that they name.
    pub async fn export_run(&self, name: &str, folder: &Path) -> Result<()> {
        if name.contains('@') {
            return Err(Error::Invalid(format!("a whole model is given by its name alone, not as {name}")));
        }
        let run = Run { r#loop: None, rounds: Vec::new(), ..self.client.run(name).await? };
        if run.model.checkpoints.is_empty() {
            return Err(Error::Invalid(format!("{name} has no checkpoint yet")));
        }
        let mut entries =
            fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder)).map_err(Error::at(folder))?;
        if entries.next().is_some() {
            return Err(Error::Invalid(format!("{} is not empty: give a new folder", folder.display())));
        }
        let blobs = blobs(&run, folder);
        let writing = async {
            for (hash, path) in &blobs {
                write(path, &self.client.download(*hash).await?)?;
            }
            write(&folder.join(RUN_FILE), &run.encode())
        };
        writing.await.inspect_err(|_| blobs.iter().for_each(|(_, path)| drop(fs::remove_file(path))))
    }

    /// Publishes an exported run under a new name, and returns its latest checkpoint.
    /// If that is cut short, the same call goes on with it.
    pub async fn import_run(&self, folder: &Path, name: &str) -> Result<ModelInfo> {
        let path = folder.join(RUN_FILE);
        let read = Run::decode(&fs::read(&path).map_err(Error::at(&path))?);
        let mut run =
            read.ok().filter(|run| !run.model.checkpoints.is_empty()).ok_or(Error::Damaged(path))?;
        run.model.checkpoints.iter_mut().for_each(|info| info.name = name.to_owned());
        // All is checked first, so that a damaged folder does not use up the name.
        for (hash, path) in blobs(&run, folder) {
            if File::open(&path).and_then(BlobHash::of_reader).map_err(Error::at(&path))? != hash {
                return Err(Error::Damaged(path));
            }
        }
        let published = self.imported_so_far(&run, name).await?;
        let mut publisher = match published {
            0 => Publisher::claim(&self.client, name).await?,
            _ => Publisher::resume(&self.client, name).await?.0,
        };
        let publishing = async {
            publisher.record(&run.samples).await?;
            for info in &run.model.checkpoints[published..] {
                let path = checkpoint_path(folder, info);
                self.client.upload(fs::read(&path).map_err(Error::at(&path))?.into()).await?;
                let tags = run.model.tags_of(info.step).into_iter().filter(|&tag| tag != "latest");
                publisher.keep_is_default = info.expendable;
                publisher.publish_uploaded(info.clone(), tags.map(Into::into).collect()).await?;
            }
            if let Some(state) = run.state {
                let path = folder.join("state");
                publisher.save_state(state.step, fs::read(&path).map_err(Error::at(&path))?).await?;
            }
            Ok::<_, Error>(())
        };
        let result = publishing.await;
        publisher.release().await;
        result.map(|()| run.model.checkpoints.pop().expect("the run has a checkpoint"))
    }

    /// How many checkpoints an import that was cut short has left under the name. It is 0 for any other model.
    async fn imported_so_far(&self, run: &Run, name: &str) -> Result<usize> {
        let there = match self.client.run(name).await {
            Err(cause) if cause.is_not_found() => return Ok(0),
            there => there?,
        };
        let hashes = |run: &Run| Vec::from_iter(run.model.checkpoints.iter().map(|info| info.hash));
        let count = there.model.checkpoints.len();
        let is_unfinished =
            there.state.is_none() && (run.state.is_some() || count < run.model.checkpoints.len());
        Ok(if is_unfinished && hashes(run).starts_with(&hashes(&there)) { count } else { 0 })
    }
}
