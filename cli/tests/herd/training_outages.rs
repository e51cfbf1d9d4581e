//! A trainer whose cluster goes away.

use std::fs;

use crate::{
    harness::{Desk, Farm, Process, eventually},
    models::SMALL,
    recovery::kill,
};

const TRAIN: &str = "train games.pgn --config small.toml --threads 1 --device cpu";

fn prepare(desk: &Desk) {
    desk.write("small.toml", SMALL);
    desk.run("selfplay greedy --games 100 --max-plies 30 --seed 1 --out games.pgn").ok();
}

fn wait_for(process: &Process, words: &str) {
    eventually(words, || process.stderr().contains(words).then_some(()));
}

#[test]
fn a_run_goes_on_and_publishes_when_the_embedded_redis_is_killed() {
    let desk = Desk::new();
    prepare(&desk);
    let run = desk.start(&format!("{TRAIN} --name m --minutes 100 --json"));
    wait_for(&run, "training");
    kill(&desk, "redis.sock");
    run.signal("TERM");
    let stopped = run.finish().fails(143, "published").json();
    assert_eq!(stopped["model"], desk.json("models")["models"][0]["checkpoints"][0]["model"]);
}

#[test]
fn a_run_that_cannot_reach_its_cluster_keeps_a_state_that_resume_finds() {
    let mut farm = Farm::new(Desk::new());
    let worker = farm.worker("");
    prepare(&farm.desk);
    drop(worker);
    farm.desk.run(&format!("{TRAIN} --name other --steps 1")).ok();
    let run = farm.desk.start(&format!("{TRAIN} --name m --minutes 100"));
    wait_for(&run, "training");
    farm.orchestrator.kill();
    run.signal("TERM");
    let stopped = run.finish().fails(1, "`--resume` finds the state").stderr;
    let step = stopped.split_once("unpublished/m-").unwrap().1.split_once('-').unwrap().0;

    farm.restart_orchestrator();
    let desk = &farm.desk;
    desk.end_claim("m");
    let [state, foreign] = ["m", "other"].map(|name| desk.home.join(format!("unpublished/{name}.state")));
    fs::copy(&state, &foreign).unwrap();
    desk.run(&format!("{TRAIN} --name other --resume")).fails(0, "of another run").fails(0, "from step 1\n");
    desk.run(&format!("{TRAIN} --name m")).fails(1, "go on with --resume");

    desk.run(&format!("{TRAIN} --name m --resume --steps {step}")).fails(0, &format!("from step {step}\n"));
    let listed = desk.json("models");
    assert_eq!(listed["models"][0]["tags"]["best"].to_string(), step);
    assert!(!state.exists());
}
