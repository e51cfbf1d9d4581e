//! How strong a run's checkpoints are, by its loop's rounds and by matches launched apart from them.

use std::collections::{BTreeMap, HashSet};

use herd_arena::{PlayerSpec, engine::EngineSpec};
use herd_jobs::{DEFAULT_MAX_PLIES, Job, JobState, JobStatus, Player, Round, RoundVerdict, Run};
use maud::{Markup, html};

use crate::{
    chart::{Chart, Point, Scale, Series},
    dashboard::Dashboard,
    numbers::{Elo, count},
    reports::Summary,
    widgets::{card, elo, placeholder, table},
};

/// Only this many of the newest matches are read, besides the loop's.
const MOST_MATCHES: usize = 60;
const MOST_LADDERS: usize = 6;

/// What the measurements on one curve have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pairing {
    /// Whatever was unusual about the checkpoint or the match, such as `,lookahead=1`.
    settings: String,
    opponent: String,
}

impl Pairing {
    fn name(&self) -> String {
        match self.settings.strip_prefix(',') {
            Some(settings) => format!("{} (with {settings})", self.opponent),
            None => self.opponent.clone(),
        }
    }
}

struct Measurement {
    elo: Elo,
    games: u64,
}

#[derive(Default)]
pub struct Strength {
    /// Each curve's measurements, by step.
    curves: BTreeMap<Pairing, BTreeMap<u64, Measurement>>,
    promotions: Vec<f64>,
    matches_left_out: usize,
    /// Whether a match is still being played or read.
    pub is_changing: bool,
}

/// A match as one of the run's checkpoints played it.
struct RatedMatch<'a> {
    job: &'a JobStatus,
    step: u64,
    player: &'a Player,
    opponent: &'a Player,
    is_second: bool,
}

impl<'a> RatedMatch<'a> {
    /// Between two checkpoints of the run, the first player is the one that is rated.
    fn of(job: &'a JobStatus, name: &str) -> Option<RatedMatch<'a>> {
        let Job::Match { players: [first, second], .. } = &job.spec.job else { return None };
        [(first, second, false), (second, first, true)].into_iter().find_map(
            |(player, opponent, is_second)| {
                let step = player.model.as_ref().filter(|model| model.name == name)?.step;
                Some(RatedMatch { job, step, player, opponent, is_second })
            },
        )
    }

    /// The table of checkpoints shows a gate, whose opponent changes with every promotion.
    fn is_gate_of(&self, round: &Round) -> bool {
        let is_against_best = round.best.as_ref().zip(self.opponent.model.as_ref());
        self.job.spec.sprt().is_some()
            && round.candidate.step == self.step
            && is_against_best.is_some_and(|(best, opponent)| best.hash == opponent.hash)
    }

    fn pairing(&self, usual_plies: u32) -> Pairing {
        let spec = &self.job.spec;
        let mut settings: String =
            self.player.spec.to_string().chars().skip_while(|&letter| letter != ',').collect();
        settings.extend((spec.max_plies != usual_plies).then(|| format!(",max-plies={}", spec.max_plies)));
        settings.extend(spec.book().map(|book| format!(",openings={}", book.source)));
        Pairing { settings, opponent: self.opponent.spec.to_string() }
    }
}

impl Strength {
    pub async fn of(dashboard: &Dashboard, name: &str, run: &Run, jobs: &[JobStatus]) -> Strength {
        let mut strength = Strength::default();
        strength.add_rounds(run);

        let anchors = run.rounds.iter().flat_map(|round| &round.anchors);
        let in_rounds: HashSet<&str> = anchors.map(|standing| standing.job.as_str()).collect();
        // An earlier job played a deleted model of the same name.
        let jobs = jobs.iter().filter(|job| job.created_ms >= run.created_ms);
        let mut matches = Vec::from_iter(jobs.filter_map(|job| RatedMatch::of(job, name)));
        matches.retain(|rated| {
            !in_rounds.contains(rated.job.id.as_str())
                && !run.rounds.iter().any(|round| rated.is_gate_of(round))
        });
        strength.matches_left_out = matches.len().saturating_sub(MOST_MATCHES);
        matches.truncate(MOST_MATCHES);

        let usual_plies = run.r#loop.as_ref().map_or(DEFAULT_MAX_PLIES, |settings| settings.max_plies);
        let jobs = Vec::from_iter(matches.iter().map(|rated| rated.job));
        for (rated, summary) in matches.iter().zip(dashboard.reports.summaries(&jobs).await).rev() {
            strength.is_changing |= summary.is_none() || rated.job.state == JobState::Running;
            let Some(Summary { games, rating: Some(rating), .. }) = summary else { continue };
            let elo = if rated.is_second { Elo::from(&rating).reversed() } else { Elo::from(&rating) };
            strength.add(rated.pairing(usual_plies), rated.step, Measurement { elo, games });
        }
        strength
    }

