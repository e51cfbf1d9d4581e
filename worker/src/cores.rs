//! Gives each timed game cores of its own.
//!
//! Untimed work spreads over every core, so the worker does only one kind at a time. While both kinds wait, they
//! take turns: no more of one begins, and the other starts once the last of it has ended.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crate::queues::locked;

/// For this long one kind of work may begin more, although the other waits.
const TURN: Duration = Duration::from_secs(5);
/// Work that waits asks again within a second, so after this long it has gone.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Need {
    Untimed,
    Timed { cores: usize },
}

struct State {
    cores: usize,
    is_timed: bool,
    turn_began: Instant,
    /// Cores in a timed turn, and otherwise pieces of work.
    taken: usize,
    /// When the other kind last asked.
    other_asked: Option<Instant>,
}

impl State {
    /// Returns how much it has added to `taken`.
    fn take(&mut self, need: Need, now: Instant) -> Option<usize> {
        let (is_timed, amount) = match need {
            Need::Untimed => (false, 1),
            Need::Timed { cores } => (true, cores.clamp(1, self.cores)),
        };
        let other_waits = self.other_asked.is_some_and(|asked| now - asked < PATIENCE);
        if is_timed == self.is_timed {
            let is_turn_over = other_waits && now - self.turn_began > TURN;
            if is_turn_over || (is_timed && self.taken + amount > self.cores) {
                return None;
            }
        } else if self.taken == 0 {
            *self = State { is_timed, turn_began: now, other_asked: None, ..*self };
        } else {
            self.other_asked = Some(now);
            return None;
        }
        self.taken += amount;
        Some(amount)
    }
}

#[derive(Clone)]
pub(crate) struct Cores(Arc<Mutex<State>>);

/// Gives the cores back when it is dropped.
pub(crate) struct CoresHeld {
    cores: Cores,
    amount: usize,
}

impl Cores {
    pub fn new(cores: usize) -> Cores {
        let state = State { cores, is_timed: false, turn_began: Instant::now(), taken: 0, other_asked: None };
        Cores(Arc::new(Mutex::new(state)))
    }

    pub fn try_take(&self, need: Need) -> Option<CoresHeld> {
        let amount = locked(&self.0).take(need, Instant::now())?;
        Some(CoresHeld { cores: self.clone(), amount })
    }

    pub async fn take(&self, need: Need) -> CoresHeld {
        loop {
            match self.try_take(need) {
                Some(held) => return held,
                None => tokio::time::sleep(RETRY).await,
            }
        }
    }
}

impl Drop for CoresHeld {
    fn drop(&mut self) {
        locked(&self.cores.0).taken -= self.amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Need = Need::Timed { cores: 1 };

    #[test]
    fn timed_games_share_no_core_with_each_other_or_with_untimed_work() {
        let cores = Cores::new(3);
        let untimed = cores.try_take(Need::Untimed).unwrap();
        assert!(cores.try_take(ONE).is_none());
        drop(untimed);
        let timed = [Need::Timed { cores: 2 }, ONE].map(|need| cores.try_take(need).unwrap());
        assert!(cores.try_take(ONE).is_none() && cores.try_take(Need::Untimed).is_none());
        drop(timed);
        assert!(cores.try_take(Need::Timed { cores: 8 }).is_some(), "a game that wants too many gets all");
    }

    #[test]
    fn neither_kind_keeps_the_other_waiting_for_ever() {
        for (first, second) in [(Need::Untimed, ONE), (ONE, Need::Untimed)] {
            let cores = Cores::new(8);
            let mut state = locked(&cores.0);
            let start = Instant::now();
            assert!(state.take(first, start).is_some() && state.take(second, start).is_none());
            assert!(state.take(first, start).is_some(), "its turn has just begun");
            let late = start + 2 * TURN;
            assert!(state.take(second, late).is_none() && state.take(first, late).is_none());
            assert!(state.take(first, late + PATIENCE).is_some(), "the other has gone");
            state.taken = 0;
            assert!(state.take(second, late + PATIENCE).is_some());
        }
    }
}
