//! How much time a player has.

use std::{fmt, str::FromStr, time::Duration};

use herd_rules::Side;

use crate::{SpecError, TimeLeft};

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// How far a clock may go below zero, to allow for pipes and the scheduler. The debt is kept.
pub(crate) const MARGIN: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLimit {
    /// The player stops itself, and never loses on time.
    PerMove(Duration),
    Clock(TimeControl),
}

impl TimeLimit {
    pub fn clock(self) -> Option<TimeControl> {
        if let TimeLimit::Clock(control) = self { Some(control) } else { None }
    }
}

/// What a player on a clock is told.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub mover: Side,
    pub own: TimeLeft,
    /// The same as its own, if the opponent has no clock.
    pub opponent: TimeLeft,
}

/// A clock that starts at `base`, and gains `increment` after each move. It is written `SECONDS[+SECONDS]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeControl {
    pub base: Duration,
    pub increment: Duration,
}

impl TimeControl {
    pub(crate) fn at_start(self, mover: Side) -> Clocks {
        let own = TimeLeft { remaining: self.base, increment: self.increment, moves_to_go: None };
        Clocks { mover, own, opponent: own }
    }
}

impl FromStr for TimeControl {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<TimeControl, SpecError> {
        // UCI counts whole milliseconds.
        let seconds = |text: &str| {
            let exact = Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()?;
            (exact <= LONGEST).then(|| Duration::from_millis((exact.as_secs_f64() * 1e3).round() as u64))
        };
        let (base, increment) = text.split_once('+').unwrap_or((text, "0"));
        match (seconds(base), seconds(increment)) {
            (Some(base), Some(increment)) if !base.is_zero() => Ok(TimeControl { base, increment }),
            _ => Err(SpecError(format!(
                "{text:?} is not a time control: write seconds for the game, from 0.001 to {}, and seconds added \
                 for each move, as in 10+0.1",
                LONGEST.as_secs()
            ))),
        }
    }
}

impl fmt::Display for TimeControl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let seconds = |time: Duration| time.as_millis() as f64 / 1e3;
        write!(f, "{}+{}", seconds(self.base), seconds(self.increment))
    }
}
