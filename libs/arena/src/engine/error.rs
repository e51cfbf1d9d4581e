use std::{io, path::PathBuf, process::ExitStatus, time::Duration};

use herd_rules::Game;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("engine configuration {}: {cause}", file.display())]
    Config { file: PathBuf, cause: String },
    #[error("engine {engine:?}: {cause}")]
    Spec { engine: String, cause: String },
    #[error("engine {engine}, option {option:?}: {cause}")]
    Option { engine: String, option: String, cause: String },
    #[error("no engine is named {engine:?} on this worker, which has {}", listed(offered))]
    UnknownEngine { engine: String, offered: Vec<String> },
    #[error("engine {engine} does not play {game}")]
    GameNotPlayed { engine: String, game: Game },
    #[error("engine {engine} does not obey `{limit}`: {cause}")]
    Limit { engine: String, limit: &'static str, cause: String },
    #[error("a table has seats 0 and 1, not {0}")]
    NoSuchSeat(usize),
    /// Something is wrong with this machine's copy. Another worker's may serve.
    #[error("engine {engine} cannot be used: {cause}")]
    Installation { engine: String, cause: String },
    #[error("engine {engine} was suspended by a signal")]
    Suspended { engine: String },
    #[error("engine {engine} {fault}; {}", quoted(last_words))]
    Failed { engine: String, fault: Fault, last_words: Vec<String> },
}

impl EngineError {
    /// Whether the request itself is at fault, so that trying again cannot help.
    pub fn is_permanent(&self) -> bool {
        !matches!(
            self,
            EngineError::Installation { .. } | EngineError::Suspended { .. } | EngineError::Failed { .. }
        )
    }
}

/// How a running engine failed.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("hung: no `{awaited}` after {:.1} s", waited.as_secs_f64())]
    Hung { awaited: &'static str, waited: Duration },
    #[error("exited ({})", match .0 { Ok(status) => status.to_string(), Err(cause) => cause.to_string() })]
    Exited(io::Result<ExitStatus>),
    #[error("flooded its output: {0}")]
    Flooded(&'static str),
}

pub(super) fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn quoted(last_words: &[String]) -> String {
    match last_words {
        [] => "it printed nothing".into(),
        lines => format!("its last words: {}", lines.join(" | ")),
    }
}

/// Makes text from outside fit for one line of a message.
pub(super) fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 200;
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut kept: String = characters.by_ref().take(CHARACTERS).collect();
    kept.extend(characters.next().map(|_| '…'));
    kept
}
