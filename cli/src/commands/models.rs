use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use herd_client::{Publisher, models};
use herd_jobs::{Model, ModelInfo};
use serde_json::{Value, json};

use super::Common;
use crate::output::{or_dash, table};

#[derive(clap::Args)]
pub struct ModelsArgs {
    #[command(subcommand)]
    action: Option<ModelAction>,
}

#[derive(clap::Subcommand)]
enum ModelAction {
    /// Publish a checkpoint under a new name.
    Import {
        /// A folder of Herd's or Hugging Face's, a Lightning .ckpt, or hf:OWNER/NAME.
        path: String,
        /// A name that no model has.
        #[arg(long)]
        name: String,
    },
    /// Write a checkpoint as a folder with config.json and model.safetensors; a Llama as `transformers` has it.
    Export {
        /// NAME or NAME@TAG.
        model: String,
        /// A folder that holds no checkpoint yet.
        dir: PathBuf,
    },
    /// Point a tag at a checkpoint.
    Tag {
        /// NAME@STEP, or any other name of a checkpoint.
        model: String,
        /// It is made, or moved.
        tag: String,
    },
}

pub async fn models(args: ModelsArgs, common: &Common) -> Result<ExitCode> {
    let announce = |info: ModelInfo, what: String| {
        common.print(
            || json!({ "model": info.label(), "hash": info.hash }),
            || format!("{} {what}", info.label()),
        )
    };
    match args.action {
        None => {
            let cluster = common.connect()?;
            list(&cluster.client.models().await?, common)
        }
        Some(ModelAction::Import { path, name }) => {
            let checkpoint = models::load_outside(&path)?;
            // So that workers can check what they compute.
            let checkpoint =
                if checkpoint.config().probe.is_some() { checkpoint } else { herd_model::stamp(checkpoint)? };
            let cluster = common.connect()?;
            let publisher = Publisher::claim(&cluster.client, &name).await?;
            let published = publisher.publish(&checkpoint, Vec::new()).await;
            publisher.release().await;
            announce(published?, "is published".into())
        }
        Some(ModelAction::Export { model, dir }) => {
            common.fetch_model(&model).await?.save(&dir)?;
            common.print(
                || json!({ "model": model, "path": dir.to_string_lossy() }),
                || format!("{model} is in {}", dir.display()),
            )
        }
        Some(ModelAction::Tag { model, tag }) => {
            let cluster = common.connect()?;
            let info = cluster.client.resolve(&model.as_str().into()).await?;
            cluster.client.set_tag(&info.reference(), &tag).await?;
            announce(info, format!("is tagged {tag}"))
        }
    }
}

fn list(models: &[Model], common: &Common) -> Result<ExitCode> {
    let row = |(model, info): (&Model, &ModelInfo)| {
        let loss = or_dash(info.validation_loss.map(|loss| format!("{loss:.4}")));
        vec![
            info.label(),
            info.short_hash(),
            or_dash(info.game),
            info.family.clone(),
            info.parameters.to_string(),
            loss,
            model.tags_of(info.step).join(", "),
        ]
    };
    let rows =
        models.iter().flat_map(|model| model.checkpoints.iter().map(move |info| (model, info))).map(row);
    common.print(
        || json!({ "models": Value::from_iter(models.iter().map(Model::json)) }),
        || table(&["Model", "Hash", "Game", "Family", ">Parameters", ">Validation loss", "Tags"], rows),
    )
}
