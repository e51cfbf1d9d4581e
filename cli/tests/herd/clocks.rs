//! Games on the clock, and ladders over time and options.

use std::{collections::BTreeSet, process::Command, thread, time::Duration};

use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_rules::Game;
use serde_json::{Value, json};

use crate::{
    engines::scripted,
    harness::{Desk, Farm, eventually},
};

/// The lines of the scripted engine's log that start a search on the clock.
fn searches(desk: &Desk) -> Vec<String> {
    let log = std::fs::read_to_string(desk.path("log")).unwrap_or_default();
    log.lines().filter(|line| line.contains(" wtime ")).map(Into::into).collect()
}

fn ms_per_move(report: &Value) -> Vec<f64> {
    serde_json::from_value(report["ms_per_move"].clone()).unwrap()
}

#[test]
fn an_engine_is_told_both_clocks_and_no_default_limit_and_has_its_core_to_itself() {
    let desk = Desk::new();
    let engines = scripted(&desk, "engines.toml", "--log log");
    let players = "engine:pikafish alphabeta:depth=1,tc=90";
    let flags = "--tc 1+0.05 --games 4 --max-plies 12 --threads 1 --engine-pool 8 --pgn out.pgn";
    let report = desk.json(&format!("match {players} {flags} {engines}"));
    assert_eq!(report["players"][0]["spec"], "engine:pikafish,tc=1+0.05");
    let searches = searches(&desk);
    assert!(searches[0].ends_with(" go wtime 1000 btime 90000 winc 50 binc 0"), "{searches:?}");
    assert!(searches.iter().any(|line| line.ends_with(" btime 1000 winc 0 binc 50")), "{searches:?}");
    let processes = BTreeSet::from_iter(searches.iter().map(|line| line.split(' ').next()));
    assert_eq!(processes.len(), 1, "games that overlap would each have a process");
    let game = &desk.games("out.pgn")[0];
    assert_eq!([game.tag("RedTimeControl"), game.tag("BlackTimeControl")], [Some("1+0.05"), Some("90+0")]);
}

#[test]
fn a_loss_on_time_is_counted() {
    let desk = Desk::new();
    let engines = scripted(&desk, "engines.toml", "--fault stall");
    let run = desk
        .run(&format!("match engine:pikafish greedy --tc 0.1 --games 2 --id late --pgn out.pgn {engines}"));
    assert!(run.ok().stdout.contains("2 lost and 0 won on time"));
    let report = desk.json("report late");
    assert_eq!(report["time_forfeits"], json!([2, 0]));
    assert_eq!(report["by_ending"]["time-forfeit"]["losses"], 2);
    assert!(desk.games("out.pgn").iter().all(|game| game.tag("Termination") == Some("time-forfeit")));
}

/// The engine sits on its first move until its time is up, which would lose that game.
fn a_game_is_played_again_after_a_stop_of(process: impl Fn(u32, &str) -> String, cause: &str) {
    let farm = Farm::new(Desk::new());
    let desk = &farm.desk;
    let worker = farm.worker(&scripted(desk, "engines.toml", "--log log --fault stall --once sat"));
    let playing = desk.start("match engine:pikafish,depth=1 greedy --tc 3 --games 2 --max-plies 10 --json");
    let search = eventually("the engine thinks", || searches(desk).pop());
    let stopped = process(worker.id(), search.split(' ').next().unwrap());
    for signal in ["STOP", "CONT"] {
        assert!(Command::new("kill").args(["-s", signal, &stopped]).status().unwrap().success());
        thread::sleep(Duration::from_millis(400));
    }
    let report = playing.finish().ok().json();
    assert_eq!((&report["games"], &report["time_forfeits"]), (&json!(2), &json!([0, 0])));
    assert!(worker.stderr().contains(cause), "{}", worker.stderr());
}

#[test]
fn a_worker_that_is_stopped_costs_no_game() {
    a_game_is_played_again_after_a_stop_of(|worker, _| worker.to_string(), "the worker stalled");
}

