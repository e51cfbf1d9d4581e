//! `herd uci`: a model as an engine, for GUIs and match runners.

use std::{
    io::{self, BufRead},
    process::ExitCode,
    sync::mpsc,
    thread,
};

use anyhow::Result;
use herd_arena::{Stream, stream};
use herd_jobs::ModelHash;

use super::{Common, predict::ModelArgs};
use crate::output::print;

#[derive(clap::Args)]
pub struct UciArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// For sampling [default: a new one].
    #[arg(long)]
    seed: Option<u64>,
}

pub async fn uci(args: UciArgs, common: &Common) -> Result<ExitCode> {
    let checkpoint = args.model.fetch(common).await?;
    // The hash tells a match runner which weights these are, since a tag moves.
    let name = format!("Herd {} {:.16}", args.model.model, ModelHash::of(&checkpoint.to_bundle()));
    let model = args.model.load_for_play(&checkpoint)?;
    drop(checkpoint);
    let rng = stream(args.seed.unwrap_or_else(rand::random), Stream::Game(0));
    // Input has a thread of its own, so that a search can look for `stop` without waiting.
    let (sender, input) = mpsc::channel();
    thread::spawn(move || {
        let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    herd_arena::uci::serve(&model, &name, rng, input, &mut |text| print(text))?;
    Ok(ExitCode::SUCCESS)
}
