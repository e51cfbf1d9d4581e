use std::fs;

use herd_arena::engine::EngineConfig;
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
    let expected = ["no program \"absent\"", "does not start", "no answer to `uci`", "it printed nothing"];
    assert_eq!(engines.refusals().len(), expected.len());
    for ((_, refusal), expected) in engines.refusals().iter().zip(expected) {
        assert_says(refusal, expected);
    }
}

#[tokio::test]
async fn weights_are_in_the_identity_wherever_they_are_named_and_no_game_begins_once_they_change() {
    let lc0 = [
        "--declare",
        "EvalFile type string default pikafish.nnue",
        "WeightsFile type string default <autodiscover>",
    ];
    for (arguments, settings, file) in [
        (&[][..], "", "bin/pikafish.nnue"),
        (&["--weights", "net.pt"], "", "net.pt"),
        (&["--weights=net.pt"], "", "net.pt"),
        (&["--weights", "python engine.py --weights 'net.pt'; true"], "", "net.pt"),
        (&["--weights", "model"], "", "model/net.pt"),
        (&[], "files = ['net.pt']", "net.pt"),
        (&lc0, "options.WeightsFile = 'net.pt'", "net.pt"),
        (&lc0, "network = 'net.pt'", "net.pt"),
    ] {
        let rig = Rig::new(arguments, settings);
        fs::create_dir(rig.path("model")).unwrap();
        rig.write(file, "old weights");
        let engines = rig.pool(1, 1).await;
        let play = async || first_move(&mut engines.try_table().unwrap(), &pikafish()).await;
        rig.write(file, "old weights");
        play().await.unwrap();

        // The process that has just played is still there.
        rig.write(file, "new weights");
        let error = play().await.unwrap_err();
        assert!(!error.is_permanent());
        assert_says(
            error,
            &format!("{} has changed", file.trim_start_matches("bin/").trim_end_matches("/net.pt")),
        );
        assert_ne!(identity(&rig).await, engines.offers()[0].identity, "{arguments:?} {settings}");
    }
    assert_says(Rig::new(&lc0, "").refusal().await, "it would choose its own weights");
}

#[tokio::test]
async fn a_configured_rating_limits_the_engines_strength() {
    let rig = Rig::new(&[], "enabled = false\n[weak]\ncommand = 'fairy-stockfish'\noptions.UCI_Elo = 1500");
    assert_says(&rig.pool(1, 1).await.offers()[0].identity, "UCI_Elo=1500, UCI_LimitStrength=true");
}

#[tokio::test]
async fn a_wrapper_finds_debians_engines() {
    let rig = Rig::new(&[], "enabled = false\n[wrapped]\ncommand = 'sh'\nargs = ['-c', 'exec toga2']");
    assert_eq!(rig.pool(1, 1).await.offers()[0].identity, "Toga II 3.0");
}

#[tokio::test]
async fn a_log_among_the_arguments_is_not_taken_for_weights() {
    let rig = Rig::new(&["--weights", "."], "");
    let first = identity(&rig).await;
    rig.write("log", "an earlier run\n");
    let engines = rig.pool(1, 1).await;
    assert_eq!(engines.offers()[0].identity, first);
    first_move(&mut engines.try_table().unwrap(), &pikafish()).await.unwrap();
}

#[tokio::test]
async fn a_network_that_the_engine_ignores_is_not_credited_with_its_play() {
    let rig = Rig::new(&["--network-prefix", "xiangqi"], "network = 'bin/pikafish.nnue'");
    assert_says(rig.refusal().await, "ignores its network");
    let found_beside_it = Rig::new(&["--network-prefix", "xiangqi"], "");
    assert_eq!(identity(&found_beside_it).await, "Pikafish dev-20270102-nogit");
}
