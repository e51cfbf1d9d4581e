//! Small models of every family, and what LibTorch's plain forward pass makes of them.

use herd_checkpoint::{Checkpoint, Config, Family, Norm, NormPlace, Positions, Precision, Shape};
use herd_model::{Answer, Sequences, softmax};
use herd_rules::{Game, Position, Referee};
use herd_trainer::Decoder;
use rand::{RngExt, seq::IndexedRandom};
pub use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use tch::Tensor;

pub const CONTEXT: usize = 48;

/// Width, layers, heads, feed-forward width and context.
pub fn configs() -> [Config; 11] {
    let sighted = |size| Shape::of(Family::Sighted, size);
    [
        (Game::Xiangqi, Family::Sighted, sighted([128, 2, 4, 256, CONTEXT])),
        (
            Game::Chess,
            Family::Sighted,
            Shape { kv_heads: Some(1), norm: Norm::Layer, ..sighted([256, 1, 2, 256, CONTEXT]) },
        ),
        (Game::Xiangqi, Family::Elephantformer, Shape::of(Family::Elephantformer, [48, 3, 6, 80, CONTEXT])),
        (Game::Chess, Family::ChessLlama, Shape::of(Family::ChessLlama, [48, 2, 4, 96, CONTEXT])),
        (Game::Xiangqi, Family::ChessLlama, Shape::of(Family::ChessLlama, [128, 2, 2, 64, CONTEXT])),
        (
            Game::Chess,
            Family::Chessgpt,
            Shape { kv_heads: Some(2), ..Shape::of(Family::Chessgpt, [144, 2, 6, 48, CONTEXT]) },
        ),
        (
            Game::Chess,
            Family::Chessgpt,
            Shape { kv_heads: Some(4), ..Shape::of(Family::Chessgpt, [16, 1, 8, 16, CONTEXT]) },
        ),
        (Game::Xiangqi, Family::Tactical, Shape::of(Family::Tactical, [64, 2, 2, 48, CONTEXT])),
        (
            Game::Chess,
            Family::Tactical,
            Shape {
                norm_place: NormPlace::Post,
                biases: true,
                ..Shape::of(Family::Tactical, [40, 3, 2, 24, CONTEXT])
            },
        ),
        (Game::Xiangqi, Family::Board, Shape::of(Family::Board, [32, 2, 1, 48, CONTEXT])),
        (Game::Chess, Family::Board, Shape::of(Family::Board, [144, 1, 4, 16, CONTEXT])),
    ]
    .map(|(game, family, shape)| Config::new(game, family, shape).unwrap())
}

/// A shape that no kernel was written for.
pub fn odd_config(family: Family, rng: &mut Rng) -> Config {
    let kv_heads = rng.random_range(1..=3);
    let heads = kv_heads * rng.random_range(1..=3);
    let usual = Shape::of(family, [0, 2, heads, rng.random_range(5..110), rng.random_range(17..60)]);
    let rotates = usual.positions == Positions::Rope;
    let head_width = rng.random_range(2..if heads == 1 { 128 } else { 14 }) * if rotates { 2 } else { 1 };
    let shape = match rng.random_bool(0.3) {
        true => Shape { width: rng.random_range(9..70), head_width: Some(head_width), ..usual },
        false => Shape { width: heads * head_width, ..usual },
    };
    let is_chess = family != Family::Elephantformer && rng.random();
    let game = if is_chess { Game::Chess } else { Game::Xiangqi };
    Config::new(game, family, Shape { kv_heads: Some(kv_heads), ..shape }).unwrap()
}

/// Weights large enough that every one of them, and every cached token, shows in the output.
pub fn lively(config: Config, rng: &mut Rng) -> Checkpoint {
    let calm = Checkpoint::initial(config, 1).with_value_head();
    let (config, shape) = (calm.config().clone(), calm.config().shape);
    let values =
        calm.values().iter().map(|value| value + rng.random_range(-1.5..1.5) / (shape.width as f32).sqrt());
    Checkpoint::new(config, values.collect()).unwrap()
}

/// The moves' probabilities and the value head's, from one pass over the window that ply `horizon` has.
pub fn reference(checkpoint: &Checkpoint, game: &Referee, horizon: usize) -> Vec<f64> {
    tch::set_num_threads(1);
    let (ply, config) = (game.moves().len(), checkpoint.config());
    let window = config.shape.context / if config.family == Family::Elephantformer { 4 } else { 1 };
    let mut first = 0;
    while ply.max(horizon) - first >= window {
        first += window / 4 * 2;
    }
    let mut input = Sequences::default();
    let mut encoder = config.encoding().encoder(game.start().clone(), game.board().side_to_move());
    for at in 0..=ply {
        if at >= first {
            encoder.push_tokens(at == first, &mut input.tokens);
        }
        game.moves().get(at).inspect(|&&played| encoder.advance(played));
    }
    (input.length, input.wanted) = (input.tokens.len(), vec![input.tokens.len() as i64 - 1]);
    encoder.push_choices(game.legal_moves(), &mut input.choices);
    input.choice_counts.push(game.legal_moves().len() as i64);
    let logits =
        Decoder::new(config, &Tensor::from_slice(checkpoint.values()), Precision::F32).logits(&input);
    [logits.moves, logits.values]
        .iter()
        .flat_map(|row| softmax(&Vec::<f32>::try_from(row.get(0)).unwrap()))
        .collect()
}

pub fn error(answer: &Answer, expected: &[f64]) -> f64 {
    let found = [softmax(answer.logits), softmax(&answer.values.unwrap())].concat();
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).fold(0.0, |worst, (a, b)| worst.max((a - b).abs()))
}

/// The game after this many more random moves.
pub fn onward(game: &Referee, plies: usize, rng: &mut Rng) -> Referee {
    let mut next = game.clone();
    (0..plies).for_each(|_| next.play_unchecked(*next.legal_moves().choose(rng).unwrap()));
    next
}
