//! A job whose games the trainer takes as they come.

use herd_arena::Adjudication;
use herd_client::{Caller, Client};
use herd_jobs::{Item, Job, JobKind, JobSpec, JobState, MAX_GAMES, Wait};
use herd_rules::Rules;

use crate::runs::{Result, RunError, jobs::discard_job};

pub struct RolloutJob {
    id: String,
    max_plies: u32,
    rules: Rules,
    pub adjudication: Adjudication,
    /// Items that have been taken, and that the job says it has done. An answer that was lost is only in the second.
    taken: u64,
    done: u64,
    /// What was last said about why it waits.
    told: Option<Wait>,
    caller: Caller,
}

pub struct Taken {
    pub items: Vec<Item>,
    /// How many more were dropped, because the checkpoint that played them is too old.
    pub stale: u64,
}

impl RolloutJob {
    pub fn new(id: String, max_plies: u32, rules: Rules, caller: &Caller) -> RolloutJob {
        let adjudication = Adjudication::default();
        RolloutJob {
            id,
            max_plies,
            rules,
            adjudication,
            taken: 0,
            done: 0,
            told: None,
            caller: caller.clone(),
        }
    }

    /// In place of whatever rollout job has its id.
    pub async fn submit(&mut self, client: &Client, job: Job) -> Result<()> {
        self.delete(client).await?;
        (self.taken, self.done) = (0, 0);
        let players = Vec::from_iter(job.players().iter().map(|player| player.spec.to_string()));
        let request = format!("rollouts of {}", players.join(" against "));
        let spec = JobSpec {
            max_plies: self.max_plies,
            adjudication: self.adjudication,
            ..JobSpec::new(job, None, self.rules, MAX_GAMES)
        };
        client.submit(&self.id, &spec, &request).await?;
        Ok(())
    }

    pub async fn delete(&self, client: &Client) -> Result<()> {
        Ok(discard_job(client, &self.id, JobKind::Rollout).await?)
    }

    /// Lets `room` more items be played than have been. `None` if the job must be submitted again.
    pub async fn take(
        &mut self,
        client: &Client,
        room: u64,
        oldest_step: u64,
        gives_up: bool,
    ) -> Result<Option<Taken>> {
        let allowed_items = self.taken.max(self.done) + room;
        let rollouts = match client.take_rollouts(&self.id, allowed_items, oldest_step).await {
            Err(cause) if cause.is_not_found() => return Ok(None),
            answer => answer?,
        };
        let job = rollouts.job;
        match job.state {
            JobState::Paused | JobState::Done => return Ok(None),
            JobState::Cancelled => return Err(RunError::JobCancelled(self.id.clone())),
            JobState::Failed => {
                return Err(RunError::JobFailed { id: self.id.clone(), message: job.message() });
            }
            JobState::Running if job.is_stuck() && gives_up => {
                return Err(herd_client::Error::Stuck(job.message()).into());
            }
            JobState::Running if job.wait.is_some() && job.wait != self.told && !gives_up => {
                self.caller.note(format!("job {} is waiting: {}", self.id, job.message()));
                self.told = job.wait.clone();
            }
            JobState::Running => {}
        }
        self.taken += rollouts.items.len() as u64 + rollouts.stale_items;
        self.done = job.items_done;
        Ok(Some(Taken { items: rollouts.items, stale: rollouts.stale_items }))
    }
}
