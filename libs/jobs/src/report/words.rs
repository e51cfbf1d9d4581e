//! What a report says in words, on a terminal or a page.

use std::collections::BTreeMap;

use herd_arena::PlayerSpec;
use herd_proto::wire::JobKind;
use herd_rules::{Ending, Side};
use herd_stats::{Hypothesis, wilson};

use super::Report;

/// Labels, each with its text.
type Lines = Vec<(&'static str, String)>;

pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:.1}%", 100.0 * share) } else { "-".into() }
}

impl Report {
    pub fn kind(&self) -> &'static str {
        match self.spec.kind() {
            JobKind::Match => "match",
            JobKind::SelfPlay => "selfplay",
            JobKind::Rollout => "rollout",
            JobKind::Label => "label",
        }
    }

    pub fn title(&self) -> String {
        let specs: Vec<&str> = self.spec.players.iter().map(|player| player.spec.as_str()).collect();
        let players = specs.join(" against ");
        match self.spec.kind() {
            JobKind::Match => players,
            JobKind::SelfPlay => format!("{players} against itself, as {}", self.game.colour(Side::First)),
            JobKind::Rollout => format!("rollouts of {players}"),
            JobKind::Label => format!("labels by {players}"),
        }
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
            vec![("Job", format!("{} ({}), seed {}", job.id, job.state().name(), self.spec.seed))];
        if !job.message.is_empty() {
            lines.push(("Because", job.message.clone()));
        }
        if self.has_results() {
            lines.extend(self.results());
        } else {
            lines.push(("Games", format!("{} of {}", self.games_done(), self.spec.games())));
        }
        lines.extend(self.speed().map(|speed| ("Speed", speed)));
        format!("{}\n\n{}", self.title(), Report::labelled(lines))
    }

    fn results(&self) -> Lines {
        let (total, stopped) = (self.total(), self.ended_by(Ending::MaxPlies).draws);
        let (games, asked, distinct) = (total.games(), self.spec.games(), self.distinct.count());
        let asked = if games == asked { String::new() } else { format!(" of {asked}") };
        let length = self.plies() as f64 / games.max(1) as f64;
        let drawn = format!("{} drawn ({stopped} at the ply limit)", total.draws);
        let mut lines = vec![
            ("Games", format!("{games}{asked}, {distinct} distinct, {length:.0} plies on average")),
            ("Result", format!("{} won, {drawn}, {} lost", total.wins, total.losses)),
            ("Score", percent(total.score())),
            ("Won", Report::share(total.wins, games)),
        ];
        let forfeits = self.ended_by(Ending::IllegalMove);
        if forfeits.games() > 0 {
            let (lost, won) = (forfeits.losses, forfeits.wins);
            lines.push(("Forfeits", format!("{lost} lost and {won} won by an illegal move")));
        }
        lines.extend(Report::repetition_notes(std::slice::from_ref(self)));
        if let Some(rating) = self.pairs.rating() {
            let (pairs, los) = (self.pairs.pentanomial(), percent(rating.los));
            lines.push(("Elo", format!("{rating}{}", self.rating_caveats())));
            lines.push(("Pairs", format!("{pairs:?}, likelihood of superiority {los}")));
        }
        lines.extend(self.sprt_verdict().map(|verdict| ("SPRT", verdict)));
        lines
    }

    /// A line for each player that lost any of these jobs' games by a repetition rule.
    pub fn repetition_notes(reports: &[Report]) -> Lines {
        let mut losses = BTreeMap::<&str, u64>::new();
        for report in reports {
            for (player, lost) in report.spec.players.iter().zip(report.repetition_losses()) {
                *losses.entry(&player.spec).or_default() += lost;
            }
        }
        let note = |(player, lost): (&str, u64)| {
            let is_engine = matches!(player.parse(), Ok(PlayerSpec::Engine(_)));
            let advice = if is_engine { ", and may play by other rules: see --rules" } else { "" };
            ("Repetition", format!("{player} lost {lost} by perpetual check or chase{advice}"))
        };
        losses.into_iter().filter(|&(_, lost)| lost > 0).map(note).collect()
    }

    /// To follow the rating. Each starts with a comma.
    pub fn rating_caveats(&self) -> String {
        let caveats = [
            (self.is_decided(), ", not corrected for the SPRT's stop"),
            (self.spec.recurring_openings().is_some(), ", clustered by opening"),
            (self.spec.kind() == JobKind::Rollout, ", over all the checkpoints that played"),
        ];
        caveats.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).collect()
    }

    pub fn sprt_verdict(&self) -> Option<String> {
        let (test, sprt) = self.test.as_ref().zip(self.spec.sprt.as_ref())?;
        let verdict = match test.verdict() {
            Some(Hypothesis::H0) => format!("H0 accepted: nearer {} than {}", sprt.elo0, sprt.elo1),
            Some(Hypothesis::H1) => format!("H1 accepted: nearer {} than {}", sprt.elo1, sprt.elo0),
            None => format!("undecided between {} and {}", sprt.elo0, sprt.elo1),
        };
        Some(format!("{verdict} {} Elo, LLR {:.2}", sprt.elo_model, test.llr()))
    }

    pub fn speed(&self) -> Option<String> {
        let seconds = self.job.seconds;
        let (games, plies) = (self.games_done() as f64 / seconds, self.job.plies_done as f64 / seconds);
        (seconds > 0.0).then(|| format!("{games:.1} games/s, {plies:.0} plies/s, {seconds:.1} s"))
    }

    pub(super) fn openings(&self) -> String {
        match (&self.spec.book, self.spec.level_openings) {
            (Some(book), _) => format!("{} from {}", book.size, book.source),
            (None, true) => "level ones from the seed".into(),
            (None, false) => "none".into(),
        }
    }

    /// What exactly played, and under which rules.
    pub fn conditions(&self) -> Lines {
        let (job, spec, mut lines) = (&self.job, &self.spec, Lines::new());
        for model in spec.players.iter().filter_map(|player| player.model.as_ref()) {
            lines.push(("Model", format!("{} is {}", model.label(), model.hash)));
        }
        lines.dedup();
        for (name, identity) in &job.engines {
            lines.push(("Engine", format!("{name} is {identity}")));
        }
        if !job.precisions.is_empty() {
            lines.push(("Precision", job.precisions.join(" and ")));
        }
        lines.push(("Openings", self.openings()));
        let rules = spec.adjudication_rules();
        lines.extend(rules.resign.map(|rule| ("Resign", format!("{},{}", rule.score, rule.moves))));
        lines
            .extend(rules.draw.map(|rule| ("Draw", format!("{},{},{}", rule.score, rule.moves, rule.after))));
        let by = self.rules.map(|rules| format!(" by the {rules} rules")).unwrap_or_default();
        let versions = format!("referee {}, Herd {}", spec.referee, spec.version);
        lines.push(("Rules", format!("{}{by}, up to {} plies, {versions}", spec.game, spec.max_plies)));
        lines
    }
}
