//! A thread that computes losses and gradients on one device.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::Scope,
};

use crossbeam_channel::{Receiver, Sender};
use herd_checkpoint::{Config, Precision};
use herd_model::{Decoder, Device};
use tch::{Reduction, Tensor};

use crate::{
    TrainError,
    lesson::{Lesson, NO_TARGET},
};

/// Over a lesson's positions.
pub(crate) struct Sums {
    pub move_loss: f64,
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
    pub device: Device,
    pub precision: Precision,
    pub value_weight: f64,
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
            inbox.iter().try_for_each(|task| outbox.send(on_device(self.device, || self.work(task))).ok())
        });
        Handle { tasks, results }
    }

    fn work(&self, Task { weights, lesson, scale }: Task) -> Sums {
        let device = self.device.torch();
        let weights = weights.to(device).detach().set_requires_grad(scale.is_some());
        let logits = Decoder::new(self.config, &weights, self.precision).forward(&lesson.sequences);
        let [moves, outcomes] =
            [&lesson.moves, &lesson.outcomes].map(|targets| Tensor::from_slice(targets).to(device));
        let loss = |logits: &Tensor, targets| {
            logits.cross_entropy_loss(targets, None::<Tensor>, Reduction::Sum, NO_TARGET, 0.0)
        };
        let move_loss = loss(&logits.moves, &moves);
        let gradient = scale.map(|scale| {
            let total = (&move_loss + loss(&logits.values, &outcomes) * self.value_weight) * scale;
            Tensor::run_backward(&[total], &[&weights], false, false).remove(0)
        });
        let correct = logits.moves.argmax(1, false).eq_tensor(&moves).sum(None);
        Sums { move_loss: move_loss.double_value(&[]), correct: correct.double_value(&[]), gradient }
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
