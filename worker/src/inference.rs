//! [`ModelHost`] on a real device.

use std::sync::Arc;

use herd_checkpoint::{Checkpoint, Precision};
use herd_model::{Device, Model, ModelError, Question, Sequence, Session};
use herd_rules::{Board, Referee};

use crate::evaluator::{Evaluator, LoadedModel, ModelHost, SequenceId};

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
            Some(free) => (512, free / 2),
            None => (96, CPU_CACHE_BYTES),
        };
        Ok(DeviceHost {
            device,
            description: device.describe()?,
            batch_games: batch_games.unwrap_or(usual_games),
            cache_bytes: cache_bytes.unwrap_or(usual_bytes),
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

    fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, String> {
        let checkpoint = Checkpoint::from_bundle(bundle).map_err(|cause| cause.to_string())?;
        let precision = precision.unwrap_or(self.device.fastest_precision());
        Ok(Arc::new(Model::load(&checkpoint, self.device, precision).map_err(|cause| cause.to_string())?))
    }
}

impl LoadedModel for Model {
    fn bytes_per_sequence(&self) -> usize {
        Model::bytes_per_sequence(self)
    }

    fn precision(&self) -> Precision {
        Model::precision(self)
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, String> {
        let session = self.session().map_err(|cause| cause.to_string())?;
        Ok(Box::new(SessionEvaluator { session, slots: Vec::new(), free_slots: Vec::new() }))
    }
}

struct SessionEvaluator {
    session: Session,
    slots: Vec<Option<(Sequence, Option<Question>)>>,
    free_slots: Vec<usize>,
}

impl Evaluator for SessionEvaluator {
    fn begin(&mut self, start: &Board) -> Result<SequenceId, String> {
        let sequence = self.session.begin(start).map_err(|cause| cause.to_string())?;
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some((sequence, None));
        Ok(SequenceId(slot))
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

    fn step(&mut self) -> Result<(), String> {
        self.session.step().map_err(|cause| cause.to_string())
    }

    fn logits(&self, SequenceId(slot): SequenceId) -> &[f32] {
        let question = self.slots[slot].as_ref().and_then(|&(_, question)| question);
        self.session.answer(question.expect("the sequence was asked about")).logits
    }
}
