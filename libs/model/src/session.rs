//! Continuous batching: games join and leave a session between any two steps.

use std::ops::Range;

use herd_checkpoint::{Checkpoint, Config, Precision};
use herd_encoding::{Encoder, Encoding, VALUE_OUTPUTS};
use herd_rules::{Board, Move, Side};

use crate::{Backend, Batch, Loaded, ModelError, PAGE, PageCopy, Step, Stepper, pages::Pages};

/// Weights made ready for one device. Threads share it, and each opens a [`Session`] of its own.
pub struct Model {
    config: Config,
    encoding: Encoding,
    precision: Precision,
    loaded: Box<dyn Loaded>,
}

impl Model {
    pub fn load(
        checkpoint: &Checkpoint,
        backend: impl Backend,
        precision: Precision,
    ) -> Result<Model, ModelError> {
        Ok(Model {
            config: checkpoint.config().clone(),
            encoding: checkpoint.config().encoding(),
            precision,
            loaded: backend.load(checkpoint, precision)?,
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    fn bytes_per_token(&self) -> usize {
        let keeps_the_past = self.config.shape.attention && self.config.squares().is_none();
        let layers = if keeps_the_past { self.config.shape.layers } else { 0 };
        2 * self.config.shape.kv_width() * layers * self.loaded.cache_precision().bytes()
    }

    fn strands(&self) -> usize {
        1 + usize::from(self.config.family.is_told_the_winner())
    }

    /// The most cache that a game takes on its way to this many plies.
    pub fn bytes_per_sequence(&self, plies: usize) -> usize {
        let positions = plies.min(self.encoding.window() - 1) + 1;
        self.strands() * self.encoding.tokens_for(positions).next_multiple_of(PAGE) * self.bytes_per_token()
    }

    /// The cache that a fork adds by going on for a ply.
    pub fn bytes_per_fork(&self) -> usize {
        // A ply of several tokens may run over the end of the page that it copies.
        let pages = if self.encoding.tokens_for(2) > 2 { 2 } else { 1 };
        self.strands() * pages * PAGE * self.bytes_per_token()
    }

    /// Its answers hold what is needed to play.
    pub fn session(&self) -> Result<Session, ModelError> {
        self.open(false)
    }

    /// Its answers also hold [`Answer::outputs`].
    pub fn inspecting_session(&self) -> Result<Session, ModelError> {
        self.open(true)
    }

    fn open(&self, is_inspecting: bool) -> Result<Session, ModelError> {
        Ok(Session {
            encoding: self.encoding.clone(),
            softmaxes: self.encoding.softmaxes(),
            is_inspecting,
            inspects_next_step: false,
            value_outputs: self.encoding.value_outputs().unwrap_or_default(),
            stepper: self.loaded.stepper()?,
            batch: Batch::default(),
            last_step: Some(Step::default()),
            late_scoring: Step::default(),
            pages: Pages::default(),
        })
    }
}

/// One game as a model has seen it so far. It belongs to the session that began it.
pub struct Sequence {
    start: Board,
    /// By side for a family that is told who is to win, which in play is always the mover. Otherwise one.
    strands: [Option<Strand>; 2],
    /// How many plies of the context are kept free for its forks.
    headroom: usize,
    /// The window is the one that this ply has.
    horizon: usize,
    /// At the last position, if its moves are yet to be scored.
    head_input: Option<Vec<f32>>,
}

struct Strand {
    encoder: Box<dyn Encoder>,
    /// How many moves the encoder has taken.
    ply: usize,
    /// The ply of the first cached position.
    window: usize,
    positions: usize,
    tokens: usize,
    pages: Vec<u32>,
}

impl Strand {
    fn new(encoder: Box<dyn Encoder>, window: usize) -> Strand {
        Strand { encoder, ply: 0, window, positions: 0, tokens: 0, pages: Vec::new() }
    }

    fn advance_through(&mut self, moves: &[Move]) {
        moves[self.ply..].iter().for_each(|&played| self.encoder.advance(played));
        self.ply = moves.len();
    }
}

/// Names an answer of the step that is submitted next.
#[derive(Clone, Copy, Debug)]
pub struct Question(usize);

pub struct Answer<'a> {
    /// Of the legal moves, in the order given.
    pub logits: &'a [f32],
    /// If the model has a value head: the logits of a loss, a draw and a win for the side to move.
    pub values: Option<[f32; VALUE_OUTPUTS]>,
    /// After a step that inspects: the whole output of a family that has softmaxes.
    pub outputs: &'a [f32],
}

/// A KV cache, and the batch being gathered for its next step. After an error it is good for nothing more.
pub struct Session {
    encoding: Encoding,
    /// The size of each, in a family that has them. They are the head's first outputs.
    softmaxes: Vec<usize>,
    /// Whether every step gives those outputs.
    is_inspecting: bool,
    inspects_next_step: bool,
    /// Each answer has these before its moves.
    value_outputs: Range<u16>,
    stepper: Box<dyn Stepper>,
    batch: Batch,
    /// None while it is with the stepper.
    last_step: Option<Step>,
    late_scoring: Step,
    pages: Pages,
}

impl Session {
    pub fn begin(&self, start: &Board) -> Result<Sequence, ModelError> {
        self.begin_for_search(start, 0)
    }

    /// For a game whose forks will go up to `depth` plies beyond it. A long game's window moves on that much
    /// sooner, by at most a quarter of the context, so that they need not each refill the cache.
    pub fn begin_for_search(&self, start: &Board, depth: usize) -> Result<Sequence, ModelError> {
        self.encoding.check_start(start)?;
        let headroom = depth.min(self.encoding.window() / 4);
        Ok(Sequence { start: start.clone(), strands: [None, None], headroom, horizon: 0, head_input: None })
    }

    /// A sequence that can go on differently, and shares the cache so far. The original's questions must all
    /// have been answered. Either may end first.
    pub fn fork(&mut self, original: &Sequence) -> Sequence {
        let mut share = |strand: &Strand| {
            self.pages.share(&strand.pages);
            Strand { encoder: strand.encoder.fork(), pages: strand.pages.clone(), ..*strand }
        };
        let strands = original.strands.each_ref().map(|strand| strand.as_ref().map(&mut share));
        Sequence {
            start: original.start.clone(),
            strands,
            headroom: 0,
            horizon: original.horizon,
            head_input: None,
        }
    }

    /// Gives the sequence's cache back.
    pub fn end(&mut self, sequence: Sequence) {
        sequence.strands.iter().flatten().for_each(|strand| self.pages.release(&strand.pages));
    }

    /// Asks for the logits of `legal` after `moves`, which must go on from those last asked about. `legal` may be
    /// empty only if [`Session::can_score_later`].
    pub fn ask(&mut self, sequence: &mut Sequence, moves: &[Move], legal: &[Move]) -> Question {
        if self.batch.wanted.is_empty() {
            self.pages.recycle();
        }
        sequence.head_input = None;
        sequence.horizon = sequence.horizon.max(moves.len() + sequence.headroom);
        let is_told = self.encoding.family.is_told_the_winner();
        let winner = if is_told { Side::BOTH[moves.len() % 2] } else { Side::First };
        if is_told && sequence.headroom > 0 {
            // The forks ask for the other side too, and would each have to read the whole game.
            self.extend(sequence, !winner, moves);
        }
        let strand = match self.encoding.has_attention {
            true => self.extend(sequence, winner, moves),
            false => self.add_last_position(sequence, moves),
        };
        let batch = &mut self.batch;
        batch.wanted.push(batch.tokens.len() as u32 - 1);
        self.value_outputs.clone().for_each(|output| batch.choices.push(&[output]));
        if !legal.is_empty() {
            strand.encoder.push_choices(legal, &mut batch.choices);
        }
        batch.choice_ends.push(batch.choices.len() as u32);
        Question(batch.wanted.len() - 1)
    }

    /// Adds the one token that a model with no attention sees. It needs no cache.
    fn add_last_position<'a>(&mut self, sequence: &'a mut Sequence, moves: &[Move]) -> &'a Strand {
        let begin = || Strand::new(self.encoding.encoder(sequence.start.clone(), Side::First), 0);
        let strand = sequence.strands[0].get_or_insert_with(begin);
        strand.advance_through(moves);
        strand.encoder.push_tokens(true, &mut self.batch.tokens);
        for list in [&mut self.batch.positions, &mut self.batch.lasts, &mut self.batch.page_starts] {
            list.push(0);
        }
        strand
    }

