//! `herd ppo`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use herd::{commands::Common, signals};
use herd_trainer::{
    Changes,
    runs::{ClaimedRun, PpoResult, PpoRun, Trained, USUAL_KEEP, describe_scores},
};
use serde_json::{Value, json};

use crate::arguments::{RecipeArgs, RunArgs};

#[derive(clap::Args)]
#[command(mut_arg("keep", keep_help))]
#[command(mut_arg("minutes", |minutes| minutes.help("Train for this long [default: 30, or one pass over --data]")))]
#[command(mut_arg("from", |from| from.required_unless_present("resume")))]
pub struct PpoArgs {
    /// The new model's name.
    name: String,
    /// Learn from these stored games, and play none.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    data: Vec<PathBuf>,
    /// Resume although the stored games have changed.
    #[arg(long, requires_all = ["resume", "data"])]
    accept_changed_data: bool,
    /// Settings, as TOML.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change a key on top of the file, such as kl_weight=0.1.
    #[arg(long, value_name = "KEY=VALUE", value_parser = Changes::from_flag)]
    set: Vec<Changes>,
    #[command(flatten)]
    run: RunArgs,
}

pub fn keep_help(keep: clap::Arg) -> clap::Arg {
    keep.help(format!(
        "Delete all but the newest N checkpoints, besides those that a tag or a job needs [default: {USUAL_KEEP}]"
    ))
}

pub async fn ppo(args: PpoArgs, common: &Common) -> Result<ExitCode> {
    let changes = RecipeArgs { preset: None, config: args.config, set: args.set }.changes()?;
    let cluster = common.connect()?;
    let ppo = PpoRun { data: &args.data, changes: &changes, accept_changed_data: args.accept_changed_data };
    let train = async |claimed: &mut ClaimedRun| {
        claimed.keep_by_default(USUAL_KEEP);
        ppo.train(claimed).await
    };
    let PpoResult { trained, scores } =
        ClaimedRun::hold(&cluster, &args.name, &args.run.settings(common), train).await?;
    report(trained, &scores, common)
}

/// Prints how a run that plays has ended. `scores` are against its opponents.
pub fn report(
    Trained { summary, latest }: Trained,
    scores: &[(String, f64)],
    common: &Common,
) -> Result<ExitCode> {
    let at = summary.progress;
    let json = || {
        json!({
            "model": latest.label(), "hash": latest.hash, "steps": at.steps, "positions": at.positions,
            "seconds": at.seconds, "scores": Value::from_iter(scores.to_vec()),
        })
    };
    let text = || {
        format!(
            "{}: {} positions in {:.0} s{}",
            latest.label(),
            at.positions,
            at.seconds,
            describe_scores(scores)
        )
    };
    common.print(json, text)?;
    Ok(signals::status(summary.is_complete() && signals::CALLER.stop_reason().is_none()))
}
