//! How long a model thinks about a move. Nothing here reads a clock, so it also works in a browser.

use std::time::Duration;

/// A clock is spread over at most this many moves.
const HORIZON_MOVES: u32 = 24;
/// A move in doubt may take this many times as long as usual.
const MOST_EXTENSION: u32 = 3;
/// Fewer simulations than this say too little of the search's speed.
const LEAST_SIMULATIONS: usize = 64;

/// The mover's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeLeft {
    pub remaining: Duration,
    pub increment: Duration,
    /// Until the clock is filled again, counting this move.
    pub moves_to_go: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeBudget {
    /// On a clock, where time that is saved can be used later: what a move takes if it is neither clear nor in doubt.
    pub usual: Option<Duration>,
    pub most: Duration,
}

/// How near a search is to a decision.
pub(crate) enum Standing {
    /// At most one move is not proven to lose.
    Forced,
    Contested {
        simulations: usize,
        /// Of the most visited move over the next, in visits.
        lead: u32,
        /// Whether its value is the higher, too.
        leader_looks_best: bool,
    },
}

impl TimeBudget {
    pub fn fixed(movetime: Duration) -> TimeBudget {
        TimeBudget { usual: None, most: movetime }
    }

    /// `overhead` is what each move costs on the clock besides thinking.
    pub fn from_clock(clock: TimeLeft, overhead: Duration) -> TimeBudget {
        let moves = clock.moves_to_go.filter(|&moves| moves > 0).unwrap_or(HORIZON_MOVES).min(HORIZON_MOVES);
        let income = clock.remaining.saturating_add(clock.increment.saturating_mul(moves - 1));
        let share = income.saturating_sub(overhead.saturating_mul(moves + 1)) / moves;
        // However large the increment, it comes only after the move.
        let spendable = clock.remaining.saturating_sub(overhead);
        let limit = if moves == 1 { spendable / 4 * 3 } else { spendable / 3 };
        let most = share.saturating_mul(MOST_EXTENSION).min(limit);
        TimeBudget { usual: Some(share.min(most)), most }
    }

    pub(crate) fn is_spent(self, elapsed: Duration, standing: impl FnOnce() -> Standing) -> bool {
        if elapsed >= self.most {
            return true;
        }
        self.usual.is_some_and(|usual| match standing() {
            Standing::Forced => true,
            Standing::Contested { simulations, lead, leader_looks_best } => {
                let to_come = simulations as f64 * usual.saturating_sub(elapsed).div_duration_f64(elapsed);
                let cannot_be_caught = simulations >= LEAST_SIMULATIONS && f64::from(lead) > to_come;
                leader_looks_best && (elapsed >= usual || cannot_be_caught)
            }
        })
    }
}
