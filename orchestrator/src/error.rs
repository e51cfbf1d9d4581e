use tonic::Status;

#[derive(Debug, thiserror::Error)]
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
    Store(object_store::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("the connection failed: {0}")]
    Connection(String),
}

impl From<redis::RedisError> for Error {
    fn from(cause: redis::RedisError) -> Error {
        Error::Redis(cause)
    }
}

impl From<object_store::Error> for Error {
    fn from(cause: object_store::Error) -> Error {
        Error::Store(cause)
    }
}

impl From<prost::DecodeError> for Error {
    fn from(cause: prost::DecodeError) -> Error {
        Error::Damaged(cause.to_string())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => Status::invalid_argument(message),
            Error::NotFound(_) => Status::not_found(message),
            Error::Conflict(_) => Status::failed_precondition(message),
            Error::Damaged(_) | Error::Store(object_store::Error::NotFound { .. }) => {
                Status::data_loss(message)
            }
            // Callers retry these, so work goes on once Redis is back or the disk has room.
            Error::Redis(_) | Error::Store(_) | Error::Connection(_) => Status::unavailable(message),
        }
    }
}

pub(crate) fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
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
