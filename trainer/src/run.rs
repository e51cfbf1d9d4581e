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
    lesson::{Excerpt, Lesson, excerpts},
    loader,
    optimiser::AdamW,
    replica::{Handle, Replica, Sums, Task, on_device},
};

/// Small operations spread badly over cores, so one CPU is split into up to this many replicas.
const MOST_CPU_REPLICAS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Budget {
    Time(Duration),
    Steps(u64),
    Epochs(f64),
}

pub struct Run {
    /// Of the recipe's family and shape.
    pub config: Config,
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
    /// The corpus must be of the model's game. Setting `stop` ends the run early, with a last checkpoint.
    pub fn train(
        &self,
        corpus: Corpus,
        stop: &AtomicBool,
        mut on_step: impl FnMut(Progress),
        mut on_snapshot: impl FnMut(Snapshot),
    ) -> Result<Summary, TrainError> {
        let (config, recipe, started) = (&self.config, &self.recipe, Instant::now());
        let (training, validation) = corpus.split(recipe.validation);
        let [training, mut validation] =
            [&training, &validation].map(|games| excerpts(games, recipe.shape.context));
        if training.is_empty() {
            return Err(TrainError::NoGames);
        }
        validation.sort_by_key(Excerpt::tokens);
        let steps_in_epoch = training.len().div_ceil(recipe.batch_games) as f64;
        let share_after = |steps: u64| match self.budget {
            Budget::Time(time) => started.elapsed().as_secs_f64() / time.as_secs_f64(),
            Budget::Steps(all) => steps as f64 / all as f64,
            Budget::Epochs(epochs) => steps as f64 / (epochs * steps_in_epoch),
        };
        keep_freed_memory();

        std::thread::scope(|scope| {
            let replicas: Vec<Handle> =
                self.replicas(config).into_iter().map(|replica| replica.spawn(scope)).collect();
            let home = self.devices[0];
            let loaders =
                if matches!(home, Device::Cpu(_)) { self.threads.div_ceil(8) } else { self.threads };
            let batches = loader::prefetch(
                scope,
                config,
                loader::shuffled(&training, recipe, self.seed),
                replicas.len(),
                loaders,
            );
            let held_out = validation
                .chunks(recipe.batch_games)
                .map(|batch| shared(loader::deal(config, batch, replicas.len())));
            let held_out: Vec<Vec<Arc<Lesson>>> = held_out.collect();
            tch::set_num_threads(1);
            let mut optimiser = on_device(home, || {
                AdamW::new(&Checkpoint::initial(config.clone(), self.seed), recipe, home.torch())
            })?;

            let (mut progress, mut snapshots) = (Progress::default(), 0.0);
            for lessons in batches.map(shared) {
                let (sums, positions) = compute(&replicas, &optimiser, &lessons, true)?;
                let gradients = sums.iter().filter_map(|sums| sums.gradient.as_ref());
                // The middle of the step, so that neither the first rate nor the last is nothing.
                let rate = recipe.rate_at((progress.share + share_after(progress.steps + 1)) / 2.0);
                let stepped = on_device(home, || {
                    let total = gradients
                        .map(|gradient| gradient.to(home.torch()))
                        .reduce(|mut total, next| total.g_add_(&next));
                    total.is_some_and(|total| optimiser.step(total, rate))
                })?;
                let loss = sums.iter().map(|sums| sums.move_loss).sum::<f64>() / positions as f64;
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
                        validate(&replicas, &optimiser, &held_out)?.unzip();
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

    fn replicas<'a>(&self, config: &'a Config) -> Vec<Replica<'a>> {
        let devices = match self.devices[..] {
            [cpu @ Device::Cpu(_)] => vec![cpu; self.threads.min(MOST_CPU_REPLICAS)],
            _ => self.devices.clone(),
        };
        let replica = |&device: &Device| Replica {
            config,
            device,
            precision: self.recipe.precision.unwrap_or(device.fastest_precision()),
            value_weight: self.recipe.value_weight,
            threads: if matches!(device, Device::Cpu(_)) { (self.threads / devices.len()).max(1) } else { 1 },
        };
        devices.iter().map(replica).collect()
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

fn shared(lessons: Vec<Lesson>) -> Vec<Arc<Lesson>> {
    lessons.into_iter().map(Arc::new).collect()
}

/// Gives each replica its lesson. Gradients are of the mean over all positions, however they were dealt.
fn compute(
    replicas: &[Handle],
    optimiser: &AdamW,
    lessons: &[Arc<Lesson>],
    learn: bool,
) -> Result<(Vec<Sums>, usize), TrainError> {
    let positions: usize = lessons.iter().map(|lesson| lesson.positions()).sum();
    for (replica, lesson) in replicas.iter().zip(lessons) {
        let task = Task {
            weights: optimiser.weights.shallow_clone(),
            lesson: lesson.clone(),
            scale: learn.then(|| 1.0 / positions as f64),
        };
        replica.tasks.send(task).expect("a replica outlives its handle");
    }
    let results = replicas[..lessons.len()]
        .iter()
        .map(|replica| replica.results.recv().expect("a replica answers every task"));
    Ok((results.collect::<Result<_, _>>()?, positions))
}

/// The loss and the accuracy, if any games are held out.
fn validate(
    replicas: &[Handle],
    optimiser: &AdamW,
    held_out: &[Vec<Arc<Lesson>>],
) -> Result<Option<(f64, f64)>, TrainError> {
    let (mut loss, mut correct, mut all) = (0.0, 0.0, 0.0);
    for lessons in held_out {
        let (sums, positions) = compute(replicas, optimiser, lessons, false)?;
        loss += sums.iter().map(|sums| sums.move_loss).sum::<f64>();
        correct += sums.iter().map(|sums| sums.correct).sum::<f64>();
        all += positions as f64;
    }
    Ok((all > 0.0).then(|| (loss / all, correct / all)))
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
