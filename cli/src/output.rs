//! Results go to standard output; progress, notes and logs to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use herd_jobs::{or_dash, percent, table};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// How often progress is written where there is no terminal to redraw.
const PLAIN_INTERVAL: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Files and engines may hold control characters, which must not reach a terminal.
fn printable(text: impl Display) -> String {
    text.to_string().replace(|letter: char| letter.is_control() && letter != '\n', " ")
}

pub fn print(text: impl Display) -> io::Result<()> {
    BARS.suspend(|| writeln!(io::stdout(), "{}", printable(text)))
}

pub fn note(text: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", printable(text)));
}

/// A bar on a terminal, and an occasional line anywhere else.
pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Default for Progress {
    fn default() -> Progress {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
        Progress {
            bar: BARS.add(ProgressBar::new(Self::STEPS as u64).with_style(style)),
            last_line: Instant::now(),
        }
    }
}

impl Progress {
    const STEPS: f64 = 10_000.0;

    pub fn show(&mut self, share: f64, seconds_left: f64, message: impl Display) {
        let left = Duration::try_from_secs_f64(seconds_left)
            .map(|left| format!(", {:#} left", indicatif::HumanDuration(left)));
        let line = format!("{:3.0}%  {message}{}", 100.0 * share, left.unwrap_or_default());
        if !io::stderr().is_terminal() && self.last_line.elapsed() >= PLAIN_INTERVAL {
            self.last_line = Instant::now();
            note(&line);
        }
        self.bar.set_message(line);
        self.bar.set_position((share * Self::STEPS) as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
