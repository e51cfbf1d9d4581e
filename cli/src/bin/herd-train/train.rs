//! `herd train`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use herd::{commands::Common, signals};
use herd_trainer::{
    Ending,
    runs::{ClaimedRun, DryRun, SupervisedRun, Trained, describe_score},
};
use serde_json::json;

use crate::arguments::{RecipeArgs, RunArgs, positive};

#[derive(clap::Args)]
pub struct TrainArgs {
    /// Game files, tables, folders or URLs.
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// The model's name, which must be new unless the run resumes.
    #[arg(long, required_unless_present = "dry_run")]
    name: Option<String>,
    #[command(flatten)]
    pub recipe: RecipeArgs,
    /// Train for this many passes over the games [default: 4].
    #[arg(long, group = "budget", value_parser = positive)]
    pub epochs: Option<f64>,
    #[command(flatten)]
    pub run: RunArgs,
    /// Resume although the games have changed, with a new pass over them.
    #[arg(long, requires = "resume")]
    pub accept_changed_data: bool,
    /// Only open the games, describe them, and time the loader.
    #[arg(long, conflicts_with_all = ["resume", "from"])]
    dry_run: bool,
}

pub async fn train(args: TrainArgs, common: &Common) -> Result<ExitCode> {
    let changes = args.recipe.changes()?;
    let settings = args.run.settings(common);
    let supervised = SupervisedRun {
        data: &args.data,
        changes: &changes,
        epochs: args.epochs,
        accept_changed_data: args.accept_changed_data,
    };
    let Some(name) = args.name.as_deref().filter(|_| !args.dry_run) else {
        let DryRun { games, positions, seconds, threads, rate } =
            supervised.dry_run(&settings, &common.settings()).await?;
        let json = || {
            json!({
                "games": games, "positions": positions, "seconds": seconds, "loader_positions_per_second": rate,
            })
        };
        let loaders =
            if threads == 1 { "one thread loads".into() } else { format!("{threads} threads load") };
        let text = || format!("{games} games ready in {seconds:.1} s; {loaders} {rate:.0} positions/s");
        return common.print(json, text);
    };
    let cluster = common.connect()?;
    let train = async |claimed: &mut ClaimedRun| supervised.train(claimed).await;
    let Trained { summary, latest } = ClaimedRun::hold(&cluster, name, &settings, train).await?;

    let (at, validation, test) = (summary.progress, summary.validation, summary.test);
    let batch_games = summary.state.recipe()?.batch_games;
    let json = || {
        json!({
            "model": latest.label(), "hash": latest.hash, "parameters": latest.parameters,
            "steps": at.steps, "positions": at.positions, "tokens": at.tokens, "seconds": at.seconds,
            "validation_loss": validation.map(|score| score.loss),
            "validation_accuracy": validation.and_then(|score| score.accuracy),
            "test_loss": test.map(|score| score.loss), "test_accuracy": test.and_then(|score| score.accuracy),
            "batch_games": batch_games, "stopped_early": summary.ending == Ending::NoBetter,
        })
    };
    let text = || {
        let scores = describe_score("validation", validation) + &describe_score("test", test);
        format!("{}: {} positions in {:.0} s{scores}", latest.label(), at.positions, at.seconds)
    };
    common.print(json, text)?;
    Ok(signals::status(summary.is_complete()))
}
