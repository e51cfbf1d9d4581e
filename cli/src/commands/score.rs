//! `herd score`: how well a model foresees the moves of recorded games.

use std::{num::NonZeroU16, path::PathBuf, process::ExitCode};

use anyhow::Result;
use herd_client::{games::Games, score::Score, threads_or_cores};
use herd_records::Wanted;

use super::{Common, predict::ModelArgs};
use crate::{output, signals};

#[derive(clap::Args)]
pub struct ScoreArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Game files or folders.
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// [default: one for each core]
    #[arg(long, env = "HERD_THREADS")]
    threads: Option<NonZeroU16>,
}

pub async fn score(args: ScoreArgs, common: &Common) -> Result<ExitCode> {
    let model = args.model.load(common).await?;
    let wanted = Wanted { game: Some(model.config().game), ..common.wanted() };
    let games = Games::read(&args.data, wanted, &signals::CALLER);
    let score = Score::of_model(&model, games, threads_or_cores(args.threads), || false)?;
    output::note(&score.summary);
    common.print(|| score.json(), || score.table())
}
