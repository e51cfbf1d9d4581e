use herd_rules::Position;

use crate::harness::{Desk, Farm, Process, eventually, moves_of};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../libs/arena/tests/engine/scripted_pikafish.py");
const MATCH: &str = "match engine:pikafish,nodes=50 greedy --games 4 --max-plies 20 --seed 3";

/// Writes an engines file for the scripted Pikafish, and returns the flag that names it.
pub fn scripted(desk: &Desk, file: &str, arguments: &str) -> String {
    let arguments: Vec<&str> = arguments.split_whitespace().collect();
    if !desk.path("net").exists() {
        desk.write("net", "weights");
    }
    let pikafish = format!("[pikafish]\ncommand = {SCRIPT:?}\nnetwork = \"net\"\nargs = {arguments:?}");
    desk.write(file, format!("stockfish.enabled = false\nfairy-stockfish.enabled = false\n{pikafish}\n"));
    format!("--engines {file}")
}

fn scripted_worker(farm: &Farm, file: &str, arguments: &str) -> Process {
    farm.worker(&scripted(&farm.desk, file, arguments))
}

#[test]
fn node_limited_games_are_the_same_with_a_pool_of_one_and_of_eight() {
    let desk = Desk::with_engines();
    for pool in [1, 8] {
        let players = "engine:fairy-stockfish,nodes=300 engine:fairy-stockfish,nodes=100";
        let result = desk.json(&format!(
            "match {players} --games 8 --max-plies 60 --seed 2 --engine-pool {pool} --pgn {pool}.pgn"
        ));
        assert_eq!(
            (&result["distinct_games"], &result["illegal_moves"]),
            (&8.into(), &serde_json::json!([0, 0]))
        );
        assert!(result["engines"]["fairy-stockfish"].as_str().unwrap().contains("Fairy-Stockfish"));
    }
    assert_eq!(moves_of(&desk.games("1.pgn")), moves_of(&desk.games("8.pgn")));
}

#[test]
fn real_engines_climb_ladders_adjudicate_and_play_chess() {
    let desk = Desk::with_engines();
    let _up = desk.up();
    let ladder =
        desk.json("ladder random --engine fairy-stockfish --nodes 400,100 --games 8 --resign 900,2 --seed 1");
    assert_eq!((&ladder["level"]["below"], &ladder["rungs"][1]["nodes"]), (&100.into(), &400.into()));
    assert!(ladder["rungs"][0]["by_ending"]["adjudicated-win"]["losses"].as_u64().unwrap() > 0);

    let drawn = desk.json(
        "match engine:fairy-stockfish,nodes=100 alphabeta:depth=1 --games 2 --draw 20000,2,14 --seed 1",
    );
    assert!(drawn["by_ending"]["adjudicated-draw"]["games"] == 2 && drawn["plies"] == 29, "{drawn}");
    // Not `Skill Level`, which makes Stockfish draw its moves by the clock.
    let stockfish = "engine:stockfish,nodes=500,option.Move~Overhead=20";
    assert_eq!(desk.json(&format!("match {stockfish} random --games 4 --game chess --seed 1"))["wins"], 4);
    desk.run("match engine:stockfish random --games 2 --game chess --pgn chess.pgn --max-plies 4").ok();
    assert_eq!(desk.games("chess.pgn")[0].tag("White"), Some("engine:stockfish,nodes=10000"));
    desk.run("match engine:fairy-stockfish,option.Skil=1 random --games 2").fails(1, "Skil");
}

#[test]
fn every_process_is_told_to_quit_before_the_cluster_ends() {
    let desk = Desk::new();
    desk.run(&format!("{MATCH} {}", scripted(&desk, "engines.toml", "--log log"))).ok();
    eventually("the cluster has gone", || desk.processes().is_empty().then_some(()));
    let log = desk.read("log");
    assert!(log.matches(" uci\n").count() > 1);
    assert_eq!(log.matches(" quit\n").count(), log.matches(" uci\n").count());
}

#[test]
fn weights_that_are_replaced_under_a_running_cluster_are_not_rated_as_the_old_ones() {
    let farm = Farm::new(Desk::new());
    farm.desk.write("net.pt", "old");
    let _worker = scripted_worker(&farm, "engines.toml", "--weights net.pt");
    assert!(farm.desk.json(MATCH)["engines"]["pikafish"].as_str().unwrap().contains("net.pt"));
    farm.desk.write("net.pt", "new");
    farm.desk.run(MATCH).fails(1, "net.pt has changed");
}

#[test]
fn an_engine_with_no_node_limit_plays_by_depth() {
    let desk = Desk::new();
    desk.write("no-engines.toml", desk.read("no-engines.toml") + "[toga2]\n");
    let played = desk.json("match engine:toga2,depth=3 greedy --game chess --games 4 --seed 1");
    assert_eq!((&played["games"], &played["illegal_moves"]), (&4.into(), &serde_json::json!([0, 0])));
}

