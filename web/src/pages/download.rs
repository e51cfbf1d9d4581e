//! A model's static site, as a zip file.

use axum::{
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
};
use herd_checkpoint::Checkpoint;
use herd_jobs::ModelInfo;
use tokio::sync::Semaphore;

use crate::{Failure, Site, dashboard::Shared};

/// Making a site takes about ten bytes a parameter of the orchestrator's memory, so it makes one at a time.
const MOST_PARAMETERS: u64 = 50_000_000;
static MAKING: Semaphore = Semaphore::const_new(1);

pub fn offers_site(checkpoint: &ModelInfo) -> bool {
    checkpoint.known_family().is_some() && checkpoint.parameters <= MOST_PARAMETERS
}

pub async fn site(State(dashboard): Shared, Path(model): Path<String>) -> Result<Response, Failure> {
    let info = dashboard.client.resolve(&model.as_str().into()).await?;
    if !offers_site(&info) {
        return Err(Failure::Invalid(format!(
            "the dashboard exports Herd's own families up to {MOST_PARAMETERS} parameters: \
             for a larger model, run `herd models export MODEL DIR --web`"
        )));
    }
    let turn = MAKING.acquire().await.expect("it is never closed");
    let bundle = dashboard.client.download(info.hash).await?;
    let name = info.label();
    let headers = [
        (header::CONTENT_TYPE, "application/zip".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}-site.zip\"")),
    ];
    let zip = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let checkpoint = Checkpoint::from_bundle(&bundle)?;
        drop(bundle);
        Site::new(&name, &checkpoint, None)?.zip()
    });
    let zip = zip.await.map_err(Failure::invalid)?.map_err(Failure::invalid)?;
    Ok((headers, zip).into_response())
}
