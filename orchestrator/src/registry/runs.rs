//! What a training run keeps beside its checkpoints: its claim on the name, its state and its curves.

use herd_jobs::{Grant, Sample, TrainingState};
use herd_proto::Message;
use redis::AsyncCommands;

use super::{Registry, check_model_name};
use crate::{
    Error,
    database::{decode_all, model_key},
    error::require,
};

const CLAIM_MS: u64 = 10_000;
const MAX_SAMPLES_A_CALL: usize = 1000;
const MAX_SAMPLE_BYTES: usize = 2048;

impl Registry {
    /// Makes `writer` the name's only writer, or keeps it so. A name that is in use passes on only with `resume`.
    pub async fn claim(&self, name: &str, writer: &str, resume: bool) -> Result<Grant, Error> {
        self.change("claim", name, (writer, CLAIM_MS, resume)).await?;
        Ok(Grant { state: self.training_state(name).await?, latest: self.tagged(name, "latest").await? })
    }

    pub async fn release(&self, name: &str, writer: &str) -> Result<(), Error> {
        self.change("release_name", name, writer).await
    }

    pub async fn training_state(&self, name: &str) -> Result<Option<TrainingState>, Error> {
        let state: Option<Vec<u8>> = self.database.redis().get(model_key(name, "state")).await?;
        Ok(decode_all(state)?.pop())
    }

    pub async fn save_state(&self, name: &str, writer: &str, state: TrainingState) -> Result<(), Error> {
        check_model_name(name)?;
        let blob = self.blobs.require(&[state.hash]).await?;
        let replaced = self.training_state(name).await?.map(|old| old.hash).filter(|&old| old != state.hash);
        self.change("save_state", name, (writer, state.encode(), blob, replaced.map(|old| old.to_string())))
            .await?;
        // A run could not be resumed from a copy of Redis that refers to a state which has gone.
        match replaced.filter(|_| self.redis_has_copies) {
            Some(hash) => self.blobs.reserve(hash).await,
            None => Ok(()),
        }
    }

    /// Samples from the first one's step onwards are replaced.
    pub async fn record(&self, name: &str, writer: &str, samples: &[Sample]) -> Result<(), Error> {
        let entry = |sample: &Sample| {
            let curve = if sample.values.contains_key("validation_loss") { "validations" } else { "samples" };
            (curve, sample.step, sample.encode())
        };
        let entries: Vec<_> = samples.iter().map(entry).collect();
        require(
            entries.len() <= MAX_SAMPLES_A_CALL
                && entries.iter().all(|(.., bytes)| bytes.len() <= MAX_SAMPLE_BYTES),
            format_args!("a call may record {MAX_SAMPLES_A_CALL} samples of {MAX_SAMPLE_BYTES} bytes"),
        )?;
        if entries.is_empty() { Ok(()) } else { self.change("record", name, (writer, entries)).await }
    }

    pub async fn samples(&self, name: &str) -> Result<Vec<Sample>, Error> {
        let mut samples: Vec<Sample> = Vec::new();
        for curve in ["samples", "validations"] {
            let stored: Vec<Vec<u8>> = self.database.redis().zrange(model_key(name, curve), 0, -1).await?;
            samples.extend(decode_all::<Sample>(stored)?);
        }
        samples.sort_by_key(|sample| sample.step);
        Ok(samples)
    }
}
