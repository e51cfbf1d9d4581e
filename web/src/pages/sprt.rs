//! A match's SPRT, in plain words and as a chart.

use herd_jobs::Report;
use herd_stats::{EloModel, Hypothesis, Sprt};
use maud::{Markup, html};

use crate::{
    chart::{Chart, Point, Scale, Series},
    numbers::capitalised,
    widgets::card,
};

/// How the first player compares with the second, and by how much. Accepting one hypothesis shows only that the
/// difference lies on its side of the other's Elo.
fn finding(sprt: &Sprt, accepted: Hypothesis) -> (&'static str, String) {
    let [elo0, elo1] = sprt.elos();
    let (proved, disproved, margin) = match accepted {
        Hypothesis::H1 => ("stronger", "not weaker", elo0),
        Hypothesis::H0 => ("weaker", "not stronger", -elo1),
    };
    let unit =
        if sprt.model() == EloModel::Logistic { "Elo".into() } else { format!("{} Elo", sprt.model()) };
    match margin {
        0.0 => (proved, String::new()),
        ..0.0 => (disproved, format!(" by as much as {} {unit}", -margin)),
        _ => (proved, format!(" by more than {margin} {unit}")),
    }
}

/// The verdict for a row of a list, which names the players already.
pub fn short_verdict(sprt: &Sprt, accepted: Option<Hypothesis>) -> String {
    let (relation, margin) =
        accepted.map_or(("undecided", String::new()), |accepted| finding(sprt, accepted));
    format!("SPRT: {relation}{margin}")
}

pub fn sprt_card(report: &Report) -> Option<Markup> {
    let test = report.test.as_ref()?;
    let [player, opponent] = report.job.spec.players() else { return None };
    let verdict = match test.verdict() {
        Some(accepted) => {
            let (relation, margin) = finding(&report.job.spec.sprt()?, accepted);
            format!("{} is {relation} than {}{margin}.", player.spec, opponent.spec)
        }
        None if report.is_done() => "The games ran out before the test could decide.".into(),
        None => "The test has not decided yet.".into(),
    };
    let (lower, upper) = test.bounds();
    let points = report.sprt_path().into_iter().filter_map(|(games, llr)| Point::at(games as f64, llr));
    let chart = Chart {
        x_name: "games",
        x_scale: Scale::Count,
        series: vec![Series { name: "LLR".into(), points: points.collect() }],
        levels: vec![(lower, format!("H0 at {lower:.2}")), (upper, format!("H1 at {upper:.2}"))],
        ..Chart::default()
    };
    let contents = html! {
        p #verdict .name { (verdict) }
        p.remark { (capitalised(&report.sprt_verdict()?)) }
        (chart)
    };
    Some(card("SPRT", contents))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_claims_no_more_than_the_test_has_shown() {
        for (elo0, elo1, passed, failed) in [
            (0.0, 5.0, "stronger", "not stronger by as much as 5 Elo"),
            (-5.0, 0.0, "not weaker by as much as 5 Elo", "weaker"),
            (2.0, 9.0, "stronger by more than 2 Elo", "not stronger by as much as 9 Elo"),
            (-9.0, -2.0, "not weaker by as much as 9 Elo", "weaker by more than 2 Elo"),
        ] {
            let sprt = Sprt::new(elo0, elo1, 0.05, 0.05, EloModel::Logistic).unwrap();
            assert_eq!(short_verdict(&sprt, Some(Hypothesis::H1)), format!("SPRT: {passed}"));
            assert_eq!(short_verdict(&sprt, Some(Hypothesis::H0)), format!("SPRT: {failed}"));
        }
    }
}
