//! Ratings for a pool of players, from the matches between them.

mod fit;
mod link;
mod margins;

use std::fmt;

use self::fit::Fit;
use self::link::{Chains, Link};
use self::margins::margins;
use crate::elo::{ELO_PER_LOGIT, finite};
use crate::interval::Sample;
use crate::pairs::Pairs;
use crate::rating::describe;

/// A match between the players numbered `a` and `b`. The scores are `a`'s.
#[derive(Clone, Copy, Debug)]
pub struct Encounter<'a> {
    pub a: usize,
    pub b: usize,
    pub pairs: &'a Pairs,
}

/// Elo relative to the anchor, with its 95% interval. `None` where the games set no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolRating {
    pub elo: Option<f64>,
    pub elo_low: Option<f64>,
    pub elo_high: Option<f64>,
}

impl fmt::Display for PoolRating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&describe(self.elo, self.elo_low, self.elo_high))
    }
}

/// The maximum-likelihood rating of each player, with the anchor at exactly 0.
///
/// A player whom only sweeps join to the anchor has one bound and no `elo`. Encounters that do not name
/// two different players of the pool are ignored, and if the anchor is not in the pool nobody is rated.
pub fn pool_ratings(players: usize, encounters: &[Encounter], anchor: usize) -> Vec<PoolRating> {
    if anchor >= players {
        return vec![PoolRating::default(); players];
    }
    let links: Vec<Link> = encounters.iter().filter_map(|encounter| Link::new(encounter, players)).collect();
    let chains = Chains::new(players, &links);
    let mut ratings = rate(players, &chains.links_between(&links, anchor, anchor), anchor);

    // An upper bound is a lower bound in the pool where every game went the other way.
    let reversed: Vec<Link> = links.iter().map(|link| link.reversed()).collect();
    let reversed_chains = Chains::new(players, &reversed);
    for player in (0..players).filter(|&player| !chains.same_group(player, anchor)) {
        ratings[player] = PoolRating {
            elo: None,
            elo_low: lower_bound(players, &links, &chains, player, anchor),
            elo_high: lower_bound(players, &reversed, &reversed_chains, player, anchor).map(|elo| -elo),
        };
    }
    ratings
}

fn rate(players: usize, links: &[Link], anchor: usize) -> Vec<PoolRating> {
    let fit = Fit::new(players, links, anchor);
    let elo = |logit: f64| finite(ELO_PER_LOGIT * logit);
    let rating = |(&strength, [below, above]): (&f64, [f64; 2])| PoolRating {
        elo: elo(strength),
        elo_low: elo(strength - below),
        elo_high: elo(strength + above),
    };
    fit.strengths.iter().zip(margins(&fit, links)).map(rating).collect()
}

/// Rates a player above the anchor's group as if the sweeps between them had been as lucky as 95%
/// confidence allows. Players off the chains from one to the other are left out: they limit nothing.
fn lower_bound(players: usize, links: &[Link], chains: &Chains, player: usize, anchor: usize) -> Option<f64> {
    if !chains.lead(player, anchor) {
        return None;
    }
    let links = chains.links_between(links, player, anchor);
    let sweeper = |link: &Link| link.sweeper().filter(|_| !chains.same_group(link.a, link.b));
    let without_luck = |link: &Link<'_>| {
        let Some(winner) = sweeper(link) else { return (link.pairs, link.score, link.score_errors) };
        let alike = |other: &&Link| sweeper(other).is_some_and(|other| chains.same_group(other, winner));
        let score = least_score_of_sweeps(links.iter().filter(alike));
        (link.independent_pairs, if winner == link.a { score } else { 1.0 - score }, [0.0; 2])
    };
    let links: Vec<Link> = links
        .iter()
        .map(|link| {
            let (pairs, score, score_errors) = without_luck(link);
            Link { pairs, score, score_errors, ..*link }
        })
        .collect();
    rate(players, &links, anchor)[player].elo_low
}

/// One group's sweeps are one run of luck, and no longer than the book they share.
fn least_score_of_sweeps<'a>(sweeps: impl Iterator<Item = &'a Link<'a>> + Clone) -> f64 {
    let pairs: f64 = sweeps.clone().map(|link| link.independent_pairs).sum();
    let openings = sweeps.map(|link| link.book.map_or(pairs, |book| book.size() as f64)).fold(0.0, f64::max);
    Sample { size: pairs.min(openings), mean: 1.0, variance: 0.0 }.wilson_interval().low
}
