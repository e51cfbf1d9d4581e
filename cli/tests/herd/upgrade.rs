//! Home folders that earlier releases made must open whole.
//!
//! `home-2` was made by commit 2c5761b. Its folder `expected` holds what that release printed for it.

use serde_json::Value;

use crate::harness::{Desk, Process};

/// With the home's cluster, which stays up.
fn open(mut desk: Desk, name: &str) -> (Desk, Process) {
    desk.unpack(name);
    desk.variables.push(("HERD_THREADS", "1".into()));
    let up = desk.up();
    (desk, up)
}

fn expected(desk: &Desk, name: &str) -> Value {
    serde_json::from_str(&desk.read(&format!("expected/{name}.json"))).unwrap()
}

/// An object may have gained keys, but none may have gone or changed.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                let place = format!("{place}.{key}");
                assert_keeps(new.get(key).expect(&place), old, &place);
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_keeps(new, old, place))
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn csv(desk: &Desk, job: &str) -> String {
    desk.run(&format!("report {job} --csv")).ok().stdout
}

#[test]
fn stored_jobs_and_models_are_reported_as_they_were() {
    let (desk, _up) = open(Desk::new(), "home-2");
    desk.run("gc --grace 0").ok();
    let jobs = expected(&desk, "jobs");
    assert_keeps(&desk.json("jobs"), &jobs, "jobs");
    assert_keeps(&desk.json("models"), &expected(&desk, "models"), "models");
    for job in jobs["jobs"].as_array().unwrap() {
        let id = job["job"].as_str().unwrap();
        assert_keeps(&desk.json(&format!("report {id}")), &expected(&desk, id), id);
        assert_eq!(csv(&desk, id), desk.read(&format!("expected/{id}.csv")));
        let pgn = desk.run(&format!("report {id} --pgn")).ok().stdout;
        // That release wrote no tag for the rules, since it had only these.
        assert_eq!(pgn.replace("[Rules \"pikafish\"]\n", ""), desk.read(&format!("expected/{id}.pgn")));
    }

    // What that release did not record is null, and reading a checkpoint adds nothing to it.
    for model in desk.json("models")["models"].as_array().unwrap() {
        let name = model["name"].as_str().unwrap();
        let shown = desk.json(&format!("models show {name}"));
        assert!(shown["recipe"].is_null() && shown["data"][0]["hash"].is_null(), "{shown}");
        desk.run(&format!("models export {name} copy-{name}")).ok();
        assert_eq!(desk.json(&format!("models show ./copy-{name}"))["hash"], shown["hash"]);
    }

    desk.run("match model:imported,precision=f32 greedy --games 4 --max-plies 30 --seed 3 --id again").ok();
    assert_eq!(csv(&desk, "again").replace("again,", "match,"), desk.read("expected/match.csv"));
}

#[test]
fn paused_jobs_finish_with_the_games_that_their_release_would_have_played() {
    let (desk, _up) = open(Desk::new(), "home-2");
    for id in ["paused-match", "paused-selfplay"] {
        desk.run(&format!("jobs resume {id}")).ok();
        let report = desk.json(&format!("jobs wait {id}"));
        assert_eq!(report["referee"], expected(&desk, id)["referee"]);
        assert_eq!(report["rules"], "pikafish");
        assert_eq!(csv(&desk, id), desk.read(&format!("expected/{id}-finished.csv")));
    }
}

/// The games that are still to come depend on the engine's version, so only the stored ones are compared.
#[test]
fn the_same_commands_join_stored_ladders_and_label_jobs() {
    let (desk, _up) = open(Desk::with_engines(), "home-2");
    let engine = "--engine fairy-stockfish";
    desk.run(&format!("label few.pgn {engine} --nodes 500 --id label --out few-labelled.pgn")).ok();
    assert_eq!(desk.read("few-labelled.pgn"), desk.read("expected/labelled.pgn"));
    let label = format!("label games.pgn {engine} --nodes 500 --moves 2 --id paused-label --out all.pgn");
    assert_eq!(desk.json(&label)["games"], 24);

    let terms = "--nodes 1000,2000 --games 12 --max-plies 16 --seed 7 --id paused-ladder";
    let ladder = desk.json(&format!("ladder greedy {engine} {terms}"));
    for (rung, id) in ["paused-ladder-1", "paused-ladder-2"].into_iter().enumerate() {
        assert_eq!(ladder["rungs"][rung]["games"], 12);
        assert_eq!(ladder["rungs"][rung]["rules"], "pikafish");
        assert!(csv(&desk, id).starts_with(&desk.read(&format!("expected/{id}.csv"))));
    }
}

#[cfg(feature = "training")]
#[test]
fn stored_runs_resume() {
    let (desk, _up) = open(Desk::new(), "home-2");
    let resumed = desk.run("train games.pgn --name trained --resume --json").ok();
    assert!(resumed.stderr.contains("resuming trained from step 306"), "{}", resumed.stderr);
    let new = resumed.json();
    let old = expected(&desk, "trained");
    for key in ["model", "positions", "batch_games"] {
        assert_eq!(new[key], old[key], "{key}");
    }
    // The last bits depend on the processor.
    let loss = |result: &Value| result["validation_loss"].as_f64().unwrap();
    assert!((loss(&new) - loss(&old)).abs() < 0.02, "{new} {old}");

    let resumed = desk.run("ppo improved --resume --json").ok();
    assert!(resumed.stderr.contains("resuming improved from step 14"), "{}", resumed.stderr);
    assert_eq!(resumed.json()["model"], "improved@40");

    let history = expected(&desk, "loop");
    assert_keeps(&desk.json("loop loop.toml"), &history, "loop");
    desk.write("loop.toml", desk.read("loop.toml").replace("steps = 4", "steps = 8"));
    let rounds = &desk.json("loop loop.toml")["rounds"];
    assert_keeps(&rounds[0], &history["rounds"][0], "the first round");
    assert_eq!(rounds[1]["model"], "looped@8");
    assert_eq!(rounds[1]["best"], "looped@4");
}
