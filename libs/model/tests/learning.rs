//! Herd's own backward pass against LibTorch's differentiation of the plain forward pass.

use herd_checkpoint::{Checkpoint, Config, Family, FeedForward, Norm, Precision, Shape};
use herd_model::{InstructionSet, Learner, Sequences, Targets};
use herd_rules::{Board, Game, MoveList, Position, Side};
use herd_trainer::Decoder;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tch::{Kind, Tensor};

/// Random games, with odd lengths, plies that are not wanted, and more tokens than one product takes.
fn games(config: &Config, rng: &mut Xoshiro256PlusPlus) -> Sequences {
    let (mut input, mut legal) = (Sequences { length: 112, ..Sequences::default() }, MoveList::new());
    for (row, plies) in [101, 1, 49, 112, 17, 96, 77].into_iter().enumerate() {
        let mut encoder = config.encoding().encoder(Board::start(config.game), Side::First);
        for ply in 0..plies {
            encoder.board().legal_moves(&mut legal);
            if legal.is_empty() || config.encoding().tokens_for(ply + 1) > input.length {
                break;
            }
            encoder.push_tokens(ply == 0, &mut input.tokens);
            if row != 4 && ply % 7 != 3 {
                input.wanted.push(input.tokens.len() as i64 - 1);
                encoder.push_choices(&legal, &mut input.choices);
                input.choice_counts.push(legal.len() as i64);
            }
            encoder.advance(legal[rng.random_range(0..legal.len())]);
        }
        (input.tokens.len()..(row + 1) * input.length).for_each(|_| input.tokens.push(&[]));
    }
    input
}

struct Case {
    config: Config,
    values: Vec<f32>,
    input: Sequences,
    rng: Xoshiro256PlusPlus,
}

impl Case {
    fn new(game: Game, family: Family, change: impl Fn(Shape) -> Shape) -> Case {
        let config =
            Config::new(game, family, change(Shape::of(Family::ChessLlama, [64, 2, 2, 48, 112]))).unwrap();
        let (start, mut rng) =
            (Checkpoint::initial(config, 1).with_value_head(), Xoshiro256PlusPlus::seed_from_u64(2));
        let values = start.values().iter().map(|value| value + rng.random_range(-0.15..0.15)).collect();
        Case { input: games(start.config(), &mut rng), config: start.config().clone(), values, rng }
    }

    fn reference(&self) -> (Decoder, Tensor) {
        tch::set_num_threads(1);
        let weights = Tensor::from_slice(&self.values).set_requires_grad(true);
        (Decoder::new(&self.config, &weights, Precision::F32), weights)
    }

    /// Each with the error that its rounding allows.
    fn learners(&self) -> impl Iterator<Item = (Box<dyn Learner>, f64)> {
        let sets = InstructionSet::ALL.into_iter().filter(|&set| set <= InstructionSet::best());
        let f32 = sets.map(|set| (set, Precision::F32, 1e-4));
        // Rounding turns some of ReLU's units on or off.
        let rounding = if self.config.shape.feed_forward == FeedForward::Relu { 0.12 } else { 0.04 };
        f32.chain([(InstructionSet::best(), Precision::Bf16, rounding)])
            .map(|(set, precision, error)| (<dyn Learner>::new(&self.config, set, precision), error))
    }

    /// Tensor by tensor, so that a large one cannot hide a small one's error.
    fn compare_gradients(&self, ours: &[f32], theirs: &Tensor, error: f64) {
        for (name, range) in self.config.tensor_ranges() {
            let theirs = theirs.narrow(0, range.start as i64, range.len() as i64);
            assert_close(&Tensor::from_slice(&ours[range]), &theirs, error, &name);
        }
    }
}

fn assert_close(ours: &Tensor, theirs: &Tensor, error: f64, what: &str) {
    let found = ((ours - theirs).norm() / theirs.norm()).double_value(&[]);
    assert!(found < error, "{what} is off by {found}, where {error} is allowed");
}

#[test]
fn legal_moves_logits_and_their_gradient_match() {
    for case in [
        Case::new(Game::Xiangqi, Family::Sighted, |shape| shape),
        Case::new(Game::Chess, Family::ChessLlama, |shape| Shape {
            heads: 4,
            kv_heads: Some(2),
            qk_norm: true,
            ..shape
        }),
        Case::new(Game::Chess, Family::Tactical, |shape| Shape { attention: false, ..shape }),
        Case::new(Game::Xiangqi, Family::Board, |_| Shape::of(Family::Board, [32, 2, 2, 48, 112])),
        Case::new(Game::Chess, Family::Board, |_| Shape {
            norm: Norm::Layer,
            biases: true,
            ..Shape::of(Family::Board, [144, 1, 3, 16, 112])
        }),
        Case::new(Game::Xiangqi, Family::Elephantformer, |_| {
            Shape::of(Family::Elephantformer, [64, 2, 2, 48, 112])
        }),
    ] {
        let (decoder, weights) = case.reference();
        let logits = decoder.logits(&case.input);
        let theirs = Tensor::cat(&[logits.values, logits.moves], 1).flatten(0, 1);
        let absent = theirs.isinf();
        tch::manual_seed(1);
        let logit_gradients = theirs.randn_like().detach().masked_fill(&absent, 0.0);
        let theirs = theirs.masked_fill(&absent, 0.0);
        let expected =
            Tensor::run_backward(&[theirs.dot(&logit_gradients)], &[&weights], false, false).remove(0);
        for (mut learner, error) in case.learners() {
            let mut gradient = vec![0.0; case.values.len()];
            // Twice, since a second pass meets what the first left in its buffers, and must add to it.
            for _ in 0..2 {
                let ours = Tensor::from_slice(&learner.logits(&case.values, &case.input));
                assert!(ours.isinf().equal(&absent));
                assert_close(&ours.masked_fill(&absent, 0.0), &theirs, error, "a logit");
                learner.logits_backward(
                    &case.values,
                    &case.input,
                    &Vec::try_from(&logit_gradients).unwrap(),
                    &mut gradient,
                );
            }
            case.compare_gradients(&gradient, &(&expected * 2.0), error);
        }
    }
}

