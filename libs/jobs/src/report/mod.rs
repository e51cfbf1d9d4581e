//! What a job has come to. It counts the unbroken prefix of items, and for an SPRT only up to the crossing,
//! because short games come back first.

mod distinct;
mod json;
mod ladder;
mod series;
mod tables;
mod tally;
mod words;
mod workers;

use std::collections::BTreeMap;

use distinct::Distinct;
use herd_rules::{Ending, Side};
use herd_stats::{Fisher, Pairs, SequentialTest, fisher};
pub use json::merged;
pub use series::Results;
pub use tables::{or_dash, table};
pub use tally::Tally;
pub use words::percent;
pub use workers::WorkerResults;
use workers::WorkerTally;

use crate::{GameOutcome, JobKind, JobState, JobStatus, Progress};

/// The last ply of each bin but the last, which is open.
pub const LENGTH_BINS: [u16; 4] = [64, 128, 192, 256];
/// An SPRT's path is thinned by half whenever it has this many points.
const PATH_POINTS: usize = 1024;

/// The share of games won in one bin of length against that in a shorter one.
pub struct LengthTest {
    pub bin: String,
    pub against: String,
    pub of_all: Fisher,
    /// `None` if either bin has only draws.
    pub of_decisive: Option<Fisher>,
}

pub struct Report {
    pub job: JobStatus,
    pub items_read: u64,
    pub pairs: Pairs,
    pub test: Option<SequentialTest>,
    pub length_bins: Vec<u16>,
    pub distinct: Distinct,
    /// By the first player's side. In self-play, every game counts for the side that moves first.
    by_side: [Tally; 2],
    by_ending: [Tally; Ending::ALL.len()],
    by_plies: Vec<Tally>,
    by_worker: BTreeMap<String, WorkerTally>,
    /// The log-likelihood ratio after every `path_stride` pairs, from none.
    path: Vec<f64>,
    path_stride: u64,
}

impl Report {
    /// It counts nothing until it is updated.
    pub fn new(job: JobStatus) -> Report {
        Report {
            items_read: 0,
            pairs: Pairs::new(job.spec.book().map(|book| book.size as usize)),
            test: job.spec.sequential_test(),
            length_bins: LENGTH_BINS.into(),
            distinct: Distinct::default(),
            by_side: Default::default(),
            by_ending: Default::default(),
            by_plies: Vec::new(),
            by_worker: BTreeMap::new(),
            path: vec![0.0],
            path_stride: 1,
            job,
        }
    }

    pub fn update(&mut self, progress: Progress) {
        if progress.starts_over {
            let old = std::mem::replace(self, Report::new(progress.job.clone()));
            self.length_bins = old.length_bins;
            self.distinct.limit = old.distinct.limit;
        }
        self.job = progress.job;
        let items = progress.outcomes.chunks_exact(self.job.spec.games_per_item() as usize);
        self.items_read += items.len() as u64;
        let mut counted = 0;
        for item in items.clone() {
            if self.is_decided() {
                break;
            }
            if let Ok(pair) = item.try_into() {
                self.count_pair(GameOutcome::pair_score(pair), GameOutcome::pair_digest(pair));
            }
            for (game, side) in item.iter().zip(Side::BOTH) {
                self.count_game(game, side);
            }
            counted += 1;
        }
        self.count_workers(items.take(counted), progress.workers);
    }

    fn count_pair(&mut self, half_points: usize, digest: u64) {
        self.pairs.push(half_points, digest);
        let Some(test) = &mut self.test else { return };
        test.push(half_points, digest);
        if test.pairs().is_multiple_of(self.path_stride) {
            self.path.push(test.llr());
        }
        if self.path.len() > PATH_POINTS {
            self.path = self.path.iter().copied().step_by(2).collect();
            self.path_stride *= 2;
        }
    }

