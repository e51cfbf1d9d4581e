//! `herd du`, and the commands that choose and delete jobs and models.

use std::{cmp::Reverse, io, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use herd_client::{
    Cluster,
    housekeeping::{Deletion, JobFilter, parse_age, size_on_disk},
};
use herd_jobs::{JobKind, JobState, ModelUsage};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::{Common, jobs};
use crate::{
    Usage,
    output::{self, table},
};

/// The folders of a home that can grow large, besides its store.
const HOME_FOLDERS: [&str; 5] = ["cache", "feeds", "redis", "tensorboard", "unpublished"];
/// `herd du` lists this many jobs, and sums the rest.
const LARGEST_JOBS: usize = 20;

#[derive(clap::Args)]
pub struct FilterArgs {
    /// A job, a ladder or a tournament, or a pattern such as 'loop.m.*'.
    id: Option<String>,
    /// Only jobs in one of these states.
    #[arg(long, value_delimiter = ',', value_parser = one_of(JobState::ALL, JobState::name))]
    state: Vec<JobState>,
    /// Only jobs of one of these kinds.
    #[arg(long, value_delimiter = ',', value_parser = one_of(JobKind::ALL, JobKind::name))]
    kind: Vec<JobKind>,
    /// Only jobs in which this NAME or NAME@STEP plays.
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Only jobs submitted at least this long ago, such as 12h or 7d.
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Option<Duration>,
}

impl From<FilterArgs> for JobFilter {
    fn from(FilterArgs { id, state, kind, model, older_than }: FilterArgs) -> JobFilter {
        JobFilter { id, states: state, kinds: kind, model, older_than }
    }
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let named =
        move |text: String| all.into_iter().find(|&one| name(one) == text).expect("clap has checked it");
    PossibleValuesParser::new(all.map(name)).map(named)
}

fn confirm(question: String) -> Result<()> {
    output::note(format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim_start_matches('\u{feff}').trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was deleted: answer y, or give --yes");
    }
    Ok(())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Jobs that were named by an id go with no question. A filter's are shown first, and it passes over running ones.
pub async fn delete_jobs(
    cluster: &Cluster,
    filter: JobFilter,
    yes: bool,
    common: &Common,
) -> Result<ExitCode> {
    if filter == JobFilter::default() {
        bail!(Usage(
            "say which jobs to delete: an id, a pattern such as '*', --state or --older-than".into()
        ));
    }
    let named =
        filter.plain_id().filter(|_| filter == JobFilter { id: filter.id.clone(), ..JobFilter::default() });
    let mut chosen = cluster.select_jobs(&filter).await?;
    if named.is_none() {
        for job in chosen.extract_if(.., |job| job.state == JobState::Running) {
            output::note(format!("job {} is running, and stays", job.id));
        }
        if !yes && !chosen.is_empty() {
            confirm(format!(
                "{}\nDelete {}, games included?",
                jobs::listing(&chosen),
                counted(chosen.len(), "job")
            ))?;
        }
    }
    let ids: Vec<String> = chosen.into_iter().map(|job| job.id).collect();
    let bytes = cluster.client.delete_jobs(ids.clone()).await?;
    common.print(
        || json!({ "job": named, "state": "deleted", "jobs": ids, "bytes": bytes }),
        || match named {
            Some(id) => format!("job {id} is deleted"),
            None => format!("deleted {}, {}", counted(ids.len(), "job"), HumanBytes(bytes)),
        },
    )
}

fn describe(Deletion { in_cluster, files, bytes, .. }: &Deletion) -> String {
    let model = &in_cluster.model;
    let mut lines = vec![match &model.checkpoints[..] {
        [checkpoint] if !in_cluster.is_whole_name => format!("the checkpoint {}", checkpoint.label()),
        all => format!(
            "the model {}: {}, its curves and any loop's history",
            model.name,
            counted(all.len(), "checkpoint")
        ),
    }];
    let tags: Vec<&str> = model.tags.keys().map(String::as_str).filter(|&tag| tag != "latest").collect();
    lines.extend((!tags.is_empty()).then(|| format!("its tags: {}", tags.join(", "))));
    lines.extend(in_cluster.has_state.then(|| "the state that --resume needs".into()));
    lines.extend(files.iter().map(|path| path.display().to_string()));
    let mut text = format!("  {}\nThat frees {}.", lines.join("\n  "), HumanBytes(*bytes));
    if !in_cluster.kept_for.is_empty() {
        text += &format!(" Weights stay for {}.", in_cluster.kept_for.join(", "));
    }
    text
}

pub async fn delete_model(model: &str, yes: bool, common: &Common) -> Result<ExitCode> {
    let cluster = common.connect()?;
    let plan = cluster.plan_deletion(model).await?;
    if !yes {
        confirm(format!("This deletes for good:\n{}\nDelete?", describe(&plan)))?;
    }
    let deleted = cluster.delete_model(plan).await?;
    let checkpoints = deleted.in_cluster.model.checkpoints.iter();
    let checkpoints =
        Value::from_iter(checkpoints.map(|info| json!({ "model": info.label(), "hash": info.hash })));
    common.print(
        || json!({ "model": model, "deleted": checkpoints, "bytes": deleted.bytes, "kept_for": deleted.in_cluster.kept_for }),
        || format!("Deleted:\n{}", describe(&deleted)),
    )
}

pub async fn du(common: &Common) -> Result<ExitCode> {
    let cluster = common.connect()?;
    let usage = cluster.client.usage().await?;
    let mut models = Vec::from_iter(usage.models);
    models.sort_by_key(|(_, model)| Reverse(model.bytes));
    let mut jobs = Vec::from_iter(usage.jobs);
    jobs.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let home = cluster.settings.open_home()?;
    let folders = HOME_FOLDERS.map(|folder| (folder, size_on_disk(&home.join(folder))));

    let json = || {
        let model = |(name, model): &(String, ModelUsage)| json!({ "name": name, "bytes": model.bytes, "checkpoints": model.checkpoints, "state_bytes": model.state_bytes });
        json!({
            "bytes": usage.bytes,
            "models": Value::from_iter(models.iter().map(model)),
            "jobs": Value::from_iter(jobs.iter().map(|(id, bytes)| json!({ "job": id, "bytes": bytes }))),
            "unused_bytes": usage.unused_bytes,
            "redis_bytes": usage.redis_bytes,
            "home": Value::from_iter(folders),
        })
    };
    let text = || {
        let mut rows = Vec::new();
        for (name, model) in &models {
            let state = if model.state_bytes > 0 { " and a state to resume from" } else { "" };
            rows.push((
                model.bytes,
                format!("model {name}: {}{state}", counted(model.checkpoints as usize, "checkpoint")),
            ));
        }
        let (largest, rest) = jobs.split_at(jobs.len().min(LARGEST_JOBS));
        rows.extend(largest.iter().map(|(id, bytes)| (*bytes, format!("job {id}"))));
        rows.push((rest.iter().map(|(_, bytes)| bytes).sum(), counted(rest.len(), "other job")));
        rows.push((usage.unused_bytes, "unused, for `herd gc`".into()));
        rows.retain(|&(bytes, _)| bytes > 0);
        rows.push((usage.bytes, "the whole store".into()));
        rows.push((usage.redis_bytes, "Redis's memory".into()));
        let used = folders.iter().filter(|(_, bytes)| *bytes > 0);
        rows.extend(used.map(|(folder, bytes)| (*bytes, home.join(folder).display().to_string())));
        table(
            &[">Size", "Held by"],
            rows.into_iter().map(|(bytes, what)| vec![HumanBytes(bytes).to_string(), what]),
        )
    };
    common.print(json, text)
}
