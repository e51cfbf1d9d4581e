//! Several devices, resuming, and a run's dealings with its orchestrator.

use herd_checkpoint::Checkpoint;
use herd_proto::{Client, rpc, wire::Reference};
use serde_json::Value;

use crate::{
    harness::{Desk, Farm, Process, TOKEN, eventually},
    models::{SMALL, studio},
};

const TRAIN: &str = "train games.pgn --config small.toml --threads 1 --device cpu";

fn weights(desk: &Desk, model: &str) -> Checkpoint {
    desk.run(&format!("models export {model} {model}")).ok();
    Checkpoint::load(&desk.path(model)).unwrap()
}

fn distance(a: &Checkpoint, b: &Checkpoint) -> f32 {
    a.values().iter().zip(b.values()).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
}

fn steps_of(desk: &Desk, name: &str) -> Vec<u64> {
    let listed = desk.json("models");
    let model = listed["models"].as_array().unwrap().iter().find(|model| model["name"] == name).unwrap();
    model["checkpoints"].as_array().unwrap().iter().map(|one| one["step"].as_u64().unwrap()).collect()
}

fn wait_for(process: &Process, words: &str) {
    eventually(words, || process.stderr().contains(words).then_some(()));
}

/// A farm whose desk has a studio's files.
fn training_farm() -> Farm {
    let (studio, farm) = (studio(), Farm::new(Desk::new()));
    ["games.pgn", "small.toml"].iter().for_each(|file| farm.desk.write(file, studio.read(file)));
    farm
}

/// Each case is two devices, and a number of attention heads.
fn assert_two_replicas_learn_as_one(cases: &[(&str, &str, usize)]) {
    let desk = studio();
    let _up = desk.up();
    for (case, &(first, second, heads)) in cases.iter().enumerate() {
        let [one, two] =
            [(1, first.to_owned()), (2, format!("{first},{second}"))].map(|(replicas, devices)| {
                let name = format!("m{case}-{replicas}");
                let words = format!(
                    "--name {name} --steps 50 --checkpoints 1 --set shape.heads={heads} --devices {devices}"
                );
                desk.run(&format!("train games.pgn --config small.toml --threads 1 {words}")).ok();
                weights(&desk, &name)
            });
        let (apart, learnt) =
            (distance(&one, &two), distance(&one, &Checkpoint::initial(one.config().clone(), 0)));
        println!("{first},{second} with {heads} heads: {apart} apart, {learnt} from the start");
        assert!(apart > 0.0 && apart < 0.001 * learnt, "{apart} {learnt}");
    }
}

