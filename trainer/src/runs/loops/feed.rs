//! A sliding window of games that the cluster plays for the trainer, a file for each batch.

use std::{fs, path::PathBuf, time::Duration};

use herd_arena::PlayerSpec;
use herd_client::{Cluster, Contest, Exports, JobSettings};
use herd_jobs::JobKind;
use herd_rules::{Game, Rules};
use tokio::sync::{Notify, watch};

use super::file::Feed;
use crate::runs::{Result, RunError, Within, jobs::discard_job};

const SUFFIX: &str = ".pgn.zst";
const RETRY: Duration = Duration::from_secs(2);
const MODEL_POLL: Duration = Duration::from_millis(200);

pub struct Window<'a> {
    pub feed: &'a Feed,
    pub player: PlayerSpec,
    pub folder: PathBuf,
    pub game: Option<Game>,
    pub rules: Rules,
    pub cluster: &'a Cluster,
    pub wants_batch: Notify,
    /// Always the same, so that the job of a loop that was killed is found again.
    pub job: String,
}

impl Window<'_> {
    /// By number.
    fn batches(&self) -> Result<Vec<(u64, PathBuf)>> {
        let entries = fs::create_dir_all(&self.folder).and_then(|()| fs::read_dir(&self.folder));
        let numbered = |entry: fs::DirEntry| {
            Some((entry.file_name().to_str()?.strip_suffix(SUFFIX)?.parse().ok()?, entry.path()))
        };
        let entries = entries.within(self.folder.display())?;
        let mut batches: Vec<_> = entries.flatten().filter_map(numbered).collect();
        batches.sort();
        Ok(batches)
    }

    /// Deletes the batches that have left the window, and asks for one more.
    pub fn slide(&self) -> Result<Vec<PathBuf>> {
        let mut old: Vec<PathBuf> = self.batches()?.into_iter().map(|(_, path)| path).collect();
        let kept = old.split_off(old.len().saturating_sub((self.feed.window / self.feed.games) as usize));
        old.iter().try_for_each(fs::remove_file)?;
        self.wants_batch.notify_one();
        Ok(kept)
    }

    /// Plays a batch each time that the window slides, and tells of it. Returns only if that cannot be done.
    pub async fn supply(&self, name: &str, has_played: watch::Sender<bool>) -> RunError {
        loop {
            self.wants_batch.notified().await;
            let feeding = async || {
                while self.awaits_model(name).await? {
                    tokio::time::sleep(MODEL_POLL).await;
                }
                self.add_batch().await
            };
            while let Err(error) = feeding().await {
                if !error.is_away() {
                    return error;
                }
                self.cluster.caller().note(format!("no new games yet: {error}"));
                tokio::time::sleep(RETRY).await;
            }
            has_played.send_replace(true);
        }
    }

    /// Whether the player is a model that the loop has yet to publish or promote. Any other must exist.
    pub async fn awaits_model(&self, name: &str) -> Result<bool> {
        let PlayerSpec::Model(spec) = &self.player else { return Ok(false) };
        let Err(error) = self.cluster.pin(&self.player, true).await else { return Ok(false) };
        let is_missing = error.is_not_found();
        match spec.model.strip_prefix(name) {
            Some("" | "@latest" | "@best") if is_missing => Ok(true),
            Some(tag) if is_missing && tag.starts_with('@') => Err(RunError::LoopSettings(format!(
                "feed.player is {}, but a loop makes only {name}@best and {name}@latest",
                self.player
            ))),
            _ => Err(error).within("feed.player"),
        }
    }

    async fn add_batch(&self) -> Result<()> {
        let number = self.batches()?.last().map_or(1, |(number, _)| number + 1);
        self.discard_job().await?;
        let settings = JobSettings {
            game: self.game,
            rules: Some(self.rules),
            id: Some(self.job.clone()),
            ..JobSettings::new(self.feed.games)
        };
        let report =
            self.cluster.play(&Contest::self_play(self.player.clone()), &settings).await?.reports.remove(0);
        if report.is_done() {
            let path = self.folder.join(format!("{number:08}{SUFFIX}"));
            Exports::create(Some(&path), None)?
                .write(&self.cluster.client, std::slice::from_ref(&report))
                .await?;
        } else if self.cluster.caller().stop_reason().is_none() {
            return Err(RunError::FeedUnfinished(report.job.state));
        }
        self.discard_job().await
    }

    pub async fn discard_job(&self) -> Result<()> {
        Ok(discard_job(&self.cluster.client, &self.job, JobKind::SelfPlay).await?)
    }
}
