//! Draws windows of games from the lanes, each lane by its weight.

use std::{ops::Range, sync::Arc};

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{
    Skipped, StreamError, StreamOptions,
    lane::{Lane, LanePosition},
    random,
};
use crate::{GameFile, ReadError, Record, Source, Wanted};

/// Without weights, the files are shared among this many lanes.
const MOST_LANES: usize = 8;
/// With them, each source has a lane.
pub(super) const MOST_WEIGHTS: usize = 64;
/// The windows double from this size, so that the first games come quickly.
const FIRST_WINDOW_GAMES: usize = 2048;
const MOST_WINDOW_BYTES: usize = 128 << 20;
const MOST_REPORTS: usize = 100;

/// All that stays the same through a stream.
pub(super) struct Plan {
    pub lanes: Vec<LanePlan>,
    pub wanted: Wanted,
    pub options: StreamOptions,
}

pub(super) struct LanePlan {
    /// Its source's, for messages.
    name: String,
    pub files: Vec<GameFile>,
    bytes: u64,
    weight: f64,
}

impl LanePlan {
    fn new(name: &str, files: &[GameFile], weight: Option<f64>) -> LanePlan {
        let bytes = files.iter().flat_map(GameFile::size).sum::<u64>().max(1);
        LanePlan {
            name: name.to_owned(),
            files: files.to_vec(),
            bytes,
            weight: weight.unwrap_or(bytes as f64),
        }
    }
}

impl Plan {
    pub fn new(sources: Vec<Source>, wanted: Wanted, options: StreamOptions) -> Result<Plan, StreamError> {
        let weights = &options.weights;
        let lanes: Vec<LanePlan> = if weights.is_empty() {
            let files: Vec<GameFile> = sources.into_iter().flat_map(|source| source.files).collect();
            let count = files.len().min(MOST_LANES);
            let bound = |lane: usize| lane * files.len() / count;
            (0..count).map(|lane| LanePlan::new("", &files[bound(lane)..bound(lane + 1)], None)).collect()
        } else if weights.len() == sources.len()
            && weights.len() <= MOST_WEIGHTS
            && weights.iter().all(|weight| weight.is_finite() && *weight > 0.0)
        {
            let lane =
                |(source, &weight): (&Source, &f64)| LanePlan::new(&source.name, &source.files, Some(weight));
            sources.iter().zip(weights).map(lane).collect()
        } else {
            return Err(StreamError::Weights { weights: weights.len(), sources: sources.len() });
        };
        Ok(Plan { lanes, wanted, options })
    }

    fn is_weighted(&self) -> bool {
        !self.options.weights.is_empty()
    }

    pub fn start_of_pass(&self, pass: u64) -> WindowStart {
        let lanes = self.lanes.len();
        let seed = self.options.seed;
        WindowStart { seed, number: 0, lanes: vec![LanePosition::start(pass); lanes], drawn: vec![0; lanes] }
    }

    fn epochs(&self, at: &WindowStart) -> f64 {
        let passes = at.passes();
        // Readers run ahead of their games, so only the end of its files shows that a lane is through.
        let share = |(plan, lane): (&LanePlan, &LanePosition)| {
            if lane.pass > passes { 1.0 } else { (lane.bytes as f64 / plan.bytes as f64).min(0.99) }
        };
        let shares = self.lanes.iter().zip(&at.lanes).map(share);
        let share = if self.is_weighted() {
            shares.fold(1.0, f64::min)
        } else {
            let weights = self.lanes.iter().map(|lane| lane.weight);
            shares.zip(weights.clone()).map(|(share, weight)| share * weight).sum::<f64>()
                / weights.sum::<f64>()
        };
        passes as f64 + share
    }
}

/// It is stored in training states, so its fields never change meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct WindowStart {
    seed: u64,
    number: u64,
    lanes: Vec<LanePosition>,
    /// How many games each lane has given.
    drawn: Vec<u64>,
}

