use std::thread;

use futures::future::join_all;
use herd_arena::engine::Engines;
use herd_rules::{Board, Game};

use crate::rig::*;

#[tokio::test]
async fn tables_are_bounded_and_come_back_from_any_thread() {
    let rig = Rig::new(&[], "");
    let engines = rig.pool(2, 1).await;
    let (mut used, _other) = (engines.try_table().unwrap(), engines.try_table().unwrap());
    first_move(&mut used, &pikafish()).await.unwrap();
    assert_says(used.search(2, &pikafish(), &Board::start(Game::Xiangqi), &[]).await.unwrap_err(), "not 2");
    assert!(engines.try_table().is_none());
    let elsewhere = thread::spawn(move || {
        drop(used);
        engines.try_table().is_some()
    });
    assert!(elsewhere.join().unwrap());
}

#[tokio::test]
async fn a_warm_process_serves_the_same_setup_after_a_new_game() {
    let rig = Rig::new(&[], "");
    let engines = rig.pool(4, 1).await;
    let mut table = engines.try_table().unwrap();
    first_move(&mut table, &spec("pikafish", 50, &[("MultiPV", "2"), ("Hash", "16")])).await.unwrap();
    rig.write("log", "");
    drop(table);

    let mut table = engines.try_table().unwrap();
    for nodes in [60, 70] {
        first_move(&mut table, &spec("pikafish", nodes, &[("multipv", "02")])).await.unwrap();
    }
    let position = "position startpos";
    assert_eq!(rig.commands(), ["ucinewgame", position, "go nodes 60", position, "go nodes 70"]);
    drop(table);

    first_move(&mut engines.try_table().unwrap(), &pikafish()).await.unwrap();
    assert_eq!(rig.pids().len(), 1, "another setup gets a process of its own");
}

#[tokio::test]
async fn processes_stay_bounded_however_many_setups_come_and_end_with_the_pool() {
    let rig = Rig::new(&[], "");
    let engines = rig.pool(1, 1).await;
    for game in 0..3 {
        let mut table = engines.try_table().unwrap();
        for (index, seat) in [0, 1, 0].into_iter().enumerate() {
            let spec = spec("pikafish", 50, &[("Move Overhead", &format!("{game}{index}"))]);
            table.search(seat, &spec, &Board::start(Game::Xiangqi), &[]).await.unwrap();
            assert!(rig.pids().into_iter().filter(|&pid| !is_reaped(pid)).count() <= 2);
        }
    }
    assert_eq!(rig.pids().len(), 9);
    drop(engines);
    join_all(rig.pids().into_iter().map(until_gone)).await;
    assert_eq!(rig.commands().iter().filter(|&command| command == "quit").count(), 9);
}

#[tokio::test]
async fn no_more_threads_think_than_there_are_cores() {
    for (cores, threads) in [(1, "1"), (2, "2"), (2, "3")] {
        let rig = Rig::new(&["--fault", "slow", "--delay", "0.5"], "");
        let engines = rig.pool(2, cores).await;
        let spec = spec("pikafish", 50, &[("Threads", threads)]);
        let search = async |mut table| first_move(&mut table, &spec).await.unwrap();
        join_all([engines.try_table().unwrap(), engines.try_table().unwrap()].map(search)).await;
        let searches = rig.log().into_iter().filter(|heard| heard.command.starts_with("go"));
        let began: Vec<f64> = searches.map(|heard| heard.time).collect();
        assert!(began[1] - began[0] >= 0.5, "the searches overlapped");
    }
}

#[tokio::test]
async fn a_dropped_search_kills_its_process_and_frees_its_core() {
    let rig = Rig::new(&["--fault", "hang", "--once", "failed"], "");
    let (mut table, spec) = (rig.pool(1, 1).await.try_table().unwrap(), pikafish());
    tokio::select! {
        reply = first_move(&mut table, &spec) => panic!("a hung engine gave {reply:?}"),
        () = eventually("the engine hangs", || rig.path("failed").exists()) => {}
    }
    until_gone(rig.pids()[0]).await;
    assert!(first_move(&mut table, &spec).await.unwrap().choice.is_ok());
}

#[tokio::test]
async fn dropped_discovery_leaves_nothing_running() {
    let rig = Rig::new(&["--fault", "hang", "--in-proof"], "");
    let config = rig.config().unwrap();
    let discovery = tokio::spawn(Engines::discover(config, 1, 1));
    rig.until_searching().await;
    discovery.abort();
    until_gone(rig.pids()[0]).await;
}
