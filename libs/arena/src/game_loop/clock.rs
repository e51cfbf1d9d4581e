//! The clocks of a timed game, and the stalls that they must not count.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use herd_rules::Side;

use crate::{Clocks, Failure, Remedy, TimeControl, TimeLeft, time_control::MARGIN};

const TICK: Duration = Duration::from_millis(5);
/// A tick that comes later than this shows a stall.
const SHORTEST_STALL: Duration = Duration::from_millis(10);
/// After a longer stall, giving the time back would not make up for the search that it cut short.
const LONGEST_STALL: Duration = Duration::from_millis(250);

pub(super) struct Timekeeper {
    /// By side.
    clocks: [Option<Clock>; 2],
    stalls: StallWatch,
    turn_began: Option<Instant>,
}

impl Timekeeper {
    pub fn new(controls: [Option<TimeControl>; 2]) -> Result<Timekeeper, Failure> {
        let clocks = controls.map(|control| control.map(Clock::new));
        Ok(Timekeeper { clocks, stalls: StallWatch::start()?, turn_began: None })
    }

    /// Starts the mover's time, unless it is running.
    pub fn begin_turn(&mut self, mover: Side) -> Option<Clocks> {
        if self.turn_began.is_none() {
            self.stalls.take();
            self.turn_began = Some(Instant::now());
        }
        let time_left = |side: Side| self.clocks[side as usize].as_ref().map(Clock::time_left);
        let own = time_left(mover)?;
        Some(Clocks { mover, own, opponent: time_left(!mover).unwrap_or(own) })
    }

    /// Returns how long the move took, unless that loses on time. `searched` is the part of the turn that counts,
    /// where an engine had first to be made ready.
    pub fn end_turn(&mut self, mover: Side, searched: Option<Duration>) -> Result<Option<Duration>, Failure> {
        let whole_turn = self.turn_began.take().map(|began| began.elapsed());
        let thinking = searched.or(whole_turn).unwrap_or_default();
        Ok(charge(self.clocks[mover as usize].as_mut(), thinking, self.stalls.take())?.then_some(thinking))
    }
}

/// Returns whether the move came in time. A short stall costs nothing, and any other spoils the game.
fn charge(clock: Option<&mut Clock>, thinking: Duration, stalls: Stalls) -> Result<bool, Failure> {
    let charged = thinking.saturating_sub(stalls.total);
    let is_late_by_stall = clock.as_ref().is_some_and(|clock| (charged..thinking).contains(&clock.allowed));
    if stalls.longest > LONGEST_STALL || is_late_by_stall {
        return Err(Failure::stall(format!("the worker stalled for {} ms", stalls.total.as_millis())));
    }
    let Some(clock) = clock else { return Ok(true) };
    Ok(clock.allowed.checked_sub(charged).map(|left| clock.allowed = left + clock.increment).is_some())
}

struct Clock {
    increment: Duration,
    /// With the margin.
    allowed: Duration,
}

impl Clock {
    fn new(control: TimeControl) -> Clock {
        Clock { increment: control.increment, allowed: control.base + MARGIN }
    }

    fn time_left(&self) -> TimeLeft {
        TimeLeft {
            remaining: self.allowed.saturating_sub(MARGIN),
            increment: self.increment,
            moves_to_go: None,
        }
    }
}

/// Notices when this process does not run, as when it is stopped or its machine is paused. A thread ticks for as
/// long as the watch lives.
struct StallWatch(Arc<Mutex<Ticks>>);

/// A worker that is held to a share of a core has many short stalls, which slow both sides alike.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Stalls {
    total: Duration,
    longest: Duration,
}

struct Ticks {
    last: Instant,
    stalls: Stalls,
}

impl Ticks {
    fn tick(&mut self, now: Instant) {
        let lateness = now.duration_since(self.last).saturating_sub(TICK);
        self.last = now;
        if lateness > SHORTEST_STALL {
            self.stalls.total += lateness;
            self.stalls.longest = self.stalls.longest.max(lateness);
        }
    }
}

fn with_tick<T>(ticks: &Mutex<Ticks>, read: impl FnOnce(&mut Ticks) -> T) -> T {
    let mut ticks = ticks.lock().expect("nothing panics under this lock");
    ticks.tick(Instant::now());
    read(&mut ticks)
}

impl StallWatch {
    fn start() -> Result<StallWatch, Failure> {
        let ticks = Arc::new(Mutex::new(Ticks { last: Instant::now(), stalls: Stalls::default() }));
        let watched = Arc::downgrade(&ticks);
        let keep_ticking = move || {
            while watched.upgrade().map(|ticks| with_tick(&ticks, |_| ())).is_some() {
                thread::sleep(TICK);
            }
        };
        match thread::Builder::new().name("stall-watch".into()).spawn(keep_ticking) {
            Ok(_) => Ok(StallWatch(ticks)),
            Err(cause) => {
                Err(Failure { cause: format!("a thread could not start: {cause}"), remedy: Remedy::Retry })
            }
        }
    }

    /// How long the process has stalled since the last call. It ticks too, since it may wake before the thread.
    fn take(&self) -> Stalls {
        with_tick(&self.0, |ticks| std::mem::take(&mut ticks.stalls))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// Each move is its time and the stall within that. Gives what is left, `None` for a loss, or the remedy.
    fn after(control: &str, moves: &[(u64, u64)]) -> Result<Option<u128>, Remedy> {
        let mut clock = Clock::new(control.parse().unwrap());
        for &(thinking, stalled) in moves {
            let stalls = Stalls { total: ms(stalled), longest: ms(stalled) };
            if !charge(Some(&mut clock), ms(thinking), stalls).map_err(|failure| failure.remedy)? {
                return Ok(None);
            }
        }
        Ok(Some(clock.time_left().remaining.as_millis()))
    }

    #[test]
    fn the_increment_comes_after_the_move_and_the_margin_is_given_once() {
        assert_eq!(after("1+0.1", &[(300, 0)]), Ok(Some(800)));
        assert_eq!(after("1+0.1", &[(300, 0), (850, 0)]), Ok(None));
        assert_eq!(after("0.1", &[(120, 0)]), Ok(Some(0)));
        assert_eq!(after("0.1", &[(120, 0), (20, 0)]), Ok(None));
    }

    #[test]
    fn a_stall_is_given_back_or_has_the_game_played_again_but_excuses_no_slow_move() {
        assert_eq!(after("1", &[(300, 100)]), Ok(Some(800)));
        assert_eq!(after("1", &[(400, 300)]), Err(Remedy::Replay));
        assert_eq!(after("1", &[(1050, 100)]), Err(Remedy::Replay));
        assert_eq!(after("1", &[(1200, 100)]), Ok(None));
    }

    #[test]
    fn only_late_ticks_count_as_stalls() {
        let mut ticks = Ticks { last: Instant::now(), stalls: Stalls::default() };
        for gap in [5, 14, 1, 105, 5, 35] {
            ticks.tick(ticks.last + ms(gap));
        }
        assert_eq!(ticks.stalls, Stalls { total: ms(130), longest: ms(100) });
    }

    #[test]
    fn many_short_stalls_spoil_no_game() {
        assert!(charge(None, ms(1000), Stalls { total: ms(500), longest: ms(50) }).unwrap());
    }
}
