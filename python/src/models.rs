//! The registry: publishing weights, fetching them, and rating them in a loop.

use herd_client::{
    Cluster,
    rating::{Rating, RatingSettings},
    weights::WeightsSettings,
};
use herd_jobs::{Model, Round};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::{
    error::raise,
    interpreter::{run, run_until_stopped},
    keywords::Keywords,
};

#[pyfunction]
pub fn publish(console: &Bound<'_, PyAny>, keywords: &str, weights: &[u8]) -> PyResult<String> {
    let mut keywords = Keywords::parse(keywords)?;
    let weights = weights.to_vec();
    run_until_stopped(console, async move |_, caller| {
        let cluster_settings = keywords.take_settings(&caller)?;
        let settings: WeightsSettings = keywords.into_rest()?;
        let cluster = Cluster::connect(cluster_settings).map_err(raise)?;
        let info = cluster.publish_weights(weights, &settings).await.map_err(raise)?;
        Ok(json!({ "model": info.label(), "hash": info.hash }).to_string())
    })
}

#[pyfunction]
pub fn download(console: &Bound<'_, PyAny>, keywords: &str, model: String) -> PyResult<Vec<u8>> {
    let keywords = Keywords::parse(keywords)?;
    run_until_stopped(console, async move |_, caller| {
        let cluster = keywords.connect(&caller)?;
        let info = cluster.client.resolve(&model.as_str().into()).await.map_err(raise)?;
        cluster.client.download(info.hash).await.map_err(raise)
    })
}

#[pyfunction]
pub fn models(console: &Bound<'_, PyAny>, keywords: &str) -> PyResult<String> {
    let keywords = Keywords::parse(keywords)?;
    run_until_stopped(console, async move |_, caller| {
        let models = keywords.connect(&caller)?.client.models().await.map_err(raise)?;
        Ok(Value::from_iter(models.iter().map(Model::json)).to_string())
    })
}

#[pyfunction]
pub fn tag(console: &Bound<'_, PyAny>, keywords: &str, model: String, tag: String) -> PyResult<()> {
    let keywords = Keywords::parse(keywords)?;
    run_until_stopped(console, async move |_, caller| {
        keywords.connect(&caller)?.client.set_tag(&model.as_str().into(), &tag).await.map_err(raise)
    })
}

/// Rates a name's checkpoints until the console lets it end, and then until the last has been rated.
#[pyfunction]
pub fn rate(console: &Bound<'_, PyAny>, keywords: &str) -> PyResult<String> {
    let mut keywords = Keywords::parse(keywords)?;
    run(console, async move |interpreter, caller| {
        let cluster_settings = keywords.take_settings(&caller)?;
        let settings: RatingSettings = keywords.into_rest()?;
        let cluster = Cluster::connect(cluster_settings).map_err(raise)?;
        let rating = Rating::new(&cluster, &settings, |path| path).await.map_err(raise)?;
        let publishing = async {
            rating.activate().await?;
            tokio::select! {
                () = interpreter.until_released() => Ok::<_, herd_client::Error>(true),
                _ = caller.stopped() => Ok(false),
            }
        };
        let (run, _) =
            rating.run(publishing, |round: &Round| caller.note(round.line())).await.map_err(raise)?;
        Ok(run.history_json().to_string())
    })
}
