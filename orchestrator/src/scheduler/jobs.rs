//! A job's life: submitted, read, stopped, deleted.

use std::{collections::BTreeMap, time::Duration};

use herd_jobs::{JobKind, JobSpec, JobState, JobStatus, VERSION, Wait};
use herd_proto::Message;
use redis::AsyncCommands;

use super::{Scheduler, placement, specs};
use crate::{
    Error,
    database::{Database, job_hash_key, job_key, words},
    error::{check_name, require},
};

const MAX_REQUEST_BYTES: usize = 64 << 10;

/// A job's status, with what only the scheduler needs to know.
pub(super) struct StoredJob {
    pub status: JobStatus,
    /// When a trainer last took rollouts from it.
    pub taken_ms: u64,
    /// A running job has none until it has been reopened.
    pub has_cursor: bool,
    /// How many of its items may be played.
    allowed: u64,
    leases: u64,
}

impl StoredJob {
    /// `reply` has the job's hash, and how many leases it has.
    fn parse(id: String, reply: &[redis::Value]) -> Result<Option<StoredJob>, Error> {
        let damaged = |name: &str| Error::Damaged(format!("the {name} of job {id}"));
        let (fields, leases): (BTreeMap<String, Vec<u8>>, u64) =
            redis::from_redis_value(redis::Value::Array(reply.to_vec())).map_err(|_| damaged("fields"))?;
        let Some(spec) = fields.get("spec") else { return Ok(None) };
        let spec = JobSpec::decode(spec).map_err(|cause| damaged(&format!("spec ({cause})")))?;
        let text = |name: &str| {
            fields.get(name).map(|value| String::from_utf8_lossy(value).into_owned()).unwrap_or_default()
        };
        // What was stored through Redis 7.2.0 to 7.2.4 may have an exponent. Lua's numbers all fit an f64.
        let number =
            |name: &str| text(name).parse().map(|number: f64| number as u64).map_err(|_| damaged(name));
        let (allowed, taken_ms) = match spec.kind() {
            JobKind::Rollout => (number("allowed")?, number("taken_ms")?),
            _ => (spec.items, 0),
        };
        let state = JobState::ALL.into_iter().find(|state| state.name() == text("state"));
        let engine = |name: &String| Some((name.strip_prefix("engine:")?.to_owned(), text(name)));
        let named = |prefix: &str| {
            fields.keys().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect()
        };
        let ms_per_move = |player| {
            let moves = number(&format!("moves:{player}")).ok()?;
            Some(number(&format!("thinking_us:{player}")).ok()? as f64 / 1e3 / moves.max(1) as f64)
        };
        let legal_rate = |player: u32| {
            let checked = number(&format!("top_checked:{player}")).ok().filter(|&checked| checked > 0)?;
            Some((player, number(&format!("top_legal:{player}")).ok()? as f64 / checked as f64))
        };
        let status = JobStatus {
            legal_rates: (0..2).filter_map(legal_rate).collect(),
            ms_per_move: (0..spec.players().len()).filter_map(ms_per_move).collect(),
            spec,
            state: state.ok_or_else(|| damaged("state"))?,
            stop_reason: Some(text("message")).filter(|message| !message.is_empty()),
            wait: None,
            items_done: number("done")?,
            plies_done: number("plies")?,
            created_ms: number("created_ms")?,
            seconds: number("elapsed_ms")? as f64 / 1000.0,
            engines: fields.keys().filter_map(engine).collect(),
            attempt: number("attempt")?,
            precisions: named("precision:"),
            voided_workers: named("voided:"),
            id,
        };
        Ok(Some(StoredJob { status, taken_ms, has_cursor: fields.contains_key("cursor"), allowed, leases }))
    }

    pub fn backlog_games(&self) -> u64 {
        self.allowed.saturating_sub(self.status.items_done) * self.status.spec.games_per_item()
    }

    /// Whether it has games to play, and nobody is playing any.
    pub fn is_waiting(&self) -> bool {
        self.status.state == JobState::Running && self.leases == 0 && self.backlog_games() > 0
    }
}

/// Reads those of the jobs that exist.
async fn read(database: &Database, ids: Vec<String>) -> Result<Vec<StoredJob>, Error> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    // A Redis that is full refuses a transaction even if it only reads, so this is none.
    let mut reads = redis::pipe();
    for id in &ids {
        check_name("a job's id", id)?;
        reads.hgetall(job_hash_key(id)).zcard(job_key(id, "leases"));
    }
    let replies: Vec<redis::Value> = reads.query_async(&mut database.redis()).await?;
    let jobs = ids.into_iter().zip(replies.chunks(2));
    jobs.filter_map(|(id, reply)| StoredJob::parse(id, reply).transpose()).collect()
}

