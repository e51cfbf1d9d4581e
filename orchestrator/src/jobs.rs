//! A job's life: submitted, read, stopped, resumed, deleted.

use std::collections::BTreeMap;

use herd_players::PlayerSpec;
use herd_proto::{
    GameOutcome, MAX_GAMES, MAX_PLIES, VERSION,
    wire::{Job, JobChange, JobKind, JobSpec, JobState, Submission, job_change::Action},
};
use herd_rules::{Game, REFEREE};
use prost::Message;
use redis::AsyncCommands;

use crate::{
    Error, Orchestrator,
    error::{check_name, invalid},
    placement,
};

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
    pub leases: u64,
    pub has_unleased_items: bool,
}

/// A job's hash, and the sizes of its sets of leases and of free ranges.
type Stored = (BTreeMap<String, Vec<u8>>, u64, u64);

impl StoredJob {
    fn read(id: String, (fields, leases, free_ranges): Stored) -> Result<Option<StoredJob>, Error> {
        let Some(spec) = fields.get("spec") else { return Ok(None) };
        let spec = JobSpec::decode(spec.as_slice())?;
        let text = |name: &str| {
            fields.get(name).map(|value| String::from_utf8_lossy(value).into_owned()).unwrap_or_default()
        };
        let damaged = |name: &str| Error::Damaged(format!("the {name} of job {id}"));
        let number = |name: &str| text(name).parse::<u64>().map_err(|_| damaged(name));
        let state = JobState::ALL
            .into_iter()
            .find(|state| state.name() == text("state"))
            .ok_or_else(|| damaged("state"))?;
        let has_unleased_items = free_ranges > 0 || number("cursor")? < spec.items;
        let job = Job {
            spec: Some(spec.clone()),
            state: state.into(),
            message: text("message"),
            stuck: false,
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
        Ok(Some(StoredJob { job, spec, leases, has_unleased_items }))
    }
}

impl Orchestrator {
    pub(crate) async fn submit_job(
        &self,
        Submission { id, spec, request }: Submission,
    ) -> Result<Job, Error> {
        check_name("a job's id", &id)?;
        let spec = JobSpec { referee: REFEREE.into(), version: VERSION.into(), ..spec.unwrap_or_default() };
        self.check_spec(&spec).await?;
        let engines = placement::commonest_engines(&spec, &self.workers().await?);
        let arguments = (&id, &request, spec.encode_to_vec(), spec.items, item_bytes(&spec), engines);
        let known: String = self.database.run("submit", arguments).await?;
        if known != request {
            return Err(Error::Conflict(format!(
                "the id {id} belongs to another job, which asked for: {known}"
            )));
        }
        self.job(&id).await
    }

    async fn check_spec(&self, spec: &JobSpec) -> Result<(), Error> {
        let require = |holds: bool, rule: String| if holds { Ok(()) } else { Err(Error::Invalid(rule)) };
        let kind = JobKind::try_from(spec.kind).map_err(invalid)?;
        let game: Game = spec.game.parse().map_err(invalid)?;
        require(
            spec.players.len() as u64 == spec.games_per_item(),
            "a match has two players, and self-play one".into(),
        )?;
        require((1..=MAX_GAMES).contains(&spec.games()), format!("a job has from 1 to {MAX_GAMES} games"))?;
        require(
            (1..=MAX_PLIES).contains(&spec.max_plies),
            format!("a game may have from 1 to {MAX_PLIES} plies"),
        )?;
        let tested = spec.sequential_test().map_err(invalid)?.is_some();
        require(!tested || kind == JobKind::Match, "only a match can have an SPRT".into())?;
        if let Some(book) = &spec.book {
            require(book.size > 0, "the book has no openings".into())?;
            self.store.require_blob(&book.hash).await?;
        }
        for (player, parsed) in spec.players.iter().zip(spec.player_specs().map_err(invalid)?) {
            require(
                matches!(parsed, PlayerSpec::Model(_)) == player.model.is_some(),
                format!("{parsed} is not pinned"),
            )?;
            require(!player.follows_tag || kind == JobKind::SelfPlay, "a match cannot follow a tag".into())?;
            if let Some(model) = &player.model {
                require(
                    model.game == game.name(),
                    format!("{} plays {}, not {game}", model.label(), model.game),
                )?;
                self.store.require_blob(&model.hash).await?;
            }
            if let Some(reference) = player.followed() {
                self.resolve_model(&reference).await?;
            }
        }
        Ok(())
    }

    /// Leaves out any that has just been deleted.
    async fn stored_jobs(&self, ids: Vec<String>) -> Result<Vec<StoredJob>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut reads = redis::pipe();
        for id in &ids {
            reads.atomic().hgetall(format!("herd:job:{id}")).zcard(key(id, "leases")).zcard(key(id, "free"));
        }
        let replies: Vec<redis::Value> = reads.query_async(&mut self.database.redis()).await?;
        let read = |(id, reply): (String, &[redis::Value])| {
            let stored = redis::from_redis_value(redis::Value::Array(reply.to_vec()));
            StoredJob::read(id, stored.map_err(|cause| Error::Damaged(cause.to_string()))?)
        };
        ids.into_iter().zip(replies.chunks(3)).map(read).filter_map(Result::transpose).collect()
    }

    pub(crate) async fn stored_job(&self, id: &str) -> Result<StoredJob, Error> {
        check_name("a job's id", id)?;
        let found = self.stored_jobs(vec![id.to_owned()]).await?.pop();
        found.ok_or_else(|| Error::NotFound(format!("there is no job {id}: `herd jobs` lists them")))
    }

    /// The one that has gone longest without a lease comes first.
    pub(crate) async fn running_jobs(&self) -> Result<Vec<StoredJob>, Error> {
        self.stored_jobs(self.database.redis().zrange("herd:running", 0, -1).await?).await
    }

    /// Says why, if it waits for a worker.
    async fn explained(&self, stored: StoredJob) -> Result<Job, Error> {
        let mut job = stored.job.clone();
        if job.state() == JobState::Running
            && stored.leases == 0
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
        let stored = self.stored_jobs(self.database.redis().zrange("herd:jobs", 0, -1).await?).await?;
        futures::future::try_join_all(stored.into_iter().map(|job| self.explained(job))).await
    }

    /// Does nothing if the job has stopped, or been resumed, since it was read.
    pub(crate) async fn stop(&self, job: &Job, state: JobState, message: &str) -> Result<(), Error> {
        self.database.run("stop", (&job.id, job.attempt, state.name(), message)).await
    }

    pub(crate) async fn change(&self, change: JobChange) -> Result<(), Error> {
        let job = self.stored_job(&change.id).await?.job;
        match Action::try_from(change.action).map_err(invalid)? {
            Action::Cancel => self.stop(&job, JobState::Cancelled, "").await,
            Action::Resume => self.database.run("resume", &job.id).await,
            Action::Delete if job.state() == JobState::Running => {
                Err(Error::Conflict(format!("job {} is running: cancel it first", job.id)))
            }
            Action::Delete => {
                self.database.run::<()>("delete", &job.id).await?;
                self.store.delete_games(&job.id).await
            }
        }
    }

    /// For an embedded cluster that has just started: the workers and commands that it knew are gone.
    pub async fn pause_everything(&self) -> Result<(), Error> {
        for running in self.running_jobs().await? {
            self.stop(&running.job, JobState::Paused, "").await?;
        }
        for worker in self.workers().await? {
            self.dismiss(&worker.id).await?;
        }
        Ok(())
    }
}
