//! Moves `best` by a match against it. Scores in training cannot tell: they lag behind the newest checkpoint,
//! and against a weak opponent they level off.

use herd_client::{Cluster, Role};
use herd_jobs::{Job, JobKind, JobSpec, ModelRef, percent};
use herd_rules::Rules;
use tokio::sync::watch;

use super::{league::model_player, rollouts::job_id};
use crate::{
    ppo::Settings,
    runs::{Result, RunError, jobs::discard_job},
};

/// A match has as many games as this many steps, and so adds a twelfth to the workers' games.
const MATCH_STEPS: u64 = 16;
const STEPS_BETWEEN_MATCHES: u64 = 200;

pub struct Gate<'a> {
    cluster: &'a Cluster,
    name: String,
    games: u64,
    max_plies: u32,
    rules: Rules,
}

impl<'a> Gate<'a> {
    pub fn new(cluster: &'a Cluster, name: &str, settings: &Settings) -> Gate<'a> {
        let games = MATCH_STEPS * settings.batch_games as u64;
        Gate { cluster, name: name.to_owned(), games, max_plies: settings.max_plies, rules: settings.rules }
    }

    /// Plays a match whenever one is due. Training goes on without those that fail.
    pub async fn keep(&self, mut published: watch::Receiver<Option<u64>>) {
        loop {
            let step = published.borrow().unwrap_or(0);
            let due = (step + 1).next_multiple_of(STEPS_BETWEEN_MATCHES);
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
        let pin = async |model: &ModelRef| self.cluster.pin(&model_player(model.to_string()), false).await;
        let job = Job::plain_match([pin(&latest).await?, pin(&best).await?]);
        let spec =
            JobSpec { seed, max_plies: self.max_plies, ..JobSpec::new(job, None, self.rules, self.games) };
        let request = format!("{latest} against {best}, for the tag best");
        self.discard_job().await?;
        let job = client.submit(&job_id(&self.name, 0), &spec, &request).await?;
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
        Ok(discard_job(&self.cluster.client, &job_id(&self.name, 0), JobKind::Match).await?)
    }
}
