use herd_arena::engine::EngineSpec;
use herd_rules::{Board, Game, Move};

use crate::rig::*;

#[test]
fn a_spec_cannot_carry_files_commands_or_variants() {
    for (name, value, expected) in [
        ("Hash", "1\nquit", "printable"),
        ("Hash\rgo infinite", "1", "printable"),
        ("Hash", "1\u{2028}quit", "printable"),
        (" ", "1", "printable"),
        ("Hash", &"9".repeat(65), "printable"),
        ("Hash value 1", "2", "belong to UCI"),
        ("Hash", "1 name EvalFile", "belong to UCI"),
        ("EvalFile", "other.nnue", "cannot name files"),
        ("debug  log FILE", "log", "cannot name files"),
        ("SyzygyPath", "tables", "cannot name files"),
        ("Book", "../book", "cannot name files"),
        (" uci_variant ", "shogi", "Herd sets"),
        ("UCI_Chess960", "true", "Herd sets"),
        ("Protocol", "ucci", "Herd sets"),
        ("skill  level", "1", "set twice"),
    ] {
        let error = spec("pikafish", 1, &[("Skill Level", "-3"), (name, value)]).check().unwrap_err();
        assert!(error.is_permanent());
        assert!(!error.to_string().contains(char::is_control));
        assert_says(error, expected);
    }
    for name in ["", "/bin/sh", "../pikafish", "-x", "two words"] {
        assert_says(spec(name, 1, &[]).check().unwrap_err(), "never a path");
    }
    spec("pikafish-2.1", 1, &[("Skill Level", "-3"), ("Repetition Rule", "AsianRule")]).check().unwrap();
}

#[test]
fn a_spec_needs_limits_that_an_engine_will_honour() {
    for (nodes, depth, movetime, expected) in [
        (None, None, None, "needs a limit"),
        (Some(0), None, None, "nodes must be from 1"),
        (Some(u64::MAX), None, None, "nodes must be from 1"),
        (Some(1), Some(0), None, "depth must be from 1"),
        (None, None, Some(0), "movetime must be from 1"),
    ] {
        assert_says(EngineSpec { nodes, depth, movetime, ..pikafish() }.check().unwrap_err(), expected);
    }
}

#[tokio::test]
async fn options_that_the_engine_would_ignore_or_misuse_never_reach_it() {
    let rig = Rig::new(&[], "max_hash = 64\noptions.nodestime = 5");
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    for (name, value, expected) in [
        ("MultiPW", "2", "did you mean \"MultiPV\"?"),
        ("Skill Level", "0", "no such option; the engine has Debug Log File, NumaPolicy, Threads"),
        ("MultiPV", "129", "from 1 to 128"),
        ("MultiPV", "2 quit", "from 1 to 128"),
        ("Ponder", "yes", "one of true, false"),
        ("Clear Hash", "true", "button"),
        ("NumaPolicy", "none", "free text"),
        ("EvalFile", "other.nnue", "cannot name files"),
        ("Hash", "65", "max_hash"),
        ("Threads", "1000", "max_threads"),
        ("nodestime", "6", "fixes it at 5"),
    ] {
        let error = first_move(&mut table, &spec("pikafish", 50, &[(name, value)])).await.unwrap_err();
        assert!(error.is_permanent());
        assert_says(error, expected);
    }
    assert!(rig.pids().is_empty());
}

#[tokio::test]
async fn an_engine_hears_its_settings_then_the_whole_game() {
    let rig = Rig::new(&[], "options = { 'move overhead' = 0 }");
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    let fen = "3k5/9/9/9/9/9/9/9/9/R3K4 w - - 7 30";
    let start = Board::from_fen(Game::Xiangqi, fen).unwrap();
    let moves = ["a0a9", "d9d8"].map(|text| Move::parse(start.game(), text).unwrap());
    let options = [("uci_showwdl", "TRUE"), ("hash", "+8")];
    let spec = EngineSpec { depth: Some(2), movetime: Some(900), ..spec("pikafish", 50, &options) };
    table.search(1, &spec, &start, &moves).await.unwrap();
    assert_eq!(
        rig.commands(),
        [
            "uci",
            "setoption name Threads value 1",
            &format!("setoption name EvalFile value {}", rig.path("bin/pikafish.nnue").display()),
            "setoption name Hash value 8",
            "setoption name Move Overhead value 0",
            "setoption name UCI_ShowWDL value true",
            "ucinewgame",
            &format!("position fen {fen} moves a0a9 d9d8"),
            "go nodes 50 depth 2 movetime 900",
        ]
    );
}
