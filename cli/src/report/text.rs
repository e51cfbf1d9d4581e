use herd_rules::{Ending, Side};
use herd_stats::{Hypothesis, wilson};

use super::{Report, Tally};
use crate::output::{or_dash, percent, table};

fn share(part: u64, whole: u64) -> String {
    let interval =
        wilson(part, whole).map(|(low, high)| format!(" (95%: {} to {})", percent(low), percent(high)));
    percent(part as f64 / whole as f64) + &interval.unwrap_or_default()
}

fn labelled(lines: impl IntoIterator<Item = (&'static str, String)>) -> String {
    lines.into_iter().map(|(label, text)| format!("{label:<12}{text}")).collect::<Vec<_>>().join("\n")
}

impl Tally {
    pub const HEADINGS: [&str; 5] = [">Games", ">Wins", ">Draws", ">Losses", ">Score"];

    pub fn cells(&self) -> Vec<String> {
        [self.games(), self.wins, self.draws, self.losses]
            .iter()
            .map(u64::to_string)
            .chain([percent(self.score())])
            .collect()
    }
}

fn breakdown(title: &str, rows: Vec<(String, Tally)>) -> String {
    let row = |(label, tally): (String, Tally)| {
        [vec![label], tally.cells(), vec![percent(tally.win_rate()), percent(tally.decisive_win_rate())]]
            .concat()
    };
    table(&[&[title][..], &Tally::HEADINGS, &[">Won", ">Of decisive"]].concat(), rows.into_iter().map(row))
}

impl Report {
    pub fn title(&self) -> String {
        match &self.spec.players[..] {
            [only] => format!("{} against itself, as {}", only.spec, self.game.colour(Side::First)),
            players => {
                players.iter().map(|player| player.spec.as_str()).collect::<Vec<_>>().join(" against ")
            }
        }
    }

    pub fn summary(&self) -> String {
        let (total, job) = (self.total(), &self.job);
        let mut lines =
            vec![("Job", format!("{} ({}), seed {}", job.id, job.state().name(), self.spec.seed))];
        if !job.message.is_empty() {
            lines.push(("Because", job.message.clone()));
        }
        let asked = if total.games() == self.spec.games() {
            String::new()
        } else {
            format!(" of {}", self.spec.games())
        };
        let length = self.plies() as f64 / total.games().max(1) as f64;
        let stopped = self.ended_by(Ending::MaxPlies).draws;
        lines.extend([
            (
                "Games",
                format!(
                    "{}{asked}, {} distinct, {length:.0} plies on average",
                    total.games(),
                    self.digests.len()
                ),
            ),
            (
                "Result",
                format!(
                    "{} won, {} drawn ({stopped} at the ply limit), {} lost",
                    total.wins, total.draws, total.losses
                ),
            ),
            ("Score", percent(total.score())),
            ("Won", share(total.wins, total.games())),
        ]);
        let forfeits = self.ended_by(Ending::IllegalMove);
        if forfeits.games() > 0 {
            lines.push((
                "Forfeits",
                format!("{} lost and {} won by an illegal move", forfeits.losses, forfeits.wins),
            ));
        }
        if let Some(rating) = self.pairs.rating() {
            let stopped_early = self.test.as_ref().is_some_and(|test| test.verdict().is_some());
            let caveats = [
                (stopped_early, ", not corrected for the SPRT's stop"),
                (self.spec.recurring_openings().is_some(), ", clustered by opening"),
            ];
            let caveats: String =
                caveats.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).collect();
            lines.push(("Elo", format!("{rating}{caveats}")));
            lines.push((
                "Pairs",
                format!("{:?}, likelihood of superiority {}", self.pairs.pentanomial(), percent(rating.los)),
            ));
        }
        if let Some((test, sprt)) = self.test.as_ref().zip(self.spec.sprt.as_ref()) {
            let verdict = match test.verdict() {
                Some(Hypothesis::H0) => format!("H0 accepted: nearer {} than {}", sprt.elo0, sprt.elo1),
                Some(Hypothesis::H1) => format!("H1 accepted: nearer {} than {}", sprt.elo1, sprt.elo0),
                None => format!("undecided between {} and {}", sprt.elo0, sprt.elo1),
            };
            lines.push(("SPRT", format!("{verdict} {} Elo, LLR {:.2}", sprt.elo_model, test.llr())));
        }
        if job.seconds > 0.0 {
            let (games, plies) =
                (self.games_done() as f64 / job.seconds, job.plies_done as f64 / job.seconds);
            lines.push(("Speed", format!("{games:.1} games/s, {plies:.0} plies/s, {:.1} s", job.seconds)));
        }
        format!("{}\n\n{}", self.title(), labelled(lines))
    }

    pub fn in_full(&self) -> String {
        let (total, spec) = (self.total(), &self.spec);
        let test = |(bin, against, test): (String, String, herd_stats::Fisher)| {
            vec![
                bin,
                against,
                or_dash(test.odds_ratio.map(|ratio| format!("{ratio:.3}"))),
                format!("{:.2e}", test.p),
            ]
        };
        let models = spec.players.iter().filter_map(|player| player.model.as_ref());
        let rules = spec.adjudication_rules();
        let record = (models.map(|model| ("Model", format!("{} is {}", model.label(), model.hash))))
            .chain(
                self.job.engines.iter().map(|(name, identity)| ("Engine", format!("{name} is {identity}"))),
            )
            .chain(
                (!self.job.precisions.is_empty()).then(|| ("Precision", self.job.precisions.join(" and "))),
            )
            .chain([("Openings", self.openings())])
            .chain(rules.resign.map(|rule| ("Resign", format!("{},{}", rule.score, rule.moves))))
            .chain(rules.draw.map(|rule| ("Draw", format!("{},{},{}", rule.score, rule.moves, rule.after))))
            .chain([(
                "Rules",
                format!(
                    "{}, up to {} plies, referee {}, Herd {}",
                    spec.game, spec.max_plies, spec.referee, spec.version
                ),
            )]);
        [
            format!(
                "{}\n{}",
                self.summary(),
                labelled([("Of decisive", share(total.wins, total.wins + total.losses))])
            ),
            breakdown("Colour", self.by_colour()),
            breakdown("Ending", self.by_ending()),
            breakdown("Plies", self.by_length()),
            table(
                &["Games won at", "Against", ">Odds ratio", ">Fisher's p"],
                self.length_tests().into_iter().map(test),
            ),
            "A game's length is itself an outcome of play, so these bins do not show what length causes."
                .into(),
            labelled(record),
        ]
        .join("\n\n")
    }
}
