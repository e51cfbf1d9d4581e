//! A job's report as tables.

use std::fmt::Display;

use comfy_table::{CellAlignment, Table, presets};
use herd_stats::Fisher;

use super::{LengthTest, Report, Tally, WorkerResults, percent};

/// Columns whose heading starts with `>` are aligned to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(headings.iter().map(|heading| heading.trim_start_matches('>')))
        .add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if heading.starts_with('>') {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.trim_fmt()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn breakdown(title: &str, rows: Vec<(String, Tally)>) -> String {
    let row = |(label, tally): (String, Tally)| {
        [vec![label], tally.cells(), vec![percent(tally.win_rate()), percent(tally.decisive_win_rate())]]
            .concat()
    };
    table(&[&[title][..], &Tally::HEADINGS, &[">Won", ">Of decisive"]].concat(), rows.into_iter().map(row))
}

/// A test may give 0 for anything under 10⁻²⁹⁰.
pub(super) fn p_value(p: f64) -> String {
    if p < 1e-290 { "<1e-290".into() } else { format!("{p:.2e}") }
}

fn length_tests(report: &Report) -> Option<String> {
    let tests = report.length_tests();
    let rows = |LengthTest { bin, against, of_all, of_decisive }: &LengthTest| {
        let row = |games: &str, fisher: Option<Fisher>| {
            let ratio = fisher.and_then(|fisher| fisher.odds_ratio).map(|ratio| format!("{ratio:.3}"));
            let p = fisher.map(|fisher| p_value(fisher.p));
            vec![bin.clone(), against.clone(), games.into(), or_dash(ratio), or_dash(p)]
        };
        [row("all games", Some(*of_all)), row("decisive games", *of_decisive)]
    };
    let headings = ["Games won at", "Against", "As a share of", ">Odds ratio", ">Fisher's p"];
    (!tests.is_empty()).then(|| table(&headings, tests.iter().flat_map(rows)))
}

fn workers(report: &Report) -> Option<String> {
    let (rows, remark) = report.listed_workers()?;
    let cells = |row: WorkerResults| {
        let mark = if row.test.is_outlier { "outlier" } else { "" };
        [vec![row.worker.clone()], row.tally.cells(), vec![row.p_text(), mark.into()]].concat()
    };
    let table =
        table(&[&["Worker"][..], &Tally::HEADINGS, &[">p", ""]].concat(), rows.into_iter().map(cells));
    Some(table + &remark.map(|remark| format!("\n{remark}")).unwrap_or_default())
}

impl Report {
    pub fn in_full(&self) -> String {
        let total = self.total();
        let conditions = Report::labelled(self.conditions());
        if !self.has_results() {
            return format!("{}\n\n{conditions}", self.summary());
        }
        let decisive = Report::share(total.wins, total.decisive());
        [
            format!("{}\n{}", self.summary(), Report::labelled(vec![("Of decisive", decisive)])),
            breakdown("Colour", self.by_colour()),
            breakdown("Ending", self.by_ending())
                + &workers(self).map(|workers| format!("\n\n{workers}")).unwrap_or_default(),
            breakdown("Plies", self.by_length())
                + &length_tests(self).map(|tests| format!("\n\n{tests}")).unwrap_or_default(),
            "A game's length is itself an outcome of play, so these bins do not show what length causes."
                .into(),
            conditions,
        ]
        .join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vanishing_p_is_given_a_bound_that_holds() {
        // It is 2 / C(990, 495), about 8e-297.
        assert_eq!(p_value(herd_stats::fisher(495, 495, 0, 495).p), "<1e-290");
    }
}
