use herd_checkpoint::Precision;
use herd_model::{Device, InstructionSet, Model};
use herd_rules::{Board, Referee};
use rand::{SeedableRng, seq::IndexedRandom};

use crate::{
    checks,
    reference::{Rng, configs, lively, onward},
};

#[test]
fn cached_batches_give_the_probabilities_of_a_full_forward_pass() {
    let sets = InstructionSet::ALL.into_iter().filter(|&set| set <= InstructionSet::best());
    checks::cached_batches_match_the_reference(&Vec::from_iter(sets.map(Device::Cpu)));
}

#[test]
fn a_model_of_any_shape_gives_the_probabilities_of_a_full_forward_pass() {
    checks::odd_shapes_match_the_reference(Device::cpu(), 12);
}

#[test]
fn forks_share_a_prefix_and_give_the_probabilities_of_a_full_forward_pass() {
    checks::forks_match_the_reference(Device::cpu());
}

#[test]
fn a_question_may_be_asked_while_a_step_is_away() {
    checks::sessions_that_step_at_once_get_their_own_answers(Device::cpu());
}

#[test]
fn weights_that_overflow_give_an_error_and_no_move() {
    checks::overflow_gives_an_error_and_no_move(
        Device::cpu(),
        &[Precision::F32, Precision::Bf16, Precision::Int8],
    );
}

#[test]
fn an_answer_is_the_same_to_the_bit_however_its_game_was_cut_into_steps() {
    let rng = &mut Rng::seed_from_u64(9);
    for config in configs() {
        let (checkpoint, mut game) = (lively(config.clone(), rng), Referee::new(Board::start(config.game)));
        let mut positions = Vec::new();
        for _ in 0..config.encoding().window().min(23) {
            positions.push(game.clone());
            game.play_unchecked(*game.legal_moves().choose(rng).unwrap());
        }
        for precision in [Precision::F32, Precision::Bf16, Precision::Int8] {
            // One session, so that later games find what earlier ones left in the cache.
            let mut session = Model::load(&checkpoint, Device::cpu(), precision).unwrap().session().unwrap();
            let [whole, cut @ ..] = [100, 1, 2, 3, 7].map(|plies| {
                let (mut sequence, mut logits) = (session.begin(game.start()).unwrap(), Vec::new());
                for asked in positions.chunks(plies).filter_map(<[_]>::last) {
                    let question = session.ask(&mut sequence, asked.moves(), asked.legal_moves());
                    session.step().unwrap();
                    logits = session.answer(question).logits.to_vec();
                }
                session.end(sequence);
                logits
            });
            assert!(cut.iter().all(|logits| *logits == whole), "{} in {precision}", config.family);
        }
    }
}

#[test]
fn a_batch_that_is_large_enough_to_be_cut_in_two_gives_each_game_what_it_gets_alone() {
    let rng = &mut Rng::seed_from_u64(10);
    for (config, precision) in configs()
        .into_iter()
        .take(6)
        .zip([Precision::F32, Precision::Bf16, Precision::Int8].into_iter().cycle())
    {
        let model = Model::load(&lively(config.clone(), rng), Device::cpu(), precision).unwrap();
        let (mut session, mut game) = (model.session().unwrap(), Referee::new(Board::start(config.game)));
        (0..5).for_each(|_| game.play_unchecked(*game.legal_moves().choose(rng).unwrap()));
        let mut trunk = session.begin(game.start()).unwrap();
        session.ask(&mut trunk, game.moves(), game.legal_moves());
        session.step().unwrap();

        let lines = [1, 2, 5, 4, 3, 6, 2].map(|plies| onward(&game, plies, rng));
        let mut answer = |lines: Vec<&Referee>| {
            let mut forks: Vec<_> = lines.iter().map(|_| session.fork(&trunk)).collect();
            let asked: Vec<_> = forks
                .iter_mut()
                .zip(lines)
                .map(|(fork, line)| session.ask(fork, line.moves(), line.legal_moves()))
                .collect();
            session.step().unwrap();
            forks.into_iter().for_each(|fork| session.end(fork));
            Vec::from_iter(asked.into_iter().map(|question| session.answer(question).logits.to_vec()))
        };
        let alone = lines.each_ref().map(|line| answer(vec![line]).remove(0));
        // Each has a page or more, and together they have at least 32 MB.
        let count = (32 << 20) / model.bytes_per_fork() * 2;
        let together = answer(lines.iter().cycle().take(count).collect());
        assert!(together.iter().eq(alone.iter().cycle().take(count)), "{} in {precision}", config.family);
    }
}

#[test]
fn moves_that_are_scored_later_get_the_logits_that_their_step_would_have_given() {
    let rng = &mut Rng::seed_from_u64(11);
    let [config, ..] = configs();
    for precision in [Precision::F32, Precision::Bf16, Precision::Int8] {
        let model = Model::load(&lively(config.clone(), rng), Device::cpu(), precision).unwrap();
        let mut session = model.session().unwrap();
        assert!(session.can_score_later());
        let start = Referee::new(Board::start(config.game));
        let lines = [1, 2, 5].map(|plies| onward(&start, plies, rng));
        // The larger batch is cut in two.
        for count in [3, (64 << 20) / model.bytes_per_fork()] {
            let mut asked = Vec::new();
            for line in lines.iter().cycle().take(count) {
                let mut sequence = session.begin(start.start()).unwrap();
                asked.push((session.ask(&mut sequence, line.moves(), &[]), sequence, line));
            }
            session.step().unwrap();
            asked
                .iter_mut()
                .for_each(|(question, sequence, _)| session.keep_for_scoring(sequence, *question));
            for (_, mut sequence, line) in asked.into_iter().step_by(count.div_ceil(10)) {
                let mut whole = session.begin(start.start()).unwrap();
                let question = session.ask(&mut whole, line.moves(), line.legal_moves());
                session.step().unwrap();
                let expected = session.answer(question).logits.to_vec();
                assert_eq!(session.score_later(&mut sequence, line.legal_moves()), Some(&expected[..]));
            }
        }
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    assert!("cuda:999".parse::<Device>().unwrap_err().to_string().contains("CUDA is not available"));
    assert!("gpu".parse::<Device>().unwrap_err().to_string().contains("cuda:N"));
}
