//! How well a model foresees the moves of recorded games.

use std::sync::Mutex;

use herd_arena::most_probable;
use herd_jobs::{merged, table};
use herd_model::{Model, Question, Session};
use herd_records::Record;
use herd_rules::{Board, Move, MoveList, Position};
use serde_json::{Value, json};

use crate::{Error, Result, games::Games};

/// Positions that a thread scores in one step.
const STEP_POSITIONS: usize = 256;
/// Each with the ply at which it ends.
const PHASES: [(&str, usize); 3] = [("opening", 20), ("middlegame", 80), ("endgame", usize::MAX)];

/// The move that was played in a position.
#[derive(Clone, Copy)]
pub struct Target {
    phase: usize,
    /// Among the legal moves.
    played: usize,
}

impl Target {
    pub fn new(board: &Board, legal: &[Move], played: Move) -> Target {
        let game_ply = 2 * (board.move_number() as usize - 1) + board.side_to_move() as usize;
        Target {
            phase: PHASES.partition_point(|&(_, end)| end <= game_ply),
            played: legal.iter().position(|&choice| choice == played).expect("recorded moves are legal"),
        }
    }
}

/// Over the positions of one phase. The raw ones have no legal filter.
#[derive(Clone, Copy, Default)]
struct Sums {
    positions: f64,
    correct: f64,
    in_top_five: f64,
    loss: f64,
    raw_positions: f64,
    raw_correct: f64,
    raw_legal: f64,
    raw_loss: f64,
}

/// One thread's sums.
#[derive(Default)]
pub struct Scorer([Sums; PHASES.len()]);

fn cross_entropy(logits: &[f32], target: usize) -> f64 {
    let largest = logits[most_probable(logits)];
    let total: f64 = logits.iter().map(|logit| f64::from((logit - largest).exp())).sum();
    total.ln() - f64::from(logits[target] - largest)
}

impl Scorer {
    /// `logits` are those of the legal moves.
    pub fn add(&mut self, Target { phase, played }: Target, logits: &[f32]) {
        let sums = &mut self.0[phase];
        // Of equal logits the first ranks highest, as in play.
        let is_ahead = |&(index, &logit): &(usize, &f32)| (logit, played) > (logits[played], index);
        let rank = logits.iter().enumerate().filter(is_ahead).count();
        sums.positions += 1.0;
        sums.correct += f64::from(rank == 0);
        sums.in_top_five += f64::from(rank < 5);
        sums.loss += cross_entropy(logits, played);
    }

    fn add_raw(&mut self, target: Target, session: &Session, softmaxes: &[usize], question: Question) {
        let sums = &mut self.0[target.phase];
        let answer = session.answer(question);
        let mut first = 0;
        for (size, &output) in softmaxes.iter().zip(session.outputs_of(question, target.played)) {
            let logits = &answer.outputs[first..first + size];
            sums.raw_loss += cross_entropy(logits, usize::from(output) - first);
            first += size;
        }
        let legal_choice = session.unfiltered_choice(question);
        sums.raw_positions += 1.0;
        sums.raw_correct += f64::from(legal_choice == Some(target.played));
        sums.raw_legal += f64::from(legal_choice.is_some());
    }

    fn add_game(&mut self, session: &mut Session, softmaxes: &[usize], record: &Record) -> Result<()> {
        let mut sequence = session.begin(&record.start)?;
        let mut board = record.start.clone();
        let mut legal = MoveList::new();
        for first in (0..record.moves.len()).step_by(STEP_POSITIONS) {
            let mut asked = Vec::new();
            for (ply, &played) in record.moves.iter().enumerate().skip(first).take(STEP_POSITIONS) {
                board.legal_moves(&mut legal);
                let question = session.ask(&mut sequence, &record.moves[..ply], &legal);
                asked.push((Target::new(&board, &legal, played), question));
                board.play_unchecked(played);
            }
            session.step()?;
            for (target, question) in asked {
                self.add(target, session.answer(question).logits);
                if !softmaxes.is_empty() {
                    self.add_raw(target, session, softmaxes, question);
                }
            }
        }
        session.end(sequence);
        Ok(())
    }
}

