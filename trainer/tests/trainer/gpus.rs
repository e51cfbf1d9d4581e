//! Training on GPUs, on a stand-in for LibTorch's CUDA half and NCCL.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use herd_checkpoint::Precision;
use herd_model::Device;
use herd_rules::{Board, Game, Outcome, Side};
use herd_trainer::{
    Budget, Controls, Decoder, Event, GameBatch, PlayedGames, Publishing, Run, State, Summary, TrainError,
    open_device, ppo,
};
use tch::Tensor;

use crate::{
    stand_in::{Fault, count, hold_dropout_until_two_gpus_draw, inject, with_stand_in},
    support::{config, games, imitation, new_state, random_games, random_moves, recipe, run},
};

const STEPS: u64 = 4;
/// The last kernel of a backward pass, by when all other buckets have been sent.
const END_OF_BACKWARD: &str = "aten::_embedding_bag_backward";

fn gpus(count: usize) -> Vec<Device> {
    (0..count).map(Device::Cuda).collect()
}

/// The stand-in has no driver to ask for the free memory, so the recipe says how much fits.
fn run_on(devices: Vec<Device>, changes: &str) -> Run {
    let mut recipe = recipe(&format!("shape.layers = 2\nshape.context = 32\nvalidation = 0.1\n{changes}"));
    recipe.micro_batch_tokens.get_or_insert(10_000);
    Run { devices, ..run(recipe, Budget::Steps(STEPS)) }
}

fn train_with(run: &Run, controls: &Controls, on_event: impl FnMut(Event)) -> Result<Summary, TrainError> {
    let mut games = games(&random_games(0..40), run);
    run.train(new_state(&run.recipe), &mut games, imitation(&run.recipe), controls, on_event)
}

fn train(run: &Run) -> Summary {
    train_with(run, &Controls::default(), drop).unwrap()
}

fn distance(a: &Arc<State>, b: &Arc<State>) -> f32 {
    let pairs = a.checkpoint().values().iter().zip(b.checkpoint().values());
    pairs.map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
}

/// The weights differ by at most this share of what was learnt, and the losses by a tenth of it.
#[track_caller]
fn assert_learns_as_a_cpu(devices: Vec<Device>, changes: &str, share: f32) {
    let run = run_on(devices, changes);
    let found = train(&run);
    let expected = train(&run_on(vec![Device::cpu()], changes));
    let apart = distance(&found.state, &expected.state) / distance(&expected.state, &new_state(&run.recipe));
    assert!(apart < share, "{:?} with {changes:?} is {apart} apart", run.devices);
    let losses = |summary: &Summary| [summary.progress.loss, summary.validation.unwrap().loss];
    for (found, expected) in losses(&found).into_iter().zip(losses(&expected)) {
        assert!(
            (found / expected - 1.0).abs() < f64::from(share) / 10.0,
            "{changes:?}: {found}, not {expected}"
        );
    }
}

/// How much each count grows in the run's third step.
fn counts_of_a_step<const N: usize>(run: &Run, names: [&str; N]) -> [i64; N] {
    let mut readings = Vec::new();
    let read = |event| readings.extend(matches!(event, Event::Progress(_)).then(|| names.map(count)));
    train_with(run, &Controls::default(), read).unwrap();
    std::array::from_fn(|index| readings[2][index] - readings[1][index])
}

#[test]
fn a_gpu_learns_what_a_cpu_does_in_each_family() {
    with_stand_in(|| {
        for changes in [
            "clip = 0.01",
            "optimiser = 'muon'\nclip = 0.01",
            "preset = 'elephantformer-tiny'",
            "preset = 'chess-llama-tiny'\nmicro_batch_tokens = 100",
            "preset = 'chessgpt-tiny'",
        ] {
            assert_learns_as_a_cpu(gpus(1), changes, 0.01);
        }
        // An output that every legal move shares has only rounding for a gradient, which Adam makes large.
        assert_learns_as_a_cpu(gpus(1), "preset = 'board-tiny'\nbatch_games = 1", 0.1);
        assert_learns_as_a_cpu(gpus(1), "preset = 'chessgpt-tiny'\nprecision = 'bf16'", 0.2);
    });
}

