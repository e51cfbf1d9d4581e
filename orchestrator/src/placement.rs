//! Which workers can run which jobs, and why the others cannot.

use std::collections::BTreeMap;

use herd_arena::PlayerSpec;
use herd_proto::wire::{EngineOffer, Worker};

use crate::jobs::StoredJob;

fn engine_name(player: &PlayerSpec) -> Option<&String> {
    match player {
        PlayerSpec::Engine(engine) => Some(&engine.name),
        _ => None,
    }
}

fn offer<'a>(worker: &'a Worker, name: &str) -> Option<&'a EngineOffer> {
    worker.engines.iter().find(|offer| offer.name == name)
}

/// For each of the job's engines that is on offer, the identity that most workers have.
pub(crate) fn commonest_engines(players: &[PlayerSpec], workers: &[Worker]) -> Vec<(String, String)> {
    let commonest = |name: &String| {
        let mut counts = BTreeMap::<&str, usize>::new();
        workers
            .iter()
            .filter_map(|worker| offer(worker, name))
            .for_each(|offer| *counts.entry(&offer.identity).or_default() += 1);
        let (identity, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        Some((name.clone(), identity.to_owned()))
    };
    players.iter().filter_map(engine_name).filter_map(commonest).collect()
}

fn refusal<'a>(worker: &'a Worker, stored: &StoredJob) -> Option<&'a str> {
    worker
        .refusals
        .iter()
        .find(|refusal| refusal.attempt == stored.job.attempt)
        .map(|refusal| refusal.reason.as_str())
}

pub(crate) fn why_not(worker: &Worker, stored: &StoredJob) -> Option<String> {
    if let Some(reason) = refusal(worker, stored) {
        return Some(format!("it was set aside: {reason}"));
    }
    stored
        .players
        .iter()
        .find_map(|player| what_lacks(worker, &stored.spec.game, player, &stored.job.engines))
}

/// `pinned` has the identity that each engine must have, if it must have one.
pub(crate) fn what_lacks(
    worker: &Worker,
    game: &str,
    player: &PlayerSpec,
    pinned: &BTreeMap<String, String>,
) -> Option<String> {
    let name = engine_name(player)?;
    match (offer(worker, name), pinned.get(name)) {
        (None, _) if worker.proving_engines => Some("it is still proving its engines".into()),
        (None, _) => Some(match worker.broken_engines.get(name) {
            Some(cause) => format!("its engine {name} does not work: {cause}"),
            None => format!("it has no engine {name}"),
        }),
        (Some(offer), _) if !offer.games.iter().any(|known| known == game) => {
            Some(format!("its engine {name} does not play {game}"))
        }
        (Some(offer), Some(pinned)) if offer.identity != *pinned => {
            Some(format!("its engine {name} is {}, and the job's is {pinned}", offer.identity))
        }
        _ => None,
    }
}

pub(crate) struct Wait {
    pub reason: String,
    /// Workers are there, and none has what the job needs.
    pub stuck: bool,
    /// Every worker that has what the job needs has tried and given up.
    pub failed: bool,
}

/// `None` if some worker can run the job.
pub(crate) fn why_waiting(stored: &StoredJob, workers: &[Worker]) -> Option<Wait> {
    let reasons: Vec<String> = workers.iter().map(|worker| why_not(worker, stored)).collect::<Option<_>>()?;
    let tried = workers
        .iter()
        .find_map(|worker| Some(format!("{} (on worker {})", refusal(worker, stored)?, worker.id)));
    let may_become_able = |worker: &Worker| worker.proving_engines && refusal(worker, stored).is_none();
    let stuck = !workers.is_empty() && !workers.iter().any(may_become_able);
    let untried = || match workers.iter().zip(&reasons).next() {
        Some((worker, reason)) => format!("no worker can run it; {} cannot because {reason}", worker.id),
        None => "no worker is connected".into(),
    };
    Some(Wait {
        stuck: stuck && tried.is_none(),
        failed: stuck && tried.is_some(),
        reason: tried.unwrap_or_else(untried),
    })
}
