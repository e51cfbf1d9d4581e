//! The training loop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use herd_checkpoint::{Checkpoint, Config, Origin};
use herd_model::Device;

use crate::{
    Corpus, Recipe, TrainError,
    crew::Crew,
    lesson::{Lesson, excerpts},
    loader::{self, Dealer},
    optimiser::AdamW,
    replica::on_device,
    schedule::Schedule,
};

#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Time(Duration),
    Steps(u64),
    Epochs(f64),
}

pub struct Run {
    pub recipe: Recipe,
    pub budget: Budget,
    pub devices: Vec<Device>,
    pub threads: usize,
    pub seed: u64,
    /// How many checkpoints to make, evenly spaced, the last at the end.
    pub checkpoints: u32,
    /// The names of the files that the corpus came from.
    pub data: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// From 0 to 1.
    pub share: f64,
    pub steps: u64,
    pub positions: u64,
    pub seconds: f64,
    /// Of the moves, smoothed over recent steps.
    pub loss: f64,
}

pub struct Snapshot {
    pub checkpoint: Checkpoint,
    pub validation_accuracy: Option<f64>,
}

pub struct Summary {
    pub progress: Progress,
    pub validation_loss: Option<f64>,
    pub validation_accuracy: Option<f64>,
}

impl Run {
    /// `config` is of the recipe's family and shape, and suits every game in the corpus.
    /// Setting `stop` ends the run early, with a last checkpoint.
    pub fn train(
        &self,
        config: &Config,
        corpus: Corpus,
        stop: &AtomicBool,
        mut on_step: impl FnMut(Progress),
        mut on_snapshot: impl FnMut(Snapshot),
    ) -> Result<Summary, TrainError> {
        let (encoding, recipe, started) = (&config.encoding(), &self.recipe, Instant::now());
        let (training, validation) = corpus.split(recipe.validation);
        let [training, mut validation] = [&training, &validation].map(|games| excerpts(games, encoding));
        if training.is_empty() {
            return Err(TrainError::NoGames);
        }
        validation.sort_by_key(|excerpt| excerpt.tokens);
        let validation: Vec<_> = validation.into_iter().map(|excerpt| vec![excerpt]).collect();
        let (steps_in_epoch, batches) = loader::shuffled(&training, recipe, self.seed);
        let share_after = |steps: u64| match self.budget {
            Budget::Time(time) => started.elapsed().as_secs_f64() / time.as_secs_f64(),
            Budget::Steps(all) => steps as f64 / all as f64,
            Budget::Epochs(epochs) => steps as f64 / (epochs * steps_in_epoch as f64),
        };
        keep_freed_memory();

        std::thread::scope(|scope| {
            let (crew, home) = (Crew::spawn(scope, self, config)?, self.devices[0]);
            let dealer = Dealer { encoding, replicas: crew.len(), most_tokens: crew.most_tokens };
            let loaders =
                if matches!(home, Device::Cpu(_)) { self.threads.div_ceil(8) } else { self.threads };
            let batches = dealer.prefetch(scope, batches, loaders);
            let held_out: Vec<_> =
                validation.chunks(recipe.batch_games).flat_map(|batch| dealer.deal(batch)).collect();
            tch::set_num_threads(1);
            tch::manual_seed(self.seed as i64);
            let mut optimiser = on_device(home, || {
                AdamW::new(&Checkpoint::initial(config.clone(), self.seed), recipe, home.torch())
            })?;

            let (mut progress, mut snapshots, mut schedule) =
                (Progress::default(), 0.0, Schedule::new(recipe));
            for lessons in batches {
                let totals = crew.work(&optimiser.weights, &lessons, true)?;
                // The middle of the step, so that neither the first rate nor the last is nothing.
                let rate = schedule.rate(
                    progress.steps + 1,
                    (progress.share + share_after(progress.steps + 1).min(1.0)) / 2.0,
                );
                let stepped = on_device(home, || {
                    totals.gradient.is_some_and(|gradient| optimiser.step(gradient, rate))
                })?;
                let (loss, positions) = (totals.move_loss / totals.positions as f64, totals.positions);
                if !stepped || !loss.is_finite() {
                    return Err(TrainError::Diverged(progress.steps + 1));
                }
                progress = Progress {
                    share: share_after(optimiser.steps).min(1.0),
                    steps: optimiser.steps,
                    positions: progress.positions + positions as u64,
                    seconds: started.elapsed().as_secs_f64(),
                    loss: progress.loss + (loss - progress.loss) / optimiser.steps.min(50) as f64,
                };
                on_step(progress);

                let (last, due) = (
                    progress.share >= 1.0 || stop.load(Ordering::Relaxed),
                    (progress.share * f64::from(self.checkpoints)).floor(),
                );
                if last || due > snapshots {
                    snapshots = due;
                    let (validation_loss, validation_accuracy) =
                        validate(&crew, &optimiser, &held_out)?.unzip();
                    let checkpoint = self.checkpoint(config, &optimiser, progress, validation_loss)?;

                    on_snapshot(Snapshot { checkpoint, validation_accuracy });
                    if last {
                        return Ok(Summary { progress, validation_loss, validation_accuracy });
                    }
                }
            }
            unreachable!("the loader never runs out")
        })
    }

    fn checkpoint(
        &self,
        config: &Config,
        optimiser: &AdamW,
        at: Progress,
        validation_loss: Option<f64>,
    ) -> Result<Checkpoint, TrainError> {
        let origin = Origin {
            herd_version: env!("CARGO_PKG_VERSION").into(),
            data: self.data.clone(),
            seed: self.seed,
            step: at.steps,
            positions: at.positions,
            validation_loss,
        };
        let values = Vec::<f32>::try_from(&optimiser.weights)
            .map_err(|cause| TrainError::Device(self.devices[0], cause.to_string()))?;
        let checkpoint = Checkpoint::new(Config { origin, ..config.clone() }, values).ok();
        checkpoint
            .filter(|_| validation_loss.is_none_or(f64::is_finite))
            .ok_or(TrainError::Diverged(at.steps))
    }
}

/// The loss and the accuracy, if any games are held out.
fn validate(
    crew: &Crew,
    optimiser: &AdamW,
    held_out: &[Arc<Lesson>],
) -> Result<Option<(f64, f64)>, TrainError> {
    let totals = crew.work(&optimiser.weights, held_out, false)?;
    let positions = totals.positions as f64;
    Ok((positions > 0.0).then(|| (totals.move_loss / positions, totals.correct / positions)))
}

/// By default glibc gives each large tensor back to the system, and every step faults its pages in again.
#[allow(unsafe_code)]
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes plain numbers, and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
        libc::mallopt(libc::M_TOP_PAD, 64 << 20);
    }
}
