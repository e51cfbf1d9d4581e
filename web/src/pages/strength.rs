//! How strong a run's checkpoints are, by its loop's rounds and by matches launched apart from them.

use std::collections::{BTreeMap, HashMap, HashSet};

use herd_arena::{PlayerSpec, engine::EngineSpec};
use herd_jobs::{DEFAULT_MAX_PLIES, Job, JobState, JobStatus, ModelInfo, Round, RoundVerdict, Run};

use crate::{
    chart::{Chart, MOST_SERIES, Point, Scale, Series},
    dashboard::Dashboard,
    numbers::Elo,
    reports::Rated,
};

/// The newest this many, besides the loop's.
const MOST_MATCHES: usize = 60;
const MOST_LADDERS: usize = 6;

/// What follows a model's name in its spec, such as `,lookahead=1`.
fn settings_of(spec: &PlayerSpec) -> String {
    spec.to_string().chars().skip_while(|&letter| letter != ',').collect()
}

/// Each step's Elo, by the checkpoint's settings and the opponent. Of two measurements, the one with more games stays.
type Ratings = BTreeMap<(String, String), BTreeMap<u64, Elo>>;

pub struct Strength {
    ratings: Ratings,
    promotions: Vec<f64>,
    /// Whether a match is still being played or read.
    pub is_changing: bool,
}

/// The checkpoint and the key in [`Ratings`], if the job rates a checkpoint of `name` against an outsider.
fn rated_in<'a>(job: &'a JobStatus, name: &str) -> Option<(&'a ModelInfo, (String, String))> {
    let Job::Match { players: [player, opponent], .. } = &job.spec.job else { return None };
    let is_outsider = opponent.model.as_ref().is_none_or(|model| model.name != name);
    let checkpoint = player.model.as_ref().filter(|model| model.name == name && is_outsider)?;
    Some((checkpoint, (settings_of(&player.spec), opponent.spec.to_string())))
}

/// What keeps a match off the curve of those played as usual, in the form of settings.
fn unusual_terms(job: &JobStatus, usual_plies: u32) -> String {
    let spec = &job.spec;
    let limit = (spec.max_plies != usual_plies).then(|| format!(",max-plies={}", spec.max_plies));
    limit.into_iter().chain(spec.book().map(|book| format!(",openings={}", book.source))).collect()
}

fn is_promotion(round: &Round) -> bool {
    matches!(round.verdict, RoundVerdict::First | RoundVerdict::Promoted)
}

impl Strength {
    pub async fn of(dashboard: &Dashboard, name: &str, run: &Run, jobs: &[JobStatus]) -> Strength {
        let standings =
            || run.rounds.iter().flat_map(|round| round.anchors.iter().map(move |found| (round, found)));
        let in_rounds: HashSet<&str> = standings().map(|(_, standing)| standing.job.as_str()).collect();
        let is_apart =
            |job: &&JobStatus| !in_rounds.contains(job.id.as_str()) && rated_in(job, name).is_some();
        let matches: Vec<&JobStatus> = jobs.iter().filter(is_apart).take(MOST_MATCHES).collect();

        let mut ratings = Ratings::new();
        let mut most_games = HashMap::new();
        let mut note = |(settings, opponent): (&str, &str), step, elo, games: u64| {
            let key = (settings.to_owned(), opponent.to_owned());
            let most = most_games.entry((key.clone(), step)).or_default();
            if games >= *most {
                *most = games;
                ratings.entry(key).or_default().insert(step, elo);
            }
        };
        let usual_plies = run.r#loop.as_ref().map_or(DEFAULT_MAX_PLIES, |set| set.max_plies);
        let settings = run.r#loop.as_ref().map(|set| set.player_settings.as_str()).unwrap_or_default();
        let settings = if settings.is_empty() { String::new() } else { format!(",{settings}") };
        for (round, standing) in standings() {
            let step = round.candidate.step;
            note(
                (&settings, &standing.opponent),
                step,
                standing.into(),
                standing.wins + standing.draws + standing.losses,
            );
        }
        let mut is_changing = matches.iter().any(|job| job.state == JobState::Running);
        for (job, rated) in matches.iter().zip(dashboard.reports.ratings(&matches).await).rev() {
            match (rated, rated_in(job, name)) {
                (Rated::At(rating, games), Some((checkpoint, (settings, opponent)))) => {
                    let settings = settings + &unusual_terms(job, usual_plies);
                    note((&settings, &opponent), checkpoint.step, (&rating).into(), games)
                }
                (Rated::StillReading, _) => is_changing = true,
                _ => {}
            }
        }
        let promoted = run.rounds.iter().filter(|round| is_promotion(round));
        let promotions = promoted.map(|round| round.candidate.step as f64).collect();
        Strength { ratings, promotions, is_changing }
    }

    /// A curve for each opponent.
    pub fn by_checkpoint(&self) -> Chart {
        let curve = |((settings, opponent), steps): (&(String, String), &BTreeMap<u64, Elo>)| Series {
            name: match settings.strip_prefix(',') {
                Some(settings) => format!("{opponent} (with {settings})"),
                None => opponent.clone(),
            },
            points: steps.iter().filter_map(|(&step, &elo)| Point::rated(step as f64, elo)).collect(),
        };
        let mut series: Vec<Series> = self.ratings.iter().map(curve).collect();
        series.sort_by_key(|series| std::cmp::Reverse(series.points.len()));
        series.truncate(MOST_SERIES);
        Chart {
            x_name: "step",
            x_scale: Scale::Count,
            series,
            levels: vec![(0.0, String::new())],
            marks: self.promotions.clone(),
            mark_name: "promoted",
            ..Chart::default()
        }
    }

    /// A curve for each checkpoint that has met an engine at several node counts.
    pub fn ladders(&self) -> Chart {
        let mut ladders = BTreeMap::<(u64, &str, String), BTreeMap<u64, Elo>>::new();
        for ((settings, opponent), steps) in &self.ratings {
            let Ok(PlayerSpec::Engine(engine)) = opponent.parse() else { continue };
            let Some(nodes) = engine.nodes else { continue };
            let engine = PlayerSpec::Engine(EngineSpec { nodes: None, ..engine }).to_string();
            for (&step, &elo) in steps {
                ladders.entry((step, settings, engine.clone())).or_default().insert(nodes, elo);
            }
        }
        ladders.retain(|_, rungs| rungs.len() > 1);
        // Spread over the run, and counted from its end so that the newest is among them.
        let stride = ladders.len().div_ceil(MOST_LADDERS).max(1);
        let mut series = Vec::new();
        for ((step, settings, engine), rungs) in ladders.iter().rev().step_by(stride) {
            series.push(Series {
                name: format!("step {step}{settings} against {}", engine.trim_start_matches("engine:")),
                points: rungs.iter().filter_map(|(&nodes, &elo)| Point::rated(nodes as f64, elo)).collect(),
            });
        }
        Chart {
            x_name: "the engine's nodes a move",
            x_scale: Scale::Logarithmic,
            series,
            levels: vec![(0.0, String::new())],
            ..Chart::default()
        }
    }
}
