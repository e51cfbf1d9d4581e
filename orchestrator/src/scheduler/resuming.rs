//! Taking up a job again: after it has stopped, or to play again what one worker has played.
//!
//! Redis keeps no account of a stopped job's items. A new attempt therefore starts with no cursor, and gets no
//! leases until it has been *reopened* from its log.

use std::ops::Range;

use herd_jobs::{JobKind, JobState, JobStatus, ModelRef};

use super::{Scheduler, jobs::read_set, log::named_totals};
use crate::{
    Error,
    database::words,
    error::{check_name, require},
};

impl Scheduler {
    /// Does nothing to a job that is running or done.
    pub async fn resume(&self, job: &JobStatus) -> Result<(), Error> {
        if matches!(job.state, JobState::Running | JobState::Done) {
            return Ok(());
        }
        self.start_again(job, None).await
    }

    /// Discards what the worker has played of the job, which goes on without that worker, even if it was done.
    pub async fn void_worker(&self, job: &JobStatus, worker: &str) -> Result<(), Error> {
        check_name("a worker's id", worker)?;
        require(
            job.spec.kind() != JobKind::Rollout,
            "rollouts cannot be voided, since their trainer takes them",
        )?;
        if job.voided_workers.iter().any(|voided| voided == worker) {
            return Ok(());
        }
        let mut reader = self.reader(job).await?;
        for window in reader.windows(0..job.spec.items) {
            let has_played = reader.items(&window).await?.iter().flatten().any(|item| item.worker == worker);
            if has_played {
                return self.start_again(job, Some(worker)).await;
            }
        }
        let id = &job.id;
        Err(Error::NotFound(format!(
            "{worker} has no games in job {id}: `herd report {id}` lists its workers"
        )))
    }

    async fn start_again(&self, job: &JobStatus, voided_worker: Option<&str>) -> Result<(), Error> {
        let mut blobs = Vec::from_iter(job.spec.book().map(|book| book.hash));
        for player in job.spec.players() {
            // A job that follows a tag plays the checkpoint that it began with only if the tag has gone.
            let followed = match player.followed() {
                Some(ModelRef { name, tag }) => self.registry.tagged(&name, &tag).await?,
                None => None,
            };
            let Some(model) = followed.or(player.model.clone()) else { continue };
            if let Err(Error::NotFound(_)) = self.blobs.store.blob_size(model.hash).await {
                let cause = format!("{} ({}) has been deleted", model.label(), model.short_hash());
                return Err(Error::Conflict(format!("job {} cannot go on: {cause}", job.id)));
            }
            blobs.push(model.hash);
        }
        let blobs = self.blobs.require(&blobs).await?;
        if !self.database.run::<bool>("resume", (&job.id, blobs, voided_worker)).await? {
            return Err(Error::Retry);
        }
        self.running.forget().await;
        self.reopen(&self.job(&job.id).await?).await
    }

    /// Reopens the jobs that a crash, a full disk or an upgrade has left without a cursor.
    pub async fn reopen_all(&self) -> Result<(), Error> {
        let jobs = read_set(&self.database, "herd:running").await?;
        let closed = jobs.iter().filter(|job| !job.has_cursor);
        futures::future::join_all(closed.map(|job| self.reopen(&job.status))).await.into_iter().collect()
    }

    async fn reopen(&self, job: &JobStatus) -> Result<(), Error> {
        let mut reader = self.reader(job).await?;
        let mut gaps: Vec<Range<u64>> = Vec::new();
        let mut cursor = 0;
        for window in reader.windows(0..job.spec.items) {
            let items = reader.items(&window).await?;
            for (index, _) in window.zip(items).filter(|(_, item)| item.is_some()) {
                gaps.extend((cursor < index).then_some(cursor..index));
                cursor = index + 1;
            }
        }
        let gaps = words(gaps.iter().flat_map(|gap| [gap.start, gap.end]));
        self.database.run("reopen", (&job.id, job.attempt, cursor, gaps, named_totals(&reader.totals))).await
    }
}
