//! The 95% margins of fitted strengths, built from the intervals of the encounters.

use super::fit::Fit;
use super::link::Link;

/// How far below and above the fit each player's interval reaches, in logits.
///
/// Each link's score is moved to each end of its own interval, and the shifts that follow are added in
/// squares. So whatever that interval knows of pairing, draws and openings carries over.
pub(super) fn margins(fit: &Fit, links: &[Link]) -> Vec<[f64; 2]> {
    let mut squares = vec![[0.0; 2]; fit.strengths.len()];
    for link in links {
        for error in link.score_errors {
            for (square, shift) in squares.iter_mut().zip(fit.shifts(link, error)) {
                square[usize::from(shift > 0.0)] += shift * shift;
            }
        }
    }
    let widen = |(squares, inflation): ([f64; 2], f64)| squares.map(|square| (square * inflation).sqrt());
    squares.into_iter().zip(shared_opening_inflation(fit, links)).map(widen).collect()
}

/// A player who is at home in an opening is so against every opponent, which ties the errors of
/// encounters that share a book. For each player, this is the variance with an opening's residuals summed
/// across encounters, over the variance with them kept apart; at least 1.
fn shared_opening_inflation(fit: &Fit, links: &[Link]) -> Vec<f64> {
    let residuals: Vec<(&Link, Vec<f64>)> =
        links.iter().filter_map(|link| Some((link, link.book?.residuals().collect()))).collect();
    let add_squares = |sums: &mut [f64], response: Vec<f64>| {
        sums.iter_mut().zip(response).for_each(|(sum, shift)| *sum += shift * shift);
    };

    let mut apart = vec![0.0; fit.strengths.len()];
    for (link, residuals) in &residuals {
        let length = residuals.iter().map(|residual| residual * residual).sum::<f64>().sqrt();
        add_squares(&mut apart, fit.response([(*link, length)]));
    }
    let mut together = vec![0.0; fit.strengths.len()];
    for opening in 0..residuals.iter().map(|(_, residuals)| residuals.len()).max().unwrap_or(0) {
        let gains = residuals.iter().filter_map(|(link, residuals)| Some((*link, *residuals.get(opening)?)));
        add_squares(&mut together, fit.response(gains));
    }
    let ratio = |(together, apart): (f64, f64)| if apart > 0.0 { (together / apart).max(1.0) } else { 1.0 };
    together.into_iter().zip(apart).map(ratio).collect()
}
