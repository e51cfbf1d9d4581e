//! A job's life: submitted, read, stopped, resumed, deleted.

use std::collections::BTreeMap;

use herd_arena::PlayerSpec;
use herd_proto::{
    GameOutcome, VERSION,
    wire::{Job, JobChange, JobKind, JobSpec, JobState, Submission, job_change::Action},
};
use herd_rules::Rules;
use prost::Message;
use redis::AsyncCommands;

use crate::{
    Error, Orchestrator,
    error::{check_name, invalid, require},
    placement, specs,
};

const MAX_REQUEST_BYTES: usize = 64 << 10;

pub(crate) fn key(job: &str, part: &str) -> String {
    format!("herd:job:{job}:{part}")
}

pub(crate) fn item_bytes(spec: &JobSpec) -> u64 {
    spec.games_per_item() * GameOutcome::BYTES as u64
}

/// A job as Redis holds it.
pub(crate) struct StoredJob {
    pub job: Job,
    pub spec: JobSpec,
    pub players: Vec<PlayerSpec>,
    /// When a trainer last took rollouts from it.
    pub taken_ms: u64,
    /// How many of its items may be played.
    allowed: u64,
    leases: u64,
}

/// A job's hash, and how many leases it has.
type Stored = (BTreeMap<String, Vec<u8>>, u64);

impl StoredJob {
    fn read(id: String, (fields, leases): Stored) -> Result<Option<StoredJob>, Error> {
        let Some(spec) = fields.get("spec") else { return Ok(None) };
        let spec = JobSpec::decode(spec.as_slice())?;
        let text = |name: &str| {
            fields.get(name).map(|value| String::from_utf8_lossy(value).into_owned()).unwrap_or_default()
        };
        let damaged = |name: &str| Error::Damaged(format!("the {name} of job {id}"));
        // What was stored through Redis 7.2.0 to 7.2.4 may have an exponent. Lua's numbers all fit an f64.
        let number =
            |name: &str| text(name).parse().map(|number: f64| number as u64).map_err(|_| damaged(name));
        let state = JobState::ALL
            .into_iter()
            .find(|state| state.name() == text("state"))
            .ok_or_else(|| damaged("state"))?;
        let (allowed, taken_ms) = match spec.kind() {
            JobKind::Rollout => (number("allowed")?, number("taken_ms")?),
            _ => (spec.items, 0),
        };
        let players = spec.player_specs().map_err(|_| damaged("players"))?;
        let job = Job {
            spec: Some(spec.clone()),
            state: state.into(),
            message: text("message"),
            stuck: false,
            wait: 0,
            items_done: number("done")?,
            plies_done: number("plies")?,
            created_ms: number("created_ms")?,
            seconds: number("elapsed_ms")? as f64 / 1000.0,
            engines: fields
                .keys()
                .filter_map(|name| Some((name.strip_prefix("engine:")?.to_owned(), text(name))))
                .collect(),
            attempt: number("attempt")?,
            precisions: fields
                .keys()
                .filter_map(|name| Some(name.strip_prefix("precision:")?.to_owned()))
                .collect(),
            id,
        };
        Ok(Some(StoredJob { job, spec, players, taken_ms, allowed, leases }))
    }

    /// In games.
    pub fn backlog(&self) -> u64 {
        self.allowed.saturating_sub(self.job.items_done) * self.spec.games_per_item()
    }

    /// Whether it has games to play, and nobody is playing any.
    pub fn is_waiting(&self) -> bool {
        self.job.state() == JobState::Running && self.leases == 0 && self.backlog() > 0
    }
}

impl Orchestrator {
    pub(crate) async fn submit_job(
        &self,
        Submission { id, spec, request }: Submission,
    ) -> Result<Job, Error> {
        check_name("a job's id", &id)?;
        let mut spec = JobSpec { version: VERSION.into(), ..spec.unwrap_or_default() };
        if spec.referee.is_empty() {
            spec.referee = Rules::default().referee(spec.game.parse().map_err(invalid)?).into();
        }
        self.check_spec(&spec).await?;
        require(
            request.len() <= MAX_REQUEST_BYTES,
            format_args!("a job's request may have {MAX_REQUEST_BYTES} bytes"),
        )?;
        let engines =
            placement::commonest_engines(&spec.player_specs().map_err(invalid)?, &self.workers().await?);
        let allowed = if spec.kind() == JobKind::Rollout { 0 } else { spec.items };
        let arguments =
            (&id, &request, spec.encode_to_vec(), spec.items, allowed, item_bytes(&spec), engines);
        let known: String = self.database.run("submit", arguments).await?;
        if known != request {
            return Err(Error::Conflict(format!(
                "the id {id} belongs to another job, which asked for: {known}"
            )));
        }
        self.running.forget().await;
        self.job(&id).await
    }

