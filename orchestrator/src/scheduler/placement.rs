//! Which workers can run which jobs, and why the others cannot.

use std::collections::BTreeMap;

use herd_arena::PlayerSpec;
use herd_jobs::{EngineOffer, JobSpec, JobStatus, Player, Wait, Worker};
use herd_rules::Game;

fn engine_name(player: &Player) -> Option<&String> {
    match &player.spec {
        PlayerSpec::Engine(engine) => Some(&engine.name),
        _ => None,
    }
}

fn offer<'a>(worker: &'a Worker, name: &str) -> Option<&'a EngineOffer> {
    worker.engines.iter().find(|offer| offer.name == name)
}

/// For each of the job's engines that is on offer, returns its name and the identity that most workers have.
pub(super) fn commonest_engines(spec: &JobSpec, workers: &[Worker]) -> Vec<(String, String)> {
    let commonest = |name: &String| {
        let mut counts = BTreeMap::<&str, usize>::new();
        for offer in workers.iter().filter_map(|worker| offer(worker, name)) {
            *counts.entry(&offer.identity).or_default() += 1;
        }
        let (identity, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        Some((name.clone(), identity.to_owned()))
    };
    spec.players().iter().filter_map(engine_name).filter_map(commonest).collect()
}

fn refusal<'a>(worker: &'a Worker, job: &JobStatus) -> Option<&'a str> {
    worker
        .refusals
        .iter()
        .find(|refusal| refusal.attempt == job.attempt)
        .map(|refusal| refusal.reason.as_str())
}

/// Why the worker cannot run the job, if it cannot.
pub(super) fn why_not(worker: &Worker, job: &JobStatus) -> Option<String> {
    if let Some(reason) = refusal(worker, job) {
        return Some(format!("it was set aside: {reason}"));
    }
    if job.voided_workers.contains(&worker.id) {
        return Some("its games in this job were voided".into());
    }
    why_cannot_play(worker, job.spec.game, job.spec.players(), &job.engines)
}

/// `pinned` has the identity that each engine must have, if it must have one.
pub(super) fn why_cannot_play(
    worker: &Worker,
    game: Game,
    players: &[Player],
    pinned: &BTreeMap<String, String>,
) -> Option<String> {
    let models = players.iter().filter_map(|player| player.model.as_ref());
    let own_families =
        Vec::from_iter(models.filter(|model| model.known_family().is_none()).map(|model| &model.family));
    if let Some(family) = own_families.iter().find(|family| !worker.families.contains(family)) {
        return Some(format!("it does not serve the family {family}, as `herd.serve` does in Python"));
    }
    if worker.only_families && own_families.is_empty() {
        return Some("it plays only the callables of one Python program".into());
    }
    players.iter().find_map(|player| why_no_engine(worker, game, player, pinned))
}

fn why_no_engine(
    worker: &Worker,
    game: Game,
    player: &Player,
    pinned: &BTreeMap<String, String>,
) -> Option<String> {
    let name = engine_name(player)?;
    match (offer(worker, name), pinned.get(name)) {
        (None, _) if worker.proving_engines => Some("it is still proving its engines".into()),
        (None, _) => Some(match worker.broken_engines.get(name) {
            Some(cause) => format!("its engine {name} does not work: {cause}"),
            None => format!("it has no engine {name}"),
        }),
        (Some(offer), _) if !offer.games.contains(&game) => {
            Some(format!("its engine {name} does not play {game}"))
        }
        (Some(offer), Some(pinned)) if offer.identity != *pinned => {
            Some(format!("its engine {name} is {}, and the job's is {pinned}", offer.identity))
        }
        _ => None,
    }
}

/// Returns `None` if some worker can run the job.
pub(super) fn why_waiting(job: &JobStatus, workers: &[Worker]) -> Option<Wait> {
    let reasons: Vec<String> = workers.iter().map(|worker| why_not(worker, job)).collect::<Option<_>>()?;
    let Some(first) = workers.first() else { return Some(Wait::NoWorker) };
    let unable = format!("no worker can run it; {} cannot because {}", first.id, reasons[0]);
    let refused = workers
        .iter()
        .find_map(|worker| Some(format!("{} (on worker {})", refusal(worker, job)?, worker.id)));
    Some(if workers.iter().any(|worker| worker.proving_engines && refusal(worker, job).is_none()) {
        Wait::WorkersStarting(refused.unwrap_or(unable))
    } else {
        refused.map_or(Wait::NoAbleWorker(unable), Wait::Refused)
    })
}
