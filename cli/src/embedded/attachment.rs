//! A command's hold on the embedded cluster.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, ErrorKind},
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::{Endpoint, Lock, RunFolder};
use crate::{commands::WorkerArgs, output};

const POLL: Duration = Duration::from_millis(3);

pub struct Attachment {
    pub endpoint: Endpoint,
    run: RunFolder,
    holds: Vec<File>,
    /// If this command started it.
    host: Option<Child>,
}

impl Attachment {
    /// Joins the home's cluster, starting it if need be.
    pub fn open(home: &Path, worker: &WorkerArgs, listen: Option<SocketAddr>) -> Result<Attachment> {
        let run = RunFolder::of(home)?;
        let _door = run.hold(Lock::Door)?;
        let holds = vec![run.share(Lock::Clients)?];
        let (host, endpoint) = loop {
            let host = run
                .try_hold(Lock::Host)?
                .map(|lock| start_host(home, &run, lock, worker, listen))
                .transpose()?;
            match fs::read(run.endpoint()) {
                Ok(endpoint) => break (host, serde_json::from_slice::<Endpoint>(&endpoint)?),
                // The command that started this host was killed before the host was ready.
                Err(cause) if cause.kind() == ErrorKind::NotFound && host.is_none() => {
                    std::thread::sleep(POLL)
                }
                Err(cause) => return Err(cause).context(run.endpoint().display().to_string()),
            }
        };
        if listen.is_some()
            && host.is_none()
            && listen.map(|address| format!("http://{address}")).as_ref() != Some(&endpoint.address)
        {
            bail!("the embedded cluster is already running at {}, and cannot move", endpoint.address);
        }
        if endpoint.worker != *worker && *worker != WorkerArgs::default() {
            output::note(
                "the embedded cluster is already running, and its worker keeps the settings that it has",
            );
        }
        Ok(Attachment { endpoint, run, holds, host })
    }

    /// Lets jobs be left to run, for as long as this attachment lasts.
    pub fn keep_up(&mut self) -> Result<()> {
        self.holds.push(self.run.share(Lock::Up)?);
        Ok(())
    }

    pub fn is_kept_up(&self) -> bool {
        self.probe(Lock::Up)
    }

    /// Behind the door, or two that look at once would see each other.
    fn probe(&self, lock: Lock) -> bool {
        self.run.hold(Lock::Door).and_then(|_door| self.run.is_held(lock)).unwrap_or(false)
    }

    /// Returns only if the host has died.
    pub async fn lost(&self) -> anyhow::Error {
        while self.probe(Lock::Host) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        anyhow::anyhow!("the embedded cluster has stopped: see {}", self.run.log().display())
    }
}

impl Drop for Attachment {
    /// The last to leave waits for the host, so that nothing outlives the command.
    fn drop(&mut self) {
        self.holds.clear();
        while !self.probe(Lock::Clients) {
            if !self.probe(Lock::Host) {
                self.host.as_mut().map(Child::wait);
                return;
            }
            std::thread::sleep(POLL);
        }
    }
}

fn start_host(
    home: &Path,
    run: &RunFolder,
    lock: File,
    worker: &WorkerArgs,
    listen: Option<SocketAddr>,
) -> Result<Child> {
    let _ = fs::remove_file(run.endpoint());
    let mut host = Command::new(std::env::current_exe()?)
        .args(["embedded-host", "--worker", &serde_json::to_string(worker)?])
        .args(listen.iter().flat_map(|address| ["--listen".to_owned(), address.to_string()]))
        .arg("--home")
        .arg(home)
        // The lock passes to the host as its standard input, with no moment in which it is free.
        .stdin(lock)
        .stdout(Stdio::piped())
        .stderr(File::create(run.log())?)
        // Ctrl-C is for the command, which still needs the cluster to wind up.
        .process_group(0)
        .spawn()
        .context("starting the embedded cluster")?;
    if BufReader::new(host.stdout.take().expect("it is piped")).read_line(&mut String::new())? == 0 {
        let (status, log) = (host.wait()?, fs::read_to_string(run.log())?);
        let cause =
            log.rsplit_once("error: ").map_or(format!("{status}: {log}"), |(_, cause)| cause.to_owned());
        bail!("the embedded cluster could not start: {}", cause.trim());
    }
    Ok(host)
}