    /// Adds to the batch the tokens that one of the sequence's strands has not seen.
    fn extend<'a>(&mut self, sequence: &'a mut Sequence, winner: Side, moves: &[Move]) -> &'a Strand {
        let (window, batch) = (self.encoding.window_start(sequence.horizon), &mut self.batch);
        let slot = &mut sequence.strands[winner as usize];
        if let Some(outgrown) = slot.take_if(|strand| strand.window != window) {
            self.pages.release(&outgrown.pages);
        }
        let begin = || Strand::new(self.encoding.encoder(sequence.start.clone(), winner), window);
        let strand = slot.get_or_insert_with(begin);
        assert!(moves.len() >= window + strand.positions, "a position is asked about once");
        for ply in window + strand.positions..=moves.len() {
            strand.advance_through(&moves[..ply]);
            strand.encoder.push_tokens(ply == window, &mut batch.tokens);
            strand.positions += 1;
        }
        if let Some(last) = strand.pages.last_mut()
            && !strand.tokens.is_multiple_of(PAGE)
            && !self.pages.can_write(*last, strand.tokens % PAGE)
        {
            let shared = std::mem::replace(last, self.pages.take());
            batch.copies.push(PageCopy {
                source: shared,
                target: *last,
                slots: (strand.tokens % PAGE) as u32,
            });
            self.pages.release(&[shared]);
        }
        while batch.positions.len() < batch.tokens.len() {
            if strand.tokens.is_multiple_of(PAGE) {
                strand.pages.push(self.pages.take());
            }
            self.pages.write(strand.pages[strand.tokens / PAGE], strand.tokens % PAGE);
            batch.positions.push(strand.tokens as u32);
            batch.lasts.push(strand.tokens as u32);
            batch.page_starts.push(batch.pages.len() as u32);
            strand.tokens += 1;
        }
        batch.pages.extend(&strand.pages);
        batch.page_count = self.pages.count();
        strand
    }

    /// Makes the next step that is submitted like those of [`Model::inspecting_session`].
    pub fn inspect_next_step(&mut self) {
        self.inspects_next_step = true;
    }

    /// Hands the questions asked so far to the device. Until [`Session::collect`], the caller is free to work on
    /// something else, and further questions go into the step after.
    pub fn submit(&mut self) {
        if self.batch.wanted.is_empty() {
            return;
        }
        let mut step = self.last_step.take().expect("the step before has been collected");
        std::mem::swap(&mut step.batch, &mut self.batch);
        step.logits.resize(step.batch.choices.len(), 0.0);
        let inspects = std::mem::replace(&mut self.inspects_next_step, false) || self.is_inspecting;
        step.outputs =
            (inspects && !self.softmaxes.is_empty()).then(|| step.outputs.take().unwrap_or_default());
        self.batch.clear();
        self.stepper.submit(step);
    }

    /// Waits for the answers to what has been submitted.
    pub fn collect(&mut self) -> Result<(), ModelError> {
        if self.last_step.is_some() {
            return Ok(());
        }
        let step = self.last_step.insert(self.stepper.collect()?);
        let is_sound = are_finite(&step.logits) && step.outputs.as_deref().is_none_or(are_finite);
        if is_sound { Ok(()) } else { Err(ModelError::NotFinite) }
    }

    /// Answers every question asked since the last step.
    pub fn step(&mut self) -> Result<(), ModelError> {
        self.submit();
        self.collect()
    }

    fn answered(&self) -> &Step {
        self.last_step.as_ref().expect("the step has been collected")
    }

    /// Holds until the next step is submitted.
    pub fn answer(&self, question: Question) -> Answer<'_> {
        let Step { batch, logits, outputs } = self.answered();
        let (values, logits) = logits[batch.choices_of(question.0)].split_at(self.value_outputs.len());
        let own_row = |rows: &Vec<f32>| question.0 * (rows.len() / batch.wanted.len());
        let outputs =
            outputs.as_ref().map_or(&[][..], |rows| &rows[own_row(rows)..][..self.softmaxes.iter().sum()]);
        Answer { logits, values: values.try_into().ok(), outputs }
    }

    /// Whether a position can be asked about for its value alone, and have its moves scored in no further step.
    pub fn can_score_later(&mut self) -> bool {
        !self.value_outputs.is_empty() && self.stepper.head().is_some()
    }

    /// Keeps in the sequence what [`Session::score_later`] needs of an answer.
    pub fn keep_for_scoring(&mut self, sequence: &mut Sequence, question: Question) {
        sequence.head_input = self.stepper.head().map(|head| head.input(question.0));
    }

    /// The logits that the sequence's last question would have got for `legal`, if its answer was kept.
    pub fn score_later(&mut self, sequence: &mut Sequence, legal: &[Move]) -> Option<&[f32]> {
        let input = sequence.head_input.take()?;
        let strand = sequence.strands.iter().flatten().max_by_key(|strand| strand.ply)?;
        let Step { batch, logits, .. } = &mut self.late_scoring;
        batch.clear();
        strand.encoder.push_choices(legal, &mut batch.choices);
        batch.choice_ends.push(batch.choices.len() as u32);
        logits.resize(legal.len(), 0.0);
        self.stepper.head()?.score(&input, batch, logits);
        are_finite(logits).then_some(logits)
    }

    /// The outputs that the legal move with this index picks.
    pub fn outputs_of(&self, question: Question, legal: usize) -> &[u16] {
        let batch = &self.answered().batch;
        batch.choices.get(batch.choices_of(question.0).start + self.value_outputs.len() + legal)
    }

    /// The legal move that the model would play with no filter, or `None` if its choice is no legal move.
    /// The answer must have [`Answer::outputs`].
    pub fn unfiltered_choice(&self, question: Question) -> Option<usize> {
        let answer = self.answer(question);
        let mut picked = Vec::new();
        let mut first = 0;
        for size in &self.softmaxes {
            let better = |best, next| if answer.outputs[next] > answer.outputs[best] { next } else { best };
            picked.push((first..first + size).fold(first, better) as u16);
            first += size;
        }
        (0..answer.logits.len()).find(|&legal| self.outputs_of(question, legal) == picked)
    }

    /// How many pages of 16 positions the cache has grown to.
    pub fn pages(&self) -> usize {
        self.pages.count()
    }
}

fn are_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

pub fn softmax(logits: &[f32]) -> Vec<f64> {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let weights: Vec<f64> = logits.iter().map(|&logit| f64::from(logit - largest).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}
