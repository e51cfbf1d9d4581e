//! `herd alphazero`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use herd::commands::Common;
use herd_trainer::runs::{AlphaZeroRun, ClaimedRun, USUAL_KEEP};

use crate::{
    arguments::{RecipeArgs, RunArgs},
    ppo::{keep_help, report},
};

#[derive(clap::Args)]
#[command(mut_arg("keep", keep_help))]
#[command(mut_arg("minutes", |minutes| minutes.help("Train for this long [default: 30]")))]
#[command(mut_arg("from", |from| from.help("Start from this model's weights [default: untrained ones]")))]
#[command(mut_arg("set", |set| set.help("Change a key on top of the preset or the file, such as sims=64")))]
pub struct AlphaZeroArgs {
    /// The new model's name.
    name: String,
    /// Mix these recorded games in, as `data_share` of each batch.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    data: Vec<PathBuf>,
    #[command(flatten)]
    recipe: RecipeArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn alphazero(args: AlphaZeroArgs, common: &Common) -> Result<ExitCode> {
    let run = AlphaZeroRun { data: &args.data, changes: &args.recipe.changes()? };
    let cluster = common.connect()?;
    let train = async |claimed: &mut ClaimedRun| {
        claimed.keep_by_default(USUAL_KEEP);
        run.train(claimed).await
    };
    let trained = ClaimedRun::hold(&cluster, &args.name, &args.run.settings(common), train).await?;
    report(trained, &[], common)
}
