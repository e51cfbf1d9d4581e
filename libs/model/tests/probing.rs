use herd_checkpoint::{Checkpoint, Config, Family, Precision, Shape};
use herd_model::{Device, Model, probe_error, stamp};
use herd_rules::Game;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

/// Weights large enough to prefer some moves.
fn lively(config: Config, seed: u64) -> Checkpoint {
    let (calm, mut rng) = (Checkpoint::initial(config.clone(), seed), Rng::seed_from_u64(seed));
    Checkpoint::new(config, calm.values().iter().map(|value| value + rng.random_range(-0.3..0.3)).collect())
        .unwrap()
}

fn error(checkpoint: &Checkpoint, precision: Precision) -> Option<f64> {
    probe_error(&Model::load(checkpoint, Device::cpu(), precision).unwrap()).unwrap()
}

#[test]
fn a_probe_passes_its_own_weights_with_or_without_a_value_head_and_fails_others() {
    for (game, family) in [
        (Game::Xiangqi, Family::Sighted),
        (Game::Xiangqi, Family::Board),
        (Game::Chess, Family::Board),
        (Game::Xiangqi, Family::Elephantformer),
        (Game::Chess, Family::ChessLlama),
        (Game::Chess, Family::Chessgpt),
    ] {
        let plain = lively(Config::new(game, family, Shape::of(family, [32, 1, 2, 32, 16])).unwrap(), 1);
        assert_eq!(error(&plain, Precision::F32), None);
        let stamped = Checkpoint::from_bundle(&stamp(plain).unwrap().to_bundle()).unwrap();
        assert!(error(&stamped, Precision::F32).unwrap() < 1e-3, "{family}");
        assert!(error(&stamped, Precision::Bf16).unwrap() < 0.05, "{family}");
        assert!(error(&stamped.clone().with_value_head(), Precision::F32).unwrap() < 1e-3, "{family}");
        assert!(error(&lively(stamped.config().clone(), 2), Precision::F32).unwrap() > 0.05, "{family}");
    }
}
