//! The real kernel source and the real host code, on the simulated GPU.

use herd_checkpoint::{Checkpoint, Config, Precision, Preset};
use herd_gpu_sim::{counter, failure_of, with_simulated_gpu};
use herd_model::{Model, ModelError, Session, self_test};
use herd_rules::{Board, Game, Referee};
use rand::SeedableRng;

use crate::{
    checks, gpu,
    reference::{Rng, configs, onward},
};

/// The GPU's streams, each of which meets a size for the first time.
const STREAMS: usize = 3;

fn preset(name: &str) -> Model {
    let Preset { family, shape, .. } = Preset::named(name).unwrap();
    let checkpoint = Checkpoint::initial(Config::new(Game::Xiangqi, family, shape).unwrap(), 1);
    Model::load(&checkpoint, gpu(), Precision::Bf16).unwrap()
}

fn small_model() -> Result<Model, ModelError> {
    let [config, ..] = configs();
    Model::load(&Checkpoint::initial(config, 1), gpu(), Precision::F32)
}

/// Asks about this many new games at their first position.
fn step_new_games(session: &mut Session, games: usize) -> Result<(), ModelError> {
    let game = Referee::new(Board::start(Game::Xiangqi));
    for _ in 0..games {
        let mut sequence = session.begin(game.start())?;
        session.ask(&mut sequence, &[], game.legal_moves());
    }
    session.step()
}

/// How much each of these counters rises during some work.
fn counted<const N: usize>(names: [&str; N], work: impl FnOnce()) -> [usize; N] {
    let before = names.map(counter);
    work();
    std::array::from_fn(|index| counter(names[index]) - before[index])
}

#[test]
fn every_family_gives_the_probabilities_of_a_full_forward_pass() {
    with_simulated_gpu(&[], || checks::cached_batches_match_the_reference(&[gpu()]));
}

#[test]
fn a_model_of_any_shape_gives_the_probabilities_of_a_full_forward_pass() {
    with_simulated_gpu(&[], || checks::odd_shapes_match_the_reference(gpu(), 1));
}

#[test]
fn forks_give_the_probabilities_of_a_full_forward_pass() {
    with_simulated_gpu(&[], || checks::forks_match_the_reference(gpu()));
}

#[test]
fn sessions_share_passes() {
    with_simulated_gpu(&[], || {
        let [passes] =
            counted(["pinned uploads"], || checks::sessions_that_step_at_once_get_their_own_answers(gpu()));
        assert!(passes < 3 * 2 * 24, "each of the steps had a pass of its own");
    });
}

#[test]
fn a_very_large_batch_is_cut_into_passes() {
    with_simulated_gpu(&[], || {
        let [passes] = counted(["pinned uploads"], || {
            checks::a_very_large_batch_gives_each_game_what_it_gets_alone(gpu())
        });
        assert_eq!(passes, 2);
    });
}

#[test]
fn a_reload_keeps_the_handles_and_replays_no_old_graph() {
    with_simulated_gpu(&[], || {
        checks::each_new_checkpoint_plays_with_its_own_weights(gpu());
        assert!(counter("graph launches") >= 3 * (12 - STREAMS));
        assert_eq!(counter("cuBLAS handles made"), STREAMS);
    });
}

#[test]
fn a_capture_that_fails_costs_no_answer() {
    with_simulated_gpu(&[("GPU_SIM_FAIL_CAPTURES", "1")], || {
        checks::each_new_checkpoint_plays_with_its_own_weights(gpu());
        assert_eq!(counter("graph launches"), 0);
    });
}

#[test]
fn overflow_gives_an_error_and_no_move() {
    with_simulated_gpu(&[], || {
        checks::overflow_gives_an_error_and_no_move(gpu(), &[Precision::Bf16, Precision::F32])
    });
}

#[test]
fn the_self_test_passes() {
    with_simulated_gpu(&[], || {
        let error = self_test(gpu(), Precision::F32).unwrap();
        assert!(error < 1e-5, "the answer is wrong by {error}");
    });
}

#[test]
fn a_steady_step_is_one_upload_one_graph_one_download_and_one_wait() {
    with_simulated_gpu(&[], || {
        let mut session = preset("sighted-base").session().unwrap();
        let rng = &mut Rng::seed_from_u64(1);
        let mut game = onward(&Referee::new(Board::start(Game::Xiangqi)), 1, rng);
        let mut sequences = [(); 2].map(|()| session.begin(game.start()).unwrap());
        // Seven steps fit in the first page, so the cache does not grow after the first.
        let steps = [(); 7].map(|()| {
            sequences
                .iter_mut()
                .for_each(|sequence| _ = session.ask(sequence, game.moves(), game.legal_moves()));
            game = onward(&game, 2, rng);
            let names = ["uploads", "graph launches", "launches", "downloads", "waits", "allocations"];
            counted(names, || session.step().unwrap())
        });
        println!("{steps:?}");
        assert!(
            steps.iter().filter(|&&step| step == [1, 1, 0, 1, 1, 0]).count() >= steps.len() - STREAMS,
            "{steps:?}"
        );
    });
}

