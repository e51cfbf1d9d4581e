//! What the runs share that learn from the games of their own newest checkpoint.

mod gate;
mod rollouts;

use std::{sync::atomic::Ordering, time::Duration};

use futures::FutureExt;
pub use gate::{Gate, START_TAG};
use herd_arena::ModelSpec;
use herd_checkpoint::Checkpoint;
use herd_client::{Client, ClientError};
use herd_jobs::{BlobHash, ModelInfo, ModelRef, Player};
use herd_model::Device;
pub use rollouts::RolloutJob;

use super::{ClaimedRun, Result, RunError, Trained, Within};
use crate::{Budget, Collate, Objective, PlayedGames, Run, Snapshot};

pub const USUAL_BUDGET: Budget = Budget::Seconds(30.0 * 60.0);
/// A checkpoint comes every few seconds, and a worker may still be fetching one that is a few behind.
pub const USUAL_KEEP: u32 = 8;
/// How often a rollout job is asked for games.
pub const POLL: Duration = Duration::from_millis(40);
/// Training waits for a cluster that is away, for as long as its budget lasts.
pub const PATIENCE: Duration = Duration::MAX;
/// The longest name that fits in a job's id with the rest.
const LONGEST_NAME: usize = 56;

/// Has the cluster play a run's games, and hands them to its trainer.
pub trait Supplier {
    /// It is called once there is a checkpoint. It ends only if it fails, or when nobody takes the games.
    async fn supply(&mut self) -> Result<()>;
    /// Deletes its jobs.
    async fn close(&mut self) -> Result<()>;
}

/// Number 0 is the match for `best`, and the others are rollouts.
pub fn job_id(method: &str, name: &str, number: usize) -> String {
    let name =
        if name.len() <= LONGEST_NAME { name } else { &format!("{:.16}", BlobHash::of(name.as_bytes())) };
    format!("{method}-{name}-{number}")
}

/// One of the run's own checkpoints as a player. With `follow`, it follows its tag.
pub async fn pin_own(client: &Client, spec: &ModelSpec, follow: bool) -> Result<Player, ClientError> {
    let checkpoint = client.resolve(&ModelRef::from(spec.model.as_str())).await?;
    Ok(Player::pinned(spec, checkpoint, follow))
}

/// `first` is for a run that has no state.
pub async fn learn<C: Collate, O: Objective<Targets = C::Targets>>(
    claimed: &mut ClaimedRun<'_>,
    run: Run,
    first: &Checkpoint,
    games: PlayedGames<C>,
    objective: impl Fn(Device) -> O + Send + Sync + 'static,
    mut on_publish: impl FnMut(&Snapshot),
) -> Result<Trained> {
    let published = games.published.clone();
    let on_publish = |model: &ModelInfo, snapshot: &Snapshot| {
        published.send_replace(Some(model.step));
        on_publish(snapshot);
    };
    claimed.train(run, |_| Ok(first.clone()), games, objective, on_publish).await
}

/// Has games played while `learning` lasts, and matches for `best` meanwhile and at the end.
pub async fn while_playing(
    claimed: &mut ClaimedRun<'_>,
    supplier: &mut impl Supplier,
    gate: Gate<'_>,
    learning: impl AsyncFnOnce(&mut ClaimedRun<'_>) -> Result<Trained>,
) -> Result<Trained> {
    let caller = claimed.cluster.caller();
    let controls = claimed.controls.clone();
    claimed.moves_best = false;
    // Unboxed, the futures of a whole loop nest deeper than the compiler allows.
    let playing = async {
        gate.open().await?;
        tokio::try_join!(supplier.supply(), gate.keep().map(Ok))
    };
    let mut learning = std::pin::pin!(learning(claimed));
    let trained = tokio::select! {
        trained = &mut learning => trained,
        Err(cause) = playing.boxed_local() => {
            // What has been learnt is saved first.
            controls.stop.store(true, Ordering::Relaxed);
            learning.await.and(Err(cause))
        }
    };
    let closed = supplier.close().await;
    let challenged = match &trained {
        Ok(trained) if trained.summary.is_complete() => gate.challenge().boxed_local().await,
        _ => Ok(()),
    };
    if let Err(cause) = closed.and(gate.discard_job().await) {
        caller.note(format!("the run's jobs may be left for a few minutes: {cause}"));
    }
    challenged.within("the run is trained and saved, but --resume must play its last match")?;
    let trained = trained?;
    if trained.summary.progress.steps == 0 && trained.summary.is_complete() {
        return Err(RunError::NoRollouts);
    }
    Ok(trained)
}
