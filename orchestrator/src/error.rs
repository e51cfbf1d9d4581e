use std::{
    fmt::Display,
    io,
    sync::{Arc, Mutex, MutexGuard},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request can never succeed.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request clashes with what the cluster holds, or with how it is set up.
    #[error("{0}")]
    Conflict(String),
    #[error("Redis: {0}")]
    Redis(redis::RedisError),
    #[error("the object store: {0}")]
    Store(Arc<object_store::Error>),
    #[error("{0}")]
    Full(String),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("the connection failed: {0}")]
    Connection(String),
    /// Another call has got in the way, and this one has done nothing.
    #[error("the cluster changed during the call: try again")]
    Retry,
    #[error("the orchestrator is stopping")]
    Stopping,
}

impl From<redis::RedisError> for Error {
    fn from(cause: redis::RedisError) -> Error {
        match cause.to_string().contains("maxmemory") {
            true => Error::Full("Redis is full: raise its maxmemory, or delete jobs. Nothing is lost, and work goes on when there is room".into()),
            false => Error::Redis(cause),
        }
    }
}

impl From<object_store::Error> for Error {
    fn from(cause: object_store::Error) -> Error {
        let mut causes =
            std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
        let is_full = |cause: &io::Error| {
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        };
        match causes.any(|cause| cause.downcast_ref().is_some_and(is_full)) {
            true => Error::Full("the store's disk is full: make room, or delete jobs. Nothing is lost, and work goes on when there is room".into()),
            false => Error::Store(cause.into()),
        }
    }
}

pub(crate) fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

pub(crate) fn require(holds: bool, rule: impl Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(invalid(rule)) }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

/// Names and ids become parts of Redis keys and object paths, so they are kept plain.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(());
    }
    let shown: String = name.chars().take(70).collect();
    Err(Error::Invalid(format!(
        "{shown:?} cannot be {what}: use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"
    )))
}
