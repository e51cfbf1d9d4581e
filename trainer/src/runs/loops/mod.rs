//! The loop: the trainer publishes, and the orchestrator rates each checkpoint and moves `best`.

mod feed;
mod file;
mod training;

use std::path::Path;

pub use file::LoopFile;
use herd_client::{Cluster, rating::Rating};
use herd_jobs::{Round, Run};

use super::{Result, RunSettings};

pub struct LoopRun<'a> {
    file: &'a LoopFile,
    /// Where the file's paths start from.
    folder: &'a Path,
    cluster: &'a Cluster,
    rating: Rating<'a>,
}

impl<'a> LoopRun<'a> {
    pub async fn new(file: &'a LoopFile, folder: &'a Path, cluster: &'a Cluster) -> Result<LoopRun<'a>> {
        let rating = Rating::new(cluster, &file.rating(), |path| file::from_folder(folder, path)).await?;
        Ok(LoopRun { file, folder, cluster, rating })
    }

    /// Returns the run as it stands at the end, and whether its last checkpoint has been rated.
    ///
    /// `defaults` gives what `[train]` leaves out. `on_round` hears of each round as it ends.
    pub async fn run(&self, defaults: RunSettings, on_round: impl FnMut(&Round)) -> Result<(Run, bool)> {
        let publishing = async {
            let Some(table) = &self.file.train else {
                self.rating.activate().await?;
                return Ok(false);
            };
            training::train(self, table, defaults).await
        };
        self.rating.run(publishing, on_round).await
    }
}
