use herd_stats::{Crossing, Rating, Scale, anchored_rating, crossing};

/// Each rung is a node count and the player's wins in 100 decisive pairs.
fn ladder(rungs: &[(i64, u64)]) -> Option<Crossing> {
    let rate = |&(nodes, wins): &(i64, u64)| (nodes, Rating::new(&[100 - wins, 0, 0, 0, wins]).unwrap());
    crossing(&rungs.iter().map(rate).collect::<Vec<_>>(), Scale::Logarithmic)
}

fn assert_level_at(rungs: &[(i64, u64)], expected: f64) -> (Option<f64>, Option<f64>) {
    let Some(Crossing::At { value: nodes, low, high }) = ladder(rungs) else {
        panic!("no crossing in {rungs:?}")
    };
    assert!((nodes / expected - 1.0).abs() < 1e-3, "{rungs:?}: {nodes}");
    (low, high)
}

#[test]
fn elo_is_interpolated_in_log_nodes() {
    // Odds of 3 to 1 and of 1 to 9: level is a third of the way.
    let (low, high) = assert_level_at(&[(8000, 10), (1000, 75)], 2000.0);
    assert!((1000.0..1900.0).contains(&low.unwrap()) && (2100.0..8000.0).contains(&high.unwrap()));
}

#[test]
fn a_ladder_with_no_crossing_says_which_way_it_lies() {
    assert_eq!(ladder(&[]), None);
    assert_eq!(ladder(&[(16, 40), (256, 0)]), Some(Crossing::Below(16)));
    assert_eq!(ladder(&[(16, 100), (256, 60)]), Some(Crossing::Above(256)));
    assert_eq!(ladder(&[(16, 40), (256, 52)]), Some(Crossing::Below(16)));
}

#[test]
fn rungs_out_of_order_are_averaged() {
    assert_level_at(&[(1, 90), (10, 48), (100, 62), (1000, 45)], 100.0 * 10f64.sqrt());
    assert_level_at(&[(10, 90), (10, 30), (1000, 40)], 100.0);
}

#[test]
fn sweeps_and_level_rungs_have_a_crossing() {
    assert_level_at(&[(16, 100), (256, 0)], 64.0);
    assert_level_at(&[(1, 90), (16, 50), (256, 50), (300, 10)], 64.0);
}

#[test]
fn a_bound_beyond_the_ladder_is_left_open() {
    assert_eq!(assert_level_at(&[(16, 53), (256, 47)], 64.0), (None, None));
}

#[test]
fn a_rating_is_interpolated_between_anchors_and_measured_from_the_nearest_beyond_them() {
    let rated = |rungs: &[(f64, u64)]| {
        let rate =
            |&(anchor, wins): &(f64, u64)| (anchor, Rating::new(&[100 - wins, 0, 0, 0, wins]).unwrap());
        anchored_rating(&rungs.iter().map(rate).collect::<Vec<_>>()).unwrap()
    };
    // Odds of 3 to 1 are 190.85 Elo.
    for (rungs, expected) in [
        (&[(1900.0, 10), (1300.0, 75)][..], 1500.0),
        (&[(1400.0, 25), (1800.0, 0)], 1209.15),
        (&[(1400.0, 100), (1800.0, 75)], 1990.85),
        (&[(1400.0, 75)], 1590.85),
    ] {
        let rating = rated(rungs);
        assert!((rating.elo.unwrap() - expected).abs() < 0.01, "{rungs:?}: {rating}");
        assert!(rating.elo_low.unwrap() < expected - 20.0 && rating.elo_high.unwrap() > expected + 20.0);
    }
    let swept = rated(&[(1400.0, 0), (1800.0, 0)]);
    assert!(swept.elo.is_none() && swept.elo_low.is_none() && swept.elo_high.unwrap() < 1000.0);
}
