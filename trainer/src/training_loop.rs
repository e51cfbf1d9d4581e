//! The training loop, from a start or a resumption until it ends.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use herd_checkpoint::{Checkpoint, Config, Origin};
use herd_model::{Device, ModelError};

use crate::{
    BatchRequest, Budget, Controls, Ending, Event, HeldOut, MicroBatch, Next, Progress, Run, Score, Snapshot,
    Source, State, Summary, TrainError,
    data_parallel::{DataParallel, Totals},
    meter::Meter,
    schedule::Schedule,
    seed_from,
    state::RunRecord,
};

/// How many steps the loss that is shown is smoothed over.
const SMOOTHING: u64 = 50;

/// Why a checkpoint is made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    Scheduled,
    /// The source asked for it.
    Asked,
    Stop,
}

pub(crate) struct TrainingLoop<'a, S: Source> {
    run: &'a Run,
    ranks: DataParallel<S::Targets>,
    source: &'a mut S,
    on_event: &'a mut dyn FnMut(Event),
    schedule: Schedule<'a>,
    meter: Meter,
    record: RunRecord,
    /// The last state that was given out, or the one that the loop began from.
    saved: Arc<State>,
    saved_at: Instant,
    /// When the record's seconds were last brought up to date.
    clock: Instant,
}

impl<'a, S: Source> TrainingLoop<'a, S> {
    pub fn new(
        run: &'a Run,
        state: Arc<State>,
        ranks: DataParallel<S::Targets>,
        source: &'a mut S,
        on_event: &'a mut dyn FnMut(Event),
    ) -> Self {
        let recipe = run.recipe.to_toml();
        TrainingLoop {
            schedule: Schedule::new(&run.recipe, state.record.warm_at),
            meter: Meter::new(state.record.seconds),
            record: RunRecord { recipe, seed: run.seed, budget: Some(run.budget), ..state.record.clone() },
            saved: state,
            saved_at: Instant::now(),
            clock: Instant::now(),
            run,
            ranks,
            source,
            on_event,
        }
    }

    pub fn run(mut self, controls: &Controls) -> Result<Summary, TrainError> {
        if self.has_checkpoint() && self.run.published < Some(self.record.steps) {
            // The last trainer died between saving this state and publishing it.
            self.emit_checkpoint(self.saved.checkpoint.clone(), Trigger::Scheduled);
        }
        if let Some(ending) = self.completion().filter(|_| self.has_checkpoint()) {
            return Ok(self.summary(ending));
        }
        self.record.test = None;
        let mut ending = self.completion().or(self.saved.pauses_at_once.then_some(Ending::Paused));
        loop {
            if ending.is_none() {
                ending = self.advance(controls)?;
            }
            if let Some(ending) = ending {
                let trigger = if ending == Ending::Stopped { Trigger::Stop } else { Trigger::Scheduled };
                self.checkpoint(trigger, true)?;
                let ending = self.completion().unwrap_or(ending);
                return Ok(self.summary(ending));
            }
        }
    }

    /// Handles the source's next answer, and then any checkpoint, save or sample that is due, unless the loop is to
    /// end.
    fn advance(&mut self, controls: &Controls) -> Result<Option<Ending>, TrainError> {
        let before = self.progress();
        let next = self.source.next(&BatchRequest { capacity: self.ranks.capacity, progress: before })?;
        if let Next::Batch(micro_batches) = &next {
            self.step(micro_batches, before.share)?;
        }
        self.tick();
        let now = self.progress();
        (self.on_event)(Event::Progress(now));

        let checkpoints_by = |at: Progress| (at.share * f64::from(self.run.checkpoints) + 1e-9).floor();
        let is_scheduled = checkpoints_by(now) > checkpoints_by(before);
        let is_due = is_scheduled || matches!(next, Next::Publish);
        let needs_state = self.saved_at.elapsed() >= self.run.save_every;
        if let Some(ending) = self.completion() {
            return Ok(Some(ending));
        } else if controls.stop.load(Ordering::Relaxed) {
            return Ok(Some(Ending::Stopped));
        } else if is_due && !self.has_checkpoint() && controls.pause.load(Ordering::Relaxed) {
            return Ok(Some(Ending::Paused));
        } else if is_due {
            let trigger = if is_scheduled { Trigger::Scheduled } else { Trigger::Asked };
            self.checkpoint(trigger, is_scheduled || needs_state || self.saved.is_new())?;
        } else if needs_state {
            self.save(self.weights(None)?)?;
        } else if self.meter.is_due(self.record.seconds) {
            self.sample(None);
        }
        Ok(self.completion())
    }

    fn step(
        &mut self,
        micro_batches: &[Arc<MicroBatch<S::Targets>>],
        share_before: f64,
    ) -> Result<(), TrainError> {
        self.record.steps += 1;
        self.tick();
        let step = self.record.steps;
        // The middle of the step, so that neither the first rate nor the last is nothing.
        let rate = self.schedule.rate(step, (share_before + self.progress().share) / 2.0);
        let totals = self.ranks.learn(micro_batches, seed_from(&[self.run.seed, step]), rate)?;
        let totals = totals.ok_or(TrainError::Diverged(step))?;
        self.record.positions += totals.positions as u64;
        self.record.tokens += totals.tokens as u64;
        let loss = totals.mean("loss").unwrap_or_default();
        self.record.loss += (loss - self.record.loss) / step.min(SMOOTHING) as f64;
        self.meter.add(&totals, rate, self.record.loss);
        Ok(())
    }

    fn tick(&mut self) {
        let before = std::mem::replace(&mut self.clock, Instant::now());
        self.record.seconds += (self.clock - before).as_secs_f64();
    }

