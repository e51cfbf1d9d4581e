//! Supervised training on recorded games, with a loss at every ply.

mod collator;
mod order;
mod streamed;

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use herd_checkpoint::Config;
use herd_encoding::VALUE_OUTPUTS;
use herd_model::Device;
use prost::Message;

use self::{
    collator::Collator,
    order::{Batch, Cursor, Row, excerpts, tokens_in},
};
pub use self::{collator::SupervisedTargets, streamed::StreamedGames};
use crate::{
    BatchRequest, Capacity, Corpus, HeldOut, Losses, MicroBatch, Network, Next, Objective, Recipe, Run,
    Source, State, TrainError,
};

/// After this, the training loop gets to look at its controls.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

type Prefetched = Result<(Vec<Arc<MicroBatch<SupervisedTargets>>>, Cursor), TrainError>;

/// Games as a source of batches, which are encoded ahead of the replicas.
pub struct GameBatches {
    /// With a stream, only its first games, which give the held-out ones.
    corpus: Arc<Corpus>,
    /// It goes to the thread that makes the batches.
    stream: Option<StreamedGames>,
    collator: Arc<Collator>,
    seed: u64,
    cursor: Cursor,
    /// How many encode batches.
    pub threads: usize,
    /// Each thread's batches, starting with the thread that has the next. Dropping them ends the threads.
    prefetched: Vec<Receiver<Prefetched>>,
    /// Whether a run that has trained on other games may resume on these.
    pub accepts_change: bool,
}

impl GameBatches {
    /// `config` must suit every game in the corpus.
    pub fn new(
        corpus: impl Into<Arc<Corpus>>,
        config: &Config,
        recipe: &Recipe,
        seed: u64,
    ) -> Result<GameBatches, TrainError> {
        let corpus = corpus.into();
        if corpus.training.is_empty() {
            return Err(TrainError::NoGames);
        }
        let encoding = config.encoding();
        let softmaxes = encoding.softmaxes().len();
        Ok(GameBatches {
            cursor: Cursor { fingerprint: corpus.fingerprint, pass: 1, ..Cursor::default() },
            corpus,
            stream: None,
            collator: Collator { encoding, softmaxes, recipe: recipe.clone() }.into(),
            seed,
            threads: 1,
            prefetched: Vec::new(),
            accepts_change: false,
        })
    }

    pub fn streamed(
        games: StreamedGames,
        config: &Config,
        recipe: &Recipe,
        seed: u64,
    ) -> Result<GameBatches, TrainError> {
        let mut batches = GameBatches::new(games.sample.clone(), config, recipe, seed)?;
        batches.cursor.fingerprint = StreamedGames::fingerprint(recipe);
        batches.cursor.revisions = games.revisions.clone();
        batches.stream = Some(games);
        Ok(batches)
    }

    /// The revisions of the Hub's data sets that the state's run has streamed, by their names.
    pub fn revisions(state: &State) -> BTreeMap<String, String> {
        Cursor::decode(state.source()).map(|cursor| cursor.revisions).unwrap_or_default()
    }

    /// Encodes on as many threads as the run's replicas leave room for.
    pub fn share_cores(&mut self, run: &Run) {
        let is_on_cpu = matches!(run.devices[0], Device::Cpu(_));
        self.threads = if is_on_cpu { run.threads.div_ceil(4) } else { run.threads };
    }

    /// How many positions it loads in a second, timed over about this long, or a stream's one pass.
    pub fn loading_rate(mut self, trial: Duration) -> Result<f64, TrainError> {
        // A stream has read the start of its first pass already.
        self.cursor = self.cursor.next_pass(&self.cursor);
        let most_epochs = if self.stream.is_some() { 1.0 } else { f64::INFINITY };
        let started = Instant::now();
        let mut positions = 0;
        while positions == 0 || started.elapsed() < trial && self.cursor.epochs < most_epochs {
            if let Next::Batch(batch) = self.receive(Capacity { replicas: 1, most_tokens: usize::MAX })? {
                positions += batch.iter().map(|micro_batch| micro_batch.positions).sum::<usize>();
            }
        }
        Ok(positions as f64 / started.elapsed().as_secs_f64())
    }