#[test]
fn two_four_and_eight_ranks_learn_over_nccl_what_one_does() {
    with_stand_in(|| {
        // In the second each rank has several micro-batches, and in the third some have none.
        for (ranks, changes) in [(2, ""), (4, "micro_batch_tokens = 50"), (8, "batch_games = 5")] {
            let sums_before = count("sums");
            assert_learns_as_a_cpu(gpus(ranks), changes, 0.01);
            assert_eq!(count("sums") - sums_before, 8 * STEPS as i64 * ranks as i64);
            assert_eq!(count("communicators"), 0);
        }
    });
}

#[test]
fn ranks_that_nccl_cannot_join_sum_by_copying() {
    with_stand_in(|| {
        assert_learns_as_a_cpu(vec![Device::Cuda(1); 2], "", 0.01);
        assert_learns_as_a_cpu(vec![Device::cpu(), Device::Cuda(0), Device::Cuda(1)], "", 0.01);
        assert_eq!(count("sums"), 0);
    });
}

#[test]
fn a_step_waits_once_with_its_backward_pass_still_queued() {
    with_stand_in(|| {
        for (ranks, changes) in [
            (1, "dropout = 0.1"),
            (1, "optimiser = 'muon'"),
            (1, "preset = 'board-tiny'\nbatch_games = 1"),
            (2, "preset = 'chessgpt-tiny'\nmicro_batch_tokens = 100"),
        ] {
            let names = ["waits", "waits that leave the GPU idle", "pinned downloads", "aten::_fused_adamw_"];
            let expected = [1, 0, 1, 2].map(|each| each * ranks as i64);
            assert_eq!(counts_of_a_step(&run_on(gpus(ranks), changes), names), expected, "{changes}");
        }
    });
}

#[test]
fn a_ppo_step_waits_once_and_learns_what_it_does_on_a_cpu() {
    let batch = || {
        let trajectory = |seed| ppo::Trajectory {
            start: Board::start(Game::Xiangqi),
            moves: random_moves(seed, 20),
            opening_plies: 0,
            learner: Side::First,
            outcome: Some(Outcome::ALL[seed as usize % 3]),
            values: vec![0.0; 10],
            log_probabilities: Some(vec![-3.5; 10]),
        };
        Ok(GameBatch { games: (0..6).map(trajectory).collect(), curves: Vec::new() })
    };
    let train = |devices| {
        let run = run_on(devices, "");
        let start = new_state(&run.recipe);
        let mut ppo_state = ppo::PpoState::new(start.checkpoint().clone(), false);
        ppo_state.settings.precision = Some(Precision::F32);
        ppo_state.settings.value_warmup_steps = 0;
        let settings = ppo_state.settings.clone();
        let reference = ppo_state.reference.clone();
        let objective = move |device| ppo::ClippedObjective::new(&settings, reference.clone(), device);
        let batches = Box::new(std::iter::repeat_with(batch));
        let publishing = Publishing { every: 8, most_delay: 32 };
        let mut source =
            PlayedGames::new(ppo::Collator::new(&ppo_state), batches, publishing, Vec::new(), &run);
        let mut waits = [0; STEPS as usize + 1];
        let read = |event| {
            if let Event::Progress(at) = event {
                waits[at.steps as usize] = count("waits");
            }
        };
        let end = run.train(start.clone(), &mut source, objective, &Controls::default(), read).unwrap().state;
        (start, end, waits[3] - waits[2])
    };
    with_stand_in(|| {
        let (start, expected, _) = train(vec![Device::cpu()]);
        let (_, found, waits) = train(gpus(1));
        assert_eq!(waits, 1);
        assert!(distance(&found, &expected) < 0.01 * distance(&start, &expected));
    });
}

#[test]
fn a_step_uploads_only_its_batch_from_pinned_memory_beside_the_kernels() {
    with_stand_in(|| {
        let names =
            ["pinned uploads", "uploads on a stream of their own", "uploads kept for the default stream"];
        // The tokens' rows and ends, the wanted tokens, and the targets' rows, columns and weights. No RoPE table.
        assert_eq!(counts_of_a_step(&run_on(gpus(1), "preset = 'chess-llama-tiny'"), names), [6; 3]);
    });
}

#[test]
fn sums_begin_while_the_backward_pass_goes_on() {
    with_stand_in(|| {
        // With few tokens and wide layers, the embedding, whose gradient comes last, is within one bucket.
        let changes = "preset = 'elephantformer-tiny'\nshape.feed_forward_width = 256";
        let names = ["sums", "sums begun before the last product"];
        let [sums, early] = counts_of_a_step(&run_on(gpus(2), changes), names);
        assert!(sums == 2 * 8 && early >= 2 * 6, "{early} of {sums}");
    });
}