    fn progress(&self) -> Progress {
        let RunRecord { steps, positions, tokens, seconds, loss, .. } = self.record;
        let share = match self.run.budget {
            Budget::Seconds(all) => seconds / all,
            Budget::Steps(all) => steps as f64 / all as f64,
            Budget::Epochs(all) => self.source.epochs() / all,
        };
        Progress { share: share.min(1.0), steps, positions, tokens, seconds, loss }
    }

    fn completion(&self) -> Option<Ending> {
        let patience = self.run.recipe.patience;
        if self.progress().share >= 1.0 {
            Some(Ending::Finished)
        } else {
            (patience > 0 && self.record.checkpoints_since_best >= patience).then_some(Ending::NoBetter)
        }
    }

    fn has_checkpoint(&self) -> bool {
        self.record.checkpoint_step == Some(self.record.steps)
    }

    /// A step has at most one checkpoint, but may be saved again.
    fn checkpoint(&mut self, trigger: Trigger, with_state: bool) -> Result<(), TrainError> {
        let is_new = !self.has_checkpoint();
        if !is_new && !with_state {
            return Ok(());
        }
        if is_new {
            self.validate(trigger)?;
        }
        if self.completion().is_some() && self.record.test.is_none() {
            self.record.test = self.score(HeldOut::Test)?;
        }
        let checkpoint = self.weights(self.record.validation)?;
        if with_state {
            self.save(checkpoint.clone())?;
        }
        if is_new {
            self.emit_checkpoint(checkpoint, trigger);
        }
        Ok(())
    }

    fn validate(&mut self, trigger: Trigger) -> Result<(), TrainError> {
        let score = self.score(HeldOut::Validation)?;
        let record = &mut self.record;
        // A loss on other games, from before the data changed, is nothing to beat.
        let rivals = score.zip(record.best).filter(|(score, best)| score.positions == best.positions);
        if rivals.is_none_or(|(score, best)| score.loss < best.loss) {
            (record.best, record.checkpoints_since_best) = (score, 0);
        } else if trigger == Trigger::Scheduled {
            record.checkpoints_since_best += 1;
        }
        (record.validation, record.checkpoint_step) = (score, Some(record.steps));
        self.sample(score);
        Ok(())
    }

    fn score(&self, set: HeldOut) -> Result<Option<Score>, TrainError> {
        let mut totals = Totals::default();
        for micro_batches in self.source.held_out(set, self.ranks.capacity) {
            totals.add(&self.ranks.score(&micro_batches)?);
        }
        match totals.mean("loss") {
            Some(loss) if !loss.is_finite() => Err(TrainError::Diverged(self.record.steps)),
            loss => Ok(loss.map(|loss| Score {
                loss,
                accuracy: totals.mean("accuracy"),
                positions: totals.positions as u64,
            })),
        }
    }

    fn weights(&self, validation: Option<Score>) -> Result<Arc<Checkpoint>, TrainError> {
        let origin = Origin {
            step: self.record.steps,
            positions: self.record.positions,
            self_play_positions: match self.run.is_self_play {
                true => Some(self.run.parent_self_play.unwrap_or(0) + self.record.positions),
                false => self.run.parent_self_play,
            },
            validation_loss: validation.map(|score| score.loss),
            ..self.run.origin()
        };
        let config = Config { origin, probe: None, ..self.saved.checkpoint.config().clone() };
        let values = self.ranks.read(|optimiser| optimiser.values())?;
        let step = self.record.steps;
        // Weights are refused only for not being finite.
        let checkpoint = Checkpoint::new(config, values).map_err(|_| TrainError::Diverged(step))?;
        herd_model::stamp(checkpoint).map(Arc::new).map_err(|cause| probe_failure(step, cause))
    }

    fn save(&mut self, checkpoint: Arc<Checkpoint>) -> Result<(), TrainError> {
        let (moments, optimiser_steps) =
            self.ranks.read(|optimiser| (optimiser.moments(), optimiser.steps))?;
        let (warm_at, source) = (self.schedule.warm_at, self.source.save());
        let record = RunRecord { optimiser_steps, warm_at, source, ..self.record.clone() };
        self.saved = Arc::new(State { record, checkpoint, moments, pauses_at_once: false });
        self.saved_at = Instant::now();
        (self.on_event)(Event::State(self.saved.clone()));
        Ok(())
    }

    fn emit_checkpoint(&mut self, checkpoint: Arc<Checkpoint>, trigger: Trigger) {
        let RunRecord { validation, best, .. } = self.record;
        let (is_best, is_transient) = (validation == best, trigger == Trigger::Asked);
        (self.on_event)(Event::Checkpoint(Snapshot { checkpoint, validation, is_best, is_transient }));
    }

    fn sample(&mut self, validation: Option<Score>) {
        if let Some(mut sample) = self.meter.take(self.record.steps, self.record.seconds, validation) {
            sample.values.extend(self.source.curves());
            sample.values.retain(|_, value| value.is_finite());
            (self.on_event)(Event::Sample(sample));
        }
    }

    fn summary(self, ending: Ending) -> Summary {
        let RunRecord { validation, test, .. } = self.record;
        Summary { ending, progress: self.progress(), validation, test, state: self.saved }
    }
}

fn probe_failure(step: u64, cause: ModelError) -> TrainError {
    match cause {
        ModelError::NotFinite => TrainError::Diverged(step),
        cause => {
            TrainError::Device(Device::cpu(), format!("no checkpoint could be made at step {step}: {cause}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_outputs_that_are_not_finite_are_blamed_on_the_learning_rate() {
        assert!(probe_failure(7, ModelError::NotFinite).to_string().contains("lower learning_rate"));
        let expected = format!("no checkpoint could be made at step 7: {}", ModelError::OutOfMemory);
        assert!(probe_failure(7, ModelError::OutOfMemory).to_string().ends_with(&expected));
    }
}