#[test]
fn a_board_is_scored_on_the_device() {
    with_simulated_gpu(&[], || {
        let mut session = preset("board-tiny").session().unwrap();
        let [bytes, downloads] =
            counted(["downloaded bytes", "downloads"], || step_new_games(&mut session, 4).unwrap());
        // The logits of 44 moves, and of a loss, a draw and a win.
        assert_eq!((bytes / 4, downloads), (47 * size_of::<f32>(), 1));
    });
}

#[test]
fn the_pages_of_all_forks_are_copied_by_one_kernel() {
    with_simulated_gpu(&[], || {
        let mut session = small_model().unwrap().session().unwrap();
        let rng = &mut Rng::seed_from_u64(1);
        let game = Referee::new(Board::start(Game::Xiangqi));
        let mut trunk = session.begin(game.start()).unwrap();
        session.ask(&mut trunk, &[], game.legal_moves());
        let [plain] = counted(["launches"], || session.step().unwrap());
        for line in [(); 8].map(|()| onward(&game, 1, rng)) {
            let mut fork = session.fork(&trunk);
            session.ask(&mut fork, line.moves(), line.legal_moves());
        }
        assert_eq!(counted(["launches"], || session.step().unwrap()), [plain + 1]);
    });
}

#[test]
fn a_session_holds_only_the_pages_that_it_uses() {
    with_simulated_gpu(&[], || {
        let model = small_model().unwrap();
        let mut session = model.session().unwrap();
        step_new_games(&mut session, 5).unwrap();
        let held = counter("allocated bytes");
        drop(session);
        assert_eq!(held - counter("allocated bytes"), 5 * model.bytes_per_sequence(0));
    });
}

#[test]
fn running_out_of_memory_spoils_one_session_and_not_the_gpu() {
    with_simulated_gpu(&[("GPU_SIM_MEMORY_MB", "120")], || {
        let model = small_model().unwrap();
        // The first runs short of cache, and the second of room for its activations.
        for games in [1000, 500] {
            let crowded = step_new_games(&mut model.session().unwrap(), games);
            assert!(matches!(crowded, Err(ModelError::OutOfMemory)), "{crowded:?}");
            step_new_games(&mut model.session().unwrap(), 2).unwrap();
            gpu().check_alive().unwrap();
        }
    });
}

fn assert_lost_for_good(cause: &str) {
    let model = small_model().unwrap();
    gpu().check_alive().unwrap();
    let first = step_new_games(&mut model.session().unwrap(), 1);
    let later = step_new_games(&mut model.session().unwrap(), 1);
    for outcome in [first, later, small_model().map(drop), gpu().check_alive()] {
        assert!(matches!(&outcome, Err(ModelError::GpuLost(said)) if said.contains(cause)), "{outcome:?}");
    }
}

#[test]
fn a_sticky_error_loses_the_gpu() {
    with_simulated_gpu(&[("GPU_SIM_FAIL_AT_KERNEL", "3")], || {
        assert_lost_for_good("CUDA_ERROR_LAUNCH_FAILED")
    });
}

#[test]
fn a_kernel_that_hangs_loses_the_gpu() {
    let variables = [("GPU_SIM_HANG_AT_KERNEL", "3"), ("HERD_GPU_TIMEOUT", "3")];
    with_simulated_gpu(&variables, || assert_lost_for_good("has not answered"));
}

#[track_caller]
fn assert_caught(test: &str, bug: &[(&str, &str)], symptom: &str) {
    let printed = failure_of(&format!("simulated_gpu::{test}"), bug);
    assert!(printed.contains(symptom), "{printed}");
}

fn edit<'a>(text: &'a str, replacement: &'a str) -> [(&'a str, &'a str); 2] {
    [("GPU_SIM_REPLACE", text), ("GPU_SIM_WITH", replacement)]
}

#[test]
fn a_planted_off_by_one_is_caught() {
    let bug = edit("if (row >= row_count(input, only_answers))", "if (row > row_count(input, only_answers))");
    assert_caught("the_self_test_passes", &bug, "outside any allocation");
}

#[test]
fn a_planted_missing_barrier_is_caught() {
    assert_caught("the_self_test_passes", &edit("__syncthreads();", ""), "NotFinite");
}

#[test]
fn a_planted_lost_nan_is_caught() {
    assert_caught(
        "overflow_gives_an_error_and_no_move",
        &edit("value != value ? 0x7fff :", ""),
        "a move was found",
    );
}

#[test]
fn a_planted_missing_wait_is_caught() {
    assert_caught("the_self_test_passes", &[("GPU_SIM_BUG", "missing-wait")], "the answer is wrong");
}

#[test]
fn a_planted_stale_graph_is_caught() {
    let bug = [("GPU_SIM_BUG", "stale-graph")];
    assert_caught("a_reload_keeps_the_handles_and_replays_no_old_graph", &bug, "outside any allocation");
}
