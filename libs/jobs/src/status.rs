//! How far a job has come.

use std::{collections::BTreeMap, fmt};

use crate::{GameOutcome, JobSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct JobStatus {
    pub id: String,
    pub spec: JobSpec,
    pub state: JobState,
    /// Why it stopped, if that needs saying.
    pub stop_reason: Option<String>,
    /// Why it makes no progress, although it is running.
    pub wait: Option<Wait>,
    pub items_done: u64,
    pub plies_done: u64,
    /// For each player, over all the games counted. It is empty until there is one that was played with a record of time.
    pub ms_per_move: Vec<f64>,
    /// By player, for a model that sees only the moves so far: how often its likeliest of all moves was legal.
    pub legal_rates: BTreeMap<u32, f64>,
    pub created_ms: u64,
    /// Spent running, from its first lease to its last commit.
    pub seconds: f64,
    /// The identity that each engine's name is pinned to.
    pub engines: BTreeMap<String, String>,
    /// New each time that a job starts or resumes, and never the same for two jobs.
    pub attempt: u64,
    /// What its models have computed in, on any worker.
    pub precisions: Vec<String>,
    /// Their items do not count, and they get no more.
    pub voided_workers: Vec<String>,
}

impl JobStatus {
    /// Running, with nothing done.
    pub fn new(id: &str, spec: JobSpec) -> JobStatus {
        JobStatus {
            id: id.to_owned(),
            spec,
            state: JobState::Running,
            stop_reason: None,
            wait: None,
            items_done: 0,
            plies_done: 0,
            ms_per_move: Vec::new(),
            legal_rates: BTreeMap::new(),
            created_ms: 0,
            seconds: 0.0,
            engines: BTreeMap::new(),
            attempt: 0,
            precisions: Vec::new(),
            voided_workers: Vec::new(),
        }
    }

    /// Why it waits or has stopped, for people. It may be empty.
    pub fn message(&self) -> String {
        self.wait.as_ref().map(Wait::to_string).or(self.stop_reason.clone()).unwrap_or_default()
    }

    /// Whether workers are there, and none of them can run it.
    pub fn is_stuck(&self) -> bool {
        matches!(self.wait, Some(Wait::NoAbleWorker(_)))
    }

    /// Including those beyond the unbroken prefix.
    pub fn games_done(&self) -> u64 {
        self.items_done * self.spec.games_per_item()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Running,
    Paused,
    Done,
    Cancelled,
    Failed,
}

impl JobState {
    pub const ALL: [JobState; 5] =
        [JobState::Running, JobState::Paused, JobState::Done, JobState::Cancelled, JobState::Failed];

    /// As users see it, and as Redis stores it.
    pub fn name(self) -> &'static str {
        ["running", "paused", "done", "cancelled", "failed"][self as usize]
    }
}

/// Each text is the whole explanation, for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    NoWorker,
    /// No worker can run it yet, but one is still proving its engines.
    WorkersStarting(String),
    /// No worker has what it needs.
    NoAbleWorker(String),
    /// A worker has tried it and given up.
    Refused(String),
    /// Redis or the store cannot take its results.
    Storage(String),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Wait::NoWorker => "no worker is connected",
            Wait::WorkersStarting(text)
            | Wait::NoAbleWorker(text)
            | Wait::Refused(text)
            | Wait::Storage(text) => text,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobAction {
    Cancel,
    Resume,
    Delete,
}

/// What someone who watches a job hears.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub job: JobStatus,
    /// The games of the next items of the unbroken prefix.
    pub outcomes: Vec<GameOutcome>,
    /// Who played those items, in order.
    pub workers: Vec<WorkerItems>,
    /// Whether the prefix may go on beyond what fitted in this message.
    pub more: bool,
    /// A worker has been voided, so what came before no longer holds, and these are the job's first items.
    pub starts_over: bool,
}

/// Items in a row that one worker has played.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerItems {
    /// It is empty where that was not recorded.
    pub worker: String,
    pub items: u64,
}
