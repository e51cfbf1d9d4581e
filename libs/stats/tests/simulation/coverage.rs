//! How often 95% intervals hold the truth.

use std::ops::RangeInclusive;

use herd_stats::{Crossing, Encounter, Pairs, PoolRating, Rating, Scale, crossing, pool_ratings};

use crate::world::{Dice, Matchup, percent, rates};

const NOMINAL: RangeInclusive<f64> = 0.93..=0.97;

/// Where the data are too few for an interval to be both safe and tight.
const CAUTIOUS: RangeInclusive<f64> = 0.93..=1.0;

fn holds(low: Option<f64>, high: Option<f64>, truth: f64) -> bool {
    low.is_none_or(|low| low <= truth) && high.is_none_or(|high| truth <= high)
}

fn covers(rating: Option<Rating>, elo: f64) -> bool {
    rating.is_some_and(|rating| holds(rating.elo_low, rating.elo_high, elo))
}

fn assert_coverage(case: &str, coverage: &[f64], expected: RangeInclusive<f64>) {
    println!("{case}: {:?}", coverage.iter().copied().map(percent).collect::<Vec<_>>());
    assert!(coverage.iter().all(|rate| expected.contains(rate)), "{case}: {coverage:?}");
}

#[test]
fn matches_of_fixed_length() {
    for (length, elo, drawishness, expected) in [
        (50, 0.0, 0.5, NOMINAL),
        (50, 100.0, 0.2, NOMINAL),
        (500, 10.0, 0.5, NOMINAL),
        (500, 5.0, 0.95, NOMINAL),
        (500, 400.0, 0.5, NOMINAL),
        (5, 50.0, 0.5, CAUTIOUS),
        (15, 50.0, 0.5, CAUTIOUS),
        (30, 50.0, 0.5, 0.92..=0.97),
        (50, 400.0, 0.5, CAUTIOUS),
        (100, 400.0, 0.5, NOMINAL),
        (100, 700.0, 0.5, CAUTIOUS),
    ] {
        let matchup = Matchup { drawishness, ..Matchup::new(elo) };
        let coverage = rates(10_000, |dice| [covers(matchup.play(dice, length).rating(), elo)]);
        assert_coverage(
            &format!("{length} pairs at {elo:+}, drawishness {drawishness}"),
            &coverage,
            expected,
        );
    }
}

#[test]
fn matches_whose_openings_recur() {
    for (openings, reach, expected) in [
        (2, 0.25, 0.91..=0.97),
        (5, 0.25, NOMINAL),
        (20, 0.25, NOMINAL),
        (150, 0.25, NOMINAL),
        (5, 0.0, CAUTIOUS),
        (20, 0.0, CAUTIOUS),
    ] {
        let [clustered, ignored] = rates(3000, |dice| {
            let effects = dice.opening_effects(openings, reach);
            let pairs = Matchup::new(20.0).play_book(dice, 400, &effects);
            [pairs.rating(), Rating::new(&pairs.pentanomial())].map(|rating| covers(rating, 20.0))
        });
        let case =
            format!("400 pairs on {openings} openings of reach {reach} (ignored: {})", percent(ignored));
        assert_coverage(&case, &[clustered], expected);
        assert_eq!(ignored < 0.9, reach > 0.0);
    }
}

/// The coverage for each of four players, in a round robin with an anchor.
fn pool_coverage(
    elos: [f64; 4],
    mut play: impl FnMut(&mut Dice, &[(usize, usize, Matchup)]) -> Vec<Pairs>,
) -> [f64; 4] {
    let elo = |player: usize| elos.get(player).copied().unwrap_or(0.0);
    let fixtures: Vec<_> =
        (0..5).flat_map(|a| (0..a).map(move |b| (a, b, Matchup::new(elo(a) - elo(b))))).collect();
    rates(2000, |dice| {
        let matches = play(dice, &fixtures);
        let encounters: Vec<_> =
            fixtures.iter().zip(&matches).map(|(&(a, b, _), pairs)| Encounter { a, b, pairs }).collect();
        let ratings = pool_ratings(5, &encounters, 4);
        std::array::from_fn(|player| {
            let PoolRating { elo_low, elo_high, .. } = ratings[player];
            elo_low.or(elo_high).is_some() && holds(elo_low, elo_high, elos[player])
        })
    })
}

#[test]
fn round_robins() {
    for (length, elos, expected) in [
        (50, [-100.0, 30.0, 80.0, 200.0], NOMINAL),
        (5, [-100.0, 30.0, 80.0, 200.0], CAUTIOUS),
        (20, [-700.0, 100.0, 600.0, 1300.0], CAUTIOUS),
    ] {
        let coverage = pool_coverage(elos, |dice, fixtures| {
            fixtures.iter().map(|(_, _, matchup)| matchup.play(dice, length)).collect()
        });
        assert_coverage(&format!("round robin of {elos:?}, {length} pairs a match"), &coverage, expected);
    }
}

#[test]
fn round_robins_in_which_each_player_has_favourite_openings() {
    for openings in [20, 100] {
        let coverage = pool_coverage([-30.0, 10.0, 20.0, 40.0], |dice, fixtures| {
            let talents: Vec<_> = (0..5).map(|_| dice.opening_effects(openings, 0.13)).collect();
            let play = |&(a, b, matchup): &(usize, usize, Matchup)| {
                let effects: Vec<f64> = talents[a].iter().zip(&talents[b]).map(|(a, b)| a - b).collect();
                matchup.play_book(dice, 100, &effects)
            };
            fixtures.iter().map(play).collect()
        });
        assert_coverage(&format!("round robin on {openings} shared openings"), &coverage, NOMINAL);
    }
}

#[test]
fn ladders() {
    for level in [256.0, 500.0] {
        let coverage = rates(2000, |dice| {
            let rungs = [16, 64, 256, 1024, 4096].map(|nodes| {
                let matchup = Matchup::new(100.0 * (level / nodes as f64).log2());
                (nodes, matchup.play(dice, 50).rating().unwrap())
            });
            [
                matches!(crossing(&rungs, Scale::Logarithmic), Some(Crossing::At { low, high, .. }) if holds(low, high, level)),
            ]
        });
        assert_coverage(&format!("ladder level at {level} nodes"), &coverage, CAUTIOUS);
    }
}
