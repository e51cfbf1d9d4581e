//! The setting at which an engine is level with a player, and the player's rating if the rungs have one.

use crate::elo::{elo_of_score, score_of_elo};
use crate::pool::PoolRating;
use crate::rating::Rating;

/// The scale on which an engine's Elo is nearly straight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// For nodes or time.
    Logarithmic,
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crossing {
    /// `low` and `high` bound a 95% interval; each is `None` if it lies beyond the ladder.
    At { value: f64, low: Option<f64>, high: Option<f64> },
    /// The engine is stronger even at this, the lowest value.
    Below(i64),
    /// The player is stronger even at this, the highest value.
    Above(i64),
}

/// Takes the player's rating against the engine at each value of a setting that strengthens the engine, in any
/// order. The rungs weigh the same, as suits matches of one length. `None` with no rungs.
pub fn crossing(rungs: &[(i64, Rating)], scale: Scale) -> Option<Crossing> {
    let is_log = scale == Scale::Logarithmic;
    let place = |value: i64| if is_log { (value.max(1) as f64).ln() } else { value as f64 };
    let (places, curves) = fit(rungs.iter().map(|&(value, rating)| (place(value), rating)).collect());
    let values = || rungs.iter().map(|&(value, _)| value);
    let beyond = if *curves[0].first()? < 0.5 {
        values().min().map(Crossing::Below)
    } else {
        values().max().map(Crossing::Above)
    };
    let unscaled = |place: f64| if is_log { place.exp() } else { place };
    let [Some(value), low, high] = curves.map(|scores| level(&places, &scores).map(unscaled)) else {
        return beyond;
    };
    Some(Crossing::At { value, low: low.map(|low| low.min(value)), high: high.map(|high| high.max(value)) })
}

/// Takes each rung's own rating, with the player's against it. The player is rated where it is level, or beyond
/// the ladder by its Elo against the nearest rung. `None` with no rungs.
pub fn anchored_rating(rungs: &[(f64, Rating)]) -> Option<PoolRating> {
    let (anchors, curves) = fit(rungs.to_vec());
    let last = anchors.len().checked_sub(1)?;
    let [elo, low, high] = curves.map(|scores| {
        let nearest = if scores[0] < 0.5 { 0 } else { last };
        level(&anchors, &scores).or_else(|| Some(anchors[nearest] + elo_of_score(scores[nearest])?))
    });
    let bounded = |bound: Option<f64>, outer: fn(f64, f64) -> f64| {
        bound.map(|bound| outer(bound, elo.unwrap_or(bound)))
    };
    Some(PoolRating { elo, elo_low: bounded(low, f64::min), elo_high: bounded(high, f64::max) })
}

/// The rungs' places in order, and along them the player's score, its lower bound and its upper bound.
fn fit(mut rungs: Vec<(f64, Rating)>) -> (Vec<f64>, [Vec<f64>; 3]) {
    // Rungs in one place go in rising order of score, so that the falling fit merges them.
    rungs.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.score.total_cmp(&b.1.score)));
    let scores: [fn(&Rating) -> f64; 3] = [
        |rating| rating.score,
        |rating| rating.elo_low.map_or(0.0, score_of_elo),
        |rating| rating.elo_high.map_or(1.0, score_of_elo),
    ];
    let curves = scores.map(|score| falling_fit(rungs.iter().map(|(_, rating)| score(rating))));
    (rungs.iter().map(|&(place, _)| place).collect(), curves)
}

/// The nearest sequence that never rises, found by averaging neighbours that are out of order. A higher
/// rung does not weaken an engine, so a rise is noise.
fn falling_fit(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let mean = |(sum, count): (f64, usize)| sum / count as f64;
    let mut blocks: Vec<(f64, usize)> = Vec::new();
    for score in scores {
        let mut block = (score, 1);
        while let Some((sum, count)) = blocks.pop_if(|earlier| mean(*earlier) < mean(block)) {
            block = (block.0 + sum, block.1 + count);
        }
        blocks.push(block);
    }
    blocks.into_iter().flat_map(|block| std::iter::repeat_n(mean(block), block.1)).collect()
}

/// Where falling scores pass one half: the middle of the stretch, if they stay there.
fn level(places: &[f64], scores: &[f64]) -> Option<f64> {
    let ahead = scores.partition_point(|&score| score > 0.5);
    let not_behind = scores.partition_point(|&score| score >= 0.5);
    if ahead < not_behind {
        return Some(places[ahead].midpoint(places[not_behind - 1]));
    }
    let (before, after) = (ahead.checked_sub(1)?, ahead);
    let (above, below) = (scores[before], *scores.get(after)?);
    // Elo is nearly straight on the scale, but a sweep has none, and then the score has to do.
    let (lead, deficit) = elo_of_score(above).zip(elo_of_score(below)).unwrap_or((above - 0.5, below - 0.5));
    Some(places[before] + (places[after] - places[before]) * lead / (lead - deficit))
}
