//! The engine's options, and the search that they and a `go` add up to.

use std::time::Duration;

use herd_rules::Rules;

use super::{UciError, command::Limits};
use crate::{Resources, Sampling, Search, TimeBudget};

/// For a `go` with no limit, when `Sims` sets none either.
const BARE_GO_SIMULATIONS: usize = 1000;

/// An option that is a whole number.
struct Spin {
    name: &'static str,
    default: usize,
    min: usize,
    max: usize,
    set: fn(&mut Options, usize),
}

const fn spin(name: &'static str, [default, min, max]: [usize; 3], set: fn(&mut Options, usize)) -> Spin {
    Spin { name, default, min, max, set }
}

const SPINS: [Spin; 8] = [
    spin("Hash", [Search::OPEN_BYTES >> 20, 1, 65_535], |options, mb| {
        options.resources.bytes = Some(mb.saturating_mul(1 << 20))
    }),
    spin("Threads", [1, 1, 1024], |options, count| options.resources.threads = count),
    spin("Move Overhead", [10, 0, 60_000], |options, ms| {
        options.move_overhead = Duration::from_millis(ms as u64)
    }),
    spin("MultiPV", [1, 1, 256], |options, count| options.lines = count),
    spin("Temperature", [0, 0, 1000], |options, hundredths| {
        options.sampling.temperature = Some(hundredths as f32 / 100.0)
    }),
    spin("TopK", [0, 0, 256], |options, count| options.sampling.top_k = (count > 0).then_some(count)),
    spin("Rank", [1, 1, 256], |options, rank| options.sampling.rank = (rank > 1).then_some(rank)),
    spin("Sims", [0, 0, Search::MOST_SIMULATIONS], |options, count| {
        options.sims = (count > 0).then_some(count)
    }),
];

#[derive(Default)]
pub(super) struct Options {
    pub resources: Resources,
    pub lines: usize,
    pub rules: Rules,
    move_overhead: Duration,
    sampling: Sampling,
    lookahead: bool,
    /// It overrides `lookahead`.
    sims: Option<usize>,
}

impl Options {
    pub fn at_start() -> Options {
        let mut options = Options::default();
        SPINS.iter().for_each(|spin| (spin.set)(&mut options, spin.default));
        options
    }

    pub fn declarations() -> String {
        let declare = |Spin { name, default, min, max, .. }: &Spin| {
            format!("option name {name} type spin default {default} min {min} max {max}\n")
        };
        SPINS.iter().map(declare).collect::<String>()
            + "option name Ponder type check default false\n\
               option name Lookahead type check default false\n\
               option name Rules type combo default wxf var wxf var pikafish"
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), UciError> {
        let refusal = |expected: String| UciError::OptionValue { name: name.to_owned(), expected };
        if let Some(Spin { min, max, set, .. }) =
            SPINS.iter().find(|spin| spin.name.eq_ignore_ascii_case(name))
        {
            let number = value.parse().ok().filter(|number| (*min..=*max).contains(number));
            set(self, number.ok_or_else(|| refusal(format!("a whole number from {min} to {max}")))?);
            return Ok(());
        }
        let flag = || value.to_lowercase().parse::<bool>().map_err(|_| refusal("true or false".into()));
        match name.to_lowercase().as_str() {
            // It only says that the GUI may send `go ponder`.
            "ponder" => _ = flag()?,
            "lookahead" => self.lookahead = flag()?,
            "rules" => self.rules = value.parse().map_err(|_| refusal("wxf or pikafish".into()))?,
            _ => return Err(UciError::NoSuchOption(name.to_owned())),
        }
        Ok(())
    }

    pub fn search(
        &self,
        limits: &Limits,
        has_value_head: bool,
    ) -> Result<(Sampling, Option<Search>), UciError> {
        let mut sampling = self.sampling;
        if sampling.rank.is_some() {
            return if self.lookahead || self.sims.is_some() {
                Err(UciError::RankWithSearch)
            } else {
                Ok((sampling, None))
            };
        }
        // The position itself is the first node.
        let spare_nodes = limits.nodes.map(|nodes| nodes.saturating_sub(1));
        let search = match (self.sims, spare_nodes) {
            (_, Some(0)) => None,
            (Some(sims), spare) => Some(Search::Simulations(sims.min(spare.unwrap_or(sims)))),
            (None, spare) if self.lookahead => {
                sampling.top_k = sampling.top_k.into_iter().chain(spare).min();
                Some(Search::Lookahead)
            }
            _ if !has_value_head => None,
            (None, Some(spare)) => Some(Search::Simulations(spare)),
            (None, None) if limits.are_given() => Some(Search::Open),
            (None, None) => Some(Search::Simulations(BARE_GO_SIMULATIONS)),
        };
        Ok((sampling, search))
    }

    /// The search stops when any of these is spent.
    pub fn budgets(&self, limits: &Limits) -> Vec<TimeBudget> {
        let of_clock = limits.clock.map(|clock| TimeBudget::from_clock(clock, self.move_overhead));
        of_clock.into_iter().chain(limits.movetime.map(TimeBudget::fixed)).collect()
    }
}
