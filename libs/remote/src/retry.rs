//! When to try again, and when to give up.

use std::time::Duration;

use reqwest::StatusCode;

use crate::RemoteError;

const MOST_TRIES: u32 = 10;
/// A server that has never answered is more likely a mistyped address than a fault that will pass.
const MOST_TRIES_TO_CONNECT: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PAUSE_WHEN_BUSY: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Twice the period over which the Hub counts requests.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(600);

/// Counts the failures since the last progress.
pub(crate) struct Retries {
    pub failures: u32,
    is_first_contact: bool,
}

impl Retries {
    pub fn at_first_contact() -> Retries {
        Retries { failures: 0, is_first_contact: true }
    }

    pub fn after_progress() -> Retries {
        Retries { failures: 0, is_first_contact: false }
    }

    /// Waits until it is time for the next try, or gives the error back.
    pub async fn wait(&mut self, name: &str, error: RemoteError) -> Result<(), RemoteError> {
        let message = format!("{name}: {error}");
        let pause = self.pause_after(error)?;
        tracing::warn!("{message}; trying again in {} s", pause.as_secs_f64());
        tokio::time::sleep(pause).await;
        Ok(())
    }

    pub async fn until_done<T>(
        mut self,
        name: &str,
        mut attempt: impl AsyncFnMut(u32) -> Result<T, RemoteError>,
    ) -> Result<T, RemoteError> {
        loop {
            match attempt(self.failures).await {
                Ok(done) => return Ok(done),
                Err(error) => self.wait(name, error).await?,
            }
        }
    }

    fn pause_after(&mut self, error: RemoteError) -> Result<Duration, RemoteError> {
        let doubled = |first: Duration| (first * (1 << self.failures)).min(LONGEST_PAUSE);
        let is_silence = matches!(error, RemoteError::Unreachable(_) | RemoteError::Stalled(_));
        let pause = match error {
            RemoteError::Busy { wait: Some(asked), .. } if asked > LONGEST_ASKED_PAUSE => return Err(error),
            RemoteError::Busy { wait: Some(asked), .. } => asked.max(doubled(FIRST_PAUSE)),
            RemoteError::Busy { wait: None, .. } => doubled(FIRST_PAUSE_WHEN_BUSY),
            RemoteError::Status(status) if status.is_server_error() => doubled(FIRST_PAUSE),
            RemoteError::Status(StatusCode::REQUEST_TIMEOUT)
            | RemoteError::Broken(_)
            | RemoteError::Unreachable(_)
            | RemoteError::Stalled(_) => doubled(FIRST_PAUSE),
            _ => return Err(error),
        };
        self.failures += 1;
        let most = if is_silence && self.is_first_contact { MOST_TRIES_TO_CONNECT } else { MOST_TRIES };
        if self.failures >= most {
            return Err(RemoteError::GaveUp { cause: error.into(), tries: self.failures });
        }
        Ok(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(mut retries: Retries, error: impl Fn() -> RemoteError) -> Vec<f64> {
        std::iter::from_fn(|| retries.pause_after(error()).ok()).map(|pause| pause.as_secs_f64()).collect()
    }

    #[test]
    fn pauses_double_are_never_shorter_than_asked_and_end() {
        let status = |code| move || RemoteError::Status(StatusCode::from_u16(code).unwrap());
        let busy = |seconds| {
            move || RemoteError::Busy {
                status: StatusCode::TOO_MANY_REQUESTS,
                wait: Some(Duration::from_secs(seconds)),
            }
        };
        let unreachable = || RemoteError::Unreachable(String::new());
        let doubling = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0];
        assert_eq!(pauses(Retries::at_first_contact(), status(502)), doubling);
        assert_eq!(pauses(Retries::after_progress(), unreachable), doubling);
        assert_eq!(pauses(Retries::at_first_contact(), unreachable), doubling[..2]);
        assert_eq!(pauses(Retries::after_progress(), busy(300)), [300.0; 9]);
        assert!(pauses(Retries::after_progress(), busy(86_400)).is_empty());
        assert!(pauses(Retries::after_progress(), status(403)).is_empty());
    }
}
