//! Reaching a cluster: one at an address, or the embedded one in the home folder.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use herd_jobs::{ModelInfo, Worker};
use herd_proto::Client;

use crate::{
    Caller, Error, Result, WorkerSettings,
    embedded::{Addresses, Attachment, EmbeddedError, Hosting},
};

const WORKER_START: Duration = Duration::from_secs(10);

/// The defaults give the embedded cluster in the usual home folder. No environment variable changes them.
#[derive(Clone, Default)]
pub struct Settings {
    /// Where the embedded cluster keeps its models and jobs. By default it is `~/.local/share/herd`.
    pub home: Option<PathBuf>,
    /// An orchestrator to use instead of the embedded cluster.
    pub address: Option<String>,
    /// By default it is the home folder's, which never leaves this machine.
    pub token: Option<String>,
    /// For the embedded cluster, unless it is already running.
    pub worker: WorkerSettings,
    pub hosting: Hosting,
    /// The heading of the moves in tables of games. By default it is found by its name or content.
    pub moves_column: Option<String>,
    pub caller: Caller,
}

impl Settings {
    /// Makes the folder if it is not there, for its owner alone.
    pub fn open_home(&self) -> Result<PathBuf> {
        let usual = || dirs::data_dir().map(|data| data.join("herd"));
        let path = self.home.clone().or_else(usual).ok_or(Error::NoHome)?;
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.and_then(|()| path.canonicalize()).map_err(|cause| Error::Home { path, cause })
    }

    /// The given token, or else the home folder's, which is made on first use.
    pub fn read_token(&self) -> Result<String> {
        if let Some(token) = &self.token {
            return Ok(token.clone());
        }
        let path = self.open_home()?.join("token");
        if !path.exists() {
            // If two programs race to make it, both go on with the winner's.
            let _ =
                private_file(&path, &format!("{:032x}\n", rand::random::<u128>()))?.persist_noclobber(&path);
        }
        let token = fs::read_to_string(&path).map_err(Error::at(&path))?.trim().to_owned();
        if token.is_empty() { Err(Error::EmptyToken(path)) } else { Ok(token) }
    }

    pub fn remote_client(&self, address: &str) -> Result<Client> {
        if !Client::is_loopback(address)? && self.token.is_none() {
            return Err(Error::NoToken);
        }
        Ok(Client::new(address, &self.read_token()?)?)
    }
}

/// Dropping the last one that uses an embedded cluster shuts that down, and waits until it has gone.
pub struct Cluster {
    pub client: Client,
    pub settings: Settings,
    embedded: Option<Attachment>,
    /// By family: see [`Cluster::add_weightless_model`].
    pub(crate) weightless_models: BTreeMap<String, ModelInfo>,
}

impl Cluster {
    /// Blocks while an embedded cluster starts. It needs a tokio runtime.
    pub fn connect(settings: Settings) -> Result<Cluster> {
        let (client, embedded) = match &settings.address {
            Some(address) => (settings.remote_client(address)?, None),
            None => {
                let attachment = Attachment::open(&settings, Addresses::default())?;
                (Client::new(&attachment.endpoint.address, &attachment.endpoint.token)?, Some(attachment))
            }
        };
        Ok(Cluster { client, settings, embedded, weightless_models: BTreeMap::new() })
    }

    pub fn caller(&self) -> &Caller {
        &self.settings.caller
    }

    pub fn embedded(&self) -> Option<&Attachment> {
        self.embedded.as_ref()
    }

    /// Whether the cluster lasts only as long as the programs that use it.
    pub fn is_transient(&self) -> bool {
        self.embedded().is_some_and(|embedded| !embedded.is_kept_up())
    }

    /// Lets jobs be left to run on an embedded cluster, for as long as this lasts.
    pub fn keep_up(&mut self) -> Result<()> {
        self.embedded.as_mut().map_or(Ok(()), Attachment::keep_up)
    }

    /// For a job that is to be left running.
    pub fn require_lasting(&self) -> Result<()> {
        if self.is_transient() {
            let advice = "--detach needs a cluster that stays up: run `herd up` first, or give --cluster";
            return Err(Error::Invalid(advice.into()));
        }
        Ok(())
    }

    /// An embedded worker that has just been started gets a moment to report, and to prove its engines.
    pub async fn workers(&self) -> Result<Vec<Worker>> {
        let started = Instant::now();
        loop {
            let workers = self.client.workers().await?;
            let is_ready = workers.iter().any(|worker| !worker.proving_engines);
            if is_ready || self.embedded.is_none() || started.elapsed() > WORKER_START {
                return Ok(workers);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits for a cluster that is away. Its users must also wait for [`Caller::stopped`].
    pub fn patient_client(&self) -> Client {
        self.client.with_patience(Duration::MAX)
    }

    /// For work that runs an engine, whose name could otherwise stand for another program or network.
    pub fn require_given_engines(&self) -> Result<()> {
        if self.embedded().is_some_and(|embedded| embedded.has_other_engines) {
            return Err(EmbeddedError::OtherEngines.into());
        }
        Ok(())
    }
}

/// The token in an environment variable, unless that is blank.
pub fn token_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// A file that only its owner can read, ready to be renamed to `path`.
pub(crate) fn private_file(path: &Path, contents: &str) -> Result<tempfile::NamedTempFile> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all().map(|()| file)
    };
    write().map_err(Error::at(path))
}