    fn receive(&mut self, capacity: Capacity) -> Result<Next<SupervisedTargets>, TrainError> {
        if self.prefetched.is_empty() {
            self.prefetch(capacity);
        }
        let micro_batches;
        (micro_batches, self.cursor) = match self.prefetched[0].recv_timeout(LONGEST_WAIT) {
            Err(RecvTimeoutError::Timeout) => return Ok(Next::Wait),
            received => received.map_err(|cause| TrainError::Source(cause.into()))??,
        };
        self.prefetched.rotate_left(1);
        Ok(Next::Batch(micro_batches))
    }

    fn prefetch(&mut self, capacity: Capacity) {
        let mut inboxes = Vec::new();
        for _ in 0..self.threads {
            let (inbox, work) = crossbeam_channel::bounded::<Result<Batch, TrainError>>(1);
            let (done, outbox) = crossbeam_channel::bounded(2);
            let collator = self.collator.clone();
            let encode =
                move |batch: Batch| (collator.split(&batch.shards, &batch.rows, capacity), batch.cursor);
            thread::spawn(move || work.iter().try_for_each(|batch| done.send(batch.map(&encode)).ok()));
            inboxes.push(inbox);
            self.prefetched.push(outbox);
        }
        let corpus = self.corpus.clone();
        let stream = self.stream.take();
        let collator = self.collator.clone();
        let cursor = self.cursor.clone();
        let seed = self.seed;
        thread::spawn(move || {
            let Collator { encoding, recipe, .. } = &*collator;
            let mut inboxes = inboxes.iter().cycle();
            let mut send = |batch| inboxes.next()?.send(batch).ok();
            let take = |batch| send(Ok(batch));
            match stream {
                Some(stream) => {
                    let failure = stream.for_each_batch(cursor, encoding, recipe, seed, take).err()?;
                    send(Err(failure))
                }
                None => order::for_each_batch(&corpus, cursor, encoding, recipe, seed, take),
            }
        });
    }
}

impl Source for GameBatches {
    type Targets = SupervisedTargets;

    fn next(&mut self, request: &BatchRequest) -> Result<Next<SupervisedTargets>, TrainError> {
        self.receive(request.capacity)
    }

    fn save(&self) -> Vec<u8> {
        self.cursor.encode_to_vec()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), TrainError> {
        let saved = Cursor::decode(saved).ok().filter(|cursor| cursor.fingerprint != 0 && cursor.pass > 0);
        let saved = saved.ok_or_else(|| TrainError::State("it is not of a supervised run".into()))?;
        let checked = match &mut self.stream {
            _ if saved.fingerprint != self.cursor.fingerprint => Err(TrainError::ChangedData),
            Some(stream) => stream.seek(&saved).map(drop),
            None => Ok(()),
        };
        self.cursor = match checked {
            Ok(()) => Cursor { revisions: self.cursor.revisions.clone(), ..saved },
            Err(TrainError::ChangedData) if self.accepts_change => saved.next_pass(&self.cursor),
            Err(error) => return Err(error),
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
        let Collator { encoding, recipe, .. } = &*self.collator;
        let corpus = &self.corpus;
        let places = match set {
            HeldOut::Validation => &corpus.validation,
            HeldOut::Test => &corpus.test,
        };
        let mut rows: Vec<Row> =
            excerpts(corpus, places, encoding).into_iter().map(|one| vec![one]).collect();
        rows.sort_by_key(tokens_in);
        let batches: Vec<Vec<Row>> = rows.chunks(recipe.batch_games).map(<[_]>::to_vec).collect();
        batches.into_iter().map(move |batch| self.collator.split(&corpus.shards, &batch, capacity))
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

    /// For targets that are over the legal moves and the value head, whatever the family.
    pub fn over_legal_moves(recipe: &Recipe) -> Imitation {
        Imitation { softmaxes: Vec::new(), value_weight: recipe.value_weight }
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
