//! Sends what a run gives out to the orchestrator, beside the training and never in its way.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use herd_checkpoint::Checkpoint;
use herd_client::{Caller, ClientError, Publisher, Stop};
use herd_jobs::{ModelInfo, Sample};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{Result, RunError, unpublished::Unpublished};
use crate::{Event, Snapshot, State};

/// Before trying again what has failed.
const PAUSE: Duration = Duration::from_secs(1);
/// A call that takes longer than this may never end, so the state is also kept in the home folder.
const SLOW_CALL: Duration = Duration::from_secs(3);
/// How long every checkpoint, and a run that has ended, wait for a cluster that is away.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_WAITING_BYTES: usize = 2 << 30;

pub struct Outbox<'a> {
    caller: &'a Caller,
    publisher: &'a Publisher,
    unpublished: &'a Unpublished,
    events: UnboundedReceiver<Event>,
    samples: Vec<Sample>,
    /// Only the newest is worth sending.
    state: Option<Arc<State>>,
    is_state_due: bool,
    snapshots: VecDeque<Arc<Snapshot>>,
    local_copy: LocalCopy,
    pub moves_best: bool,
    /// For a run that has only paused, and goes on when all is sent.
    pub waits_for_ever: bool,
    /// The last that was published from here.
    pub latest: Option<ModelInfo>,
}

/// What the home folder has of all that waits to be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LocalCopy {
    None,
    Outdated,
    Current,
}

