//! A run's settings, and what it gives out.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use herd_checkpoint::{Checkpoint, DataSource, Origin, Parent};
pub use herd_jobs::Sample;
use herd_model::Device;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    Objective, Recipe, Source, State, TrainError, data_parallel::DataParallel, open_device, replica::Setup,
    training_loop::TrainingLoop,
};

/// The length of the whole run, however often it is resumed.
#[derive(Clone, Copy, PartialEq, prost::Oneof)]
pub enum Budget {
    #[prost(double, tag = "3")]
    Seconds(f64),
    #[prost(uint64, tag = "4")]
    Steps(u64),
    #[prost(double, tag = "5")]
    Epochs(f64),
}

pub struct Run {
    pub recipe: Recipe,
    pub budget: Budget,
    pub devices: Vec<Device>,
    pub threads: usize,
    pub seed: u64,
    /// How many checkpoints to make, evenly spaced, the last at the end. Each comes with a state.
    pub checkpoints: u32,
    /// The longest time without a state.
    pub save_every: Duration,
    /// These three are only recorded, in the checkpoints' origin.
    pub data: Vec<DataSource>,
    pub parent: Option<Parent>,
    /// The keys of a kind of run that has its own in place of the recipe's, as [`Run::set_own_settings`] gives them.
    pub own_settings: Option<Map<String, Value>>,
    /// The parent's [`Origin::self_play_positions`], to which a run of self-play adds its own.
    pub parent_self_play: Option<u64>,
    pub is_self_play: bool,
    /// The newest step that has been published. No checkpoint is made at or below it.
    pub published: Option<u64>,
}

/// The flags may be set from any thread.
#[derive(Default)]
pub struct Controls {
    /// Ends the run after this step, with a checkpoint and a state.
    pub stop: AtomicBool,
    /// Ends it at its next checkpoint, with a state.
    pub pause: AtomicBool,
    /// How long a GPU may take to answer, in place of five minutes.
    pub gpu_deadline: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// How much of the budget is spent, from 0 to 1.
    pub share: f64,
    pub steps: u64,
    pub positions: u64,
    pub tokens: u64,
    pub seconds: f64,
    /// The training loss, smoothed over recent steps.
    pub loss: f64,
}

/// How well the model does on held-out games.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Score {
    #[prost(double, tag = "1")]
    pub loss: f64,
    #[prost(double, optional, tag = "2")]
    pub accuracy: Option<f64>,
    #[prost(uint64, tag = "3")]
    pub positions: u64,
}

pub struct Snapshot {
    pub checkpoint: Arc<Checkpoint>,
    pub validation: Option<Score>,
    /// Whether no earlier one has as low a validation loss.
    pub is_best: bool,
    /// Whether the source asked for it only to have the newest weights out, so that a newer one serves as well.
    pub is_transient: bool,
}

/// A state comes before the checkpoint of the same step, and should be stored before it.
pub enum Event {
    Progress(Progress),
    Sample(Sample),
    State(Arc<State>),
    Checkpoint(Snapshot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The budget is spent.
    Finished,
    /// The validation loss has stopped falling.
    NoBetter,
    Paused,
    Stopped,
}

pub struct Summary {
    pub ending: Ending,
    pub progress: Progress,
    /// The score of the last checkpoint.
    pub validation: Option<Score>,
    pub test: Option<Score>,
    pub state: Arc<State>,
}

impl Summary {
    pub fn is_complete(&self) -> bool {
        matches!(self.ending, Ending::Finished | Ending::NoBetter)
    }
}

/// Through text, because a value would show the f32 0.1 as 0.10000000149.
fn keys_of(settings: &impl Serialize) -> Map<String, Value> {
    let text = serde_json::to_string(settings);
    text.and_then(|text| serde_json::from_str(&text)).expect("settings serialise as an object")
}

impl Run {
    pub fn set_own_settings(&mut self, settings: &impl Serialize) {
        self.own_settings = Some(keys_of(settings));
    }

    /// What all of its checkpoints record.
    pub(crate) fn origin(&self) -> Origin {
        let mut recipe = self.own_settings.clone().unwrap_or_else(|| keys_of(&self.recipe));
        match self.budget {
            Budget::Seconds(seconds) => recipe.insert("minutes".into(), (seconds / 60.0).into()),
            Budget::Steps(steps) => recipe.insert("steps".into(), steps.into()),
            Budget::Epochs(epochs) => recipe.insert("epochs".into(), epochs.into()),
        };
        Origin {
            herd_version: herd_jobs::VERSION.into(),
            data: self.data.clone(),
            seed: self.seed,
            recipe: Some(recipe),
            parent: self.parent.clone(),
            ..Origin::default()
        }
    }

    /// Goes on from `state`. `make_objective` is called once by each replica.
    pub fn train<S: Source, O: Objective<Targets = S::Targets>>(
        &self,
        state: Arc<State>,
        source: &mut S,
        make_objective: impl Fn(Device) -> O + Send + Sync + 'static,
        controls: &Controls,
        mut on_event: impl FnMut(Event),
    ) -> Result<Summary, TrainError> {
        if !state.is_new() {
            source.restore(state.source())?;
        }
        self.devices.iter().try_for_each(|&device| open_device(device).map(drop))?;
        keep_freed_memory();
        let setup = Setup {
            state: state.clone(),
            recipe: self.recipe.clone(),
            make_objective: Box::new(move |device| Box::new(make_objective(device))),
        };
        let ranks = DataParallel::spawn(self, setup, controls.gpu_deadline)?;
        TrainingLoop::new(self, state, ranks, source, &mut on_event).run(controls)
    }
}

/// By default glibc gives each large tensor back to the system, and every step faults its pages in again.
#[allow(unsafe_code)]
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes plain numbers, and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
        libc::mallopt(libc::M_TOP_PAD, 64 << 20);
    }
}
