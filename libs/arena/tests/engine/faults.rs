use std::process::Command;

use herd_arena::engine::EngineSpec;
use herd_rules::{Board, Game, Move, Referee};

use crate::rig::*;

/// Leaves a loaded machine time to start the script.
const SHORT_TIMEOUT: &str = "timeout_seconds = 10";

async fn is_killed_and_replaced(fault: &str, settings: &str, spec: EngineSpec, expected: &[&str]) {
    let rig = Rig::new(&["--fault", fault, "--once", "failed"], settings);
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    let error = first_move(&mut table, &spec).await.unwrap_err();
    assert!(!error.is_permanent());
    assert!(error.to_string().len() < 2500);
    expected.iter().for_each(|expected| assert_says(&error, expected));
    assert!(is_reaped(rig.pids()[0]));
    until_gone(rig.pids()[0]).await;

    assert!(first_move(&mut table, &spec).await.unwrap().choice.is_ok());
    assert_eq!(rig.pids().len(), 2);
}

fn by_depth() -> EngineSpec {
    EngineSpec { nodes: None, depth: Some(2), ..pikafish() }
}

#[tokio::test]
async fn an_engine_that_hangs_or_never_moves_is_killed_and_replaced() {
    let short_depth = format!("{SHORT_TIMEOUT}\ndepth_timeout_seconds = 1");
    tokio::join!(
        // This search has an hour, so only the unanswered `isready` can end it.
        is_killed_and_replaced("hang", SHORT_TIMEOUT, by_depth(), &["no `bestmove`", "misbehave: hang"]),
        is_killed_and_replaced("stall", SHORT_TIMEOUT, pikafish(), &["no `bestmove`"]),
        is_killed_and_replaced("stall", &short_depth, by_depth(), &["no `bestmove`", "misbehave: stall"]),
    );
}

#[tokio::test]
async fn an_engine_that_exits_is_replaced() {
    is_killed_and_replaced("exit", "", pikafish(), &["exit status: 3", "out of bamboo"]).await;
}

#[tokio::test]
async fn an_engine_that_floods_is_killed_and_replaced() {
    is_killed_and_replaced("long-line", "", pikafish(), &["a line of more than", "xxx…"]).await;
    for fault in ["endless-lines", "endless-errors"] {
        is_killed_and_replaced(fault, "", pikafish(), &["too many lines", "babble"]).await;
    }
}

#[tokio::test]
async fn a_long_silent_search_is_no_hang() {
    let rig = Rig::new(
        &["--fault", "slow", "--delay", "21"],
        &format!("{SHORT_TIMEOUT}\nmin_nodes_per_second = 1"),
    );
    let engines = rig.pool(2, 2).await;
    let search = async |spec| first_move(&mut engines.try_table().unwrap(), &spec).await.unwrap();
    let (deep, wide) = tokio::join!(search(by_depth()), search(pikafish()));
    assert!(deep.choice.is_ok() && wide.choice.is_ok());
}

#[tokio::test]
async fn bad_moves_are_left_for_the_referee() {
    let illegal = Move::parse(Game::Xiangqi, "a0a9").unwrap();
    for (fault, expected) in [("illegal", Ok(illegal)), ("garbage", Err("炮二平五".into()))] {
        let rig = Rig::new(&["--fault", fault], "");
        let reply = first_move(&mut rig.pool(1, 1).await.try_table().unwrap(), &pikafish()).await.unwrap();
        assert_eq!((reply.choice, reply.score), (expected, None));
    }
}

#[tokio::test]
async fn a_stray_best_move_does_not_answer_the_next_search() {
    let rig = Rig::new(&["--fault", "two-moves"], "");
    let table = rig.pool(1, 1).await.try_table().unwrap();
    let moves = play(table, [&pikafish(); 2], Referee::new(Board::start(Game::Xiangqi)), 6).await;
    assert_eq!(moves.len(), 6);
}

#[tokio::test]
async fn pikafish_explains_a_position_that_it_rejects() {
    let rig = Rig::new(&[], "");
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    let moves = ["h2e2", "a9a1"].map(|text| Move::parse(Game::Xiangqi, text).unwrap());
    let error = table.search(0, &pikafish(), &Board::start(Game::Xiangqi), &moves).await.unwrap_err();
    assert_says(error, "Illegal move: a9a1");
}

#[tokio::test]
async fn pikafish_is_sent_no_clock_that_it_rejects() {
    let rig = Rig::new(&[], "");
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    let start = Board::from_fen(Game::Xiangqi, "3k5/9/9/9/9/9/9/9/9/R3K4 w - - 130 90").unwrap();
    assert!(table.search(0, &pikafish(), &start, &[]).await.unwrap().choice.is_ok());
}

#[tokio::test]
async fn an_engine_that_died_while_idle_costs_no_game() {
    let rig = Rig::new(&[], "");
    let engines = rig.pool(1, 1).await;
    first_move(&mut engines.try_table().unwrap(), &pikafish()).await.unwrap();
    let idle = rig.pids()[0];
    assert!(Command::new("kill").args(["-KILL", &idle.to_string()]).status().unwrap().success());
    until_gone(idle).await;
    first_move(&mut engines.try_table().unwrap(), &pikafish()).await.unwrap();
}

/// The test runs itself again as the worker, which starts an engine from a thread that then ends.
#[cfg(target_os = "linux")]
#[test]
fn an_engine_lives_exactly_as_long_as_its_worker() {
    use std::{env, path::Path, process::Stdio, thread};

    use herd_arena::engine::{EngineConfig, Engines};

    const WORKER: &str = "HERD_TEST_WORKER_ENGINES";
    let runtime = tokio::runtime::Runtime::new().unwrap();
    if let Some(file) = env::var_os(WORKER) {
        let config = EngineConfig::load(Some(Path::new(&file))).unwrap();
        let mut table = runtime.block_on(Engines::discover(config, 1, 1)).try_table().unwrap();
        let mut search = || runtime.block_on(first_move(&mut table, &pikafish())).unwrap();
        thread::scope(|scope| scope.spawn(&mut search).join().unwrap());
        search();
        return;
    }

    let rig = Rig::new(&["--fault", "hang", "--after", "1"], "");
    let mut worker = Command::new(env::current_exe().unwrap())
        .args(["--exact", "faults::an_engine_lives_exactly_as_long_as_its_worker"])
        .env(WORKER, rig.path("engines.toml"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let searches = || rig.commands().iter().filter(|&command| command == "go nodes 50").count();
    runtime.block_on(eventually("the engine hangs in its second search", || searches() == 2));
    let engine = rig.pids()[1];
    let leads_a_group = processes().iter().any(|process| process.pid == engine && process.group == engine);
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert!(leads_a_group, "Ctrl-C would reach the engine");
    runtime.block_on(eventually("the engine dies", || group_is_dead(engine)));
}
