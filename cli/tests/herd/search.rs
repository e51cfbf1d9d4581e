//! Players that search on a real model.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_rules::Game;

use crate::harness::{Desk, moves_of};

fn save(desk: &Desk, name: &str, game: Game, family: Family) {
    let config = Config::new(game, family, Shape::of(family, [32, 1, 2, 32, 32])).unwrap();
    Checkpoint::initial(config, 1).save(&desk.path(name)).unwrap();
}

/// What the model `m` answers.
fn uci(desk: &Desk, script: &str) -> String {
    let mut engine = Command::new(env!("CARGO_BIN_EXE_herd"));
    engine.arg("uci").arg(desk.path("m")).args(["--device", "cpu"]).env("HERD_HOME", &desk.home);
    let mut engine = engine.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    engine.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    String::from_utf8(engine.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn searched_games_are_won_and_do_not_depend_on_the_batch_or_the_cache() {
    let mut desk = Desk::new();
    desk.variables.push(("HERD_DEVICE", "cpu".into()));
    save(&desk, "m", Game::Xiangqi, Family::Sighted);
    // Two chariots against a bare general: all that wins is seeing the end.
    desk.write("ending.fen", "4k4/9/9/9/9/9/9/9/9/RR1K5 w\n3k5/9/9/9/9/9/9/4K4/9/7RR w\n");
    let play = |players: &str, flags: &str| {
        desk.json(&format!("match {players} --games 16 --max-plies 80 --seed 4 --threads 1 {flags}"))
    };
    let ending = play("model:./m,sims=16,precision=f32 random", "--openings ending.fen");
    assert_eq!(ending["wins"], 8, "{ending}");

    let players = "model:./m,sims=12,temperature=0.5 model:./m,lookahead=1";
    play(players, "--pgn together.pgn");
    play(players, "--pgn alone.pgn --cache-mb 0");
    let games = desk.games("together.pgn");
    assert!(games.iter().any(|game| game.moves.len() > 64), "no game outgrew the context");
    assert_eq!(moves_of(&games), moves_of(&desk.games("alone.pgn")));
}

#[test]
fn a_model_with_no_value_head_can_look_ahead_but_not_simulate() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::ChessLlama);
    let _up = desk.up();
    assert_eq!(
        desk.json("selfplay model:./m,lookahead=1 --games 2 --max-plies 50 --out games.pgn")["games"],
        2
    );
    desk.run("match model:./m,sims=8 random --games 2").fails(1, "sims needs a model with a value head");
}

#[test]
fn as_a_uci_engine_it_searches_when_told_to() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::Sighted);
    let script = "setoption name Sims value 20\nposition fen kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1\ngo\ngo searchmoves a1b1\n\
                  position startpos\ngo\n";
    let said = uci(&desk, script);
    let lines: Vec<&str> = said.lines().collect();
    assert_eq!((lines[1], lines[3]), ("bestmove a1a6", "bestmove a1b1"), "{said}");
    assert!(lines[4].contains("nodes 21 "), "{said}");
}

#[test]
fn as_a_uci_engine_it_keeps_within_go_nodes_and_takes_the_usual_options() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::Sighted);
    let said = uci(
        &desk,
        "uci\nsetoption name Hash value 16\nsetoption name Threads value 1\ngo nodes 50\n\
         setoption name Lookahead value true\ngo nodes 4\ngo nodes 50\n\
         setoption name Sims value 10000\ngo nodes 50\ngo nodes 1\n",
    );
    assert!(said.contains("option name Hash type spin") && said.contains("option name Threads type spin"));
    assert!(!said.contains("info string"), "{said}");
    let nodes: Vec<_> = said.split(" nodes ").skip(1).filter_map(|rest| rest.split(' ').next()).collect();
    assert_eq!(nodes, ["1", "4", "9", "50", "1"]);
    assert!(uci(&desk, "setoption name Threads value 8\n").contains("one thread"));

    std::fs::remove_dir_all(desk.path("m")).unwrap();
    save(&desk, "m", Game::Xiangqi, Family::Sighted);
    assert_ne!(uci(&desk, "uci\n").lines().next(), said.lines().next(), "other weights have the same id");
}

#[test]
fn a_model_that_does_not_search_forfeits_only_when_it_has_no_other_move() {
    let mut desk = Desk::new();
    desk.variables.push(("HERD_DEVICE", "cpu".into()));
    save(&desk, "m", Game::Xiangqi, Family::Sighted);
    // A fourth check, a8a9, would forfeit.
    let fen = "R2k5/9/9/9/9/9/9/8r/7r1/4K4 b - - 0 1";
    let moves = "d9d8 a9a8 d8d9 a8a9 d9d8 a9a8 d8d9";
    desk.write("checks.txt", format!("{fen} moves {moves}\n"));
    let report = desk.json(
        "selfplay model:./m,temperature=1 --openings checks.txt --games 200 --max-plies 8 --seed 1 --out games.pgn",
    );
    assert_eq!(report["max_plies_draws"], 200, "{report}");

    let both = "go searchmoves a8a9 a8a7";
    let script = format!(
        "position fen {fen} moves {moves}\n{both}\nsetoption name Rank value 2\n{both}\ngo searchmoves a8a9\n"
    );
    let said = uci(&desk, &script);
    let played: Vec<&str> = said.lines().filter_map(|line| line.strip_prefix("bestmove ")).collect();
    assert_eq!(played, ["a8a7", "a8a7", "a8a9"], "{said}");
}
