//! Continuous batching: games join and leave a session between any two steps.

use herd_checkpoint::{Checkpoint, Config, Encoder, Precision, VALUE_OUTPUTS, window_start};
use herd_rules::{Board, Move};

use crate::{
    Device, ModelError,
    batch::{Batch, PAGE},
    cpu, cuda,
    forward::{Loaded, Step},
};

/// Weights made ready for one device. Threads share it, and each opens a [`Session`] of its own.
pub struct Model {
    config: Config,
    precision: Precision,
    loaded: Box<dyn Loaded>,
}

impl Model {
    pub fn load(checkpoint: &Checkpoint, device: Device, precision: Precision) -> Result<Model, ModelError> {
        let loaded = match device {
            Device::Cpu(instructions) => cpu::load(checkpoint, instructions, precision),
            Device::Cuda(ordinal) => cuda::load(checkpoint, ordinal, precision)?,
        };
        Ok(Model { config: checkpoint.config().clone(), precision, loaded })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The cache of a sequence that fills the context.
    pub fn bytes_per_sequence(&self) -> usize {
        let shape = &self.config.shape;
        2 * shape.kv_width() * shape.layers * shape.context * self.precision.bytes()
    }

    pub fn session(&self) -> Result<Session, ModelError> {
        Ok(Session {
            config: self.config.clone(),
            stepper: self.loaded.stepper()?,
            batch: Batch::default(),
            answered: false,
            logits: Vec::new(),
            free_pages: Vec::new(),
            retired_pages: Vec::new(),
        })
    }
}

/// One game as a model has seen it so far. It belongs to the session that began it.
pub struct Sequence {
    start: Board,
    encoder: Box<dyn Encoder>,
    /// How many moves the encoder has taken.
    ply: usize,
    /// The ply of the first cached token.
    window: usize,
    cached: usize,
    pages: Vec<u32>,
}

/// Names an answer of the next [`Session::step`].
#[derive(Clone, Copy, Debug)]
pub struct Question(usize);

pub struct Answer<'a> {
    /// Of the legal moves, in the order given.
    pub logits: &'a [f32],
    /// Of a loss, a draw and a win for the side to move.
    pub value_logits: &'a [f32],
}

/// A KV cache, and the batch being gathered for its next step.
pub struct Session {
    config: Config,
    stepper: Box<dyn Step>,
    batch: Batch,
    answered: bool,
    logits: Vec<f32>,
    free_pages: Vec<u32>,
    /// Given up, but perhaps still read by the batch being gathered.
    retired_pages: Vec<u32>,
}

impl Session {
    pub fn begin(&self, start: &Board) -> Result<Sequence, ModelError> {
        let encoder = self.config.encoder(start)?;
        Ok(Sequence { start: start.clone(), encoder, ply: 0, window: 0, cached: 0, pages: Vec::new() })
    }

    /// Gives the sequence's cache back.
    pub fn end(&mut self, sequence: Sequence) {
        let pool = if self.answered { &mut self.free_pages } else { &mut self.retired_pages };
        pool.extend(sequence.pages);
    }

    /// Asks for the logits of `legal` after `moves`, which must go on from those last asked about.
    pub fn ask(&mut self, sequence: &mut Sequence, moves: &[Move], legal: &[Move]) -> Question {
        if std::mem::take(&mut self.answered) {
            self.batch.clear();
        }
        assert!(moves.len() >= sequence.window + sequence.cached, "a position is asked about once");
        let window = window_start(moves.len(), self.config.shape.context);
        if window != sequence.window {
            self.retired_pages.append(&mut sequence.pages);
            *sequence =
                Sequence { window, ..self.begin(&sequence.start).expect("it began from there before") };
        }
        let batch = &mut self.batch;
        while window + sequence.cached <= moves.len() {
            moves[sequence.ply..window + sequence.cached]
                .iter()
                .for_each(|&played| sequence.encoder.advance(played));
            sequence.ply = window + sequence.cached;
            if sequence.cached.is_multiple_of(PAGE) {
                sequence.pages.push(self.free_pages.pop().unwrap_or_else(|| {
                    batch.page_count += 1;
                    batch.page_count as u32 - 1
                }));
            }
            sequence.encoder.push_token(&mut batch.tokens);
            batch.positions.push(sequence.cached as u32);
            batch.page_starts.push(batch.pages.len() as u32);
            sequence.cached += 1;
        }
        batch.pages.extend(&sequence.pages);
        batch.wanted.push(batch.tokens.len() as u32 - 1);
        (0..VALUE_OUTPUTS as u16).for_each(|output| batch.choices.push(&[output]));
        sequence.encoder.push_choices(legal, &mut batch.choices);
        batch.choice_ends.push(batch.choices.len() as u32);
        Question(batch.wanted.len() - 1)
    }

    /// Answers every question asked since the last step.
    pub fn step(&mut self) -> Result<(), ModelError> {
        if std::mem::replace(&mut self.answered, true) || self.batch.wanted.is_empty() {
            return Ok(());
        }
        self.logits.resize(self.batch.choices.len(), 0.0);
        self.stepper.step(&self.batch, &mut self.logits)?;
        self.free_pages.append(&mut self.retired_pages);
        let finite = self.logits.iter().fold(true, |finite, logit| finite & logit.is_finite());
        if finite { Ok(()) } else { Err(ModelError::NotFinite) }
    }

    /// Holds until the next question is asked.
    pub fn answer(&self, question: Question) -> Answer<'_> {
        let (value_logits, logits) = self.logits[self.batch.choices_of(question.0)].split_at(VALUE_OUTPUTS);
        Answer { logits, value_logits }
    }

    /// How many pages of 16 positions the cache has grown to.
    pub fn pages(&self) -> usize {
        self.batch.page_count
    }
}

pub fn softmax(logits: &[f32]) -> Vec<f64> {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let weights: Vec<f64> = logits.iter().map(|&logit| f64::from(logit - largest).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}
