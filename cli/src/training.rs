//! The commands that train, and the program that has them.

use std::{
    env, fs, io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Output},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use herd_jobs::VERSION;

pub const ABSENT: &str = "there is no herd-train beside this herd";
/// By which `herd-train` knows the `herd` that it took over from.
const CALLER: &str = "HERD_PROGRAM";

#[derive(clap::Subcommand)]
pub enum Training<T: Args, P: Args, L: Args, D: Args> {
    /// Train a model on recorded games, publishing checkpoints as it goes.
    Train(T),
    /// Make a model stronger by playing games, with PPO.
    Ppo(P),
    /// Train, rate each new checkpoint, and promote those that beat the best.
    Loop(L),
    /// Run the example loop, which trains a small model and rates each checkpoint.
    Demo(D),
}

pub fn program() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.with_file_name("herd-train")).filter(|path| path.exists())
}

/// The program that starts quickest.
pub(crate) fn herd() -> io::Result<PathBuf> {
    env::var_os(CALLER).map_or_else(env::current_exe, |path| Ok(path.into()))
}

fn command() -> Result<Command> {
    let absent = || format!("{ABSENT}, and training needs it: install the cpu or cuda flavour");
    Ok(Command::new(program().with_context(absent)?))
}

/// That `herd-train` starts, and is of this version. Returns the folder of its LibTorch.
pub fn check() -> Result<PathBuf> {
    let Output { status, stdout, stderr } = command()?.arg("--version").output()?;
    ensure!(
        status.success(),
        "herd-train does not start ({status}): {}",
        String::from_utf8_lossy(&stderr).trim()
    );
    let version = String::from_utf8_lossy(&stdout);
    ensure!(
        version.trim() == format!("herd {VERSION}"),
        "herd-train is of {}, and this is {VERSION}",
        version.trim()
    );
    // As `ldd` does.
    let listed = String::from_utf8(command()?.env("LD_TRACE_LOADED_OBJECTS", "1").output()?.stdout)?;
    let found = listed.lines().find_map(|line| line.split_once(" => ")?.1.split_once("/libtorch_cpu.so "));
    Ok(fs::canonicalize(found.context("herd-train links no LibTorch")?.0)?)
}

/// Becomes `herd-train`, with the same arguments. It returns only if that fails.
pub fn hand_over() -> anyhow::Error {
    let run = || Ok(command()?.args(env::args_os().skip(1)).env(CALLER, env::current_exe()?).exec());
    run().map_or_else(|cause| cause, |cause| anyhow!("herd-train could not be run: {cause}"))
}