#[test]
fn cross_entropy_over_all_outputs_and_its_gradient_match() {
    for (family, tied) in
        [(Family::ChessLlama, false), (Family::Chessgpt, true), (Family::Elephantformer, false)]
    {
        let mut case = Case::new(Game::Xiangqi, family, |shape| Shape { tied, heads: 1, ..shape });
        let (decoder, weights) = case.reference();
        let sizes = Vec::from_iter(case.config.encoding().softmaxes().into_iter().map(|size| size as i64));
        let softmaxes = decoder.outputs(&case.input).split_with_sizes(&sizes, 1);
        let outputs =
            Tensor::cat(&Vec::from_iter(softmaxes.iter().map(|one| one.log_softmax(1, Kind::Float))), 1);
        let mut targets = Targets::default();
        for row in 0..case.input.wanted.len() as i64 {
            for weight in &[0.25, 0.75, 0.5][..row as usize % 4] {
                targets.push(row, case.rng.random_range(0..case.config.vocabulary.outputs), *weight);
            }
            for (index, softmax) in softmaxes.iter().enumerate() {
                let top =
                    sizes[..index].iter().sum::<i64>() + softmax.get(row).argmax(0, false).int64_value(&[]);
                targets.best.push(if row < 10 || index > 0 { top } else { -1 });
            }
        }
        let places = [&targets.rows, &targets.columns].map(|places| Some(Tensor::from_slice(places)));
        let loss = -outputs.index(&places).dot(&Tensor::from_slice(&targets.weights));
        let expected = Tensor::run_backward(&[&loss * 0.5], &[&weights], false, false).remove(0);
        for (mut learner, error) in case.learners() {
            let ours = learner.cross_entropy(&case.values, &case.input, &targets);
            assert_close(&Tensor::from(ours.loss), &loss, error / 10.0, "the loss");
            assert!(ours.correct == 10 || error > 0.01 && (8..10).contains(&ours.correct));
            let mut gradient = vec![0.0; case.values.len()];
            learner.cross_entropy_backward(&case.values, 0.5, &mut gradient);
            case.compare_gradients(&gradient, &expected, error);
        }
    }
}

/// LibTorch's masks are others, so here the gradient is checked against the loss's own slope.
#[test]
fn with_dropout_the_gradient_is_that_of_the_forward_pass() {
    check_by_finite_differences(Case::new(Game::Xiangqi, Family::ChessLlama, |shape| shape));
    // ReLU's corner would spoil the slope.
    let post_norm =
        Shape { feed_forward: FeedForward::Swiglu, ..Shape::of(Family::Elephantformer, [64, 2, 2, 48, 112]) };
    check_by_finite_differences(Case::new(Game::Xiangqi, Family::ChessLlama, |_| post_norm));
}

fn check_by_finite_differences(mut case: Case) {
    let mut targets = Targets { best: vec![-1; case.input.wanted.len()], ..Targets::default() };
    (0..case.input.wanted.len()).for_each(|row| targets.push(row as i64, case.rng.random_range(0..50), 1.0));
    let mut learner = <dyn Learner>::new(&case.config, InstructionSet::best(), Precision::F32);
    let [plain, other, dropped] = [(0.0, 1), (0.3, 2), (0.3, 1)].map(|(share, seed)| {
        learner.set_dropout(share, seed);
        learner.cross_entropy(&case.values, &case.input, &targets).loss
    });
    assert!(dropped != plain && dropped != other);
    let mut gradient = vec![0.0; case.values.len()];
    learner.cross_entropy_backward(&case.values, 1.0, &mut gradient);
    for (name, place) in case.config.tensor_ranges() {
        let norm = gradient[place.clone()].iter().map(|slope| slope * slope).sum::<f32>().sqrt();
        let [ahead, behind] = [0.02, -0.02].map(|step: f32| {
            let mut values = case.values.clone();
            place.clone().for_each(|index| values[index] += step * gradient[index] / norm);
            learner.cross_entropy(&values, &case.input, &targets).loss
        });
        let slope = (ahead - behind) / 0.04;
        assert!((slope / norm - 1.0).abs() < 0.01, "{name}: {slope}, not {norm}");
    }
}
