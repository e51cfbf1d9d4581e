//! What a report says in words, on a terminal or a page.

use std::collections::BTreeMap;

use herd_arena::PlayerSpec;

use herd_rules::{Ending, Side};
use herd_stats::{Hypothesis, wilson};

use super::Report;
use crate::{Job, JobKind, JobSpec, Openings};

/// Labels, each with its text.
type Lines = Vec<(&'static str, String)>;

pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:.1}%", 100.0 * share) } else { "-".into() }
}

impl JobSpec {
    pub fn title(&self) -> String {
        match &self.job {
            Job::Match { players: [a, b], .. } => format!("{} against {}", a.spec, b.spec),
            Job::SelfPlay { player } => {
                format!("{} against itself, as {}", player.spec, self.game.colour(Side::First))
            }
            Job::Rollout { players: [a, b] } => format!("rollouts of {} against {}", a.spec, b.spec),
            Job::SelfPlayRollout { player, .. } => format!("rollouts of {} against itself", player.spec),
            Job::Label { engine, .. } => format!("labels by {}", engine.spec),
        }
    }
}

impl Report {
    pub fn title(&self) -> String {
        self.job.spec.title()
    }

    /// A share with its 95% interval.
    pub fn share(part: u64, whole: u64) -> String {
        let interval =
            wilson(part, whole).map(|(low, high)| format!(" (95%: {} to {})", percent(low), percent(high)));
        percent(part as f64 / whole as f64) + &interval.unwrap_or_default()
    }

    pub fn labelled(lines: Lines) -> String {
        lines.into_iter().map(|(label, text)| format!("{label:<12}{text}")).collect::<Vec<_>>().join("\n")
    }

    pub fn summary(&self) -> String {
        let job = &self.job;
        let mut lines =
            vec![("Job", format!("{} ({}), seed {}", job.id, job.state.name(), self.job.spec.seed))];
        if !job.message().is_empty() {
            lines.push(("Because", job.message()));
        }
        if self.has_results() {
            lines.extend(self.results());
        } else {
            lines.push(("Games", format!("{} of {}", self.job.games_done(), self.job.spec.games())));
        }
        if job.ms_per_move.iter().any(|&ms| ms > 0.0) {
            let times: Vec<String> = job.ms_per_move.iter().map(|ms| format!("{ms:.2}")).collect();
            lines.push(("Thinking", format!("{} ms a move", times.join(" against "))));
        }
        for (place, player) in (0..).zip(job.spec.players()) {
            let text = |&rate| format!("{} of the unfiltered choices of {}", percent(rate), player.spec);
            lines.extend(job.legal_rates.get(&place).map(|rate| ("Legal", text(rate))));
        }
        lines.extend(self.speed().map(|speed| ("Speed", speed)));
        format!("{}\n\n{}", self.title(), Report::labelled(lines))
    }

    fn results(&self) -> Lines {
        let (total, stopped) = (self.total(), self.ended_by(Ending::MaxPlies).draws);
        let (games, asked, distinct) = (total.games(), self.job.spec.games(), self.distinct.count());
        let asked = if games == asked { String::new() } else { format!(" of {asked}") };
        let about = if self.distinct.is_exact() { "" } else { "about " };
        let length = self.plies() as f64 / games.max(1) as f64;
        let drawn = format!("{} drawn ({stopped} at the ply limit)", total.draws);
        let mut lines = vec![
            ("Games", format!("{games}{asked}, {about}{distinct} distinct, {length:.0} plies on average")),
            ("Result", format!("{} won, {drawn}, {} lost", total.wins, total.losses)),
            ("Score", percent(total.score())),
            ("Won", Report::share(total.wins, games)),
        ];
        let forfeits = self.ended_by(Ending::IllegalMove);
        if forfeits.games() > 0 {
            let (lost, won) = (forfeits.losses, forfeits.wins);
            lines.push(("Forfeits", format!("{lost} lost and {won} won by an illegal move")));
        }
        lines.extend(self.time_forfeits().map(|text| ("Forfeits", text)));
        lines.extend(Report::repetition_notes(std::slice::from_ref(self)));
        if let Some(rating) = self.pairs.rating() {
            let (pairs, los) = (self.pairs.pentanomial(), percent(rating.los));
            lines.push(("Elo", format!("{rating}{}", self.rating_caveats())));
            lines.push(("Pairs", format!("{pairs:?}, likelihood of superiority {los}")));
        }
        lines.extend(self.sprt_verdict().map(|verdict| ("SPRT", verdict)));
        lines.extend(self.outlier_warning().map(|warning| ("Warning", warning)));
        lines
    }