pub(super) async fn read_set(database: &Database, key: &str) -> Result<Vec<StoredJob>, Error> {
    read(database, database.redis().zrange(key, 0, -1).await?).await
}

fn statuses(jobs: Vec<StoredJob>) -> Vec<JobStatus> {
    jobs.into_iter().map(|job| job.status).collect()
}

impl Scheduler {
    /// `request` is what was asked for. An id that exists is joined if that is the same, and else refused.
    pub async fn submit(&self, id: &str, mut spec: JobSpec, request: &str) -> Result<JobStatus, Error> {
        check_name("a job's id", id)?;
        require(
            request.len() <= MAX_REQUEST_BYTES,
            format_args!("a job's request may have {MAX_REQUEST_BYTES} bytes"),
        )?;
        spec.version = VERSION.into();
        specs::check(&spec)?;
        let blobs = self.blobs.require(&specs::blobs(&spec)).await?;
        if let Some(reference) = spec.players()[0].followed() {
            self.registry.resolve(&reference).await?;
        }
        let engines = placement::commonest_engines(&spec, &self.workers().await?);
        let allowed = if spec.kind() == JobKind::Rollout { 0 } else { spec.items };
        let arguments = (id, request, spec.encode(), blobs, spec.items, allowed, engines);
        let known = self.database.run::<Option<String>>("submit", arguments).await?.ok_or(Error::Retry)?;
        if known != request {
            return Err(Error::Conflict(format!(
                "the id {id} belongs to another job, which asked for: {known}"
            )));
        }
        self.running.forget().await;
        self.job(id).await
    }

    /// Those of the jobs that exist. As in `all` and `running`, their `wait` is not filled in.
    pub(crate) async fn find(&self, ids: Vec<String>) -> Result<Vec<JobStatus>, Error> {
        read(&self.database, ids).await.map(statuses)
    }

    pub(crate) async fn all(&self) -> Result<Vec<JobStatus>, Error> {
        read_set(&self.database, "herd:jobs").await.map(statuses)
    }

    pub(crate) async fn running(&self) -> Result<Vec<JobStatus>, Error> {
        read_set(&self.database, "herd:running").await.map(statuses)
    }

    /// Says why the job waits, if it waits for a worker or for room.
    async fn with_wait(&self, job: StoredJob) -> Result<JobStatus, Error> {
        let wait = match self.commits.storage_failure().filter(|_| job.status.state == JobState::Running) {
            Some(failure) => Some(Wait::Storage(failure)),
            None if job.is_waiting() => placement::why_waiting(&job.status, &self.workers().await?),
            None => None,
        };
        Ok(JobStatus { wait, ..job.status })
    }

    pub async fn job(&self, id: &str) -> Result<JobStatus, Error> {
        let missing = || Error::NotFound(format!("there is no job {id}: `herd jobs` lists them"));
        self.with_wait(read(&self.database, vec![id.into()]).await?.pop().ok_or_else(missing)?).await
    }

    /// The oldest is first.
    pub async fn jobs(&self) -> Result<Vec<JobStatus>, Error> {
        let jobs = read_set(&self.database, "herd:jobs").await?;
        futures::future::try_join_all(jobs.into_iter().map(|job| self.with_wait(job))).await
    }

    /// Does nothing if the job has stopped, or been resumed, since it was read.
    pub async fn stop(&self, job: &JobStatus, state: JobState, reason: &str) -> Result<(), Error> {
        self.database.run::<()>("stop", (&job.id, job.attempt, state.name(), reason)).await?;
        self.running.forget().await;
        self.try_settling(&job.id, 1).await;
        Ok(())
    }

    /// Deletes a job that is not running. Its blobs go later, so that a program can use them for its next job.
    pub async fn delete_stopped(&self, job: &JobStatus) -> Result<u64, Error> {
        specs::require_stopped(job)?;
        self.delete(job).await?.ok_or(Error::Retry)
    }

    /// Returns the size of its games, or `None` if it stays because it has been resumed since it was read.
    pub(crate) async fn delete(&self, job: &JobStatus) -> Result<Option<u64>, Error> {
        let arguments = (&job.id, job.attempt, words(specs::blobs(&job.spec)));
        if !self.database.run::<bool>("delete_job", arguments).await? {
            return Ok(None);
        }
        self.running.forget().await;
        self.log(&job.id).delete_if_gone(|_| true).await.map(Some)
    }

    /// Notes whether the job is stuck now, and returns for how long it has been without a break.
    pub(crate) async fn time_stuck(&self, job: &JobStatus) -> Result<Duration, Error> {
        self.database.run("stuck_ms", (&job.id, job.is_stuck())).await.map(Duration::from_millis)
    }
}
