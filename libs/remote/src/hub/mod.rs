//! The Hugging Face Hub, or the server that `HF_ENDPOINT` names, through `hf-hub`.
//!
//! That client times nothing out and ignores the waits that a server asks for, so its calls are timed and repeated
//! here.

mod data_set;
mod model;

use std::{env, fs, path::PathBuf};

pub(crate) use data_set::list;
use hf_hub::{HFClient, HFError};
pub use model::HubModel;
use reqwest::StatusCode;

use crate::{RemoteError, network::Network};

/// From `HF_TOKEN`, or the file that `hf auth login` writes.
fn token() -> Option<String> {
    let is_set = |text: &String| !text.trim().is_empty();
    let stored = || {
        let path =
            env::var_os("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), PathBuf::from);
        fs::read_to_string(path).ok()
    };
    let is_disabled = env::var("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_ok_and(|value| is_set(&value));
    let token = env::var("HF_TOKEN").ok().filter(is_set).or_else(stored);
    token.filter(|token| is_set(token) && !is_disabled).map(|token| token.trim().to_owned())
}

/// `retries` is how often the client itself repeats a request.
fn client(network: &Network, retries: usize) -> Result<HFClient, RemoteError> {
    let builder = HFClient::builder().client(network.client.clone()).retry_max_attempts(retries);
    let builder = match token() {
        Some(token) => builder.token(token),
        None => builder,
    };
    builder.build().map_err(|cause| RemoteError::Refused(format!("HF_ENDPOINT cannot be used: {cause}")))
}

/// Whether it can be an owner's or a repository's name. Anything else could lead to another URL.
fn is_name(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl From<HFError> for RemoteError {
    fn from(error: HFError) -> RemoteError {
        match error {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => RemoteError::HubDenied,
            HFError::RepoNotFound { .. } | HFError::RevisionNotFound { .. } => {
                RemoteError::NotFound("repository or revision")
            }
            HFError::EntryNotFound { .. } => RemoteError::NotFound("file"),
            HFError::RateLimited { retry_after, context } => {
                RemoteError::Busy { status: context.status, wait: retry_after }
            }
            HFError::Http { context } => match context.status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => RemoteError::HubDenied,
                StatusCode::NOT_FOUND => RemoteError::NotFound("file"),
                // The client does not pass on the wait that these may have asked for.
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                    RemoteError::Busy { status: context.status, wait: None }
                }
                status => RemoteError::Status(status),
            },
            HFError::Request { source, .. } => source.into(),
            HFError::Io(cause) => cause.into(),
            HFError::Xet { .. } | HFError::CacheLockTimeout { .. } => RemoteError::Broken(error.to_string()),
            _ => RemoteError::Refused(error.to_string()),
        }
    }
}
