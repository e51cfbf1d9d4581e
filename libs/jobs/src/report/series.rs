//! What a job says, or the matches of a ladder or a tournament together.

use herd_stats::{Encounter, PoolRating, pool_ratings};
use serde_json::{Value, json};

use super::{Report, Tally, merged, or_dash, table};
use crate::SeriesKind;

pub struct Results {
    /// There is at least one.
    pub reports: Vec<Report>,
    /// `None` for a job that is taken by itself.
    pub series: Option<SeriesKind>,
}

impl Results {
    /// For the jobs that `id` names: itself, or the matches of its series.
    pub fn named(id: &str, reports: Vec<Report>) -> Results {
        let series =
            reports.first().filter(|first| first.job.id != id).and_then(|first| first.job.spec.series());
        Results { series: series.map(|series| series.kind.clone()), reports }
    }

    pub fn is_done(&self) -> bool {
        self.reports.iter().all(Report::is_done)
    }

    pub fn json(&self) -> Value {
        self.conclusion().map_or_else(|| self.reports[0].json(), |(json, _)| json)
    }

    pub fn summary(&self) -> String {
        self.conclusion().map_or_else(|| self.reports[0].summary(), |(_, text)| text)
    }

    /// A single job comes with its breakdowns.
    pub fn in_full(&self) -> String {
        self.conclusion().map_or_else(|| self.reports[0].in_full(), |(_, text)| text)
    }

    fn conclusion(&self) -> Option<(Value, String)> {
        Some(match self.series.as_ref()? {
            SeriesKind::Ladder(ladder) => ladder.conclusion(&self.reports),
            SeriesKind::Tournament { anchor, anchor_elo } => standings(*anchor, *anchor_elo, &self.reports),
        })
    }
}

/// A row for each match, led by `label`, who lost games by a repetition rule or on time, and any outliers.
pub(super) fn results(heading: &str, reports: &[Report], label: impl Fn(usize) -> String) -> String {
    let row = |(index, report): (usize, &Report)| {
        let verdict = report.test.as_ref().and_then(|test| test.verdict());
        let stop = verdict
            .map(|verdict| format!(", SPRT {}, not corrected for the stop", verdict.name()))
            .unwrap_or_default();
        [
            vec![label(index)],
            report.total().cells(),
            vec![or_dash(report.pairs.rating()) + &stop, report.job.id.clone()],
        ]
        .concat()
    };
    let headings = [&[heading][..], &Tally::HEADINGS, &["Elo", "Job"]].concat();
    let late =
        |report: &Report| Some(("Forfeits", format!("{} in job {}", report.time_forfeits()?, report.job.id)));
    let outliers = reports.iter().filter_map(|report| Some(("Warning", report.outlier_warning()?))).collect();
    let notes = Report::labelled(
        [Report::repetition_notes(reports), reports.iter().filter_map(late).collect(), outliers].concat(),
    );
    format!("{}\n\n{notes}", table(&headings, reports.iter().enumerate().map(row))).trim_end().to_owned()
}

fn standings(anchor: usize, anchor_elo: f64, reports: &[Report]) -> (Value, String) {
    let matches = || reports.iter().filter_map(|report| Some((report.job.spec.series()?.lineup, report)));
    let players = matches().flat_map(|(lineup, _)| lineup).max().map_or(0, |last| last + 1);
    let encounters: Vec<_> = matches()
        .map(|(lineup, report)| Encounter { a: lineup[0], b: lineup[1], pairs: &report.pairs })
        .collect();
    let standing = |(player, rating): (usize, PoolRating)| {
        let seats = || {
            matches().filter_map(|(lineup, report)| {
                Some((lineup.iter().position(|&seated| seated == player)?, report))
            })
        };
        let name = seats().next().map(|(seat, report)| report.job.spec.players()[seat].spec.to_string());
        let tally: Tally = seats()
            .map(|(seat, report)| if seat == 0 { report.total() } else { report.total().flipped() })
            .sum();
        let [elo, elo_low, elo_high] =
            [rating.elo, rating.elo_low, rating.elo_high].map(|elo| Some(elo? + anchor_elo));
        (name.unwrap_or_default(), tally, PoolRating { elo, elo_low, elo_high }, player == anchor)
    };
    let mut rows: Vec<_> =
        pool_ratings(players, &encounters, anchor).into_iter().enumerate().map(standing).collect();
    // A player with only a lower bound stands above all that have a rating, and one with only an upper bound below.
    let rank = |rating: &PoolRating| {
        rating.elo.unwrap_or(if rating.elo_low.is_some() { f64::MAX } else { f64::MIN })
    };
    rows.sort_by(|a, b| rank(&b.2).total_cmp(&rank(&a.2)).then(b.1.score().total_cmp(&a.1.score())));

    let ratings = rows.iter().map(|(name, tally, rating, is_anchor)| {
        let rating = json!({ "player": name, "anchor": is_anchor, "elo": rating.elo, "elo_low": rating.elo_low, "elo_high": rating.elo_high });
        merged([rating, tally.json()])
    });
    let json = json!({ "ratings": Value::from_iter(ratings), "matches": Value::from_iter(reports.iter().map(Report::json)) });
    let row = |(name, tally, rating, is_anchor): &(String, Tally, PoolRating, bool)| {
        [
            vec![name.clone()],
            tally.cells(),
            vec![if *is_anchor { format!("{anchor_elo} (anchor)") } else { rating.to_string() }],
        ]
        .concat()
    };
    let standings = table(&[&["Player"][..], &Tally::HEADINGS, &["Elo"]].concat(), rows.iter().map(row));
    (json, format!("{}\n\n{standings}", results("Match", reports, |index| reports[index].title())))
}
