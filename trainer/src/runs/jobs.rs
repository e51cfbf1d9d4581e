//! The jobs that a run submits for its own use.

use herd_client::{Client, ClientError};
use herd_jobs::{JobAction, JobKind};

/// Cancels and deletes the job, if there is one. A job of another kind is someone else's, and is left alone.
pub async fn discard_job(client: &Client, id: &str, kind: JobKind) -> Result<(), ClientError> {
    let deleted = async {
        if client.job(id).await?.spec.kind() == kind {
            client.change_job(id, JobAction::Cancel).await?;
            client.change_job(id, JobAction::Delete).await?;
        }
        Ok::<_, ClientError>(())
    };
    match deleted.await {
        Err(cause) if cause.is_not_found() => Ok(()),
        deleted => deleted,
    }
}
