//! Whole commands on the simulated GPU.

use herd_checkpoint::{Checkpoint, Config, Family, Origin, Shape};
use herd_client::Publisher;
use herd_model::stamp;
use herd_proto::Client;
use herd_rules::Game;
use serde_json::Value;

use crate::harness::{Desk, Farm, TOKEN, eventually, moves_of};

fn simulate(desk: &mut Desk, settings: &[(&'static str, &str)]) {
    desk.variables.retain(|(name, _)| !name.starts_with("GPU_SIM_"));
    desk.variables.push(("LD_LIBRARY_PATH", herd_gpu_sim::folder().display().to_string()));
    desk.variables.extend(settings.iter().map(|&(name, value)| (name, value.into())));
}

/// Its weights are large enough that no two moves are within rounding of each other. Its context is short.
fn lively(game: Game, family: Family, step: u64) -> Checkpoint {
    let config = Config::new(game, family, Shape::of(family, [16, 1, 1, 16, 32])).unwrap();
    let calm = Checkpoint::initial(Config { origin: Origin { step, ..Origin::default() }, ..config }, step)
        .with_value_head();
    stamp(
        Checkpoint::new(calm.config().clone(), calm.values().iter().map(|value| 8.0 * value).collect())
            .unwrap(),
    )
    .unwrap()
}

fn desk_with_a_model() -> Desk {
    let desk = Desk::new();
    lively(Game::Xiangqi, Family::Sighted, 1).save(&desk.path("m")).unwrap();
    desk
}

/// Plays this match on the CPU and on the GPU.
#[track_caller]
fn assert_same_games(desk: &Desk, players_and_settings: &str) {
    let command = format!("match {players_and_settings} --seed 1");
    desk.run(&format!("{command} --device cpu --pgn cpu.pgn")).ok();
    eventually("the cluster has gone", || desk.processes().is_empty().then_some(()));
    desk.run(&format!("{command} --device cuda:0 --pgn gpu.pgn")).ok();
    assert!(desk.read("home/run/cluster.log").contains("cuda:0 (simulated GPU)"));
    assert_eq!(moves_of(&desk.games("gpu.pgn")), moves_of(&desk.games("cpu.pgn")), "{command}");
    eventually("the cluster has gone", || desk.processes().is_empty().then_some(()));
}

#[test]
fn every_family_plays_the_games_that_it_plays_on_the_cpu() {
    let mut desk = desk_with_a_model();
    simulate(&mut desk, &[]);
    for (game, family) in [
        (Game::Xiangqi, Family::Elephantformer),
        (Game::Chess, Family::ChessLlama),
        (Game::Chess, Family::Chessgpt),
        (Game::Chess, Family::Board),
        (Game::Xiangqi, Family::Tactical),
    ] {
        lively(game, family, 2).save(&desk.path(&family.to_string())).unwrap();
        assert_same_games(&desk, &format!("model:./{family},precision=f32 random --games 6 --max-plies 40"));
    }
    // Two models share each group, and games come back from a search while a step is away.
    let two_models = "model:./m,precision=f32,sims=8 model:./elephantformer,precision=f32";
    assert_same_games(&desk, &format!("{two_models} --games 6 --max-plies 20"));
    assert_same_games(
        &desk,
        "model:./m,precision=f32 alphabeta:depth=1 --games 20 --max-plies 50 --batch-games 3",
    );
}

#[cfg(feature = "training")]
#[test]
#[cfg_attr(not(shared_data), ignore = "needs ../shared/data")]
fn a_model_trained_on_real_games_plays_the_games_that_it_plays_on_the_cpu() {
    let mut desk = Desk::new();
    let games = crate::harness::shared_data("xiangqi/masters-train.pgn");
    desk.run(&format!("train {} --name m --steps 200 --device cpu", games.display())).ok();
    simulate(&mut desk, &[]);
    assert_same_games(&desk, "model:m,precision=f32 random --games 40 --max-plies 150");
}

#[test]
fn running_out_of_memory_changes_no_game() {
    let mut desk = desk_with_a_model();
    // cuBLAS has 96 MB of it, and a pass of 256 games needs over 4 MB.
    simulate(&mut desk, &[("GPU_SIM_MEMORY_MB", "99")]);
    assert_same_games(
        &desk,
        "model:./m,precision=f32 random --games 1200 --max-plies 2 --threads 1 --cache-mb 64",
    );
    assert!(desk.read("home/run/cluster.log").contains("the GPU is out of memory"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_reloads_a_model_as_it_plays() {
    let mut farm = Farm::new(Desk::new());
    simulate(&mut farm.desk, &[]);
    let worker = farm.worker("--device cuda:0 --batch-games 4");
    let publisher = Publisher::claim(&Client::new(&farm.address, TOKEN).unwrap(), "m").await.unwrap();
    publisher.publish(&lively(Game::Xiangqi, Family::Sighted, 1), vec![]).await.unwrap();
    farm.desk.run("selfplay model:m@latest --games 1000000 --max-plies 6 --detach --id endless").ok();
    for step in 1..4 {
        eventually("a game is played by the newest", || {
            farm.desk.run("report endless --pgn so-far.pgn");
            let games = std::fs::read_to_string(farm.desk.path("so-far.pgn")).ok()?;
            games.contains(&format!("model:m@{step}")).then_some(())
        });
        publisher.publish(&lively(Game::Xiangqi, Family::Sighted, step + 1), vec![]).await.unwrap();
    }
    assert!(!worker.stderr().contains("WARN"), "{}", worker.stderr());
}

#[test]
fn a_gpu_that_dies_or_hangs_ends_its_worker_and_another_finishes_the_job() {
    let mut farm = Farm::new(desk_with_a_model());
    let playing = farm.desk.start("match model:./m random --games 8 --max-plies 40 --json");
    farm.desk.variables.push(("HERD_GPU_TIMEOUT", "3".into()));
    for fault in ["GPU_SIM_FAIL_AT_KERNEL", "GPU_SIM_HANG_AT_KERNEL"] {
        simulate(&mut farm.desk, &[(fault, "60")]);
        farm.desk
            .run("worker --threads 1 --device cuda:0")
            .fails(1, "the GPU is lost until this process starts again");
    }
    farm.desk.variables.retain(|(name, _)| *name != "HERD_GPU_TIMEOUT");
    simulate(&mut farm.desk, &[]);
    let _restarted = farm.worker("--device cuda:0");
    assert_eq!(playing.finish().ok().json()["games"], 8);
}

#[test]
fn a_worker_that_lacks_a_precision_leaves_the_job_to_one_that_has_it() {
    let mut farm = Farm::new(desk_with_a_model());
    simulate(&mut farm.desk, &[]);
    let _gpu = farm.worker("--device cuda:0");
    let command = "match model:./m,precision=int8 random --games 400 --max-plies 4";
    farm.desk.run(command).fails(1, "int8 is for CPUs");
    let _cpu = farm.worker("--device cpu");
    assert_eq!(farm.desk.json(command)["precisions"], serde_json::json!(["int8"]));
}

fn gpu_checks(desk: &Desk) -> Vec<(String, String)> {
    let report = desk.run("doctor --json").json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let gpus = report["checks"].as_array().unwrap().iter().filter(|check| check["name"] == "gpu");
    gpus.map(|check| (text(&check["state"]), text(&check["found"]))).collect()
}

#[test]
fn a_gpu_that_cannot_be_used_is_an_error_that_says_why() {
    let mut desk = desk_with_a_model();
    for (setting, cause) in [
        (("GPU_SIM_DRIVER", "12040"), "its driver is for CUDA 12.4"),
        (("GPU_SIM_CAPABILITY", "70"), "its compute capability is 7.0"),
        (("GPU_SIM_INIT_ERROR", "803"), "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ] {
        simulate(&mut desk, &[setting]);
        desk.run("predict ./m").fails(1, cause);
        desk.run("match model:./m random --games 2").fails(1, cause);
        desk.run("predict ./m --device cpu").ok();
        assert!(
            matches!(&gpu_checks(&desk)[..], [(state, found)] if state == "broken" && found.contains(cause))
        );
    }
    simulate(&mut desk, &[("GPU_SIM_DEVICES", "0")]);
    desk.run("predict ./m").ok();
    assert_eq!(gpu_checks(&desk)[0].0, "absent");
}

#[test]
fn a_gpu_needs_cublas_and_nvrtc_by_their_versions_and_no_libtorch() {
    let mut desk = desk_with_a_model();
    simulate(&mut desk, &[]);
    let mut traced = std::process::Command::new(env!("CARGO_BIN_EXE_herd"));
    traced.env("LD_DEBUG", "files");
    let loaded = desk.start_as(traced, "predict ./m --device cuda:0").finish().ok().stderr;
    assert!(["libcublas.so.13", "libnvrtc.so.13"].iter().all(|name| loaded.contains(name)), "{loaded}");
    assert!(
        ["file=libtorch", "file=libcublas.so ", "file=libnvrtc.so "]
            .iter()
            .all(|name| !loaded.contains(name))
    );
}

#[test]
fn doctor_runs_the_kernels_of_each_gpu_beside_the_cpu_s() {
    let mut desk = Desk::new();
    simulate(&mut desk, &[("GPU_SIM_DEVICES", "2")]);
    let checks = gpu_checks(&desk);
    assert!(
        checks.len() == 2
            && checks.iter().all(|(state, found)| state == "ok" && found.contains("CPU in bf16")),
        "{checks:?}"
    );

    simulate(
        &mut desk,
        &[("GPU_SIM_REPLACE", "logits[choice] = sum;"), ("GPU_SIM_WITH", "logits[choice] = -sum;")],
    );
    assert!(
        matches!(&gpu_checks(&desk)[..], [(state, found)] if state == "broken" && found.contains("too far"))
    );
}