impl<'a> Outbox<'a> {
    pub fn new(
        caller: &'a Caller,
        publisher: &'a Publisher,
        unpublished: &'a Unpublished,
        events: UnboundedReceiver<Event>,
    ) -> Outbox<'a> {
        Outbox {
            caller,
            publisher,
            unpublished,
            events,
            samples: Vec::new(),
            state: None,
            is_state_due: false,
            snapshots: VecDeque::new(),
            local_copy: LocalCopy::None,
            moves_best: false,
            waits_for_ever: false,
            latest: None,
        }
    }

    /// Ends once training has, and all is sent. It fails when the name is lost, or when the cluster is still
    /// away after the end.
    pub async fn deliver(&mut self, mut on_publish: impl FnMut(&ModelInfo, &Snapshot)) -> Result<()> {
        loop {
            self.send_all(&mut on_publish).await?;
            tokio::select! {
                event = self.events.recv() => match event {
                    Some(event) => self.add(event),
                    None => return Ok(()),
                },
                cause = self.publisher.lost() => return Err(RunError::NameLost(cause)),
            }
        }
    }

    /// The newest that was not published.
    pub fn newest_checkpoint(mut self) -> Option<Arc<Checkpoint>> {
        self.take_in();
        self.snapshots.back().map(|snapshot| snapshot.checkpoint.clone())
    }

    fn take_in(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.add(event);
        }
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Progress(_) => {}
            Event::Sample(sample) => match self.samples.last_mut().filter(|last| last.step == sample.step) {
                Some(last) => last.values.extend(sample.values),
                None => self.samples.push(sample),
            },
            Event::State(state) => {
                self.state = Some(state);
                self.is_state_due = true;
                self.outdate_local_copy();
            }
            Event::Checkpoint(snapshot) => {
                self.outdate_local_copy();
                let is_outdone =
                    |last: &Arc<Snapshot>| last.is_transient && (snapshot.is_best || !last.is_best);
                if self.snapshots.back().is_some_and(is_outdone) {
                    self.snapshots.pop_back();
                }
                let bytes = size_of_val(snapshot.checkpoint.values());
                self.snapshots.push_back(snapshot.into());
                if bytes * self.snapshots.len() > MOST_WAITING_BYTES {
                    self.thin();
                }
            }
        }
    }

    /// Of the checkpoints that pile up, only the best and the newest are worth their memory.
    fn thin(&mut self) {
        let newest = self.snapshots.pop_back();
        let best = self.snapshots.drain(..).rfind(|snapshot| snapshot.is_best);
        let is_beaten = newest.as_ref().is_some_and(|newest| newest.is_best);
        self.snapshots.extend(best.filter(|_| !is_beaten).into_iter().chain(newest));
    }

    async fn send_all(&mut self, on_publish: &mut impl FnMut(&ModelInfo, &Snapshot)) -> Result<()> {
        let mut failing_since = None;
        let mut ended_at = None;
        let mut told = String::new();
        self.take_in();
        while !self.samples.is_empty() || self.has_weights_to_send() {
            let sent = self.send_next(on_publish).await;
            if self.events.is_closed() {
                ended_at.get_or_insert_with(Instant::now);
            }
            self.take_in();
            let Err(cause) = sent else {
                failing_since = None;
                continue;
            };
            if cause.is_name_refused() {
                return Err(RunError::NameLost(cause.to_string()));
            }
            let saved = self.save_locally();
            let whereabouts = match &saved {
                Ok(()) if self.local_copy == LocalCopy::None => String::new(),
                Ok(()) => {
                    format!("; `--resume` finds the state in {}", self.unpublished.state_path().display())
                }
                Err(cause) => format!("; nor can the state be kept: {cause}"),
            };
            if ended_at.is_some_and(|ended_at| self.gives_up(&cause, saved.is_ok(), ended_at)) {
                return Err(RunError::Unpublished { cause, whereabouts });
            }
            if failing_since.is_none() || told != whereabouts {
                self.caller.note(format!("the run will be published later: {cause}{whereabouts}"));
                told = whereabouts;
            }
            if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                self.thin();
            }
            tokio::time::sleep(PAUSE).await;
        }
        if std::mem::replace(&mut self.local_copy, LocalCopy::None) != LocalCopy::None {
            self.unpublished.remove();
        }
        Ok(())
    }

    /// A run whose state is only in memory waits until a process manager, or a second Ctrl-C, ends it.
    fn gives_up(&self, cause: &ClientError, is_saved: bool, ended_at: Instant) -> bool {
        match self.caller.stop_reason() {
            Some(Stop::Terminate | Stop::Failure) => true,
            Some(Stop::Interrupt) => is_saved,
            None if !matches!(cause, ClientError::Away { .. }) => is_saved,
            None => is_saved && !self.waits_for_ever && ended_at.elapsed() > PATIENCE,
        }
    }

    fn has_weights_to_send(&self) -> bool {
        self.is_state_due || !self.snapshots.is_empty()
    }

    /// A state goes before the checkpoints up to it, so that whatever has been published can be resumed from.
    async fn send_next(
        &mut self,
        on_publish: &mut impl FnMut(&ModelInfo, &Snapshot),
    ) -> Result<(), ClientError> {
        let publisher = self.publisher;
        let samples = std::mem::take(&mut self.samples);
        let state = self.state.clone().filter(|_| self.is_state_due);
        let snapshot = self.snapshots.front().cloned();
        match self.wait_for(publisher.record(&samples)).await {
            Ok(()) => {}
            // No curve is worth holding a checkpoint up for.
            Err(cause) if cause.is_invalid() => {
                self.caller.note(format!("samples were not recorded: {cause}"))
            }
            Err(cause) => {
                self.samples.splice(..0, samples);
                return Err(cause);
            }
        }
        if let Some(state) = state {
            self.wait_for(publisher.save_state(state.steps(), state.to_bytes())).await?;
            self.is_state_due = self.state.as_ref().is_some_and(|newest| !Arc::ptr_eq(newest, &state));
        }
        if let Some(snapshot) = snapshot {
            let tags = Vec::from_iter((snapshot.is_best && self.moves_best).then(|| "best".into()));
            let model = self.wait_for(publisher.publish(&snapshot.checkpoint, tags)).await?;
            on_publish(&model, &snapshot);
            self.latest = Some(model);
            self.snapshots.retain(|waiting| !Arc::ptr_eq(waiting, &snapshot));
        }
        Ok(())
    }

    async fn wait_for<T>(&mut self, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        loop {
            if let Ok(answer) = tokio::time::timeout(SLOW_CALL, &mut call).await {
                return answer;
            }
            self.take_in();
            // A failure is told of if the call fails too.
            let _ = self.save_locally();
        }
    }

    fn outdate_local_copy(&mut self) {
        if self.local_copy == LocalCopy::Current {
            self.local_copy = LocalCopy::Outdated;
        }
    }

    fn save_locally(&mut self) -> Result<()> {
        let is_needed = self.has_weights_to_send() && self.local_copy != LocalCopy::Current;
        let Some(state) = self.state.as_ref().filter(|_| is_needed) else { return Ok(()) };
        let best = self.snapshots.iter().rfind(|snapshot| snapshot.is_best && self.moves_best);
        self.unpublished.save(state, best.map(|snapshot| &*snapshot.checkpoint))?;
        self.local_copy = LocalCopy::Current;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
