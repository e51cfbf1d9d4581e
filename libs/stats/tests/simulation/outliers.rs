//! How often the test of workers raises an alarm, with and without a faulty one.

use herd_stats::{Pentanomial, outliers};
use rand::{
    SeedableRng,
    distr::{Distribution, weighted::WeightedIndex},
};
use rand_xoshiro::Xoshiro256PlusPlus;

const LEVEL: [f64; 5] = [0.05, 0.22, 0.46, 0.22, 0.05];
/// This is 50 Elo below level.
const WEAKER: [f64; 5] = [0.1, 0.3, 0.41, 0.165, 0.025];
const LOPSIDED: [f64; 5] = [0.0, 0.001, 0.009, 0.04, 0.95];

/// The share of the matches in which each worker is an outlier.
fn alarm_rates(workers: &[([f64; 5], usize)], matches: usize) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut rates = vec![0.0; workers.len()];
    for _ in 0..matches {
        let play = |&(chances, pairs): &([f64; 5], usize)| {
            let mut counts = Pentanomial::default();
            WeightedIndex::new(chances)
                .unwrap()
                .sample_iter(&mut rng)
                .take(pairs)
                .for_each(|cell| counts[cell] += 1);
            counts
        };
        for (rate, test) in rates.iter_mut().zip(outliers(&Vec::from_iter(workers.iter().map(play)))) {
            *rate += f64::from(test.is_outlier) / matches as f64;
        }
    }
    rates
}

#[test]
fn workers_that_play_alike_are_seldom_outliers() {
    for (name, chances) in [("level", LEVEL), ("lopsided", LOPSIDED)] {
        for (workers, pairs) in [(3, 500), (10, 30), (200, 5)] {
            let alarms: f64 = alarm_rates(&vec![(chances, pairs); workers], 5000).iter().sum();
            println!("{name}, {workers} workers of {pairs} pairs: {alarms:.4} false alarms a match");
            assert!(alarms < 0.004);
        }
    }
}

#[test]
fn a_weaker_worker_is_found_and_the_others_are_not_blamed() {
    for workers in [
        [(WEAKER, 700), (LEVEL, 700), (LEVEL, 700), (LEVEL, 700)],
        [(LEVEL, 10), (LOPSIDED, 300), (LOPSIDED, 300), (LOPSIDED, 300)],
    ] {
        let rates = alarm_rates(&workers, 1000);
        println!("found in {:.1}% of the matches", 100.0 * rates[0]);
        assert!(rates[0] > 0.9 && rates[1..].iter().all(|&rate| rate < 0.005), "{rates:?}");
    }
}
