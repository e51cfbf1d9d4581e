//! The loop: the trainer publishes, and the orchestrator rates each checkpoint and moves `best`.

mod feed;
mod file;
mod training;

use std::{cell::Cell, path::Path, time::Duration};

pub use file::LoopFile;
use herd_arena::PlayerSpec;
use herd_client::{Cluster, Stop, models};
use herd_jobs::{Loop, Player, Round, Run};

use super::{Result, RunSettings};

const LOOK: Duration = Duration::from_millis(500);
/// PPO publishes every few seconds, and rating without a break would take the workers from its rollouts.
const PPO_INTERVAL_SECONDS: u32 = 60;

pub struct LoopRun<'a> {
    file: &'a LoopFile,
    /// Where the file's paths start from.
    folder: &'a Path,
    cluster: &'a Cluster,
    settings: Loop,
    /// Whether this program has set the loop going.
    is_active: Cell<bool>,
    /// Whether all checkpoints that there will be have been published.
    is_trained: Cell<bool>,
}

impl<'a> LoopRun<'a> {
    pub async fn new(file: &'a LoopFile, folder: &'a Path, cluster: &'a Cluster) -> Result<LoopRun<'a>> {
        let mut anchors = Vec::new();
        for anchor in &file.rate.anchors {
            let spec: PlayerSpec = anchor.parse()?;
            // The orchestrator pins a name itself, once for the life of the loop.
            let model = match &spec {
                PlayerSpec::Model(model) if models::is_path(&model.model) => {
                    Some(cluster.pin_model(&file::from_folder(folder, model.model.clone())).await?)
                }
                _ => None,
            };
            anchors.push(Player { spec, model, follows_tag: false });
        }
        let settings = Loop {
            name: file.name.clone(),
            active: true,
            anchors,
            anchor_pairs: file.rate.games / 2,
            gate: Some(file.gate.test()?),
            gate_pairs: file.gate.games / 2,
            max_plies: file.rate.max_plies,
            rules: file.rules,
            seed: file.rate.seed,
            player_settings: file.rate.settings.clone(),
            // A loop's own trainer prunes as it publishes. Another run's checkpoints go only if the file says so.
            keep_checkpoints: file.keep.checkpoints.filter(|_| file.train.is_none()).unwrap_or(0),
            keep_rounds: file.keep.rounds,
            interval_seconds: file.rate.every.unwrap_or(if file.ppo.is_some() {
                PPO_INTERVAL_SECONDS
            } else {
                0
            }),
        };
        Ok(LoopRun { file, folder, cluster, settings, is_active: false.into(), is_trained: false.into() })
    }

    /// Returns the run as it stands at the end, and whether its last checkpoint has been rated.
    ///
    /// `defaults` gives what `[train]` leaves out. `on_round` hears of each round as it ends.
    pub async fn run(&self, defaults: RunSettings, on_round: impl FnMut(&Round)) -> Result<(Run, bool)> {
        let caller = self.cluster.caller();
        caller.defer_signals();
        let mut seen = Run::default();
        let result = tokio::try_join!(self.train(defaults), self.report_rounds(&mut seen, on_round));
        // SIGTERM is a pod that moves, so rating goes on meanwhile.
        if self.is_active.get() && caller.stop_reason() != Some(Stop::Terminate) {
            let ended = self.cluster.client.set_loop(&Loop { active: false, ..self.settings.clone() }).await;
            ended
                .err()
                .into_iter()
                .for_each(|cause| caller.note(format!("the loop is still active: {cause}")));
        }
        result.map(|((), is_complete)| (seen, is_complete))
    }

    async fn activate(&self) -> Result<()> {
        self.cluster.client.set_loop(&self.settings).await?;
        self.is_active.set(true);
        Ok(())
    }

    async fn train(&self, defaults: RunSettings) -> Result<()> {
        let Some(table) = &self.file.train else { return self.activate().await };
        self.is_trained.set(training::train(self, table, defaults).await?);
        Ok(())
    }

    /// Tells of each round as it ends. Returns false if the caller stops it.
    async fn report_rounds(&self, seen: &mut Run, mut on_round: impl FnMut(&Round)) -> Result<bool> {
        let (client, mut told) = (self.cluster.patient_client(), None);
        let reporting = async {
            loop {
                tokio::time::sleep(LOOK).await;
                if !self.is_active.get() {
                    continue;
                }
                let was_trained = self.is_trained.get();
                client.update_run(&self.file.name, seen).await?;
                let ended = seen.ended_rounds();
                let first_new = told.replace(ended.len()).unwrap_or(ended.len().saturating_sub(1));
                ended.iter().skip(first_new).for_each(&mut on_round);

                let latest = seen.model.checkpoints.last();
                if was_trained && ended.last().is_some_and(|round| Some(&round.candidate) == latest) {
                    return Ok(true);
                }
                // A program that this one took over from has ended the loop on its way out.
                if !seen.has_active_loop() {
                    client.set_loop(&self.settings).await?;
                }
            }
        };
        tokio::select! {
            reported = reporting => reported,
            _ = self.cluster.caller().stopped() => Ok(false),
        }
    }
}
