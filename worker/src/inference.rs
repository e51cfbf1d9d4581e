//! [`ModelHost`] on a real device.

use std::sync::Arc;

use herd_arena::{Chances, Evaluation, Evaluator, EvaluatorError, SequenceId};
use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model, ModelError, Question, Sequence, Session, probe_error, tolerance};
use herd_rules::{Board, Referee};

use crate::host::{LoadedModel, ModelHost};

const CPU_CACHE_BYTES: usize = 2 << 30;

pub struct DeviceHost {
    device: Device,
    description: String,
    batch_games: usize,
    cache_bytes: usize,
}

impl DeviceHost {
    pub fn new(
        device: Device,
        batch_games: Option<usize>,
        cache_bytes: Option<usize>,
    ) -> Result<DeviceHost, ModelError> {
        let (usual_games, usual_bytes) = match device.free_memory()? {
            Some(free) => (256, free / 2),
            None => (96, CPU_CACHE_BYTES),
        };
        Ok(DeviceHost {
            device,
            description: device.describe()?,
            batch_games: batch_games.unwrap_or(usual_games),
            cache_bytes: cache_bytes.unwrap_or(usual_bytes),
        })
    }

    /// The inner error says that the model computes too inexactly in this precision.
    fn load_checked(
        &self,
        checkpoint: &Checkpoint,
        precision: Precision,
    ) -> Result<Result<Model, String>, ModelError> {
        let model = Model::load(checkpoint, self.device, precision)?;
        Ok(match probe_error(&model)? {
            Some(error) if error > tolerance(precision) => Err(format!(
                "on {} in {precision}, a probability is {error:.3} away from the one stored with the checkpoint",
                self.description
            )),
            _ => Ok(model),
        })
    }
}

impl ModelHost for DeviceHost {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn batch_games(&self) -> usize {
        self.batch_games
    }

    fn is_asynchronous(&self) -> bool {
        matches!(self.device, Device::Cuda(_))
    }

    fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    fn check_alive(&self) -> Result<(), String> {
        self.device.check_alive().map_err(|cause| cause.to_string())
    }

    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, String> {
        let checkpoint = Checkpoint::from_bundle(bundle).map_err(|cause| cause.to_string())?;
        let fastest = self.device.fastest_precision();
        let load = |precision| self.load_checked(&checkpoint, precision).map_err(|cause| cause.to_string());
        let model = match load(precision.unwrap_or(fastest))? {
            Err(cause) if precision.is_none() && fastest != Precision::F32 => {
                tracing::warn!("{cause}; trying f32");
                load(Precision::F32)?
            }
            loaded => loaded,
        }?;
        Ok(Arc::new(model))
    }
}

fn evaluator_error(cause: ModelError) -> EvaluatorError {
    match cause {
        ModelError::OutOfMemory => EvaluatorError::OutOfMemory(cause.to_string()),
        _ => EvaluatorError::Failed(cause.to_string()),
    }
}

impl LoadedModel for Model {
    fn bytes_per_sequence(&self, plies: usize) -> usize {
        Model::bytes_per_sequence(self, plies)
    }

    fn bytes_per_fork(&self) -> usize {
        Model::bytes_per_fork(self)
    }

    fn precision(&self) -> Precision {
        Model::precision(self)
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError> {
        let session = self.session().map_err(evaluator_error)?;
        Ok(Box::new(SessionEvaluator { session, slots: Vec::new(), free_slots: Vec::new() }))
    }
}

struct SessionEvaluator {
    session: Session,
    slots: Vec<Option<(Sequence, Option<Question>)>>,
    free_slots: Vec<usize>,
}

impl SessionEvaluator {
    fn keep(&mut self, sequence: Sequence) -> SequenceId {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some((sequence, None));
        SequenceId(slot)
    }
}

impl Evaluator for SessionEvaluator {
    fn begin(&mut self, start: &Board, depth: usize) -> Result<SequenceId, EvaluatorError> {
        let sequence = self.session.begin_for_search(start, depth).map_err(evaluator_error)?;
        Ok(self.keep(sequence))
    }

    fn fork(&mut self, SequenceId(slot): SequenceId) -> SequenceId {
        let (original, _) = self.slots[slot].as_ref().expect("the sequence has not ended");
        let fork = self.session.fork(original);
        self.keep(fork)
    }

    fn end(&mut self, SequenceId(slot): SequenceId) {
        if let Some((sequence, _)) = self.slots[slot].take() {
            self.session.end(sequence);
            self.free_slots.push(slot);
        }
    }

    fn ask(&mut self, SequenceId(slot): SequenceId, game: &Referee) {
        let (sequence, question) = self.slots[slot].as_mut().expect("the sequence has not ended");
        *question = Some(self.session.ask(sequence, game.moves(), game.legal_moves()));
    }

    fn submit(&mut self) {
        self.session.submit();
    }

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        self.session.collect().map_err(evaluator_error)
    }

    fn evaluation(&self, SequenceId(slot): SequenceId) -> Evaluation<'_> {
        let question = self.slots[slot].as_ref().and_then(|&(_, question)| question);
        let answer = self.session.answer(question.expect("the sequence was asked about"));
        Evaluation { logits: answer.logits, chances: answer.values.map(Chances::from_logits) }
    }
}
