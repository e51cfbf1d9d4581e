//! The commands that train, and the program that has them.

use std::{
    env, fs, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use herd_jobs::VERSION;

/// Must match the version in scripts/setup.sh.
const LIBTORCH: &str = "2.11.0";
/// By which `herd-train` knows the `herd` that it took over from.
const CALLER: &str = "HERD_PROGRAM";

#[derive(clap::Subcommand)]
pub enum Training<T: Args, P: Args, A: Args, L: Args, D: Args> {
    /// Train a model on recorded games, publishing checkpoints as it goes.
    Train(T),
    /// Make a model stronger by playing games, with PPO.
    Ppo(P),
    /// Make a model stronger by self-play with search, from another model or from nothing.
    Alphazero(A),
    /// Train, rate each new checkpoint, and promote those that beat the best.
    Loop(L),
    /// Run the example loops, which train a small model, improve it by self-play and rate each checkpoint.
    Demo(D),
}

fn program() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.with_file_name("herd-train")).filter(|path| path.exists())
}

/// The program that starts quickest.
pub(crate) fn herd() -> io::Result<PathBuf> {
    env::var_os(CALLER).map_or_else(env::current_exe, |path| Ok(path.into()))
}

/// What follows the arrow in the line that `ldd` would give for `herd-train`'s LibTorch.
fn linked_libtorch(program: &Path) -> Option<String> {
    let listed = Command::new(program).env("LD_TRACE_LOADED_OBJECTS", "1").output().ok()?.stdout;
    String::from_utf8_lossy(&listed)
        .lines()
        .find_map(|line| Some(line.split_once("libtorch_cpu.so => ")?.1.into()))
}

/// What training lacks on this machine, and how to get it.
pub fn absence() -> Option<(&'static str, String)> {
    let Some(program) = program() else {
        return Some(("there is no herd-train beside this herd", "install the cpu or cuda flavour".into()));
    };
    let folder = program.parent()?.with_file_name("lib/herd");
    let fetch = format!("pip install --target '{}' torch=={LIBTORCH}", folder.display());
    let remedy = format!("`{fetch}` gives it one, and leaves your own PyTorch as it is");
    (linked_libtorch(&program)? == "not found").then_some(("herd-train has no LibTorch", remedy))
}

fn trainer() -> Result<PathBuf> {
    if let Some((lack, remedy)) = absence() {
        bail!("{lack}, and training needs it: {remedy}");
    }
    program().context("herd-train has gone")
}

/// That `herd-train` starts, and is of this version. Returns the folder of its LibTorch.
pub fn check() -> Result<PathBuf> {
    let program = trainer()?;
    let Output { status, stdout, stderr } = Command::new(&program).arg("--version").output()?;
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
    let linked = linked_libtorch(&program).unwrap_or_default();
    Ok(fs::canonicalize(linked.split_once("/libtorch_cpu.so ").context("herd-train links no LibTorch")?.0)?)
}

/// Becomes `herd-train`, with the same arguments. It returns only if that fails.
pub fn hand_over() -> anyhow::Error {
    let run =
        || Ok(Command::new(trainer()?).args(env::args_os().skip(1)).env(CALLER, env::current_exe()?).exec());
    run().map_or_else(|cause| cause, |cause| anyhow!("herd-train could not be run: {cause}"))
}