    /// Leaves out any that has just been deleted.
    pub(crate) async fn stored_jobs(&self, ids: Vec<String>) -> Result<Vec<StoredJob>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // Not a transaction, which a Redis that is full refuses even if it only reads.
        let mut reads = redis::pipe();
        for id in &ids {
            reads.hgetall(format!("herd:job:{id}")).zcard(key(id, "leases"));
        }
        let replies: Vec<redis::Value> = reads.query_async(&mut self.database.redis()).await?;
        let read = |(id, reply): (String, &[redis::Value])| {
            let stored = redis::from_redis_value(redis::Value::Array(reply.to_vec()));
            StoredJob::read(id, stored.map_err(|cause| Error::Damaged(cause.to_string()))?)
        };
        ids.into_iter().zip(replies.chunks(2)).map(read).filter_map(Result::transpose).collect()
    }

    pub(crate) async fn find_job(&self, id: &str) -> Result<Option<StoredJob>, Error> {
        check_name("a job's id", id)?;
        Ok(self.stored_jobs(vec![id.to_owned()]).await?.pop())
    }

    pub(crate) async fn stored_job(&self, id: &str) -> Result<StoredJob, Error> {
        let missing = || Error::NotFound(format!("there is no job {id}: `herd jobs` lists them"));
        self.find_job(id).await?.ok_or_else(missing)
    }

    pub(crate) async fn all_jobs(&self) -> Result<Vec<StoredJob>, Error> {
        self.stored_jobs(self.database.redis().zrange("herd:jobs", 0, -1).await?).await
    }

    /// Says why, if it waits for a worker or for room.
    pub(crate) async fn explained(&self, stored: StoredJob) -> Result<Job, Error> {
        let mut job = stored.job.clone();
        if let Some(trouble) = self.commits.trouble().filter(|_| job.state() == JobState::Running) {
            job.message = trouble;
        } else if stored.is_waiting()
            && let Some(wait) = placement::why_waiting(&stored, &self.workers().await?)
        {
            (job.message, job.stuck) = (wait.reason, wait.stuck);
        }
        Ok(job)
    }

    pub(crate) async fn job(&self, id: &str) -> Result<Job, Error> {
        self.explained(self.stored_job(id).await?).await
    }

    pub(crate) async fn jobs(&self) -> Result<Vec<Job>, Error> {
        futures::future::try_join_all(self.all_jobs().await?.into_iter().map(|job| self.explained(job))).await
    }

    /// Does nothing if the job has stopped, or been resumed, since it was read.
    pub(crate) async fn stop(&self, job: &Job, state: JobState, message: &str) -> Result<(), Error> {
        self.database.run("stop", (&job.id, job.attempt, state.name(), message)).await
    }

    pub(crate) async fn change(&self, change: JobChange) -> Result<(), Error> {
        let stored = self.stored_job(&change.id).await?;
        let job = &stored.job;
        match Action::try_from(change.action).map_err(invalid)? {
            Action::Cancel => self.stop(job, JobState::Cancelled, "").await,
            Action::Resume => self.database.run("resume", &job.id).await,
            Action::Delete if job.state() == JobState::Running => {
                Err(Error::Conflict(format!("job {} is running: cancel it first", job.id)))
            }
            Action::Delete => self.delete_job(&stored).await,
        }
    }

    pub(crate) async fn delete_job(&self, stored: &StoredJob) -> Result<(), Error> {
        // Listed first, so that a new job with this id cannot lose its games to the old one's deletion.
        let chunks = self.store.list_games(&stored.job.id).await?;
        self.database
            .run::<()>("delete", (&stored.job.id, Vec::from_iter(specs::blobs(&stored.spec))))
            .await?;
        self.store.delete_all(chunks).await
    }

    /// Those of them that exist.
    pub(crate) async fn delete_jobs(&self, ids: Vec<String>) -> Result<(), Error> {
        for stored in self.stored_jobs(ids).await? {
            self.delete_job(&stored).await?;
        }
        Ok(())
    }
}