pub struct Score {
    /// How many games were read, and why others were skipped.
    pub summary: String,
    games: usize,
    scorers: Vec<Scorer>,
}

impl Score {
    /// For `games` that have been read, and added to the scorers.
    pub fn new(games: &Games, scorers: Vec<Scorer>) -> Result<Score> {
        let score = Score { summary: games.summary(), games: games.read, scorers };
        if score.positions() == 0 { Err(Error::NothingToScore(score.summary)) } else { Ok(score) }
    }

    /// Blocks until the games have run out, or the work `is_abandoned`.
    pub fn of_model(
        model: &Model,
        games: Games,
        threads: usize,
        is_abandoned: impl Fn() -> bool + Sync,
    ) -> Result<Score> {
        let games = Mutex::new(games);
        let softmaxes = model.encoding().softmaxes();
        let next_game = || {
            let suits = |record: &Record| Games::start_suits(model.config().family, record);
            games.lock().expect("reading does not panic").next_where(suits)
        };
        let score_some = || {
            let mut session = model.inspecting_session()?;
            let mut scorer = Scorer::default();
            while !is_abandoned()
                && let Some(record) = next_game()
            {
                scorer.add_game(&mut session, &softmaxes, &record?)?;
            }
            Ok(scorer)
        };
        let scorers = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(score_some)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("scoring does not panic"))
                .collect::<Result<_>>()
        })?;
        Score::new(&games.into_inner().expect("reading does not panic"), scorers)
    }

    fn total(&self, field: fn(&Sums) -> f64) -> f64 {
        self.scorers.iter().flat_map(|scorer| &scorer.0).map(field).sum()
    }

    fn positions(&self) -> u64 {
        self.total(|sums| sums.positions) as u64
    }

    fn measures(&self) -> [(&'static str, Option<f64>); 6] {
        let mean = |field| share(self.total(field), self.total(|sums| sums.positions));
        let raw_mean = |field| share(self.total(field), self.total(|sums| sums.raw_positions));
        [
            ("accuracy", mean(|sums| sums.correct)),
            ("top5_accuracy", mean(|sums| sums.in_top_five)),
            ("perplexity", mean(|sums| sums.loss).map(f64::exp)),
            ("raw_accuracy", raw_mean(|sums| sums.raw_correct)),
            ("raw_perplexity", raw_mean(|sums| sums.raw_loss).map(f64::exp)),
            ("legal_rate", raw_mean(|sums| sums.raw_legal)),
        ]
    }

    fn accuracy_by_phase(&self) -> impl Iterator<Item = (&'static str, Option<f64>)> {
        PHASES.iter().enumerate().map(|(phase, &(name, _))| {
            let sums = || self.scorers.iter().map(|scorer| scorer.0[phase]);
            (name, share(sums().map(|sums| sums.correct).sum(), sums().map(|sums| sums.positions).sum()))
        })
    }

    pub fn json(&self) -> Value {
        merged([
            json!({ "games": self.games, "positions": self.positions() }),
            Value::from_iter(self.measures()),
            json!({ "accuracy_by_phase": Value::from_iter(self.accuracy_by_phase()) }),
        ])
    }

    pub fn table(&self) -> String {
        let measures = self.measures().map(|(name, value)| (name.to_owned(), value));
        let phases = self.accuracy_by_phase().map(|(name, value)| (format!("{name} accuracy"), value));
        let row = |(name, value): (String, Option<f64>)| Some(vec![name, format!("{:.4}", value?)]);
        table(
            &["positions", &format!(">{}", self.positions())],
            measures.into_iter().chain(phases).filter_map(row),
        )
    }
}

fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
