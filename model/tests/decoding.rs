//! Cached, batched decoding against a plain full forward pass, on every device that this machine has.

use herd_checkpoint::{
    Checkpoint, Config, Family, FeedForward, Norm, NormPlace, Positions, Precision, Preset, Shape,
};
use herd_model::{Decoder, Device, InstructionSet, Model, Sequences, softmax};
use herd_rules::{Board, Game, Move, Referee};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use tch::Tensor;

const CONTEXT: usize = 48;

fn shapes() -> [Shape; 4] {
    let tiny = Shape { context: CONTEXT, ..Preset::ALL[0].shape };
    let classic = Shape {
        norm: Norm::Layer,
        norm_place: NormPlace::Post,
        positions: Positions::Learned,
        feed_forward: FeedForward::Relu,
        biases: true,
        ..tiny
    };
    [
        tiny,
        Shape { width: 48, heads: 6, feed_forward_width: 80, layers: 3, ..classic },
        Shape { width: 144, heads: 6, kv_heads: Some(2), qk_norm: true, feed_forward_width: 48, ..tiny },
        Shape { width: 256, heads: 2, kv_heads: Some(1), layers: 1, norm: Norm::Layer, ..tiny },
    ]
}

/// Weights large enough that every one of them, and every cached token, shows in the output.
fn lively(shape: Shape, rng: &mut Rng) -> Checkpoint {
    let config = Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap();
    let calm = Checkpoint::initial(config.clone(), 1);
    let values =
        calm.values().iter().map(|value| value + rng.random_range(-1.5..1.5) / (shape.width as f32).sqrt());
    Checkpoint::new(config, values.collect()).unwrap()
}

/// The move and value probabilities after these moves, from one pass over the tokens in the window.
fn reference(checkpoint: &Checkpoint, game: &Referee) -> Vec<f64> {
    let ply = game.moves().len();
    let mut first = 0;
    while ply - first >= CONTEXT {
        first += CONTEXT / 2;
    }
    let mut input =
        Sequences { length: ply - first + 1, wanted: vec![(ply - first) as i64], ..Sequences::default() };
    let mut encoder = checkpoint.config().encoder(game.start()).unwrap();
    for at in 0..=ply {
        if at >= first {
            encoder.push_token(&mut input.tokens);
        }
        game.moves().get(at).inspect(|&&played| encoder.advance(played));
    }
    encoder.push_choices(game.legal_moves(), &mut input.choices);
    input.choice_counts.push(game.legal_moves().len() as i64);
    let logits = Decoder::new(checkpoint.config(), &Tensor::from_slice(checkpoint.values()), Precision::F32)
        .forward(&input);
    [logits.moves, logits.values]
        .iter()
        .flat_map(|row| softmax(&Vec::<f32>::try_from(row.get(0)).unwrap()))
        .collect()
}

struct Asked {
    moves: Vec<Move>,
    legal: Vec<Move>,
    expected: Vec<f64>,
}

/// A random game, asked about after uneven numbers of plies.
fn script(checkpoint: &Checkpoint, plies: usize, rng: &mut Rng) -> Vec<Asked> {
    let (mut game, mut asked) = (Referee::new(Board::start(Game::Xiangqi)), Vec::new());
    while game.moves().len() < plies && !game.legal_moves().is_empty() {
        if rng.random_bool(0.4) || asked.is_empty() {
            let expected = reference(checkpoint, &game);
            asked.push(Asked { moves: game.moves().to_vec(), legal: game.legal_moves().to_vec(), expected });
        }
        game.play_unchecked(*game.legal_moves().choose(rng).unwrap());
    }
    asked
}

/// Plays the scripts five at a time, each joining when another leaves. Returns the largest difference in
/// probability, and the pages used.
fn worst_error(model: &Model, scripts: &[Vec<Asked>], rng: &mut Rng) -> (f64, usize) {
    let (mut session, mut waiting, mut playing, mut worst) =
        (model.session().unwrap(), scripts.iter(), Vec::new(), 0f64);
    loop {
        let start = Board::start(Game::Xiangqi);
        playing.extend(
            waiting
                .by_ref()
                .take(5 - playing.len())
                .map(|script| (script.iter(), session.begin(&start).unwrap())),
        );
        if playing.is_empty() {
            return (worst, session.pages());
        }
        let mut questions = Vec::new();
        for (script, sequence) in &mut playing {
            for asked in script.take(rng.random_range(0..4)) {
                questions.push((session.ask(sequence, &asked.moves, &asked.legal), asked));
            }
        }
        // Leaving before the step must not hand out pages that the step still reads.
        playing
            .extract_if(.., |(script, _)| script.len() == 0)
            .for_each(|(_, sequence)| session.end(sequence));
        session.step().unwrap();
        for (question, asked) in questions {
            let answer = session.answer(question);
            let found = [softmax(answer.logits), softmax(answer.value_logits)].concat();
            assert_eq!(found.len(), asked.expected.len());
            worst = found.iter().zip(&asked.expected).fold(worst, |worst, (a, b)| worst.max((a - b).abs()));
        }
    }
}

#[test]
fn cached_batches_give_the_probabilities_of_a_full_forward_pass() {
    tch::set_num_threads(1);
    let mut devices = InstructionSet::ALL.map(Device::Cpu).to_vec();
    devices.retain(|&device| matches!(device, Device::Cpu(set) if set <= InstructionSet::best()));
    devices.extend("auto".parse().map(Some).unwrap().filter(|device| matches!(device, Device::Cuda(_))));
    let rng = &mut Rng::seed_from_u64(7);
    for shape in shapes() {
        let checkpoint = lively(shape, rng);
        let scripts =
            [1, 130, 9, 47, 48, 49, 3, 75, 20, 100, 17, 33].map(|plies| script(&checkpoint, plies, rng));
        for &device in &devices {
            for (precision, tolerance) in [(Precision::F32, 5e-5), (Precision::Bf16, 4e-2)] {
                let (error, pages) =
                    worst_error(&Model::load(&checkpoint, device, precision).unwrap(), &scripts, rng);
                println!(
                    "width {} on {} in {precision}: {error:.1e}",
                    shape.width,
                    device.describe().unwrap()
                );
                assert!(error < tolerance, "{shape:?} on {device:?} in {precision}: {error}");
                assert!(pages <= 5 * CONTEXT / 16 + 4, "pages are not reused: {pages}");
            }
        }
    }
}

#[test]
fn weights_that_overflow_give_an_error_and_no_move() {
    let config = Config::new(Game::Xiangqi, Family::Sighted, shapes()[0]).unwrap();
    let checkpoint = Checkpoint::new(config.clone(), vec![1e37; config.parameters()]).unwrap();
    let mut session = Model::load(&checkpoint, Device::cpu(), Precision::F32).unwrap().session().unwrap();
    let game = Referee::new(Board::start(Game::Xiangqi));
    let mut sequence = session.begin(game.start()).unwrap();
    session.ask(&mut sequence, &[], game.legal_moves());
    assert!(session.step().unwrap_err().to_string().contains("not finite"));
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    assert!("cuda:999".parse::<Device>().unwrap_err().to_string().contains("CUDA is not available"));
    assert!("gpu".parse::<Device>().unwrap_err().to_string().contains("cuda:N"));
}
