use herd_checkpoint::Family;
use herd_rules::Game;

use crate::{
    harness::{Desk, Farm, eventually},
    ppo::{curve, run_of, write_model},
};

const QUICK: &str =
    "sims = 8\ncheap_sims = 2\nmax_plies = 40\nbatch_games = 4\ngames_ahead = 8\ngate_games = 2\n";

/// With contexts of 16 plies, most of these moves are searched after a window has moved on.
#[test]
fn every_family_learns_from_its_own_searches() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    desk.write("quick.toml", QUICK);
    for (game, family, context) in [
        (Game::Xiangqi, Family::Sighted, 16),
        (Game::Chess, Family::Tactical, 16),
        (Game::Chess, Family::Board, 16),
        (Game::Xiangqi, Family::Elephantformer, 64),
        (Game::Chess, Family::ChessLlama, 16),
        (Game::Xiangqi, Family::Chessgpt, 18),
    ] {
        write_model(desk, &format!("{family}-start"), game, family, context, 0.1);
        let from = format!("--from ./{family}-start --config quick.toml --threads 1");
        let trained = desk.json(&format!("alphazero {family} {from} --steps 2 --checkpoints 1"));
        assert_eq!(trained["model"], format!("{family}@2"));
        let run = run_of(&farm, &family.to_string()).unwrap();
        assert!(curve(&run, "game_plies").iter().all(|plies| (10.0..=40.0).contains(plies)), "{family}");
        assert!(curve(&run, "value_loss").iter().all(|&loss| loss > 0.0), "{family}");
        assert_eq!(run.model.unwrap().tags["start"], 0);
    }
    let shown = desk.json("models show sighted");
    assert_eq!((&shown["recipe"]["sims"], &shown["recipe"]["batch_games"]), (&8.into(), &4.into()));
    assert_eq!((&shown["recipe"]["max_plies"], &shown["family"]), (&40.into(), &"tactical".into()));
    let moves = |model: &str| desk.json(&format!("predict {model} --moves h2e2"))["probabilities"].take();
    assert_eq!(moves("sighted@start"), moves("./sighted-start"));
    assert!(moves("sighted").is_object() && moves("sighted") != moves("sighted@start"));
    assert_eq!(desk.json("jobs")["jobs"].as_array().unwrap().len(), 0);
}

#[test]
fn a_run_from_nothing_that_is_killed_and_resumed_learns_to_win() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    desk.write(
        "small.toml",
        "sims = 16\nfull_share = 1\nmax_plies = 60\ngames_ahead = 16\npublish_every = 8\ngate_games = 20\n\
         learning_rate = 1e-2\nbatch_games = 8\n[shape]\nwidth = 16\nheads = 1\nlayers = 1\nfeed_forward_width = 16\n",
    );
    let first = desk.start("alphazero m --config small.toml --steps 100 --threads 1");
    eventually("a state is saved", || {
        run_of(&farm, "m")?.model?.tags.get("latest").filter(|&&step| step > 10).copied()
    });
    drop(first);
    desk.end_claim("m");

    let resumed = desk.run("alphazero m --resume --threads 1 --json").ok();
    assert!(resumed.stderr.contains("resuming m from step"), "{}", resumed.stderr);
    assert_eq!(resumed.json()["model"], "m@100");
    assert_eq!(desk.json("jobs")["jobs"].as_array().unwrap().len(), 0);
    let shown = desk.json("models show m");
    assert_eq!(shown["family"], "tactical");
    crate::ppo::assert_stronger(desk, "m@start", "m");
    desk.run("ppo m --resume").fails(1, "not of a PPO run");
}

#[test]
fn a_loop_begins_with_the_parent_as_its_best_and_mixes_recorded_games_in() {
    let desk = Desk::new();
    let _up = desk.up();
    write_model(&desk, "start", Game::Chess, Family::Sighted, 16, 0.1);
    desk.run("selfplay greedy --game chess --games 8 --max-plies 30 --out games.pgn").ok();
    desk.write(
        "loop.toml",
        format!(
            "name = 'm'\ntrain = {{ from = './start', data = 'games.pgn', steps = 3, threads = 1 }}\n\
             rate = {{ anchors = ['random'], games = 2, max_plies = 20 }}\ngate.games = 2\n[alphazero]\n{QUICK}"
        ),
    );
    // Two games cannot pass the gate.
    assert_eq!(desk.json("loop loop.toml")["best"], "m@0");
    assert_eq!(desk.json("models show m")["model"], "m@3");
    assert!(desk.json("models show m")["data"].to_string().contains("games.pgn"));

    for (words, code, cause) in [
        ("--from m --game xiangqi", 2, "plays chess"),
        ("--set cheep_sims=1", 1, "did you mean `cheap_sims`"),
        ("--from m --preset sighted-small", 1, "leave out `preset`"),
    ] {
        desk.run(&format!("alphazero other {words}")).fails(code, cause);
    }
}
