//! Logs, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(is_server: bool, format: Format) {
    // The Hub's client logs each failed request as its last, though Herd tries again.
    let usual = if is_server { "warn,hf_hub=off,herd=info" } else { "warn,hf_hub=off" };
    let filter = EnvFilter::try_from_env("HERD_LOG").unwrap_or_else(|_| usual.into());
    // A report that a line could not be written, as on a full disk, would itself fail, with a panic.
    let logs = tracing_subscriber::fmt().log_internal_errors(false);
    let logs = logs.with_env_filter(filter).with_target(false).with_writer(io::stderr);
    match format {
        Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
}
