//! The replicas of a run, and the sum of their work on a batch.

use std::{sync::Arc, thread::Scope};

use herd_checkpoint::Config;
use herd_model::Device;
use tch::Tensor;

use crate::{
    Run, TrainError,
    lesson::Lesson,
    replica::{Handle, Replica, Task, on_device},
};

/// Small operations spread badly over cores, so one CPU is split into up to this many replicas.
const MOST_CPU_REPLICAS: usize = 4;
/// A larger model's operations spread well, and a gradient for each replica would not fit.
const MOST_REPLICATED_PARAMETERS: usize = 50_000_000;
const CPU_ACTIVATION_BYTES: usize = 1 << 30;

pub(crate) struct Crew {
    replicas: Vec<Handle>,
    /// Where the weights are, and the gradients are summed.
    home: Device,
    /// About as many as a replica has memory for at once.
    pub most_tokens: usize,
}

/// Over a batch's positions.
#[derive(Default)]
pub(crate) struct Totals {
    pub positions: usize,
    pub move_loss: f64,
    pub correct: f64,
    /// Of the mean loss, however the positions were dealt.
    pub gradient: Option<Tensor>,
}

impl Crew {
    pub fn spawn<'scope, 'a: 'scope>(
        scope: &'scope Scope<'scope, '_>,
        run: &'a Run,
        config: &'a Config,
    ) -> Result<Crew, TrainError> {
        let (home, shape) = (run.devices[0], &config.shape);
        let devices = match run.devices[..] {
            [Device::Cpu(_)] if config.parameters() <= MOST_REPLICATED_PARAMETERS => {
                vec![home; run.threads.min(MOST_CPU_REPLICAS)]
            }
            _ => run.devices.clone(),
        };
        let replica = |&device: &Device| Replica {
            config,
            recipe: &run.recipe,
            device,
            threads: if matches!(device, Device::Cpu(_)) { (run.threads / devices.len()).max(1) } else { 1 },
        };
        let free = home.free_memory().map_err(|cause| TrainError::Device(home, cause.to_string()))?;
        let sharers = devices.iter().filter(|&&device| device == home).count();
        let bytes_per_token = 4
            * (shape.layers * (12 * shape.width + 4 * shape.feed_forward_width)
                + 4 * config.vocabulary.outputs);
        let most_tokens =
            (free.map_or(CPU_ACTIVATION_BYTES, |free| free / 2 / sharers) / bytes_per_token).max(1);
        Ok(Crew {
            replicas: devices.iter().map(|device| replica(device).spawn(scope)).collect(),
            home,
            most_tokens,
        })
    }

    pub fn len(&self) -> usize {
        self.replicas.len()
    }

    pub fn work(&self, weights: &Tensor, lessons: &[Arc<Lesson>], learn: bool) -> Result<Totals, TrainError> {
        let mut totals =
            Totals { positions: lessons.iter().map(|lesson| lesson.positions()).sum(), ..Totals::default() };
        let scale = learn.then(|| 1.0 / totals.positions as f64);
        for round in lessons.chunks(self.len()) {
            for (replica, lesson) in self.replicas.iter().zip(round) {
                let task = Task { weights: weights.shallow_clone(), lesson: lesson.clone(), scale };
                replica.tasks.send(task).expect("a replica outlives its handle");
            }
            for replica in &self.replicas[..round.len()] {
                let sums = replica.results.recv().expect("a replica answers every task")?;
                totals.move_loss += sums.move_loss;
                totals.correct += sums.correct;
                let gradients = totals.gradient.take().into_iter().chain(sums.gradient);
                let sum = || {
                    gradients
                        .map(|gradient| gradient.to(self.home.torch()))
                        .reduce(|mut total, next| total.g_add_(&next))
                };
                totals.gradient = on_device(self.home, sum)?;
            }
        }
        Ok(totals)
    }
}