    fn count_game(&mut self, game: &GameOutcome, side: Side) {
        let (half_points, plies) = (game.verdict.outcome.half_points(side), usize::from(game.plies));
        if plies >= self.by_plies.len() {
            self.by_plies.resize(plies + 1, Tally::default());
        }
        self.by_plies[plies].add(half_points);
        self.by_side[side as usize].add(half_points);
        self.by_ending[game.verdict.ending as usize].add(half_points);
        self.distinct.add(game.digest);
    }

    pub fn is_match(&self) -> bool {
        self.job.spec.kind() == JobKind::Match
    }

    /// A label job's games were played elsewhere, so their results say nothing of it.
    pub fn has_results(&self) -> bool {
        self.job.spec.kind() != JobKind::Label
    }

    pub fn is_done(&self) -> bool {
        self.job.state == JobState::Done
    }

    /// Whether it has an SPRT, and that has crossed a bound.
    pub fn is_decided(&self) -> bool {
        self.test.as_ref().is_some_and(|test| test.verdict().is_some())
    }

    pub fn total(&self) -> Tally {
        self.by_side.into_iter().sum()
    }

    pub fn plies(&self) -> u64 {
        (0..).zip(&self.by_plies).map(|(plies, tally)| plies * tally.games()).sum()
    }

    /// The SPRT's log-likelihood ratio by the number of games, up to its present value.
    pub fn sprt_path(&self) -> Vec<(u64, f64)> {
        let earlier = (0..).zip(&self.path).map(|(point, &llr)| (2 * point * self.path_stride, llr));
        earlier.chain(self.test.as_ref().map(|test| (2 * test.pairs(), test.llr()))).collect()
    }

    pub fn ended_by(&self, ending: Ending) -> Tally {
        self.by_ending[ending as usize]
    }

    /// How many games each of the job's players lost by perpetual check or chase.
    pub fn repetition_losses(&self) -> Vec<u64> {
        let perpetual = Ending::ALL.into_iter().filter(|ending| ending.is_perpetual());
        let tally: Tally = perpetual.map(|ending| self.ended_by(ending)).sum();
        if self.job.spec.is_paired() { vec![tally.losses, tally.wins] } else { vec![tally.games()] }
    }

    pub fn by_colour(&self) -> Vec<(String, Tally)> {
        let sides = Side::BOTH.into_iter().take(self.job.spec.games_per_item() as usize);
        sides
            .map(|side| (self.job.spec.game.colour(side).to_lowercase(), self.by_side[side as usize]))
            .collect()
    }

    pub fn by_ending(&self) -> Vec<(String, Tally)> {
        let rows = Ending::ALL.into_iter().zip(self.by_ending).filter(|(_, tally)| tally.games() > 0);
        rows.map(|(ending, tally)| (ending.to_string(), tally)).collect()
    }

    pub fn by_length(&self) -> Vec<(String, Tally)> {
        let firsts = std::iter::once(0).chain(self.length_bins.iter().map(|last| last + 1));
        let lasts = self.length_bins.iter().copied().map(Some).chain([None]);
        let bin = |(first, last): (u16, Option<u16>)| {
            let label = last.map_or(format!("{first}+"), |last| format!("{first}-{last}"));
            let up_to_last = self.by_plies.iter().take(usize::from(last.unwrap_or(u16::MAX)) + 1);
            (label, up_to_last.skip(first.into()).copied().sum())
        };
        firsts.zip(lasts).map(bin).collect()
    }

    pub fn length_tests(&self) -> Vec<LengthTest> {
        let mut bins = self.by_length();
        bins.retain(|(_, tally)| tally.games() > 0);
        let mut tests = Vec::new();
        for (place, (bin, longer)) in bins.iter().enumerate() {
            tests.extend(bins[..place].iter().map(|(against, shorter)| {
                LengthTest {
                    bin: bin.clone(),
                    against: against.clone(),
                    of_all: fisher(longer.wins, longer.games(), shorter.wins, shorter.games()),
                    of_decisive: (longer.decisive() > 0 && shorter.decisive() > 0)
                        .then(|| fisher(longer.wins, longer.decisive(), shorter.wins, shorter.decisive())),
                }
            }));
        }
        tests
    }
}