/// Two heads train on Herd's own backward pass, and four, which are narrower, on LibTorch's.
#[test]
fn two_replicas_learn_what_one_does_with_the_whole_batch() {
    assert_two_replicas_learn_as_one(&[("cpu", "cpu", 2), ("cpu", "cpu", 4)]);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_real_gpu_two_replicas_that_share_it_learn_what_one_does() {
    assert_two_replicas_learn_as_one(&[("cuda:0", "cuda:0", 2)]);
}

#[test]
#[ignore = "needs two GPUs"]
fn on_two_real_gpus_replicas_learn_what_one_does() {
    assert_two_replicas_learn_as_one(&[("cuda:0", "cuda:1", 2)]);
}

#[test]
fn herd_device_may_list_several_of_which_a_worker_takes_the_first() {
    let mut desk = studio();
    desk.variables.push(("HERD_DEVICE", "cpu, cpu".into()));
    let trained = desk.run("train games.pgn --config small.toml --name m --steps 2 --checkpoints 1").ok();
    assert!(trained.stderr.contains(") and cpu ("), "{}", trained.stderr);
    assert_eq!(desk.json("match model:m random --games 2 --max-plies 4")["games"], 2);
    desk.run("doctor").ok();
    desk.run("match random random --device cpu,cpu").fails(2, "write auto, cpu or cuda:N");
}

#[test]
fn a_run_that_fails_says_why_and_frees_its_name_and_one_that_is_stopped_publishes() {
    let desk = studio();
    let _up = desk.up();
    desk.write("notes.txt", "no games here\n");
    desk.write("typo.toml", "\u{feff}learning_rat = 1\r\n");
    desk.write("odd.toml", "shape.heads = 5");
    desk.write("wild.toml", SMALL.replace("5e-3", "1e9"));
    for (words, cause) in [
        ("notes.txt", "no usable game"),
        ("games.pgn --config typo.toml", "unknown field `learning_rat`: did you mean `learning_rate`?"),
        ("games.pgn --config odd.toml", "shape.heads is 5"),
        ("games.pgn --config wild.toml --checkpoints 1", "not finite"),
        ("games.pgn --devices cuda:99", "CUDA is not available"),
    ] {
        desk.run(&format!("train --name m {words}")).fails(1, cause);
    }
    let run = desk.start("train games.pgn --name m --config small.toml --minutes 100 --json");
    eventually("it trains", || run.stderr().contains("training").then_some(()));
    desk.run("train games.pgn --name m").fails(1, "another run is writing");
    run.signal("INT");
    assert_eq!(
        run.finish().fails(130, "published").json()["model"],
        desk.json("models")["models"][0]["checkpoints"][0]["model"]
    );
}

/// After warming up the rate is constant, and so the same under any budget. That lets the run be given a budget
/// that it cannot finish before the kill, and a short one afterwards.
#[test]
fn a_run_that_is_killed_and_resumed_ends_with_the_same_weights() {
    let farm = training_farm();
    let desk = &farm.desk;
    let train = "train games.pgn --devices cpu,cpu --threads 2";
    let recipe = "--config small.toml --seed 5 --set dropout=0.1 --set warmup_steps=50 --set final_rate=1";
    for (name, heads) in [("own", 2), ("libtorch", 4)] {
        let recipe = format!("{recipe} --set shape.heads={heads}");
        let endless = "--steps 300000 --checkpoints 10000 --save-every 0.05";
        let mut run = desk.start(&format!("{train} --name {name} {recipe} {endless} --resume"));
        wait_for(&run, "published");
        run.kill();
        desk.end_claim(name);
        let published = steps_of(desk, name);
        // The recipe and the seed come with the state. A budget that is already spent shows how far it got.
        let resume = format!("{train} --name {name} --resume --checkpoints 1");
        let saved = desk.json(&format!("{resume} --steps 1"))["steps"].as_u64().unwrap();
        assert!(saved >= 30, "{saved}");
        let budget = format!("--steps {}", saved + 60);
        let resumed = desk.json(&format!("{resume} {budget}"));
        let unbroken = desk.json(&format!("{train} --name whole-{name} {recipe} {budget} --checkpoints 1"));
        for key in ["hash", "steps", "positions", "validation_loss"] {
            assert_eq!(resumed[key], unbroken[key], "{name}: {key}");
        }
        assert!(steps_of(desk, name).starts_with(&published));
    }
}

#[test]
fn a_run_can_be_stopped_finished_extended_and_fine_tuned() {
    let desk = studio();
    let _up = desk.up();
    let run = desk.start(&format!("{TRAIN} --name m --minutes 100 --json"));
    wait_for(&run, "training");
    run.signal("TERM");
    let stopped = run.finish().fails(143, "published").json();
    let number = |result: &Value, key: &str| result[key].as_f64().unwrap();
    let steps = stopped["steps"].as_u64().unwrap() + 20;

    let finished = desk.json(&format!("{TRAIN} --name m --resume --steps {steps}"));
    assert_eq!(std::fs::read_dir(desk.home.join("cache/games")).unwrap().count(), 1);
    assert!(finished["steps"] == steps && number(&finished, "seconds") > number(&stopped, "seconds"));
    let again = desk.run("train games.pgn --name m --resume --json").ok();
    assert!(
        ["is finished", "from the cache"].iter().all(|words| again.stderr.contains(words))
            && again.json() == finished,
        "{}",
        again.stderr
    );
    // The time already spent counts.
    let minutes = 0.9 * number(&finished, "seconds") / 60.0;
    assert_eq!(desk.json(&format!("{TRAIN} --name m --resume --minutes {minutes}")), finished);

    desk.run("selfplay alphabeta:depth=1 --games 20 --max-plies 70 --seed 2 --out more.pgn").ok();
    let extend = format!("{TRAIN} more.pgn --name m --resume --steps {} --checkpoints 10000", steps + 5);
    desk.run(&extend).fails(1, "--accept-changed-data");
    desk.run(&format!("{extend} --set shape.layers=2")).fails(1, "do not fit");
    desk.run(&format!("models tag m@{steps} keeper")).ok();
    desk.run(&format!("{extend} --accept-changed-data --keep 2")).ok();
    let tags = &desk.json("models")["models"][0]["tags"];
    let mut kept = vec![steps, steps + 4, steps + 5, tags["best"].as_u64().unwrap()];
    kept.sort();
    kept.dedup();
    assert_eq!(steps_of(&desk, "m"), kept);

    let start = weights(&desk, "m");
    desk.run("models import ./m --name imported").ok();
    desk.run("train games.pgn --name imported --resume").fails(1, "--from imported");
    desk.run("train games.pgn --name tuned --from m --preset sighted-small").fails(1, "do not fit");
    desk.run("train games.pgn --name tuned --from m --game chess").fails(2, "plays xiangqi");
    desk.run("train games.pgn --name tuned --from ./m --steps 2 --set learning_rate=1e-5").ok();
    let moved = distance(&start, &weights(&desk, "tuned"));
    assert!(moved > 0.0 && moved < 0.02, "{moved}");
}

/// This is the test that waits for a claim to lapse by itself.
#[test]
fn a_trainer_that_has_lost_its_name_stops() {
    let desk = studio();
    let _up = desk.up();
    let first = desk.start(&format!("{TRAIN} --name m --minutes 100 --checkpoints 10000"));
    wait_for(&first, "published");
    first.signal("STOP");
    desk.run(&format!("{TRAIN} --name m --resume --steps 1")).ok();
    let steps = steps_of(&desk, "m");
    first.signal("CONT");
    first.finish().fails(1, "lost its name");
    assert_eq!(steps_of(&desk, "m"), steps);
}

#[tokio::test(flavor = "multi_thread")]
async fn training_outlasts_its_orchestrator_and_records_its_curves() {
    let mut farm = training_farm();
    let run =
        farm.desk.start(&format!("{TRAIN} --name m --steps 400 --checkpoints 4 --tensorboard boards --json"));
    wait_for(&run, "training");
    farm.orchestrator.kill();
    // Each checkpoint's validation loss goes to TensorBoard's file too, which needs no orchestrator.
    eventually("training ends", || {
        let file = std::fs::read_dir(farm.desk.path("boards/m")).ok()?.next()?.ok()?;
        let events = std::fs::read(file.path()).ok()?;
        (String::from_utf8_lossy(&events).matches("validation_loss").count() == 4).then_some(())
    });
    farm.restart_orchestrator();
    let trained = run.finish().ok().json();
    assert_eq!(steps_of(&farm.desk, "m"), [100, 200, 300, 400]);

    let client = Client::new(&farm.address, TOKEN).unwrap();
    let recorded = rpc!(client, get_run, Reference { text: "m".into() }).await.unwrap();
    let (first, last) = (&recorded.samples[0], recorded.samples.last().unwrap());
    assert!(!recorded.training && last.step == 400);
    assert!((last.values["validation_loss"] - trained["validation_loss"].as_f64().unwrap()).abs() < 1e-9);
    assert!(["loss", "learning_rate"].iter().all(|&curve| last.values[curve] < first.values[curve]));
    assert!(last.values["positions_per_second"] > 0.0);
}
