//! A job's results by worker, so that faulty hardware shows.

use herd_rules::Side;
use herd_stats::{OutlierTest, Pentanomial, outliers};

use super::{Report, Tally, tables::p_value};
use crate::{GameOutcome, WorkerItems};

/// A table or a warning names no more than this many.
const MOST_LISTED: usize = 20;

#[derive(Default)]
pub(super) struct WorkerTally {
    tally: Tally,
    by_score: Pentanomial,
}

pub struct WorkerResults {
    pub worker: String,
    pub tally: Tally,
    /// Its items by the first player's half points in them.
    pub by_score: Pentanomial,
    pub test: OutlierTest,
}

impl WorkerResults {
    pub fn p_text(&self) -> String {
        if self.test.p < 0.001 { p_value(self.test.p) } else { format!("{:.3}", self.test.p) }
    }
}

impl Report {
    pub(super) fn count_workers<'a>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = &'a [GameOutcome]>,
        workers: Vec<WorkerItems>,
    ) {
        for WorkerItems { worker, items: count } in workers {
            if items.len() == 0 {
                return;
            }
            let own = self.by_worker.entry(worker).or_default();
            for item in items.by_ref().take(count as usize) {
                let scores =
                    item.iter().zip(Side::BOTH).map(|(game, side)| game.verdict.outcome.half_points(side));
                scores.clone().for_each(|half_points| own.tally.add(half_points));
                own.by_score[scores.sum::<usize>()] += 1;
            }
        }
    }

    /// The outliers come first, and then the least likely. Games with no record of their worker are left out.
    pub fn by_worker(&self) -> Vec<WorkerResults> {
        let known = || self.by_worker.iter().filter(|(worker, _)| !worker.is_empty() && self.has_results());
        let tests = outliers(&Vec::from_iter(known().map(|(_, own)| own.by_score)));
        let row = |((worker, own), test): ((&String, &WorkerTally), OutlierTest)| WorkerResults {
            worker: worker.clone(),
            tally: own.tally,
            by_score: own.by_score,
            test,
        };
        let mut rows = Vec::from_iter(known().zip(tests).map(row));
        rows.sort_by(|a, b| b.test.is_outlier.cmp(&a.test.is_outlier).then(a.test.p.total_cmp(&b.test.p)));
        rows
    }

    /// The rows of a table, and a remark if there are more. `None` if no worker is known.
    pub fn listed_workers(&self) -> Option<(Vec<WorkerResults>, Option<String>)> {
        let mut rows = self.by_worker();
        let unlisted = rows.len().saturating_sub(MOST_LISTED);
        rows.truncate(MOST_LISTED);
        let remark =
            (unlisted > 0).then(|| format!("`herd report {} --json` has {unlisted} more.", self.job.id));
        (!rows.is_empty()).then_some((rows, remark))
    }

    pub fn outlier_warning(&self) -> Option<String> {
        let (rows, _) = self.listed_workers()?;
        let odd = Vec::from_iter(rows.into_iter().filter(|row| row.test.is_outlier).map(|row| row.worker));
        let id = &self.job.id;
        let advice = format!("`herd jobs void {id} WORKER` has others play a worker's games again");
        (!odd.is_empty())
            .then(|| format!("the results of {} are unlike the other workers': {advice}", odd.join(" and ")))
    }
}
