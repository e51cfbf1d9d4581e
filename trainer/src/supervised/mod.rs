//! Supervised training on recorded games, with a loss at every ply.

mod collator;
mod order;

use std::{sync::Arc, thread, time::Instant};

use crossbeam_channel::Receiver;
use herd_checkpoint::Config;
use herd_encoding::VALUE_OUTPUTS;
use herd_model::Device;
use prost::Message;

use self::{
    collator::{Collator, SupervisedTargets},
    order::{Cursor, Order, Row, excerpts, tokens_in},
};
use crate::{
    BatchRequest, Capacity, Corpus, HeldOut, Losses, MicroBatch, Network, Next, Objective, Recipe, Run,
    Source, TrainError,
};

type Prefetched = (Vec<Arc<MicroBatch<SupervisedTargets>>>, Cursor);

/// A corpus as a source of batches, which are encoded ahead of the replicas.
pub struct GameBatches {
    collator: Arc<Collator>,
    order: Arc<Order>,
    cursor: Cursor,
    threads: usize,
    /// Each thread's batches, starting with the thread that has the next. Dropping them ends the threads.
    prefetched: Vec<Receiver<Prefetched>>,
    /// Whether a run that has trained on other games may resume on these.
    pub accepts_change: bool,
}

impl GameBatches {
    /// `config` must suit every game in the corpus.
    pub fn new(
        corpus: Corpus,
        config: &Config,
        recipe: &Recipe,
        seed: u64,
    ) -> Result<GameBatches, TrainError> {
        let encoding = config.encoding();
        let excerpts = excerpts(&corpus, &corpus.training, &encoding).into();
        if corpus.training.is_empty() {
            return Err(TrainError::NoGames);
        }
        let (cursor, softmaxes) =
            (Cursor::default().next_pass(corpus.fingerprint), encoding.softmaxes().len());
        Ok(GameBatches {
            collator: Collator { corpus: corpus.into(), encoding, softmaxes, recipe: recipe.clone() }.into(),
            order: Order { excerpts, recipe: recipe.clone(), seed }.into(),
            cursor,
            threads: 1,
            prefetched: Vec::new(),
            accepts_change: false,
        })
    }

    /// Encodes on as many threads as the run's replicas leave room for.
    pub fn share_cores(&mut self, run: &Run) {
        let is_on_cpu = matches!(run.devices[0], Device::Cpu(_));
        self.threads = if is_on_cpu { run.threads.div_ceil(4) } else { run.threads };
    }

    /// How many positions one thread shuffles and encodes in a second, timed over about this many seconds.
    pub fn loading_rate(&self, seconds: f64) -> f64 {
        let (started, mut positions) = (Instant::now(), 0);
        self.order.for_each_batch(self.cursor, |batch, _| {
            let micro_batches =
                self.collator.split(&batch, Capacity { replicas: 1, most_tokens: usize::MAX });
            positions += micro_batches.iter().map(|micro_batch| micro_batch.positions).sum::<usize>();
            (started.elapsed().as_secs_f64() < seconds).then_some(())
        });
        positions as f64 / started.elapsed().as_secs_f64()
    }

    fn prefetch(&mut self, capacity: Capacity) {
        let mut inboxes = Vec::new();
        for _ in 0..self.threads {
            let (inbox, work) = crossbeam_channel::bounded::<(Vec<Row>, Cursor)>(1);
            let (done, outbox) = crossbeam_channel::bounded(2);
            let collator = self.collator.clone();
            thread::spawn(move || {
                work.iter().try_for_each(|(batch, cursor)| {
                    done.send((collator.split(&batch, capacity), cursor)).ok()
                })
            });
            inboxes.push(inbox);
            self.prefetched.push(outbox);
        }
        let (order, cursor) = (self.order.clone(), self.cursor);
        thread::spawn(move || {
            let mut inboxes = inboxes.iter().cycle();
            order.for_each_batch(cursor, |batch, cursor| inboxes.next()?.send((batch, cursor)).ok())
        });
    }
}

impl Source for GameBatches {
    type Targets = SupervisedTargets;

    fn next(&mut self, request: &BatchRequest) -> Result<Next<SupervisedTargets>, TrainError> {
        if self.prefetched.is_empty() {
            self.prefetch(request.capacity);
        }
        let micro_batches;
        (micro_batches, self.cursor) =
            self.prefetched[0].recv().map_err(|cause| TrainError::Source(cause.into()))?;
        self.prefetched.rotate_left(1);
        Ok(Next::Batch(micro_batches))
    }

    fn save(&self) -> Vec<u8> {
        self.cursor.encode_to_vec()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), TrainError> {
        let saved = Cursor::decode(saved).ok().filter(|cursor| cursor.fingerprint != 0);
        let saved = saved.ok_or_else(|| TrainError::State("it is not of a supervised run".into()))?;
        self.cursor = match self.cursor.fingerprint {
            same if same == saved.fingerprint => saved,
            other if self.accepts_change => saved.next_pass(other),
            _ => return Err(TrainError::ChangedData),
        };
        Ok(())
    }

    fn epochs(&self) -> f64 {
        self.cursor.epochs
    }

    fn held_out(
        &self,
        set: HeldOut,
        capacity: Capacity,
    ) -> impl Iterator<Item = Vec<Arc<MicroBatch<SupervisedTargets>>>> {
        let Collator { corpus, encoding, recipe, .. } = &*self.collator;
        let places = match set {
            HeldOut::Validation => &corpus.validation,
            HeldOut::Test => &corpus.test,
        };
        let mut rows: Vec<Row> =
            excerpts(corpus, places, encoding).into_iter().map(|one| vec![one]).collect();
        rows.sort_by_key(tokens_in);
        let batches: Vec<Vec<Row>> = rows.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
        batches.into_iter().map(move |batch| self.collator.split(&batch, capacity))
    }
}

/// Cross-entropy with the targets of [`GameBatches`].
#[derive(Clone)]
pub struct Imitation {
    softmaxes: Vec<usize>,
    value_weight: f64,
}

impl Imitation {
    pub fn new(config: &Config, recipe: &Recipe) -> Imitation {
        Imitation { softmaxes: config.encoding().softmaxes(), value_weight: recipe.value_weight }
    }
}

impl Objective for Imitation {
    type Targets = SupervisedTargets;

    fn evaluate(&mut self, network: &mut Network, micro_batch: &MicroBatch<SupervisedTargets>) -> Losses {
        let (sequences, targets) = (&micro_batch.sequences, &micro_batch.targets);
        let (moves, values) = if self.softmaxes.is_empty() {
            let logits = network.logits(sequences);
            let moves =
                network.cross_entropy(&logits.moves, &[logits.moves.size()[1] as usize], &targets.moves);
            (moves, Some(network.cross_entropy(&logits.values, &[VALUE_OUTPUTS], &targets.values).loss))
        } else {
            (network.output_cross_entropy(sequences, &self.softmaxes, &targets.moves), None)
        };
        let loss =
            values.iter().fold(moves.loss.shallow_clone(), |loss, more| loss + more * self.value_weight);
        let sums = [("loss", Some(moves.loss)), ("value_loss", values), ("accuracy", moves.correct)];
        Losses { loss, sums: sums.into_iter().filter_map(|(name, sum)| Some((name, sum?))).collect() }
    }
}
