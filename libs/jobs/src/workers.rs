//! What a worker and the orchestrator tell each other.

use std::collections::BTreeMap;

use herd_rules::Game;
use serde_json::{Value, json};

use crate::{JobStatus, ModelInfo, ModelRef, Question};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Worker {
    pub id: String,
    pub device: String,
    pub threads: u32,
    pub proving_engines: bool,
    pub engines: Vec<EngineOffer>,
    /// Engines that failed their proof, and why.
    pub broken_engines: BTreeMap<String, String>,
    /// The users' own families that it runs, besides Herd's.
    pub families: Vec<String>,
    /// Whether it takes only jobs that need one of those.
    pub only_families: bool,
    pub refusals: Vec<Refusal>,
    /// The labels of the checkpoints that it has loaded.
    pub models: Vec<String>,
    pub games_per_second: f64,
    pub version: String,
    /// The orchestrator sets this, to why it gets no lease of each running job that it cannot run.
    pub passed_over: BTreeMap<String, String>,
}

impl Worker {
    /// As `herd workers` lists it.
    pub fn json(&self) -> Value {
        let engines = self.engines.iter().map(|offer| (offer.name.as_str(), offer.identity.as_str()));
        json!({
            "id": self.id, "device": self.device, "threads": self.threads, "version": self.version,
            "games_per_second": self.games_per_second, "models": self.models, "families": self.families,
            "engines": Value::from_iter(engines), "proving_engines": self.proving_engines,
            "broken_engines": self.broken_engines, "passed_over": self.passed_over,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EngineOffer {
    pub name: String,
    pub games: Vec<Game>,
    pub identity: String,
}

/// The worker has given up on this attempt of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub attempt: u64,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Poll {
    pub worker: Worker,
    /// Any other lease of this worker is handed back.
    pub leases: Vec<u64>,
    /// How many more items it wants of each job that it knows. Of any other job it gets one.
    pub wanted_items: BTreeMap<String, u64>,
    /// The tags that its jobs follow.
    pub follows: Vec<ModelRef>,
    /// Whether it is stopping in good order, so that the leases that it leaves are not under suspicion.
    pub leaving: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: u64,
    pub job: JobStatus,
    pub first_item: u64,
    pub end_item: u64,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "only a few are sent a second")]
pub enum Orders {
    /// The answer to a poll. `tags` says where the followed tags stand.
    Polled {
        lease: Option<Lease>,
        revoked: Vec<u64>,
        tags: BTreeMap<ModelRef, ModelInfo>,
    },
    /// Something has changed, so a poll is worth making.
    Wake,
    Question(Question),
}
