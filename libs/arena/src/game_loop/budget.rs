//! How much KV cache one game loop's games may take.
//!
//! Most games end long before their limit, so each starts with room for a typical length. One that goes on longer
//! gets room for the whole of its limit, or waits until there is some.

use std::time::{Duration, Instant};

use crate::{EvaluatorError, Failure, Remedy};

/// How long the budget stays cut after the device has run out of memory.
const CUT_DURATION: Duration = Duration::from_secs(600);
/// A game starts with room for this many times the mean length.
const MARGIN: f32 = 1.5;
/// The mean length is of about this many games.
const REMEMBERED_GAMES: f32 = 32.0;

/// How long one job's games are.
pub struct Lengths {
    limit: usize,
    mean: f32,
}

impl Lengths {
    /// The mean starts at the limit, because the shortest games are the first to end.
    pub fn up_to(limit: usize) -> Lengths {
        Lengths { limit, mean: limit as f32 }
    }

    pub fn add(&mut self, plies: usize) {
        self.mean += (plies as f32 - self.mean) / REMEMBERED_GAMES;
    }

    /// The plies that a new game gets room for.
    pub fn typical(&self) -> usize {
        self.limit.min((MARGIN * self.mean) as usize)
    }
}

/// One game's share of the budget.
#[derive(Default)]
pub(crate) struct Reservation {
    /// It is enough until the game has this many.
    pub plies: usize,
    bytes: usize,
    has_grown: bool,
}

/// In bytes.
pub(crate) struct Budget {
    usual: usize,
    /// What it was cut to, and when.
    cut: Option<(usize, Instant)>,
    reserved: usize,
    /// How many reservations have grown.
    grown: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Budget {
        Budget { usual: bytes, cut: None, reserved: 0, grown: 0 }
    }

    fn limit(&self) -> usize {
        self.cut.filter(|(_, when)| when.elapsed() < CUT_DURATION).map_or(self.usual, |(bytes, _)| bytes)
    }

    /// One game always fits, so that a small budget slows a job and never stops it.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.reserved == 0 || self.reserved + bytes <= self.limit()
    }

    pub fn reserve(&mut self, plies: usize, bytes: usize) -> Reservation {
        self.reserved += bytes;
        Reservation { plies, bytes, has_grown: false }
    }

    /// Makes it enough for any length, which takes these bytes, if there is room. One game may always grow, or all
    /// could end up waiting for each other.
    pub fn try_grow(&mut self, reservation: &mut Reservation, bytes: usize) -> bool {
        let added = bytes - reservation.bytes;
        if added > 0 && self.grown > 0 && !self.has_room_for(added) {
            return false;
        }
        self.reserved += added;
        self.grown += 1;
        *reservation = Reservation { plies: usize::MAX, bytes, has_grown: true };
        true
    }

    pub fn release(&mut self, reservation: Reservation) {
        self.reserved -= reservation.bytes;
        self.grown -= usize::from(reservation.has_grown);
    }

    /// What becomes of the games that meet this error.
    pub fn failure_for(&mut self, error: EvaluatorError) -> Failure {
        let EvaluatorError::OutOfMemory(cause) = error else { return error.into() };
        let limit = self.limit();
        // Once the budget is nothing, games are played one at a time, and there is nothing left to shrink.
        let remedy = if limit == 0 { Remedy::Retry } else { Remedy::Requeue };
        let halved = limit.min(self.reserved) / 2;
        tracing::warn!("{cause}: this thread's cache is cut to {} MB", halved >> 20);
        self.cut = Some((halved, Instant::now()));
        Failure { cause, remedy }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_games_come_to_reserve_a_little_more_than_their_length() {
        let mut lengths = Lengths::up_to(300);
        lengths.add(8);
        assert_eq!(lengths.typical(), 300);
        (0..300).for_each(|_| lengths.add(40));
        assert_eq!(lengths.typical(), 60);
    }

    #[test]
    fn only_one_long_game_at_a_time_is_let_past_a_full_budget() {
        let mut budget = Budget::new(30);
        let [mut first, mut second, mut third] = [(); 3].map(|()| budget.reserve(16, 10));
        assert!(!budget.has_room_for(10));
        assert!(budget.try_grow(&mut first, 15));
        assert!(!budget.try_grow(&mut second, 15));
        budget.release(first);
        assert!(budget.try_grow(&mut second, 15) && budget.try_grow(&mut third, 15));
    }
}
