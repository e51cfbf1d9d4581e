//! Counting finished items, and stopping a match when its SPRT has decided.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use herd_proto::{
    GameOutcome,
    wire::{Items, JobSpec, JobState},
};
use herd_stats::SequentialTest;
use prost::Message;

use crate::{
    Error, Orchestrator,
    error::{check_name, invalid},
    jobs::StoredJob,
    verify,
};

/// Each running match's test so far, by attempt. It follows from the outcomes in Redis, and only saves
/// reading them all again.
#[derive(Default)]
pub(crate) struct SequentialTests(Mutex<HashMap<u64, Arc<tokio::sync::Mutex<SequentialTest>>>>);

impl SequentialTests {
    fn get_or(&self, attempt: u64, fresh: SequentialTest) -> Arc<tokio::sync::Mutex<SequentialTest>> {
        let mut tests = self.0.lock().expect("nothing panics under this lock");
        tests.entry(attempt).or_insert_with(|| Arc::new(fresh.into())).clone()
    }

    pub fn keep_only(&self, running: &[StoredJob]) {
        let mut tests = self.0.lock().expect("nothing panics under this lock");
        tests.retain(|&attempt, _| running.iter().any(|stored| stored.job.attempt == attempt));
    }
}

/// The `entries` that `commit` in `lua/jobs.lua` reads.
fn verified_entries(spec: &JobSpec, items: &Items) -> Result<Vec<u8>, Error> {
    let (game, mut entries) = (spec.game.parse().map_err(invalid)?, Vec::new());
    for item in &items.items {
        if item.index >= spec.items || item.games.len() as u64 != spec.games_per_item() {
            return Err(invalid(format!("item {} is not a whole item of the job", item.index)));
        }
        let outcomes: Result<Vec<_>, _> =
            item.games.iter().map(|played| verify::outcome(spec, game, played)).collect();
        let outcomes = outcomes.map_err(|cause| {
            invalid(format!("the referee refuses a game of item {}: {cause}", item.index))
        })?;
        entries.extend(item.lease.to_le_bytes());
        entries.extend((item.index as u32).to_le_bytes());
        entries.extend(outcomes.iter().map(|outcome| u32::from(outcome.plies)).sum::<u32>().to_le_bytes());
        entries.extend(outcomes.into_iter().flat_map(GameOutcome::to_bytes));
    }
    Ok(entries)
}

impl Orchestrator {
    pub(crate) async fn count(&self, items: Items) -> Result<(), Error> {
        let stored = match self.stored_job(&items.job).await {
            Ok(stored) if stored.job.state() == JobState::Running => stored,
            // The worker hears at its next poll that the leases are gone.
            Ok(_) | Err(Error::NotFound(_)) => return Ok(()),
            Err(error) => return Err(error),
        };
        let (id, spec, precisions) = (&stored.job.id, stored.spec.clone(), items.precisions.clone());
        precisions.iter().try_for_each(|precision| check_name("a precision", precision))?;
        let verifying = tokio::task::spawn_blocking(move || {
            Ok::<_, Error>((verified_entries(&spec, &items)?, items.encode_to_vec()))
        });
        let (entries, chunk) = verifying.await.map_err(|cause| Error::Connection(cause.to_string()))??;
        // The object comes first, so that Redis never names one that is not there.
        let hash = self.store.put_games(id, chunk).await?;
        let (counted, plies): (u64, u64) =
            self.database.run("commit", (id, hash, entries, precisions)).await?;
        metrics::counter!("herd_games_total").increment(counted * stored.spec.games_per_item());
        metrics::counter!("herd_plies_total").increment(plies);
        self.stop_if_decided(&stored).await
    }

    async fn stop_if_decided(&self, stored: &StoredJob) -> Result<(), Error> {
        let Some(fresh) = stored.spec.sequential_test().map_err(Error::Damaged)? else { return Ok(()) };
        let test = self.tests.get_or(stored.job.attempt, fresh);
        let mut test = test.lock().await;
        while test.verdict().is_none() {
            let outcomes: Vec<_> =
                GameOutcome::read_all(&self.prefix_from(stored, test.pairs()).await?).collect();
            if outcomes.is_empty() {
                return Ok(());
            }
            outcomes.as_chunks().0.iter().for_each(|pair| test.push(GameOutcome::pair_score(pair)));
        }
        self.stop(&stored.job, JobState::Done, "").await
    }
}
