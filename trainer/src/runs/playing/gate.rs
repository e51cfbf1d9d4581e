//! Moves `best` by a match against it. Scores in training cannot tell: they lag behind the newest checkpoint,
//! and against a weak opponent they level off.

use herd_arena::ModelSpec;
use herd_client::{Cluster, Role};
use herd_jobs::{Job, JobKind, JobSpec, ModelRef, percent};
use herd_rules::Rules;
use tokio::sync::watch;

use super::{PATIENCE, pin_own};
use crate::runs::{Result, RunError, jobs::discard_job};

/// Holds the run's step 0.
pub const START_TAG: &str = "start";

pub struct Gate<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    pub job: String,
    /// The newest step that has been published.
    pub published: watch::Receiver<Option<u64>>,
    pub steps_between: u64,
    pub games: u64,
    pub max_plies: u32,
    pub rules: Rules,
    /// How both checkpoints play.
    pub settings: ModelSpec,
}

impl Gate<'_> {
    /// Waits for a checkpoint. Step 0 is the first `best`, unless a loop sees to that.
    pub async fn open(&self) -> Result<()> {
        let client = self.cluster.client.with_patience(PATIENCE);
        let mut published = self.published.clone();
        let newest = *published.wait_for(Option::is_some).await.map_err(|_| RunError::NoCheckpoint)?;
        if newest == Some(0) {
            client.set_tag(&ModelRef::new(&self.name, 0), START_TAG).await?;
        }
        let run = client.run(&self.name).await?;
        if !run.model.tags.contains_key("best") && !run.has_active_loop() {
            client.set_tag(&ModelRef::new(&self.name, START_TAG), "best").await?;
        }
        Ok(())
    }

    /// Plays a match whenever one is due. Training goes on without those that fail.
    pub async fn keep(&self) {
        let mut published = self.published.clone();
        loop {
            let step = published.borrow().unwrap_or(0);
            let due = (step + 1).next_multiple_of(self.steps_between);
            if published.wait_for(|&step| step >= Some(due)).await.is_err() {
                return;
            }
            if let Err(cause) = self.challenge().await {
                self.cluster.caller().note(format!("`best` stays until the next match: {cause}"));
            }
        }
    }

    /// Makes the newest checkpoint `best` if it scores at least half against it. Under a loop it does nothing.
    pub async fn challenge(&self) -> Result<()> {
        tokio::select! {
            biased;
            _ = self.cluster.caller().stopped() => Ok(()),
            played = self.play() => played,
        }
    }

    async fn play(&self) -> Result<()> {
        let client = &self.cluster.patient_client();
        let run = client.run(&self.name).await?;
        let tags = &run.model.tags;
        let [latest, best] = ["latest", "best"].map(|tag| tags.get(tag).copied().unwrap_or(0));
        if latest == best || run.has_active_loop() {
            return Ok(());
        }
        let seed = latest;
        let [latest, best] = [latest, best].map(|step| ModelRef::new(&self.name, step));
        let pin = async |model: &ModelRef| {
            pin_own(client, &ModelSpec { model: model.to_string(), ..self.settings.clone() }, false).await
        };
        let job = Job::plain_match([pin(&latest).await?, pin(&best).await?]);
        let spec =
            JobSpec { seed, max_plies: self.max_plies, ..JobSpec::new(job, None, self.rules, self.games) };
        let request = format!("{latest} against {best}, for the tag best");
        self.discard_job().await?;
        let job = client.submit(&self.job, &spec, &request).await?;
        let report = self.cluster.follow(vec![job], Role::Owner).await?.remove(0);
        if !report.is_done() {
            return Err(RunError::GateUnfinished(report.job.state));
        }
        let score = report.total().score();
        let verdict = if score >= 0.5 { "becomes" } else { "does not become" };
        self.cluster
            .caller()
            .note(format!("{latest} scores {} against {best}, and {verdict} the best", percent(score)));
        if score >= 0.5 {
            client.set_tag(&latest, "best").await?;
        }
        self.discard_job().await
    }

    pub async fn discard_job(&self) -> Result<()> {
        Ok(discard_job(&self.cluster.client, &self.job, JobKind::Match).await?)
    }
}