    pub(super) fn time_forfeits(&self) -> Option<String> {
        let late = self.ended_by(Ending::TimeForfeit);
        (late.games() > 0).then(|| format!("{} lost and {} won on time", late.losses, late.wins))
    }

    /// A line for each player that lost any of these jobs' games by a repetition rule.
    pub fn repetition_notes(reports: &[Report]) -> Lines {
        let mut losses = BTreeMap::<_, u64>::new();
        for report in reports {
            for (player, lost) in report.job.spec.players().iter().zip(report.repetition_losses()) {
                let is_engine = matches!(player.spec, PlayerSpec::Engine(_));
                *losses.entry((player.spec.to_string(), is_engine)).or_default() += lost;
            }
        }
        let note = |((player, is_engine), lost): ((String, bool), u64)| {
            let advice = if is_engine { ", and may play by other rules: see --rules" } else { "" };
            ("Repetition", format!("{player} lost {lost} by perpetual check or chase{advice}"))
        };
        losses.into_iter().filter(|&(_, lost)| lost > 0).map(note).collect()
    }

    /// To follow the rating. Each starts with a comma.
    pub fn rating_caveats(&self) -> String {
        let caveats = [
            (self.is_decided(), ", not corrected for the SPRT's stop"),
            (self.job.spec.recurring_openings().is_some(), ", clustered by opening"),
            (self.job.spec.kind() == JobKind::Rollout, ", over all the checkpoints that played"),
        ];
        caveats.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).collect()
    }

    pub fn sprt_verdict(&self) -> Option<String> {
        let (test, sprt) = self.test.as_ref().zip(self.job.spec.sprt())?;
        let [elo0, elo1] = sprt.elos();
        let verdict = match test.verdict() {
            Some(Hypothesis::H0) => format!("H0 accepted: nearer {elo0} than {elo1}"),
            Some(Hypothesis::H1) => format!("H1 accepted: nearer {elo1} than {elo0}"),
            None => format!("undecided between {elo0} and {elo1}"),
        };
        Some(format!("{verdict} {} Elo, LLR {:.2}", sprt.model(), test.llr()))
    }

    pub fn speed(&self) -> Option<String> {
        let seconds = self.job.seconds;
        let (games, plies) = (self.job.games_done() as f64 / seconds, self.job.plies_done as f64 / seconds);
        (seconds > 0.0).then(|| format!("{games:.1} games/s, {plies:.0} plies/s, {seconds:.1} s"))
    }

    pub(super) fn openings(&self) -> String {
        match &self.job.spec.openings {
            Openings::Book(book) => format!("{} from {}", book.size, book.source),
            Openings::Level => "level ones from the seed".into(),
            Openings::Start => "none".into(),
        }
    }

    /// What exactly played, and under which rules.
    pub fn conditions(&self) -> Lines {
        let job = &self.job;
        let spec = &job.spec;
        let mut lines = Lines::new();
        for model in spec.players().iter().filter_map(|player| player.model.as_ref()) {
            lines.push(("Model", format!("{} is {}", model.label(), model.hash)));
        }
        lines.dedup();
        for (name, identity) in &job.engines {
            lines.push(("Engine", format!("{name} is {identity}")));
        }
        if !job.precisions.is_empty() {
            lines.push(("Precision", job.precisions.join(" and ")));
        }
        if !job.voided_workers.is_empty() {
            lines.push(("Voided", format!("the games of {}", job.voided_workers.join(", "))));
        }
        lines.push(("Openings", self.openings()));
        let rules = spec.adjudication;
        lines.extend(rules.resign.map(|rule| ("Resign", format!("{},{}", rule.score, rule.moves))));
        lines
            .extend(rules.draw.map(|rule| ("Draw", format!("{},{},{}", rule.score, rule.moves, rule.after))));
        let by = spec.repetition_rules().map(|rules| format!(" by the {rules} rules")).unwrap_or_default();
        let versions = format!("referee {}, Herd {}", spec.referee, spec.version);
        lines.push(("Rules", format!("{}{by}, up to {} plies, {versions}", spec.game, spec.max_plies)));
        lines
    }
}
