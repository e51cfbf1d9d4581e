use std::fs;

use herd_players::engine::EngineConfig;
use herd_rules::Game;

use crate::rig::*;

async fn identity(rig: &Rig) -> String {
    let engines = rig.pool(1, 1).await;
    assert_eq!(engines.offers()[0].games, [Game::Xiangqi]);
    engines.offers()[0].identity.clone()
}

#[test]
fn mistakes_in_the_file_are_named() {
    for (settings, expected) in [
        ("netwrok = 'x'", "unknown field `netwrok`"),
        ("timeout_seconds = 0", "timeout_seconds must be above 0"),
        ("depth_timeout_seconds = nan", "depth_timeout_seconds must be above 0"),
        ("min_nodes_per_second = 0", "nonzero"),
        ("options.evalfile = 'x'", "write network ="),
        ("options.UCI_Variant = 'shogi'", "Herd sets"),
        ("options.Hash = [1]", "a string, a number or a boolean"),
        ("options.NumaPolicy = \"a\\nquit\"", "control character"),
        ("['two words']", "an engine's name"),
    ] {
        let error = Rig::new(&[], settings).config().unwrap_err();
        assert_says(&error, "engines.toml");
        assert_says(&error, expected);
    }
    let missing = Rig::new(&[], "").path("missing.toml");
    assert_says(EngineConfig::load(Some(&missing)).unwrap_err(), "missing.toml");
}

#[tokio::test]
async fn identity_follows_play_and_not_how_the_file_is_written() {
    let plain = identity(&Rig::new(&[], "")).await;
    let hash = blake3::hash(b"weights").to_hex();
    assert_eq!(plain, format!("Pikafish dev-20270102-nogit, network {}", &hash[..16]));

    let moved = "network = 'net.bin'\noptions = { threads = 1, Ponder = false, 'Debug Log File' = 'debug' }";
    let moved = Rig::new(&[], moved);
    fs::rename(moved.path("bin/pikafish.nnue"), moved.path("net.bin")).unwrap();
    let text = fs::read_to_string(moved.path("engines.toml")).unwrap();
    moved.write("engines.toml", &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(identity(&moved).await, plain);

    moved.write("net.bin", "other weights");
    assert_ne!(identity(&moved).await, plain);
    assert_ne!(identity(&Rig::new(&["--id", "Pikafish 2"], "")).await, plain);
    assert_eq!(identity(&Rig::new(&[], "options.hash = 32")).await, format!("{plain}, Hash=32"));
}

#[tokio::test]
async fn pikafish_without_its_network_is_refused_with_advice_and_its_own_words() {
    let rig = Rig::new(&[], "");
    fs::remove_file(rig.path("bin/pikafish.nnue")).unwrap();
    let refusal = rig.refusal().await;
    assert_says(&refusal, "put pikafish.nnue beside");
    assert_says(&refusal, "The network file pikafish.nnue was not loaded successfully");
}

#[tokio::test]
async fn an_engine_that_fails_its_proof_is_refused_and_stopped() {
    for (arguments, settings, expected) in [
        (&[][..], "network = 'gone.nnue'", "gone.nnue"),
        (&[], "options.Hsah = 1", "did you mean \"Hash\"?"),
        (&["--fault", "illegal", "--in-proof"], "", "opens with \"a0a9\""),
        (&["--fault", "exit", "--in-proof"], "", "out of bamboo"),
    ] {
        let rig = Rig::new(arguments, settings);
        assert_says(rig.refusal().await, expected);
        until_gone(rig.pids()[0]).await;
    }
}

#[tokio::test]
async fn a_program_that_is_no_engine_spoils_no_other() {
    let others = "[absent]\n[data]\ncommand = './engines.toml'\n[mute]\ncommand = 'sleep'\nargs = ['600']\n\
                  timeout_seconds = 0.2\n[quitter]\ncommand = 'false'";
    let engines = Rig::new(&[], others).discover(1, 1).await;
    assert_eq!(engines.offers()[0].name, "pikafish");
    let expected = ["no program \"absent\"", "does not start", "hung: no `uciok`", "it printed nothing"];
    assert_eq!(engines.refusals().len(), expected.len());
    for ((_, refusal), expected) in engines.refusals().iter().zip(expected) {
        assert_says(refusal, expected);
    }
}

#[tokio::test]
async fn a_network_replaced_after_the_proof_does_not_play() {
    let rig = Rig::new(&[], "");
    let mut table = rig.pool(1, 1).await.try_table().unwrap();
    rig.write("bin/pikafish.nnue", "newer weights");
    let error = first_move(&mut table, &pikafish()).await.unwrap_err();
    assert!(!error.is_permanent());
    assert_says(error, "pikafish.nnue has changed");
}
