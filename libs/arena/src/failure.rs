//! Why a game could not be played, and what is done about it.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
};

use futures::FutureExt;

use crate::{EvaluatorError, engine::EngineError};

/// A fault of the machinery. It is never scored.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub cause: String,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The cause has been dealt with, so the game is played again however often this happens.
    Requeue,
    /// A stall spoilt a timed game. It is played again, unless that keeps happening.
    Replay,
    /// The game is played again, a few times at most.
    Retry,
    None,
}

impl Failure {
    pub fn permanent(cause: impl ToString) -> Failure {
        Failure { cause: cause.to_string(), remedy: Remedy::None }
    }

    /// A player of a timed game was kept from thinking.
    pub(crate) fn stall(cause: String) -> Failure {
        tracing::warn!("{cause}, so a timed game is played again");
        Failure { cause, remedy: Remedy::Replay }
    }
}

/// A bug that one job's input sets off must fail that job, and not the worker with all its others.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(failure_of_panic)
}

/// As [`catch_panic`].
pub(crate) async fn catch_panic_in<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(failure_of_panic)
}

fn failure_of_panic(panic: Box<dyn Any + Send>) -> Failure {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Failure::permanent(format!("a game met a bug in Herd: {}", message.unwrap_or("it gave no message")))
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Failure {
        if let EngineError::Suspended { .. } = error {
            return Failure::stall(error.to_string());
        }
        Failure {
            cause: error.to_string(),
            remedy: if error.is_permanent() { Remedy::None } else { Remedy::Retry },
        }
    }
}

impl From<EvaluatorError> for Failure {
    fn from(error: EvaluatorError) -> Failure {
        match error {
            EvaluatorError::OutOfMemory(cause) => Failure { cause, remedy: Remedy::Retry },
            EvaluatorError::Failed(cause) => Failure::permanent(cause),
            EvaluatorError::Interrupted => Failure { cause: error.to_string(), remedy: Remedy::Requeue },
        }
    }
}
