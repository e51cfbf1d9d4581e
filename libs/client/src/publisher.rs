//! Sends a run's checkpoints, state and curves to the orchestrator, as the only writer of its name.

use std::time::{Duration, Instant};

use herd_checkpoint::{Checkpoint, Config};
use herd_jobs::{Grant, ModelHash, ModelInfo, Sample, TrainingState};
use herd_proto::{Claim, Client, ClientError, Writer};
use tokio::{sync::watch, task::JoinSet};

const RENEWAL: Duration = Duration::from_secs(2);
/// A little longer than a claim lives.
const LAPSE: Duration = Duration::from_secs(12);

/// As a checkpoint with no name, whose bundle has this hash.
pub(crate) fn describe(config: &Config, hash: ModelHash) -> ModelInfo {
    ModelInfo {
        name: String::new(),
        step: config.origin.step,
        hash,
        game: Some(config.game),
        family: config.family.to_string(),
        parameters: config.parameters() as u64,
        validation_loss: config.origin.validation_loss,
        expendable: false,
    }
}

/// Stores a checkpoint under no name.
pub async fn upload_checkpoint(client: &Client, checkpoint: &Checkpoint) -> Result<ModelInfo, ClientError> {
    Ok(describe(checkpoint.config(), client.upload(checkpoint.to_bundle().into()).await?))
}

pub struct Publisher {
    client: Client,
    writer: Writer,
    renewal: JoinSet<()>,
    /// Why the name is no longer this writer's, once it is not.
    loss: watch::Receiver<Option<String>>,
    /// If not 0, each publication deletes all but this many checkpoints, besides those that are needed.
    pub keep: u32,
    /// Whether nobody asked for `keep`, which then deletes only what was published under such a limit.
    pub keep_is_default: bool,
}

impl Publisher {
    /// Fails if the name has checkpoints, or another writer.
    pub async fn claim(client: &Client, name: &str) -> Result<Publisher, ClientError> {
        Ok(Publisher::take(client, name, Claim::Hold).await?.0)
    }

    /// Takes the name over with whatever it has. Waits for the claim of a writer that has died to lapse.
    pub async fn resume(client: &Client, name: &str) -> Result<(Publisher, Grant), ClientError> {
        let started = Instant::now();
        loop {
            match Publisher::take(client, name, Claim::Resume).await {
                Err(refusal) if refusal.is_name_refused() && started.elapsed() < LAPSE => {
                    tokio::time::sleep(Duration::from_millis(250)).await
                }
                answer => return answer,
            }
        }
    }

    async fn take(client: &Client, name: &str, claim: Claim) -> Result<(Publisher, Grant), ClientError> {
        let writer = Writer { name: name.to_owned(), id: format!("{:032x}", rand::random::<u128>()) };
        let grant = client.claim(&writer, claim).await?;
        let mut renewal = JoinSet::new();
        let renewer = client.clone();
        let renewed = writer.clone();
        let (report_loss, loss) = watch::channel(None);
        renewal.spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                // Only the first call may take over, or a writer that has been replaced would take the name back.
                match renewer.claim(&renewed, Claim::Hold).await {
                    Err(refusal) if refusal.is_name_refused() => {
                        report_loss.send_replace(Some(refusal.to_string()));
                        return;
                    }
                    _ => {}
                }
            }
        });
        Ok((
            Publisher { client: client.clone(), writer, renewal, loss, keep: 0, keep_is_default: false },
            grant,
        ))
    }

    /// Resolves, with the orchestrator's words, if another writer takes the name.
    pub async fn lost(&self) -> String {
        let mut loss = self.loss.clone();
        loss.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone()).unwrap_or_default()
    }

    /// Moves `latest` and these tags to the checkpoint.
    pub async fn publish(
        &self,
        checkpoint: &Checkpoint,
        tags: Vec<String>,
    ) -> Result<ModelInfo, ClientError> {
        self.publish_uploaded(upload_checkpoint(&self.client, checkpoint).await?, tags).await
    }

    /// As [`Publisher::publish`], for one that the cluster has under no name.
    pub async fn publish_uploaded(
        &self,
        uploaded: ModelInfo,
        tags: Vec<String>,
    ) -> Result<ModelInfo, ClientError> {
        let model =
            ModelInfo { name: self.writer.name.clone(), expendable: self.keep_is_default, ..uploaded };
        self.client.publish(&self.writer, &model, tags, self.keep).await?;
        Ok(model)
    }

    pub async fn save_state(&self, step: u64, state: Vec<u8>) -> Result<(), ClientError> {
        let hash = self.client.upload(state.into()).await?;
        self.client.save_state(&self.writer, TrainingState { hash, step }).await
    }

    /// The samples' steps must rise.
    pub async fn record(&self, samples: &[Sample]) -> Result<(), ClientError> {
        self.client.record(&self.writer, samples).await
    }

    /// Lets another writer resume at once, or take the name if nothing was stored under it.
    pub async fn release(mut self) {
        self.renewal.shutdown().await;
        let _ = self.client.with_patience(Duration::ZERO).claim(&self.writer, Claim::Release).await;
    }
}
