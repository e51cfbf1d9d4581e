use std::{error::Error, io, iter, time::Duration};

use reqwest::StatusCode;

/// No message repeats a URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("{0}")]
    Address(String),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("no file matches")]
    NoMatch,
    #[error("there is no such repository, or it needs an HF_TOKEN that may read it")]
    HubDenied,
    #[error("the server answered {0}")]
    Status(StatusCode),
    /// The server wants a pause, and may have said how long.
    #[error("the server answered {status}{}", asked_wait(.wait))]
    Busy { status: StatusCode, wait: Option<Duration> },
    #[error("the request failed: {0}")]
    Unreachable(String),
    #[error("the transfer broke off: {0}")]
    Broken(String),
    #[error("the server sent nothing for {} s", .0.as_secs_f64())]
    Stalled(Duration),
    #[error("it has changed on the server since it was opened")]
    Changed,
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("{0}")]
    Refused(String),
    #[error("{cause} (tried {tries} times)")]
    GaveUp { cause: Box<RemoteError>, tries: u32 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn asked_wait(wait: &Option<Duration>) -> String {
    wait.map_or(String::new(), |wait| format!(" and asked for a wait of {} s", wait.as_secs()))
}

/// The outer errors of an HTTP client say only that a request failed.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl From<reqwest::Error> for RemoteError {
    fn from(error: reqwest::Error) -> RemoteError {
        let error = error.without_url();
        let cause = root_cause(&error);
        if error.is_connect() {
            RemoteError::Unreachable(cause)
        } else if error.is_builder() || error.is_redirect() {
            RemoteError::Refused(cause)
        } else {
            RemoteError::Broken(cause)
        }
    }
}
