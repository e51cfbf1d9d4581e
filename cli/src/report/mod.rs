//! What a job has come to. It counts the unbroken prefix of items, and for an SPRT only up to the crossing,
//! because short games come back first.

mod export;
mod json;
mod text;

use std::{
    collections::{BTreeMap, HashSet},
    iter::Sum,
};

use anyhow::{Context, Result, anyhow};
pub use export::ExportArgs;
use herd_proto::{
    GameOutcome,
    wire::{Job, JobKind, JobSpec, JobState, Progress},
};
use herd_rules::{Ending, Game, Side};
use herd_stats::{Fisher, Pairs, SequentialTest, fisher};
pub use json::merged;

/// The last ply of each bin but the last, which is open.
pub const LENGTH_BINS: [u16; 4] = [64, 128, 192, 256];

/// Games by what the first player scored in them.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub wins: u64,
    pub draws: u64,
    pub losses: u64,
}

impl Tally {
    fn add(&mut self, half_points: usize) {
        *[&mut self.losses, &mut self.draws, &mut self.wins][half_points] += 1;
    }

    pub fn games(&self) -> u64 {
        self.wins + self.draws + self.losses
    }

    /// These shares are NaN where there are no games.
    pub fn score(&self) -> f64 {
        (self.wins as f64 + self.draws as f64 / 2.0) / self.games() as f64
    }

    pub fn win_rate(&self) -> f64 {
        self.wins as f64 / self.games() as f64
    }

    pub fn decisive_win_rate(&self) -> f64 {
        self.wins as f64 / (self.wins + self.losses) as f64
    }

    pub fn flipped(self) -> Tally {
        Tally { wins: self.losses, losses: self.wins, ..self }
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |a, b| Tally {
            wins: a.wins + b.wins,
            draws: a.draws + b.draws,
            losses: a.losses + b.losses,
        })
    }
}

pub struct Report {
    pub job: Job,
    pub spec: JobSpec,
    pub game: Game,
    pub items_read: u64,
    pub pairs: Pairs,
    pub test: Option<SequentialTest>,
    pub length_bins: Vec<u16>,
    /// By the first player's side. In self-play, every game counts for the side that moves first.
    by_side: [Tally; 2],
    by_ending: BTreeMap<Ending, Tally>,
    by_plies: BTreeMap<u16, Tally>,
    digests: HashSet<u64>,
}

impl Report {
    pub fn new(job: Job) -> Result<Report> {
        let spec = job.spec.clone().context("the job has no spec")?;
        Ok(Report {
            game: spec.game.parse()?,
            items_read: 0,
            pairs: Pairs::new(spec.book.as_ref().map(|book| book.size as usize)),
            test: spec.sequential_test().map_err(|cause| anyhow!(cause))?,
            length_bins: LENGTH_BINS.into(),
            by_side: Default::default(),
            by_ending: BTreeMap::new(),
            by_plies: BTreeMap::new(),
            digests: HashSet::new(),
            job,
            spec,
        })
    }

    pub fn update(&mut self, progress: Progress) {
        self.job = progress.job.unwrap_or_default();
        let outcomes: Vec<GameOutcome> = GameOutcome::read_all(&progress.outcomes).collect();
        for item in outcomes.chunks_exact(self.spec.games_per_item() as usize) {
            self.items_read += 1;
            if self.test.as_ref().is_some_and(|test| test.verdict().is_some()) {
                continue;
            }
            if let Ok(pair) = item.try_into() {
                self.pairs.push(GameOutcome::pair_score(pair));
                self.test.iter_mut().for_each(|test| test.push(GameOutcome::pair_score(pair)));
            }
            for (game, side) in item.iter().zip(Side::BOTH) {
                let half_points = game.verdict.outcome.half_points(side);
                self.by_side[side as usize].add(half_points);
                self.by_ending.entry(game.verdict.ending).or_default().add(half_points);
                self.by_plies.entry(game.plies).or_default().add(half_points);
                self.digests.insert(game.digest);
            }
        }
    }

    pub fn is_match(&self) -> bool {
        self.spec.kind() == JobKind::Match
    }

    pub fn is_done(&self) -> bool {
        self.job.state() == JobState::Done
    }

    /// Including those beyond the prefix.
    pub fn games_done(&self) -> u64 {
        self.job.items_done * self.spec.games_per_item()
    }

    pub fn total(&self) -> Tally {
        self.by_side.into_iter().sum()
    }

    fn plies(&self) -> u64 {
        self.by_plies.iter().map(|(&plies, tally)| u64::from(plies) * tally.games()).sum()
    }

    fn ended_by(&self, ending: Ending) -> Tally {
        self.by_ending.get(&ending).copied().unwrap_or_default()
    }

    fn by_colour(&self) -> Vec<(String, Tally)> {
        let sides = Side::BOTH.into_iter().take(self.spec.games_per_item() as usize);
        sides.map(|side| (self.game.colour(side).to_lowercase(), self.by_side[side as usize])).collect()
    }

    fn by_ending(&self) -> Vec<(String, Tally)> {
        self.by_ending.iter().map(|(ending, &tally)| (ending.to_string(), tally)).collect()
    }

    fn by_length(&self) -> Vec<(String, Tally)> {
        let firsts = std::iter::once(0).chain(self.length_bins.iter().map(|last| last + 1));
        let lasts = self.length_bins.iter().copied().map(Some).chain([None]);
        let bin = |(first, last): (u16, Option<u16>)| {
            let label = last.map_or(format!("{first}+"), |last| format!("{first}-{last}"));
            (label, self.by_plies.range(first..=last.unwrap_or(u16::MAX)).map(|(_, &tally)| tally).sum())
        };
        firsts.zip(lasts).map(bin).collect()
    }

    /// The share of games won in each bin of length against that in each shorter one.
    fn length_tests(&self) -> Vec<(String, String, Fisher)> {
        let mut bins = self.by_length();
        bins.retain(|(_, tally)| tally.games() > 0);
        let pairs = bins
            .iter()
            .enumerate()
            .flat_map(|(place, longer)| bins[..place].iter().map(move |shorter| (longer, shorter)));
        pairs
            .map(|((bin, a), (against, b))| {
                (bin.clone(), against.clone(), fisher(a.wins, a.games(), b.wins, b.games()))
            })
            .collect()
    }

    fn openings(&self) -> String {
        match (&self.spec.book, self.spec.level_openings) {
            (Some(book), _) => format!("{} from {}", book.size, book.source),
            (None, true) => "level ones from the seed".into(),
            (None, false) => "none".into(),
        }
    }
}
