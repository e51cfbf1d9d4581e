//! Games that are played during a run, as a source of micro-batches.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use herd_model::Device;
use tokio::sync::watch;

use crate::{BatchRequest, Capacity, MicroBatch, Next, Run, Source, TrainError};

const BATCH_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

/// What one step learns from.
pub struct GameBatch<G> {
    pub games: Vec<G>,
    /// Figures of where they came from, to be recorded.
    pub curves: Vec<(String, f64)>,
}

/// It may block. If it ends, the run waits to be stopped.
pub type Batches<G> = Box<dyn Iterator<Item = Result<GameBatch<G>, TrainError>> + Send>;

/// Turns a method's games into the decoder's input and its objective's targets.
pub trait Collate: Send + Sync + 'static {
    type Game: Send + 'static;
    type Targets: Send + Sync + 'static;

    /// Empty if the games hold nothing to learn from.
    fn micro_batches(&self, games: &[Self::Game], capacity: Capacity) -> Vec<MicroBatch<Self::Targets>>;

    /// Batches are collated ahead, so only now is it known how many steps came before this one.
    fn adjust(&self, _targets: &mut Self::Targets, _steps: u64) {}
}

/// How the weights that play follow those that learn, in steps.
#[derive(Clone, Copy)]
pub struct Publishing {
    pub every: u64,
    /// Training waits when a checkpoint is this much overdue.
    pub most_delay: u64,
}

type Collated<T> = Result<(Vec<MicroBatch<T>>, Vec<(String, f64)>), TrainError>;

pub struct PlayedGames<C: Collate> {
    collator: Arc<C>,
    batches: Arc<Mutex<Batches<C::Game>>>,
    publishing: Publishing,
    /// What the method keeps in each state. It may be replaced during the run.
    pub saved: watch::Sender<Vec<u8>>,
    threads: usize,
    /// Set when the first batch is asked for. Dropping it ends the threads, each at its next batch.
    collated: Option<Receiver<Collated<C::Targets>>>,
    /// The step at which it last asked for a checkpoint.
    asked: Option<u64>,
    /// To be set to each checkpoint's step once workers can have it.
    pub published: watch::Sender<Option<u64>>,
    curves: Vec<(String, f64)>,
}

impl<C: Collate> PlayedGames<C> {
    pub fn new(
        collator: C,
        batches: Batches<C::Game>,
        publishing: Publishing,
        saved: Vec<u8>,
        run: &Run,
    ) -> PlayedGames<C> {
        let is_on_cpu = matches!(run.devices[0], Device::Cpu(_));
        PlayedGames {
            collator: Arc::new(collator),
            batches: Arc::new(Mutex::new(batches)),
            publishing,
            saved: watch::Sender::new(saved),
            // Each holds a batch that grows stale meanwhile, so there are few.
            threads: if is_on_cpu { 1 } else { run.threads.min(4) },
            collated: None,
            asked: None,
            published: watch::Sender::new(run.published),
            curves: Vec::new(),
        }
    }

    fn start_collating(&self, capacity: Capacity) -> Receiver<Collated<C::Targets>> {
        let (sender, collated) = crossbeam_channel::bounded(0);
        for _ in 0..self.threads {
            let collator = self.collator.clone();
            let batches = self.batches.clone();
            let sender = sender.clone();
            let collate = move |batch: GameBatch<C::Game>| {
                (collator.micro_batches(&batch.games, capacity), batch.curves)
            };
            thread::spawn(move || {
                std::iter::from_fn(|| batches.lock().ok()?.next())
                    .try_for_each(|batch| sender.send(batch.map(&collate)).ok())
            });
        }
        collated
    }
}

impl<C: Collate> Source for PlayedGames<C> {
    type Targets = C::Targets;

    fn next(&mut self, request: &BatchRequest) -> Result<Next<C::Targets>, TrainError> {
        let steps = request.progress.steps;
        let Publishing { every, most_delay } = self.publishing;
        if self.asked.is_none_or(|asked| steps >= asked + every) {
            self.asked = Some(steps);
            return Ok(Next::Publish);
        }
        if steps >= self.published.borrow().unwrap_or(0) + every + most_delay {
            thread::sleep(PAUSE);
            return Ok(Next::Wait);
        }
        let collated = self.collated.take().unwrap_or_else(|| self.start_collating(request.capacity));
        let (mut micro_batches, curves) = match self.collated.insert(collated).recv_timeout(BATCH_TIMEOUT) {
            Ok(collated) => collated?,
            Err(RecvTimeoutError::Timeout) => return Ok(Next::Wait),
            Err(RecvTimeoutError::Disconnected) => {
                thread::sleep(PAUSE);
                return Ok(Next::Wait);
            }
        };
        self.curves = curves;
        for micro_batch in &mut micro_batches {
            self.collator.adjust(&mut micro_batch.targets, steps);
        }
        Ok(if micro_batches.is_empty() {
            Next::Wait
        } else {
            Next::Batch(micro_batches.into_iter().map(Arc::new).collect())
        })
    }

    fn save(&self) -> Vec<u8> {
        self.saved.borrow().clone()
    }

    /// What was saved has been read already, to settle the run.
    fn restore(&mut self, _: &[u8]) -> Result<(), TrainError> {
        Ok(())
    }

    fn curves(&mut self) -> Vec<(String, f64)> {
        self.curves.clone()
    }
}