    fn add_rounds(&mut self, run: &Run) {
        let settings =
            run.r#loop.as_ref().map(|settings| settings.player_settings.as_str()).unwrap_or_default();
        let settings = if settings.is_empty() { String::new() } else { format!(",{settings}") };
        for round in &run.rounds {
            for standing in &round.anchors {
                let pairing = Pairing { settings: settings.clone(), opponent: standing.opponent.clone() };
                let games = standing.wins + standing.draws + standing.losses;
                self.add(pairing, round.candidate.step, Measurement { elo: standing.into(), games });
            }
            if matches!(round.verdict, RoundVerdict::First | RoundVerdict::Promoted) {
                self.promotions.push(round.candidate.step as f64);
            }
        }
    }

    /// Of two measurements of one point, the one with more games stays.
    fn add(&mut self, pairing: Pairing, step: u64, measurement: Measurement) {
        if measurement.games == 0 {
            return;
        }
        let curve = self.curves.entry(pairing).or_default();
        if curve.get(&step).is_none_or(|known| measurement.games >= known.games) {
            curve.insert(step, measurement);
        }
    }

    /// A curve for each opponent, and its newest figure in a table, since a phone cannot point at a dot.
    pub fn checkpoint_card(&self) -> Markup {
        const TITLE: &str = "Elo by checkpoint";
        let mut curves = Vec::from_iter(&self.curves);
        curves.sort_by_key(|(_, steps)| std::cmp::Reverse(steps.len()));
        let series = curves.iter().map(|(pairing, steps)| Series {
            name: pairing.name(),
            points: steps.iter().filter_map(|(&step, found)| Point::rated(step as f64, found.elo)).collect(),
        });
        let chart = Chart {
            x_name: "step",
            x_scale: Scale::Count,
            series: series.collect(),
            levels: vec![(0.0, String::new())],
            marks: self.promotions.clone(),
            mark_name: "promoted",
            ..Chart::default()
        };
        if chart.is_empty() {
            let words = if self.is_changing {
                "Its first rating is on the way."
            } else {
                "Nothing has rated this model yet."
            };
            return card(TITLE, placeholder(html! { (words) }));
        }
        let rows = curves.iter().filter_map(|(pairing, steps)| {
            let (&step, newest) = steps.last_key_value()?;
            let name = html! { span.names { (pairing.name()) } small { (count(newest.games)) " games" } };
            Some(vec![name, html! { (count(step)) }, elo(newest.elo)])
        });
        let contents = html! {
            (chart)
            div #ratings { (table(&["Against", ">Newest step", ">Elo"], rows)) }
            @if self.matches_left_out > 0 {
                p.remark { "The " (MOST_MATCHES) " newest matches are shown, and " (self.matches_left_out) " older ones are not." }
            }
        };
        card(TITLE, contents)
    }

    /// A curve for each checkpoint that has met an engine at several node counts.
    pub fn ladder_card(&self, name: &str) -> Markup {
        const TITLE: &str = "Elo against an engine";
        let mut ladders = BTreeMap::<(u64, &str, String), BTreeMap<u64, Elo>>::new();
        for (Pairing { settings, opponent }, steps) in &self.curves {
            let Ok(PlayerSpec::Engine(engine)) = opponent.parse() else { continue };
            let Some(nodes) = engine.nodes else { continue };
            let engine = PlayerSpec::Engine(EngineSpec { nodes: None, ..engine }).to_string();
            for (&step, found) in steps {
                ladders.entry((step, settings, engine.clone())).or_default().insert(nodes, found.elo);
            }
        }
        ladders.retain(|_, rungs| rungs.len() > 1);
        if ladders.is_empty() {
            let hint = html! { "Rate it against an engine with " code { "herd ladder model:" (name) " --engine NAME" } "." };
            return card(TITLE, placeholder(hint));
        }
        // They are spread over the run, and counted from its end so that the newest is among them.
        let stride = ladders.len().div_ceil(MOST_LADDERS);
        let series = ladders.iter().rev().step_by(stride).map(|((step, settings, engine), rungs)| Series {
            name: format!("step {step}{settings} against {}", engine.trim_start_matches("engine:")),
            points: rungs.iter().filter_map(|(&nodes, &elo)| Point::rated(nodes as f64, elo)).collect(),
        });
        let chart = Chart {
            x_name: "the engine's nodes a move",
            x_scale: Scale::Logarithmic,
            series: series.collect(),
            levels: vec![(0.0, String::new())],
            ..Chart::default()
        };
        let contents = html! {
            (chart)
            @if stride > 1 { p.remark { (chart.series.len()) " of " (ladders.len()) " ladders are drawn, spread over the run." } }
        };
        card(TITLE, contents)
    }
}
