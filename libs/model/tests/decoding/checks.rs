//! What must hold on every device.

use herd_checkpoint::{Checkpoint, Config, Family, Precision, Shape};
use herd_model::{Answer, Device, Model, ModelError, Question, Session};
use herd_rules::{Board, Game, Move, Referee};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};

use crate::reference::{CONTEXT, Rng, configs, error, lively, odd_config, onward, reference};

struct Asked {
    moves: Vec<Move>,
    legal: Vec<Move>,
    expected: Vec<f64>,
}

/// A random game, asked about after uneven numbers of plies.
fn script(checkpoint: &Checkpoint, plies: usize, rng: &mut Rng) -> Vec<Asked> {
    let (mut game, mut asked) = (Referee::new(Board::start(checkpoint.config().game)), Vec::new());
    while game.moves().len() < plies && !game.legal_moves().is_empty() {
        if rng.random_bool(0.4) || asked.is_empty() {
            let expected = reference(checkpoint, &game, 0);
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
        (model.inspecting_session().unwrap(), scripts.iter(), Vec::new(), 0f64);
    loop {
        let start = Board::start(model.config().game);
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
            worst = worst.max(error_with_outputs(&session, question, &asked.expected));
        }
    }
}

/// Where the answer has whole outputs, the moves' logits are also summed from those.
fn error_with_outputs(session: &Session, question: Question, expected: &[f64]) -> f64 {
    let answer = session.answer(question);
    let of_logits = error(&answer, expected);
    if answer.outputs.is_empty() {
        return of_logits;
    }
    let picked = |legal| {
        session.outputs_of(question, legal).iter().map(|&output| answer.outputs[usize::from(output)]).sum()
    };
    let logits: Vec<f32> = (0..answer.logits.len()).map(picked).collect();
    of_logits.max(error(&Answer { logits: &logits, ..answer }, expected))
}

/// Games join, leave and outgrow the context.
pub fn cached_batches_match_the_reference(devices: &[Device]) {
    let rng = &mut Rng::seed_from_u64(7);
    for config in configs() {
        let shape = config.shape;
        // In one step a game can hold the window that it leaves too, and three of ElephantFormer's short ones.
        let windows = match config.family {
            Family::Elephantformer => 3,
            Family::ChessLlama => 4,
            _ => 2,
        };
        let checkpoint = lively(config, rng);
        // A board costs many times what a token does, and has no window to outgrow.
        let lengths: &[usize] = match checkpoint.config().family {
            Family::Board => &[1, 9, 3, 20, 17, 12, 5],
            _ => &[1, 130, 9, 47, 48, 49, 3, 75, 20, 100, 17, 33],
        };
        let scripts: Vec<_> = lengths.iter().map(|&plies| script(&checkpoint, plies, rng)).collect();
        for &device in devices {
            for (precision, tolerance) in
                [(Precision::F32, 5e-5), (Precision::Bf16, 4e-2), (Precision::Int8, 8e-2)]
            {
                if precision == Precision::Int8 && matches!(device, Device::Cuda(_)) {
                    assert!(Model::load(&checkpoint, device, precision).is_err());
                    continue;
                }
                let (error, pages) =
                    worst_error(&Model::load(&checkpoint, device, precision).unwrap(), &scripts, rng);
                println!(
                    "width {} on {} in {precision}: {error:.1e}",
                    shape.width,
                    device.describe().unwrap()
                );
                assert!(error < tolerance, "{shape:?} on {device:?} in {precision}: {error}");
                assert!(pages <= windows * 5 * CONTEXT / 16, "pages are not reused: {pages}");
            }
        }
    }
}

pub fn odd_shapes_match_the_reference(device: Device, shapes_a_family: usize) {
    let rng = &mut Rng::seed_from_u64(14);
    for family in
        [Family::Sighted, Family::Board, Family::Elephantformer, Family::ChessLlama, Family::Chessgpt]
    {
        for _ in 0..shapes_a_family {
            let checkpoint = lively(odd_config(family, rng), rng);
            let scripts = [script(&checkpoint, if family == Family::Board { 4 } else { 70 }, rng)];
            for (precision, tolerance) in [(Precision::F32, 1e-5), (Precision::Bf16, 6e-2)] {
                let (error, _) =
                    worst_error(&Model::load(&checkpoint, device, precision).unwrap(), &scripts, rng);
                println!("{family} in {precision}: {error:.1e}");
                assert!(error < tolerance, "{:?} in {precision}: {error}", checkpoint.config().shape);
            }
        }
    }
}

pub fn forks_match_the_reference(device: Device) {
    let rng = &mut Rng::seed_from_u64(8);
    for (config, depth) in configs().into_iter().zip([3, 0, 3, 3, 0, 3, 3, 3, 0, 3, 0]) {
        let checkpoint = lively(config, rng);
        let model = Model::load(&checkpoint, device, Precision::F32).unwrap();
        let (mut session, mut game) =
            (model.session().unwrap(), Referee::new(Board::start(model.config().game)));
        let mut trunk = session.begin_for_search(game.start(), depth).unwrap();
        for plies in [2, 12, 1, 15, 13, 3, 6] {
            game = onward(&game, plies, rng);
            let horizon = game.moves().len() + depth;
            let question = session.ask(&mut trunk, game.moves(), game.legal_moves());
            session.step().unwrap();
            assert!(error(&session.answer(question), &reference(&checkpoint, &game, horizon)) < 5e-5);

            // Three lines side by side. Each fork outlives the one that it came from.
            let mut lines = [(); 3].map(|()| (session.fork(&trunk), game.clone()));
            for plies in [1, 2] {
                let questions = lines.each_mut().map(|(fork, line)| {
                    let next = session.fork(fork);
                    session.end(std::mem::replace(fork, next));
                    *line = onward(line, plies, rng);
                    session.ask(fork, line.moves(), line.legal_moves())
                });
                session.step().unwrap();
                for (question, (_, line)) in questions.into_iter().zip(&lines) {
                    let error = error(&session.answer(question), &reference(&checkpoint, line, horizon));
                    assert!(
                        error < 5e-5,
                        "{:?} at ply {}: {error}",
                        model.config().family,
                        line.moves().len()
                    );
                }
            }
            lines.into_iter().for_each(|(fork, _)| session.end(fork));
        }
        // With no sharing, the trunk and three lines would take twelve pages.
        let is_plain = depth > 0 && matches!(model.config().family, Family::Sighted | Family::Chessgpt);
        assert!(!is_plain || session.pages() <= 9, "{}", session.pages());
    }
}

pub fn overflow_gives_an_error_and_no_move(device: Device, precisions: &[Precision]) {
    let [config, ..] = configs();
    let checkpoint = Checkpoint::new(config.clone(), vec![1e37; config.parameters()]).unwrap();
    for &precision in precisions {
        let mut session = Model::load(&checkpoint, device, precision).unwrap().session().unwrap();
        let game = Referee::new(Board::start(config.game));
        let mut sequence = session.begin(game.start()).unwrap();
        session.ask(&mut sequence, &[], game.legal_moves());
        assert!(matches!(session.step(), Err(ModelError::NotFinite)), "a move was found in {precision}");
    }
}

/// Many sessions submit before any collects, and each asks its next question while its step is away.
pub fn sessions_that_step_at_once_get_their_own_answers(device: Device) {
    let rng = &mut Rng::seed_from_u64(11);
    let [sighted, _, elephantformer, .., board, _] = configs();
    for config in [sighted, elephantformer, board] {
        let checkpoint = lively(config, rng);
        let model = Model::load(&checkpoint, device, Precision::F32).unwrap();
        let start = Referee::new(Board::start(model.config().game));
        let mut playing = Vec::from_iter((0..24).map(|index| {
            // Only some want whole rows of outputs.
            let session = if index % 3 == 0 { model.inspecting_session() } else { model.session() }.unwrap();
            let sequence = session.begin(start.start()).unwrap();
            let first = onward(&start, index % 5, rng);
            let second = onward(&first, 1 + index % 3, rng);
            (session, sequence, [first, second], Vec::new())
        }));
        for (session, sequence, [first, _], questions) in &mut playing {
            questions.push(session.ask(sequence, first.moves(), first.legal_moves()));
        }
        for turn in 0..2 {
            playing.iter_mut().for_each(|(session, ..)| session.submit());
            for (session, sequence, games, questions) in &mut playing {
                if let Some(next) = games.get(turn + 1) {
                    questions.push(session.ask(sequence, next.moves(), next.legal_moves()));
                }
                session.collect().unwrap();
                let expected = reference(&checkpoint, &games[turn], 0);
                assert!(error_with_outputs(session, questions[turn], &expected) < 5e-5);
            }
        }
    }
}

/// It is more than one pass of a GPU takes, and the cut falls inside a game.
pub fn a_very_large_batch_gives_each_game_what_it_gets_alone(device: Device) {
    let rng = &mut Rng::seed_from_u64(12);
    let shape = Shape::of(Family::Sighted, [16, 1, 1, 16, CONTEXT]);
    let checkpoint = lively(Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap(), rng);
    let start = Referee::new(Board::start(Game::Xiangqi));
    let games = [36, 40, 42].map(|plies| onward(&start, plies, rng));
    let expected = games.each_ref().map(|game| reference(&checkpoint, game, 0));
    let mut session = Model::load(&checkpoint, device, Precision::F32).unwrap().session().unwrap();
    let ask = |game: &Referee| {
        let mut sequence = session.begin(game.start()).unwrap();
        session.ask(&mut sequence, game.moves(), game.legal_moves())
    };
    let questions: Vec<_> = games.iter().cycle().take(240).map(ask).collect();
    session.step().unwrap();
    for (question, expected) in questions.into_iter().zip(expected.iter().cycle()) {
        assert!(error(&session.answer(question), expected) < 5e-5);
    }
}

/// Checkpoints of one shape follow each other, and each takes enough equal steps for a GPU to replay graphs.
pub fn each_new_checkpoint_plays_with_its_own_weights(device: Device) {
    let rng = &mut Rng::seed_from_u64(13);
    let [config, ..] = configs();
    let game = onward(&Referee::new(Board::start(config.game)), 3, rng);
    for _ in 0..3 {
        let checkpoint = lively(config.clone(), rng);
        let expected = reference(&checkpoint, &game, 0);
        let mut session = Model::load(&checkpoint, device, Precision::F32).unwrap().session().unwrap();
        for _ in 0..12 {
            let mut sequence = session.begin(game.start()).unwrap();
            let question = session.ask(&mut sequence, game.moves(), game.legal_moves());
            session.step().unwrap();
            assert!(error(&session.answer(question), &expected) < 5e-5, "the answer is wrong");
            session.end(sequence);
        }
    }
}
