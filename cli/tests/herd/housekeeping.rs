//! Deleting models, tags and jobs from the command line, and seeing what holds the space.

use std::{fs, process::Command};

use herd_client::housekeeping::size_on_disk;
use serde_json::Value;

use crate::{
    dashboard::page,
    harness::{Desk, Farm, Finished, Process, eventually, start_redis},
};

fn column(listing: &Value, key: &str) -> Vec<String> {
    listing.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

fn answering(desk: &Desk, answer: &str, words: &str) -> Finished {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("printf '{answer}' | \"$@\""), "sh", env!("CARGO_BIN_EXE_herd")]);
    desk.start_as(command, words).finish()
}

/// Stops the home's cluster, and reads the keys that its Redis has stored.
fn stored_keys(desk: &Desk, up: Process) -> Vec<String> {
    up.signal("INT");
    up.finish();
    let socket = desk.path("redis.sock");
    let _redis = start_redis(desk, &format!("--dir home/redis --unixsocket {}", socket.display()));
    let mut keys: Vec<String> = desk.redis_says("keys *").lines().map(Into::into).collect();
    keys.sort();
    keys
}

/// `home-2` has trained, imported and looped models, resumable runs, books, and jobs of each kind and state.
#[test]
fn deleting_every_model_and_job_of_a_stored_home_leaves_it_like_a_new_one() {
    let desk = Desk::new();
    desk.unpack("home-2");
    let up = desk.up();
    desk.run("gc --grace 0").ok();
    let store = desk.home.join("store");
    let owner = size_on_disk(&store.join("owner"));
    let usage = desk.json("du");
    assert_eq!(usage["bytes"], size_on_disk(&store) - owner);
    assert_eq!(column(&usage["jobs"], "job").len(), column(&desk.json("jobs")["jobs"], "job").len());
    assert!(desk.run("du").ok().stdout.contains("model trained: "));

    for name in column(&desk.json("models")["models"], "name") {
        let before = size_on_disk(&store);
        let deleted = desk.json(&format!("models delete {name} --yes"));
        assert!(deleted["bytes"].as_u64().unwrap() >= before - size_on_disk(&store));
        assert!(size_on_disk(&store) < before || deleted["kept_for"][0].is_string(), "{deleted}");
    }
    desk.run("jobs delete * --yes").ok();
    assert_eq!(size_on_disk(&store), owner);
    assert_eq!(desk.json("du")["bytes"], 0);
    let new = Desk::new();
    assert_eq!(stored_keys(&desk, up), stored_keys(&new, new.up()));
}

#[test]
fn a_model_goes_only_when_asked_and_its_old_results_name_it_by_hash() {
    let desk = Desk::new();
    desk.unpack("reference-checkpoints");
    let farm = Farm::new(desk);
    let desk = &farm.desk;
    let hash = desk.json("models import ./chess-llama --name m")["hash"].as_str().unwrap().to_owned();
    desk.run("models tag m good").ok();
    desk.run("models untag m@good").ok();
    desk.run("models untag m@good").fails(1, "no tag");
    desk.run("models untag m").fails(2, "cannot be set or removed");
    desk.run("match model:m random --games 2 --max-plies 6 --detach --id old").ok();
    desk.run("models delete m --yes").fails(1, "the running job old plays it");
    let _worker = farm.worker("--device cpu");
    desk.run("jobs wait old").ok();
    let is_rated = || page(&farm, "/models/m").contains("random");
    eventually("the model's page has the match", || is_rated().then_some(()));

    let feed = desk.home.join("feeds/m");
    fs::create_dir_all(&feed).unwrap();
    desk.run("models delete m").fails(1, "--yes");
    answering(desk, "no", "models delete m").fails(1, "feeds/m");
    assert!(feed.exists() && desk.json("du")["models"][0]["name"] == "m");
    answering(desk, "Y\\r\\n", "models delete m").ok();
    assert!(!feed.exists());
    desk.run("models delete m --yes").fails(1, "no model named m");

    assert_eq!(desk.json("report old")["players"][0]["model_hash"], hash);
    for shown in [
        desk.run("report old").ok().stdout,
        desk.run("report old --pgn").ok().stdout,
        page(&farm, "/jobs/old"),
    ] {
        assert!(shown.contains(&hash), "{shown}");
    }
    desk.run("models import ./chessgpt --name m").ok();
    assert!(!is_rated(), "the new model has played nothing");
}

#[test]
fn jobs_are_listed_and_deleted_by_pattern_state_kind_and_age() {
    let farm = Farm::new(Desk::new());
    let desk = &farm.desk;
    for id in ["a-1", "a-2", "b-1"] {
        desk.run(&format!("match random random --games 2 --detach --id {id}")).ok();
    }
    desk.run("selfplay random --games 2 --detach --id b-2").ok();
    for id in ["a-1", "b-1", "b-2"] {
        desk.run(&format!("jobs cancel {id}")).ok();
    }
    desk.redis_says("hincrby herd:job:b-1 created_ms -700000000");
    let listed = |filter: &str| column(&desk.json(&format!("jobs {filter}"))["jobs"], "job");
    assert_eq!(listed("a-*"), ["a-1", "a-2"]);
    assert_eq!(listed("--state running,failed"), ["a-2"]);
    assert_eq!(listed("--kind selfplay"), ["b-2"]);
    assert_eq!(listed("--older-than 7d"), ["b-1"]);
    assert!(listed("--model m").is_empty());
    for mistake in
        ["delete", "delete --yes", "--state gone", "--older-than 7", "a-[", "--state done delete a-1"]
    {
        desk.run(&format!("jobs {mistake}")).fails(2, "");
    }

    desk.run("jobs delete a-*").fails(1, "--yes");
    desk.run("jobs delete a-2").fails(1, "cancel it first");
    answering(desk, "y", "jobs delete a-*").fails(0, "job a-2 is running, and stays");
    assert_eq!(
        desk.json("jobs delete --state cancelled --older-than 1h --yes")["jobs"],
        Value::from(["b-1"])
    );
    assert_eq!(listed(""), ["a-2", "b-2"]);
}
