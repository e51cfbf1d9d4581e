//! A thread that computes losses and gradients on one device.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::Scope,
};

use crossbeam_channel::{Receiver, Sender};
use herd_checkpoint::Config;
use herd_model::{Decoder, Device};
use tch::{Kind, Reduction, Tensor};

use crate::{
    Recipe, TrainError,
    lesson::{Lesson, NO_TARGET},
};

/// Over a lesson's positions.
pub(crate) struct Sums {
    pub move_loss: f64,
    /// Counted only where no gradient is wanted.
    pub correct: f64,
    pub gradient: Option<Tensor>,
}

pub(crate) struct Task {
    pub weights: Tensor,
    pub lesson: Arc<Lesson>,
    /// What the summed loss is multiplied by for its gradient. With none, only the loss is wanted.
    pub scale: Option<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Replica<'a> {
    pub config: &'a Config,
    pub recipe: &'a Recipe,
    pub device: Device,
    pub threads: usize,
}

pub(crate) struct Handle {
    pub tasks: Sender<Task>,
    pub results: Receiver<Result<Sums, TrainError>>,
}

impl<'a> Replica<'a> {
    pub fn spawn<'scope>(self, scope: &'scope Scope<'scope, '_>) -> Handle
    where
        'a: 'scope,
    {
        let ((tasks, inbox), (outbox, results)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        scope.spawn(move || {
            tch::set_num_threads(self.threads as i32);
            let softmaxes = self.config.encoding().softmaxes();
            inbox
                .iter()
                .try_for_each(|task| outbox.send(on_device(self.device, || self.work(task, &softmaxes))).ok())
        });
        Handle { tasks, results }
    }

    fn work(&self, Task { weights, lesson, scale }: Task, softmaxes: &[usize]) -> Sums {
        let weights = weights.to(self.device.torch()).detach().set_requires_grad(scale.is_some());
        let precision = self.recipe.precision.unwrap_or(self.device.fastest_precision());
        let decoder = Decoder::new(self.config, &weights, precision)
            .with_dropout(scale.map_or(0.0, |_| self.recipe.dropout));
        let on_device = |targets: &[i64]| Tensor::from_slice(targets).to(weights.device());
        let loss = |logits: &Tensor, targets: &Tensor| {
            logits.cross_entropy_loss(targets, None::<Tensor>, Reduction::Sum, NO_TARGET, 0.0)
        };

        // Each softmax's logits and targets.
        let (mut heads, mut value_loss) = (Vec::new(), None);
        if softmaxes.is_empty() {
            let logits = decoder.logits(&lesson.sequences);
            value_loss = Some(loss(&logits.values, &on_device(&lesson.outcomes)) * self.recipe.value_weight);
            heads.push((logits.moves, on_device(&lesson.moves)));
        } else {
            let (outputs, mut first) = (decoder.outputs(&lesson.sequences), 0);
            for (head, &size) in softmaxes.iter().enumerate() {
                let picks = lesson.picks.rows.iter().skip(head).step_by(softmaxes.len());
                let mut targets: Vec<i64> = picks.map(|&output| i64::from(output) - first).collect();
                targets.resize(outputs.size()[0] as usize, NO_TARGET);
                let logits = if softmaxes.len() > 1 {
                    outputs.narrow(1, first, size as i64)
                } else {
                    outputs.shallow_clone()
                };
                heads.push((logits, on_device(&targets)));
                first += size as i64;
            }
        }
        let move_loss: Tensor = heads.iter().map(|(logits, targets)| loss(logits, targets)).sum();
        match scale {
            Some(scale) => {
                let total =
                    value_loss.into_iter().fold(move_loss.shallow_clone(), |total, more| total + more)
                        * scale;
                let gradient = Tensor::run_backward(&[total], &[&weights], false, false).pop();
                Sums { move_loss: move_loss.double_value(&[]), correct: 0.0, gradient }
            }
            None => {
                let hits: Vec<Tensor> = heads
                    .iter()
                    .map(|(logits, targets)| logits.argmax(1, false).eq_tensor(targets))
                    .collect();
                let correct = Tensor::stack(&hits, 0).all_dim(0, false).sum(Kind::Double).double_value(&[]);
                Sums { move_loss: move_loss.double_value(&[]), correct, gradient: None }
            }
        }
    }
}

/// `tch` reports every failure of a device by panicking.
pub(crate) fn on_device<T>(device: Device, work: impl FnOnce() -> T) -> Result<T, TrainError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map_or("", String::as_str);
        if message.contains("out of memory") || message.contains("can't allocate memory") {
            TrainError::OutOfMemory(device)
        } else {
            TrainError::Device(device, message.chars().take(400).collect())
        }
    })
}