#[test]
fn an_engine_that_is_stopped_costs_no_game() {
    a_game_is_played_again_after_a_stop_of(|_, engine| engine.into(), "pikafish was suspended");
}

#[test]
fn an_engine_s_start_is_not_on_its_clock() {
    let desk = Desk::new();
    let sleepy =
        "[sleepy]\ncommand = 'sh'\nargs = ['-c', 'sleep 1.2; PATH=$PATH:/usr/games exec stockfish']\n";
    desk.write("no-engines.toml", desk.read("no-engines.toml") + sleepy);
    let report = desk.json("match engine:sleepy,depth=1 random --tc 1 --game chess --games 2 --max-plies 4");
    assert_eq!(report["time_forfeits"], json!([0, 0]));
}

#[test]
fn models_and_real_engines_use_their_time_and_every_report_says_how_much() {
    let desk = Desk::with_engines();
    let _up = desk.up();
    let config = Config::new(Game::Xiangqi, Family::Sighted, Shape::of(Family::Sighted, [32, 1, 2, 32, 32]));
    Checkpoint::initial(config.unwrap(), 1).save(&desk.path("m")).unwrap();
    let brief = "--games 2 --max-plies 14 --seed 1";

    let fixed = ms_per_move(
        &desk.json(&format!("match model:./m,movetime=60 engine:fairy-stockfish,movetime=20 {brief}")),
    );
    assert!(fixed[0] >= 60.0 && fixed[1] >= 15.0, "{fixed:?}");
    let on_clock =
        desk.json(&format!("match model:./m engine:fairy-stockfish --tc 2+0.02 {brief} --pgn out.pgn"));
    assert!(ms_per_move(&on_clock).iter().all(|&ms| ms > 5.0), "{on_clock}");
    assert_eq!(desk.games("out.pgn")[0].tag("TimeControl"), Some("2+0.02"));
    let untimed = ms_per_move(&desk.json(&format!("match random model:./m {brief}")));
    assert!(untimed[0] == 0.0 && untimed[1] > 0.0, "{untimed:?}");

    desk.run("match model:./m,movetime=5,tc=1 random --games 2").fails(2, "give one of them");
    desk.run("match model:./m random --games 2 --tc 40/60").fails(2, "not a time control");
}

#[test]
fn a_ladder_steps_over_time_or_an_option_and_anchors_give_ratings() {
    let desk = Desk::with_engines();
    let _up = desk.up();
    let flags = "--game chess --games 4 --max-plies 2 --seed 1";
    // Every game is drawn at the ply limit, so the player is level with every rung.
    let rated = desk
        .json(&format!("ladder random --engine stockfish --steps UCI_Elo=1800,1400 --tc 1 --id elo {flags}"));
    assert_eq!(rated["rungs"][0]["UCI_Elo"], 1400);
    assert_eq!(
        rated["rungs"][0]["players"][1]["spec"],
        "engine:stockfish,tc=1+0,option.UCI_Elo=1400,option.UCI_LimitStrength=true"
    );
    assert_eq!((&rated["level"]["UCI_Elo"], &rated["rating"]["elo"]), (&json!(1600.0), &json!(1600.0)));
    assert_eq!(desk.json("report elo")["rating"], rated["rating"]);

    let timed = desk
        .run(&format!("ladder random --engine stockfish --steps movetime=16,1 --ratings 2400,2000 {flags}"))
        .ok();
    assert!(
        timed.stdout.contains("Level at 4 ms") && timed.stdout.contains("Rated 2200.0"),
        "{}",
        timed.stdout
    );
    desk.run(&format!("ladder random --engine stockfish --ratings 1500 {flags}"))
        .fails(2, "one for each rung");

    let pool = desk.json(&format!("tournament random greedy --anchor greedy --anchor-elo 400 {flags}"));
    assert!(pool["ratings"].as_array().unwrap().iter().all(|player| player["elo"] == 400.0), "{pool}");
}