impl WindowStart {
    pub fn passes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.pass).min().unwrap_or(0)
    }
}

/// Games that are shuffled together. None reaches over the end of a pass.
pub(super) struct Window {
    pub start: WindowStart,
    pub end: WindowStart,
    pub epochs: Range<f64>,
    /// The next is the last.
    pub games: Vec<Record>,
    pub skipped: Skipped,
}

impl Window {
    /// An empty one, which leads to this start.
    pub fn before(next: WindowStart, epochs: f64) -> Window {
        Window {
            start: next.clone(),
            end: next,
            epochs: epochs..epochs,
            games: Vec::new(),
            skipped: Skipped::new(),
        }
    }
}

pub(super) struct Mixer {
    plan: Arc<Plan>,
    at: WindowStart,
    lanes: Vec<Lane>,
    reports: usize,
}

impl Mixer {
    pub fn new(plan: Arc<Plan>, at: WindowStart) -> Mixer {
        let lane = |(index, &position)| Lane::new(plan.clone(), index, at.seed, position);
        let lanes = at.lanes.iter().enumerate().map(lane).collect();
        Mixer { plan, at, lanes, reports: 0 }
    }

    pub fn next_window(&mut self) -> Result<Window, StreamError> {
        let start = self.at.clone();
        let pass = start.passes();
        let size = (FIRST_WINDOW_GAMES << start.number.min(20)).min(self.plan.options.shuffle_games.max(1));
        let mut games = Vec::new();
        let mut bytes = 0;
        let mut skipped = Skipped::new();
        self.lanes.iter_mut().filter(|lane| lane.position.pass == pass).for_each(Lane::start);
        while games.len() < size && bytes < MOST_WINDOW_BYTES && self.at.passes() == pass {
            let game = self.draw(pass, &mut skipped)?;
            bytes += game.as_ref().map_or(0, |game| size_of::<Record>() + game.heap_bytes());
            games.extend(game);
        }
        if games.is_empty() && start.drawn.iter().all(|&drawn| drawn == 0) {
            return Err(StreamError::NoGames("the sources".into()));
        }
        if self.at.passes() > pass && !self.plan.is_weighted() {
            self.at.drawn.fill(0);
        }
        self.at.number += 1;
        games.shuffle(&mut random(&[start.seed, pass, start.number]));
        let epochs = self.plan.epochs(&start)..self.plan.epochs(&self.at);
        Ok(Window { start, end: self.at.clone(), epochs, games, skipped })
    }

    /// Takes a game from the lane that is furthest behind its share. None if that lane's files have none.
    fn draw(&mut self, pass: u64, skipped: &mut Skipped) -> Result<Option<Record>, StreamError> {
        let plan = &self.plan;
        let lead = |&index: &usize| (self.at.drawn[index] as f64 + 0.5) / plan.lanes[index].weight;
        let open =
            (0..self.lanes.len()).filter(|&index| plan.is_weighted() || self.at.lanes[index].pass == pass);
        let Some(index) = open.min_by(|left, right| lead(left).total_cmp(&lead(right))) else {
            return Err(StreamError::NoGames("the sources".into()));
        };
        let is_first_pass = self.at.lanes[index].pass == 0;
        let game = self.lanes[index].next_game(&mut |error: &ReadError| {
            if !error.is_note() {
                *skipped.entry(error.cause()).or_default() += 1;
            }
            if is_first_pass && !error.is_filtered() && self.reports < MOST_REPORTS {
                self.reports += 1;
                (plan.options.on_skip)(error);
            }
        })?;
        if game.is_none() && plan.is_weighted() {
            return Err(StreamError::NoGames(plan.lanes[index].name.clone()));
        }
        self.at.lanes[index] = self.lanes[index].position;
        self.at.drawn[index] += u64::from(game.is_some());
        Ok(game)
    }
}
