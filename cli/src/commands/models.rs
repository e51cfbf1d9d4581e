use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use herd_checkpoint::{Precision, write_new_files};
use herd_client::{Publisher, models};
use herd_jobs::{Difference, Model, ModelInfo, ModelRef, Provenance};
use herd_web::Site;
use serde_json::{Value, json};

use super::{Common, housekeeping};
use crate::output::{or_dash, table};

#[derive(clap::Args)]
pub struct ModelsArgs {
    #[command(subcommand)]
    action: Option<ModelAction>,
}

#[derive(clap::Subcommand)]
enum ModelAction {
    /// Say what made a checkpoint: its recipe, parent, data, seed and version.
    Show {
        /// NAME, NAME@TAG, a checkpoint's path or hf:OWNER/NAME.
        model: String,
    },
    /// List what differs between two checkpoints, and between what made them.
    Diff { a: String, b: String },
    /// Publish a checkpoint, or all that `export --whole` wrote, under a new name.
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
        /// Write a static website instead, where the model plays in the visitor's browser.
        #[arg(long)]
        web: bool,
        /// Of the website's weights: int8 or f32 [default: int8, unless the model is too inexact in it].
        #[arg(long, requires = "web")]
        precision: Option<Precision>,
        /// Write all of the name's checkpoints, with its tags, curves and resumable state, for another cluster.
        #[arg(long, conflicts_with = "web")]
        whole: bool,
    },
    /// Point a tag at a checkpoint.
    Tag {
        /// NAME@STEP, or any other name of a checkpoint.
        model: String,
        /// It is made, or moved.
        tag: String,
    },
    /// Remove a tag, and leave its checkpoint.
    Untag {
        #[arg(value_name = "NAME@TAG")]
        tag: ModelRef,
    },
    /// Delete a checkpoint, or a name with its checkpoints, curves, state and loop. Results stay.
    Delete {
        #[arg(value_name = "NAME[@TAG]")]
        model: String,
        /// Do not ask.
        #[arg(long, short)]
        yes: bool,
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
        Some(ModelAction::Show { model }) => {
            let [shown] = provenances([model], common).await?;
            let row = |(key, value): (String, Value)| vec![key, Provenance::text(&value)];
            let rows = shown.facts().into_iter().filter(|(key, _)| key != "model").map(row);
            common.print(|| shown.json(), || table(&["model", &shown.info.label()], rows))
        }
        Some(ModelAction::Diff { a, b }) => diff(provenances([a, b], common).await?, common),
        Some(ModelAction::Import { path, name }) if herd_client::is_exported_run(path.as_ref()) => announce(
            common.connect()?.import_run(path.as_ref(), &name).await?,
            "is published, with its run".into(),
        ),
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
        Some(ModelAction::Export { model, dir, web: true, precision, .. }) => {
            export_site(&model, &dir, precision, common).await
        }
        Some(ModelAction::Export { model, dir, whole, .. }) => {
            match whole {
                true => common.connect()?.export_run(&model, &dir).await?,
                false => common.fetch_model(&model).await?.save(&dir)?,
            }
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
        Some(ModelAction::Untag { tag }) => {
            let cluster = common.connect()?;
            let info = cluster.client.resolve(&tag).await?;
            cluster.client.remove_tag(&tag.name, &tag.tag).await?;
            announce(info, format!("is no longer tagged {}", tag.tag))
        }
        Some(ModelAction::Delete { model, yes }) => housekeeping::delete_model(&model, yes, common).await,
    }
}

async fn export_site(
    model: &str,
    dir: &Path,
    precision: Option<Precision>,
    common: &Common,
) -> Result<ExitCode> {
    // The site is public, so it shows only the last part of a path.
    let name = Path::new(model.strip_prefix("model:").unwrap_or(model)).file_name();
    let name = name.map_or("Herd".into(), |name| name.to_string_lossy());
    let site = Site::new(&name, &common.fetch_model(model).await?, precision)?;
    write_new_files(dir, &site.files)?;
    let bytes: usize = site.files.iter().map(|(_, contents)| contents.len()).sum();
    common.print(
        || json!({ "model": model, "path": dir.to_string_lossy(), "precision": site.precision, "bytes": bytes }),
        || {
            format!(
                "{model} is in {dir}, as a website of {:.1} MB with weights in {}\n\
                 Put it on any file host, or try it: python3 -m http.server --bind 127.0.0.1 --directory {dir}",
                bytes as f64 / 1e6,
                site.precision,
                dir = dir.display(),
            )
        },
    )
}

/// Paths need no cluster.
async fn provenances<const N: usize>(names: [String; N], common: &Common) -> Result<[Provenance; N]> {
    let cluster = names.iter().any(|name| !models::is_path(name)).then(|| common.connect()).transpose()?;
    let mut found = Vec::new();
    for name in &names {
        found.push(match &cluster {
            Some(cluster) => cluster.provenance(name).await?,
            None => models::provenance_outside(name.strip_prefix("model:").unwrap_or(name))?,
        });
    }
    Ok(found.try_into().ok().expect("there is one for each name"))
}

fn diff([a, b]: [Provenance; 2], common: &Common) -> Result<ExitCode> {
    let differences = a.differences(&b);
    let [a, b] = [a, b].map(|one| one.info.label());
    let json = || {
        let by_key = differences.iter().map(|Difference { key, values }| (key.clone(), json!(values)));
        json!({ "models": [a, b], "differences": Value::from_iter(by_key) })
    };
    let row = |Difference { key, values }: &Difference| {
        [key.clone()].into_iter().chain(values.iter().map(Provenance::text)).collect()
    };
    common.print(json, || match differences.is_empty() {
        true => format!("{a} and {b} are the same checkpoint"),
        false => table(&["", &a, &b], differences.iter().map(row)),
    })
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