#[test]
fn gpus_draw_their_dropout_at_the_same_time_and_from_the_seed() {
    with_stand_in(|| {
        let run = run_on(gpus(2), "dropout = 0.3");
        hold_dropout_until_two_gpus_draw();
        let first = train(&run).state;
        assert_eq!(distance(&first, &train(&run).state), 0.0);
        assert!(distance(&first, &train(&run_on(gpus(2), "")).state) > 0.0);
    });
}

#[test]
fn cudnn_s_attention_is_off_before_any_kernel() {
    with_stand_in(|| {
        train(&run_on(gpus(1), ""));
        assert!(count("aten::mm") > 0 && count("kernels with cuDNN's attention allowed") == 0);
    });
}

/// Returns the run's error, once NCCL has been aborted. Nothing is published after the fault.
fn failure(ranks: usize, call: &str, gpu: usize, fault: Fault, after_step: u64) -> TrainError {
    let mut run = run_on(gpus(ranks), "");
    run.recipe.validation = 0.0;
    let gpu_deadline = (fault == Fault::Hangs).then_some(Duration::from_secs(1));
    let failed = train_with(&run, &Controls { gpu_deadline, ..Controls::default() }, |event| match event {
        Event::Progress(at) if at.steps == after_step => inject(call, gpu, fault),
        Event::Checkpoint(_) | Event::State(_) => panic!("something was published"),
        _ => {}
    });
    inject("nothing", 0, Fault::Fails);
    let started = Instant::now();
    while count("communicators") > 0 {
        assert!(started.elapsed() < Duration::from_secs(60), "NCCL was not aborted");
        thread::sleep(Duration::from_millis(10));
    }
    failed.err().expect("the run fails")
}

#[test]
fn a_rank_that_dies_ends_the_run_with_its_own_error() {
    with_stand_in(|| {
        for (ranks, call) in [(2, "aten::mm"), (4, END_OF_BACKWARD), (8, "wait")] {
            let error = failure(ranks, call, ranks - 1, Fault::Fails, 1).to_string();
            let expected = format!("training failed on cuda:{}", ranks - 1);
            assert!(error.starts_with(&expected) && error.contains("unspecified launch failure"), "{error}");
        }
        let error = failure(4, "ncclAllReduce", 2, Fault::Fails, 1).to_string();
        assert!(error.contains("NCCL: unhandled system error"), "{error}");
    });
}

#[test]
fn a_rank_that_hangs_anywhere_in_a_step_ends_the_run_at_the_deadline() {
    with_stand_in(|| {
        for (ranks, call) in [(1, "aten::_fused_adamw_"), (2, "aten::mm"), (4, END_OF_BACKWARD), (8, "wait")]
        {
            assert!(
                matches!(failure(ranks, call, ranks - 1, Fault::Hangs, 1), TrainError::Hung(_)),
                "{call}"
            );
        }
        // As the weights are read for the last checkpoint.
        assert!(matches!(failure(2, "wait", 0, Fault::Hangs, STEPS), TrainError::Hung(_)));
    });
}

#[test]
fn a_gpu_run_that_diverges_publishes_nothing() {
    with_stand_in(|| {
        let run = run_on(gpus(2), "learning_rate = 1e9\nweight_decay = 10");
        let on_event = |event| assert!(!matches!(event, Event::Checkpoint(_) | Event::State(_)));
        assert!(matches!(train_with(&run, &Controls::default(), on_event), Err(TrainError::Diverged(_))));
    });
}

#[test]
fn a_backward_pass_on_the_cpu_leaves_the_gpus_usable() {
    with_stand_in(|| {
        let recipe = recipe("");
        let weights = Tensor::from_slice(new_state(&recipe).checkpoint().values()).set_requires_grad(true);
        Decoder::new(&config(&recipe), &weights, Precision::F32);
        weights.sum(None).backward();
        assert_eq!(open_device(Device::Cuda(7)).unwrap(), tch::Device::Cuda(7));
        assert!(open_device(Device::Cuda(8)).unwrap_err().to_string().contains("it finds 8 GPUs"));
    });
}

#[test]
fn a_gpu_that_libtorch_cannot_use_is_an_error() {
    let error = train_with(&run_on(vec![Device::Cuda(99)], ""), &Controls::default(), drop).err().unwrap();
    assert!(error.to_string().starts_with("LibTorch cannot train on cuda:99: "), "{error}");
}
