//! The maximum-likelihood fit of the Bradley-Terry model, in logits, and how it answers to its data.

use super::link::Link;
use crate::elo::logistic;
use crate::solve::decreasing_root;

const MAX_NEWTON_STEPS: usize = 200;
const TOLERANCE: f64 = 1e-10;

/// Keeps the information matrix invertible when a fitted score rounds to 0 or 1.
const MIN_SCORE_VARIANCE: f64 = 1e-12;

/// Further, in logits, than any one encounter's error can move a rating.
const MAX_SHIFT: f64 = 50.0;

pub(super) struct Fit {
    pub strengths: Vec<f64>,
    /// The inverse of the information matrix, with zeros for the anchor and for players with no links.
    inverse: Vec<Vec<f64>>,
}

impl Fit {
    /// The links must join each of their players to the anchor, by points scored in both directions.
    pub fn new(players: usize, links: &[Link], anchor: usize) -> Self {
        let mut fit = Self { strengths: vec![0.0; players], inverse: Vec::new() };
        for _ in 0..MAX_NEWTON_STEPS {
            fit.inverse = inverse_of_filled_part(fit.information_matrix(links, anchor));
            let surplus = links.iter().map(|link| link.pairs * (link.score - logistic(fit.lead(link))));
            let step = fit.response(links.iter().zip(surplus));
            let reach = links.iter().map(|link| (step[link.a] - step[link.b]).abs()).fold(0.0, f64::max);
            if reach < TOLERANCE {
                break;
            }
            // Curvature grows at most exponentially along a step, so one cut this short always climbs.
            let damping = reach.ln_1p() / reach;
            fit.strengths.iter_mut().zip(step).for_each(|(strength, step)| *strength += damping * step);
        }
        fit
    }

    fn lead(&self, link: &Link) -> f64 {
        self.strengths[link.a] - self.strengths[link.b]
    }

    fn information_matrix(&self, links: &[Link], anchor: usize) -> Vec<Vec<f64>> {
        let mut matrix = vec![vec![0.0; self.strengths.len()]; self.strengths.len()];
        for link in links {
            let (a, b, information) = (link.a, link.b, information(link, self.lead(link)));
            for (row, column, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                if row != anchor && column != anchor {
                    matrix[row][column] += sign * information;
                }
            }
        }
        matrix
    }

    /// How far each strength moves, to first order, if each link's `a` takes so many more pairs from its `b`.
    pub fn response<'a>(&self, gains: impl IntoIterator<Item = (&'a Link<'a>, f64)>) -> Vec<f64> {
        let mut totals = vec![0.0; self.strengths.len()];
        for (link, gain) in gains {
            totals[link.a] += gain;
            totals[link.b] -= gain;
        }
        self.inverse.iter().map(|row| row.iter().zip(&totals).map(|(x, total)| x * total).sum()).collect()
    }

    /// How far each strength moves if one link's score changes. That link is followed exactly and the
    /// others to first order, since a lopsided score is far from linear in its logit.
    pub fn shifts(&self, link: &Link, score_change: f64) -> Vec<f64> {
        let (lead, response) = (self.lead(link), self.response([(link, 1.0)]));
        let give = response[link.a] - response[link.b];
        let other_information = (1.0 / give - information(link, lead)).max(0.0);
        let shift = decreasing_root(-MAX_SHIFT, MAX_SHIFT, |shift| {
            let surplus = link.pairs * (logistic(lead) + score_change - logistic(lead + shift));
            (surplus - other_information * shift, -information(link, lead + shift) - other_information)
        });
        response.into_iter().map(|response| shift * response / give).collect()
    }
}

fn information(link: &Link, lead: f64) -> f64 {
    link.pairs * (logistic(lead) * logistic(-lead)).max(MIN_SCORE_VARIANCE)
}

/// Gauss-Jordan elimination in place, passing over empty rows. The rest is positive definite, so it
/// needs no pivoting.
fn inverse_of_filled_part(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    for index in 0..matrix.len() {
        let pivot = matrix[index][index];
        if pivot == 0.0 {
            continue;
        }
        matrix[index][index] = 1.0;
        let pivot_row: Vec<f64> = matrix[index].iter().map(|entry| entry / pivot).collect();
        for row in &mut matrix {
            let factor = std::mem::take(&mut row[index]);
            row.iter_mut().zip(&pivot_row).for_each(|(entry, scaled)| *entry -= factor * scaled);
        }
        matrix[index] = pivot_row;
    }
    matrix
}
