//! Players that search on a real model.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_rules::Game;

use crate::harness::{Desk, moves_of};

fn save(desk: &Desk, name: &str, game: Game, family: Family) {
    let config = Config::new(game, family, Shape::of(family, [32, 1, 2, 32, 32])).unwrap();
    Checkpoint::initial(config, 1).save(&desk.path(name)).unwrap();
}

fn start_uci(desk: &Desk) -> Child {
    let mut engine = Command::new(env!("CARGO_BIN_EXE_herd"));
    engine.arg("uci").arg(desk.path("m")).args(["--device", "cpu"]).env("HERD_HOME", &desk.home);
    engine.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// What the model `m` answers.
fn uci(desk: &Desk, script: &str) -> String {
    let mut engine = start_uci(desk);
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

    play(&players.replace("sims=12", "sims=12,material=0"), "--pgn unaided.pgn");
    assert_ne!(moves_of(&games), moves_of(&desk.games("unaided.pgn")));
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

/// The word after each `name` in what the engine said.
fn values<'a>(said: &'a str, name: &str) -> Vec<&'a str> {
    let words: Vec<&str> = said.split_whitespace().collect();
    words.windows(2).filter(|pair| pair[0] == name).map(|pair| pair[1]).collect()
}

/// The last `info` of each search.
fn conclusions(said: &str) -> String {
    let lines: Vec<&str> = said.lines().collect();
    let last: Vec<&str> =
        lines.windows(2).filter(|pair| pair[1].starts_with("bestmove")).map(|pair| pair[0]).collect();
    last.join("\n")
}

#[test]
fn as_a_uci_engine_it_gives_mates_and_several_lines() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::Sighted);
    let said = uci(
        &desk,
        "position fen kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1\ngo mate 2\ngo searchmoves a1b1 nodes 9\n\
         position fen kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1 moves a1a6\ngo wtime 1000 btime -3 movestogo 0\n",
    );
    assert_eq!(values(&said, "bestmove")[..2], ["a1a6", "a1b1"], "{said}");
    assert_eq!(values(&conclusions(&said), "mate"), ["2", "-1"], "{said}");

    let said = uci(&desk, "setoption name MultiPV value 3\ngo nodes 400\n");
    let mut firsts = values(&said, "pv").split_off(values(&said, "pv").len() - 3);
    assert!(values(&said, "multipv").ends_with(&["1", "2", "3"]) && values(&said, "bestmove") == firsts[..1]);
    firsts.sort_unstable();
    firsts.dedup();
    assert_eq!(firsts.len(), 3, "{said}");
}

#[test]
fn as_a_uci_engine_it_keeps_to_its_limits_and_takes_the_usual_options() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::Sighted);
    let said = uci(
        &desk,
        "uci\r\nsetoption name Hash value 16\nsetoption name Threads value 2\nsetoption name Ponder value true\n\
         setoption name Move Overhead value 100\ngo nodes 50\ngo nodes 2000\ngo nodes 1\n\
         setoption name Lookahead value true\ngo nodes 4\ngo nodes 50\nsetoption name Sims value 20\ngo\n\
         setoption name Sims value 100000\ngo nodes 50\n",
    );
    assert!(said.contains("option name Hash type spin") && said.contains("option name Threads type spin"));
    assert!(!said.contains("info string"), "{said}");
    assert_eq!(values(&conclusions(&said), "nodes"), ["50", "2000", "1", "4", "9", "21", "50"]);

    let limited =
        conclusions(&uci(&desk, "go depth 3\ngo movetime 50\nsetoption name Hash value 1\ngo depth 200\n"));
    let [depths, times, nodes] = ["depth", "time", "nodes"]
        .map(|name| values(&limited, name).iter().map(|text| text.parse().unwrap()).collect::<Vec<u32>>());
    assert!(depths[0] >= 3 && times[1] >= 50 && nodes[2] < 2000, "{limited}");

    let refused =
        uci(&desk, "setoption name Hash value 0\ngo nodes many\nposition startpos moves e2e5\ngo\n");
    assert_eq!(
        (values(&refused, "error:").len(), values(&refused, "bestmove")),
        (4, vec!["0000"; 2]),
        "{refused}"
    );

    std::fs::remove_dir_all(desk.path("m")).unwrap();
    save(&desk, "m", Game::Xiangqi, Family::Sighted);
    assert_ne!(uci(&desk, "uci\n").lines().next(), said.lines().next(), "other weights have the same id");
}

#[test]
fn as_a_uci_engine_it_ponders_and_analyses_until_it_is_called_on() {
    let desk = Desk::new();
    save(&desk, "m", Game::Chess, Family::Sighted);
    let mut engine = start_uci(&desk);
    let mut input = engine.stdin.take().unwrap();
    let mut output = BufReader::new(engine.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut until = |commands: &str, last: &str| {
        writeln!(input, "{commands}").unwrap();
        let line = output.find(|line| line.starts_with(last) || line.starts_with("bestmove")).unwrap();
        assert!(line.starts_with(last), "{commands}: {line}");
    };
    for (go, call) in [
        ("go infinite", "stop"),
        ("position startpos moves e2e4 e7e5\ngo ponder wtime 10 btime 10", "ponderhit"),
        ("position startpos moves e2e4 c7c5\ngo ponder movetime 1", "stop"),
        // This search is over at once.
        ("position fen 6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1\ngo infinite", "stop"),
    ] {
        until(go, "info depth");
        until("isready", "readyok");
        until(call, "bestmove");
    }
    until("position startpos\ngo infinite\nquit", "bestmove");
    assert!(engine.wait().unwrap().success());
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
    assert_eq!(values(&said, "bestmove"), ["a8a7", "a8a7", "a8a9"], "{said}");
}
