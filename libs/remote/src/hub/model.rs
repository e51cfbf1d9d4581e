//! The files of a model, which are kept in the cache that Hugging Face's own tools use.

use std::{fs, path::PathBuf, pin::pin};

use hf_hub::{
    HFRepository, RepoTypeModel,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use tokio::sync::watch;

use super::{client, is_name};
use crate::{RemoteError, network::Network, retry::Retries};

pub struct HubModel {
    network: &'static Network,
    repository: HFRepository<RepoTypeModel>,
}

/// Passes on each sign of progress, with the size that the server has announced.
struct Watcher(watch::Sender<Option<u64>>);

impl ProgressHandler for Watcher {
    fn on_progress(&self, event: &ProgressEvent) {
        self.0.send_modify(|size| {
            if let ProgressEvent::Download(DownloadEvent::Start { total_bytes: bytes @ 1.., .. }) = event {
                *size = Some(*bytes);
            }
        });
    }
}

impl HubModel {
    /// `name` is `OWNER/NAME`.
    pub fn new(name: &str) -> Result<HubModel, RemoteError> {
        let Some((owner, model)) =
            name.split_once('/').filter(|(owner, model)| is_name(owner) && is_name(model))
        else {
            return Err(RemoteError::Address(format!("write hf:OWNER/NAME, not hf:{name}")));
        };
        let network = Network::shared()?;
        Ok(HubModel { network, repository: client(network, 0)?.model(owner, model) })
    }

    /// The file's place in the cache, or None if the model has no such file. It is downloaded only if it has changed.
    pub fn fetch(&self, file: &str, most_bytes: u64) -> Result<Option<PathBuf>, RemoteError> {
        if file.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Ok(None);
        }
        let download = async |_| self.download(file, most_bytes).await;
        match self.network.block_on(Retries::at_first_contact().until_done(file, download)) {
            Err(RemoteError::NotFound(_)) => Ok(None),
            fetched => fetched.map(Some),
        }
    }

    async fn download(&self, file: &str, most_bytes: u64) -> Result<PathBuf, RemoteError> {
        let (sender, mut size) = watch::channel(None);
        let watcher = Watcher(sender.clone());
        let mut download = pin!(self.repository.download_file().filename(file).progress(watcher).send());
        let path = loop {
            tokio::select! {
                path = &mut download => break path?,
                progress = self.network.unless_stalled(size.changed()) => drop(progress?),
            }
            if size.borrow().is_some_and(|size| size > most_bytes) {
                return Err(RemoteError::TooLarge(most_bytes));
            }
        };
        // The client does not look at a download's status, and so would keep an error's page as the file.
        let found = fs::metadata(&path)?.len();
        if sender.borrow().is_some_and(|size| size != found) {
            fs::remove_file(path.canonicalize()?)?;
            let _ = fs::remove_file(&path);
            return Err(RemoteError::Broken("the server sent something else than the file".into()));
        }
        Ok(path)
    }
}