#[test]
fn a_ladder_gives_no_level_in_nodes_that_were_not_searched() {
    let desk = Desk::new();
    let engines = "[ethereal]\ncommand = 'ethereal-chess'\n[other]\ncommand = 'stockfish'\n";
    desk.write("no-engines.toml", desk.read("no-engines.toml") + engines);
    let _up = desk.up();
    let ladder = |engine: &str| {
        desk.run(&format!(
            "ladder greedy --game chess --engine {engine} --nodes 4096,1000000 --games 2 --json"
        ))
    };
    assert_eq!(ladder("ethereal").fails(1, "ethereal does not obey `nodes`").json()["verdict"], "unknown");
    assert_eq!(ladder("other,depth=1").fails(1, "on the rung of 4096").json()["verdict"], "unknown");
}

#[test]
fn an_opening_that_pikafish_rejects_does_not_fail_the_match() {
    let desk = Desk::new();
    let plain = "3k5/9/9/9/9/9/P8/9/9/4K4 w - - 0 1";
    desk.write(
        "book.fen",
        format!("3k5/9/9/9/9/9/9/9/P8/4K4 w\n{plain}\n3k5/9/9/9/9/9/9/9/R8/4K4 w - - 120 70\n"),
    );
    let engines = scripted(&desk, "engines.toml", "");
    let run = desk.run(&format!("{MATCH} {engines} --openings book.fen --pgn out.pgn")).ok();
    assert!(run.stderr.contains("1 left out with pieces that no game can lead to"), "{}", run.stderr);
    assert_eq!(Vec::from_iter(desk.games("out.pgn").iter().map(|game| game.start.fen())), [plain; 4]);
}

#[test]
fn an_illegal_move_forfeits_and_is_counted() {
    let desk = Desk::new();
    let result = desk
        .json(&format!("{MATCH} --pgn forfeits.pgn {}", scripted(&desk, "engines.toml", "--fault illegal")));
    assert_eq!((&result["losses"], &result["illegal_moves"]), (&4.into(), &serde_json::json!([4, 0])));
    assert!(desk.games("forfeits.pgn").iter().all(|game| game.tag("IllegalMove").is_some()));
}

#[test]
fn a_game_whose_engine_dies_is_played_again_and_never_scored() {
    let farm = Farm::new(Desk::new());
    let worker = scripted_worker(&farm, "engines.toml", "--fault exit --after 3 --once died");
    farm.desk.run(&format!("{MATCH} --pgn first.pgn")).ok();
    assert!(worker.stderr().contains("again"), "{}", worker.stderr());
    farm.desk.run(&format!("{MATCH} --pgn second.pgn")).ok();
    assert_eq!(moves_of(&farm.desk.games("first.pgn")), moves_of(&farm.desk.games("second.pgn")));
}

#[test]
fn a_job_fails_only_when_no_worker_can_run_it_and_can_be_resumed() {
    let farm = Farm::new(Desk::new());
    let desk = &farm.desk;
    desk.write("broken", "");
    let faulty = scripted_worker(&farm, "faulty.toml", "--fault exit --while-exists broken");
    let failed = desk.run(&format!("{MATCH} --id sick --json")).fails(1, "herd jobs resume sick").json();
    assert_eq!((&failed["state"], &failed["games"]), (&"failed".into(), &0.into()));
    assert!(failed["message"].as_str().unwrap().contains("last words"), "{failed}");

    let healthy = scripted_worker(&farm, "healthy.toml", "");
    // Again if the healthy worker has taken every lease.
    eventually("the faulty worker has given up another job", || {
        assert_eq!(desk.json("match engine:pikafish,nodes=50 greedy --games 20 --max-plies 20")["games"], 20);
        (faulty.stderr().matches("giving up").count() == 2).then_some(())
    });

    drop(healthy);
    std::fs::remove_file(desk.path("broken")).unwrap();
    desk.run("jobs resume sick").ok();
    assert_eq!(desk.json("jobs wait sick")["games"], 4);
}

#[test]
fn a_worker_whose_engine_differs_gets_no_lease_and_is_listed_with_why() {
    let farm = Farm::new(Desk::new());
    let pinned = scripted_worker(&farm, "one.toml", "--id First");
    farm.desk.run("match engine:pikafish,nodes=50 greedy --games 100000 --detach --id long").ok();
    let other = scripted_worker(&farm, "two.toml", "--id Second --log second.log");
    let proof = farm.desk.read("second.log");
    drop(pinned);
    eventually("the job waits", || {
        farm.desk.job("long")["message"].as_str().unwrap().contains("no worker can run it").then_some(())
    });
    let listed = farm.desk.run("workers").ok().stdout;
    assert!(
        listed.contains("gets no lease of job long") && listed.contains("First") && listed.contains("Second"),
        "{listed}"
    );
    assert_eq!(farm.desk.read("second.log"), proof, "{}", other.stderr());
}
