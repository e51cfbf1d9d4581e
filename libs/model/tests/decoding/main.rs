//! Cached, batched decoding against a plain full forward pass: on the CPU, on the simulated GPU, and on a real one.

mod checks;
mod cpu;
mod reference;
mod simulated_gpu;

use herd_checkpoint::Precision;

fn gpu() -> herd_model::Device {
    "cuda:0".parse().unwrap()
}

#[test]
#[ignore = "needs a GPU: see `make gpu-check`"]
fn on_a_real_gpu_every_family_gives_the_probabilities_of_a_full_forward_pass() {
    checks::cached_batches_match_the_reference(&[gpu()]);
    checks::odd_shapes_match_the_reference(gpu(), 4);
    checks::forks_match_the_reference(gpu());
}

#[test]
#[ignore = "needs a GPU: see `make gpu-check`"]
fn on_a_real_gpu_shared_passes_graphs_and_overflow_behave_as_on_the_simulated_one() {
    checks::sessions_that_step_at_once_get_their_own_answers(gpu());
    checks::a_very_large_batch_gives_each_game_what_it_gets_alone(gpu());
    checks::each_new_checkpoint_plays_with_its_own_weights(gpu());
    checks::overflow_gives_an_error_and_no_move(gpu(), &[Precision::F32, Precision::Bf16]);
}
