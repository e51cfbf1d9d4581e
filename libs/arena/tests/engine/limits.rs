//! Limits that an engine lacks, with Debian's Ethereal 12 and Toga II.

use herd_arena::engine::{EngineError, EngineSpec, Engines};
use herd_rules::{Board, Game};

use crate::rig::*;

const DEBIANS: &str = "enabled = false\n[ethereal]\ncommand = 'ethereal-chess'\n[toga2]";

async fn play_a_move(engines: &Engines, game: Game, spec: &EngineSpec) -> Result<(), EngineError> {
    let start = Board::start(game);
    let reply = engines.try_table().unwrap().search(0, spec, &start, &[]).await?;
    start.check(reply.choice.unwrap()).unwrap();
    Ok(())
}

fn rung(name: &str, nodes: u64) -> EngineSpec {
    EngineSpec { is_ladder_rung: true, ..spec(name, nodes, &[]) }
}

#[tokio::test]
async fn an_engine_is_refused_only_the_limit_that_it_lacks() {
    let rig = Rig::new(&[], DEBIANS);
    let engines = rig.pool(1, 1).await;
    for (name, cause) in [("ethereal", "nodes whatever the limit"), ("toga2", "searches on past the limit")] {
        let unlimited = EngineSpec { name: name.into(), ..EngineSpec::default() };
        let by_depth = EngineSpec { depth: Some(3), ..unlimited.clone() };
        play_a_move(&engines, Game::Chess, &by_depth).await.unwrap();
        play_a_move(&engines, Game::Chess, &EngineSpec { movetime: Some(50), ..unlimited }).await.unwrap();
        for by_nodes in [spec(name, 4096, &[]), EngineSpec { nodes: Some(9), ..by_depth }] {
            let error = play_a_move(&engines, Game::Chess, &by_nodes).await.unwrap_err();
            assert!(error.is_permanent());
            assert_says(&error, &format!("{name} does not obey `nodes`"));
            assert_says(&error, cause);
        }
    }
}

#[tokio::test]
async fn an_engine_with_one_way_to_play_plays_matches_but_no_ladder() {
    for (arguments, cause) in [
        (&["--go", "depth 1"][..], "nodes whatever the limit"),
        (&["--silent"], "reports no count of its nodes"),
    ] {
        let rig = Rig::new(arguments, "");
        let engines = rig.pool(1, 1).await;
        play_a_move(&engines, Game::Xiangqi, &pikafish()).await.unwrap();
        assert_says(play_a_move(&engines, Game::Xiangqi, &rung("pikafish", 16)).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_rung_beyond_what_an_engine_searches_is_refused() {
    let rig = Rig::new(&["--go", "{} depth 4"], "");
    let engines = rig.pool(1, 1).await;
    play_a_move(&engines, Game::Xiangqi, &rung("pikafish", 256)).await.unwrap();
    let error = play_a_move(&engines, Game::Xiangqi, &rung("pikafish", 1_000_000)).await.unwrap_err();
    assert_says(error, "on the rung of 1000000");
}

#[tokio::test]
async fn an_engine_that_ignores_depth_is_refused_it() {
    let rig = Rig::new(&["--ignore-depth"], "");
    let by_depth = EngineSpec { nodes: None, depth: Some(9), ..pikafish() };
    let error = play_a_move(&rig.pool(1, 1).await, Game::Xiangqi, &by_depth).await.unwrap_err();
    assert_says(error, "does not obey `depth`");
}
