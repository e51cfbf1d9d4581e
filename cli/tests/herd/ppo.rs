use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_proto::{
    Client, rpc,
    wire::{Reference, Run},
};
use herd_rules::Game;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::harness::{Desk, Farm, TOKEN, eventually};

/// An untrained model. `noise` makes it prefer some moves, and every token that it sees matter.
pub fn write_model(desk: &Desk, folder: &str, game: Game, family: Family, context: usize, noise: f32) {
    let config = Config::new(game, family, Shape::of(family, [16, 1, 2, 16, context])).unwrap();
    let (calm, mut rng) = (Checkpoint::initial(config, 1).with_value_head(), StdRng::seed_from_u64(1));
    let values = calm.values().iter().map(|value| value + rng.random_range(-noise..=noise)).collect();
    Checkpoint::new(calm.config().clone(), values).unwrap().save(&desk.path(folder)).unwrap();
}

#[tokio::main(flavor = "current_thread")]
pub async fn run_of(farm: &Farm, name: &str) -> Option<Run> {
    rpc!(Client::new(&farm.address, TOKEN).unwrap(), get_run, Reference { text: name.into() }).await.ok()
}

pub fn curve(run: &Run, name: &str) -> Vec<f64> {
    let points: Vec<f64> = run.samples.iter().filter_map(|sample| sample.values.get(name).copied()).collect();
    assert!(!points.is_empty(), "there is no {name}");
    points
}

fn score_against_random(desk: &Desk, model: &str) -> f64 {
    let played = desk.json(&format!("match model:{model} random --games 200 --max-plies 150 --seed 1"));
    (played["wins"].as_f64().unwrap() + played["draws"].as_f64().unwrap() / 2.0) / 200.0
}

/// Timing, which no seed settles, decides which weights play and judge each batch. So the runs are long enough to
/// clear this by a wide margin.
#[track_caller]
pub fn assert_stronger(desk: &Desk, start: &str, model: &str) {
    let [before, after] = [start, model].map(|model| score_against_random(desk, model));
    println!("{before} became {after}");
    assert!(after > before + 0.15, "{before} became {after}");
}

/// With contexts of 16 plies, most of these moves are played after a window has moved on.
#[test]
fn the_trainer_finds_the_workers_log_probabilities_and_values_in_every_family() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    desk.write(
        "still.toml",
        "\u{feff}learning_rate = 1e-9\r\nprecision = 'f32'\r\ntemperature = 0.7\r\nbatch_games = 4\r\n\
         batches_ahead = 1\r\nmax_plies = 61\r\nopponents = ['random']\r\n",
    );
    for (game, family, context) in [
        (Game::Xiangqi, Family::Sighted, 16),
        (Game::Chess, Family::Board, 16),
        (Game::Xiangqi, Family::Elephantformer, 64),
        (Game::Chess, Family::ChessLlama, 16),
        (Game::Xiangqi, Family::Chessgpt, 16),
    ] {
        write_model(desk, &format!("{family}-start"), game, family, context, 0.4);
        let from = format!("--from ./{family}-start --config still.toml --threads 1");
        let trained = desk.json(&format!("ppo {family} {from} --steps 3 --checkpoints 1"));
        assert!(trained["positions"].as_u64().unwrap() > 150, "{trained}");
        let run = run_of(&farm, &family.to_string()).unwrap();
        for name in ["policy_drift", "value_drift"] {
            assert!(curve(&run, name).iter().all(|&drift| drift < 1e-4), "{family}: {:?}", run.samples);
        }
        assert!(desk.json(&format!("predict {family}"))["win"].is_f64(), "{family}");
    }
    // The same measure does see weights that have moved. Until the end, workers have only those of step 0.
    let moving = "--config still.toml --set learning_rate=5e-2 --steps 3 --checkpoints 1 --threads 1";
    desk.json(&format!("ppo moved --from sighted {moving}"));
    assert!(*curve(&run_of(&farm, "moved").unwrap(), "policy_drift").last().unwrap() > 1e-2);
    assert_eq!(desk.json("jobs")["jobs"].as_array().unwrap().len(), 0);
}

#[test]
fn a_run_that_is_killed_and_resumed_learns_to_win_and_leaves_little_behind() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    write_model(desk, "start", Game::Xiangqi, Family::Sighted, 32, 0.0);
    desk.write(
        "quick.toml",
        "learning_rate = 1e-2\nbatch_games = 24\nmax_plies = 150\nopponents = ['random', 'greedy']\n\
         pool_every = 16\npublish_every = 4\nvalue_warmup_steps = 4\nkl_weight = 0\nmaterial_share = 0.9\nvalue_weight = 1\n",
    );
    let first = desk
        .start("ppo m --from ./start --config quick.toml --steps 200 --keep 2 --devices cpu,cpu --threads 2");
    eventually("a past checkpoint is in the pool", || run_of(&farm, "m")?.model?.tags.get("pool-1").copied());
    drop(first);
    desk.end_claim("m");

    let resumed = desk.run("ppo m --resume --keep 2 --threads 1 --json").ok();
    assert!(resumed.stderr.contains("resuming m from step"), "{}", resumed.stderr);
    let scores = resumed.json()["scores"].clone();
    assert_eq!(resumed.json()["model"], "m@200");
    assert!(["random", "greedy", "start"].iter().all(|opponent| scores[opponent].is_f64()), "{scores}");

    let model = run_of(&farm, "m").unwrap().model.unwrap();
    assert!(model.tags["start"] == 0 && model.tags["pool-2"] > 16, "{:?}", model.tags);
    assert_eq!(
        model.tags["best"] == 200,
        resumed.stderr.contains("and becomes the best"),
        "{}",
        resumed.stderr
    );
    assert!(model.checkpoints.len() <= 7, "{:?}", model.checkpoints);
    assert_eq!(desk.json("jobs")["jobs"].as_array().unwrap().len(), 0);
    assert_stronger(desk, "m@start", "m");
}

#[test]
fn stored_games_teach_the_winner_s_moves() {
    let desk = Desk::new();
    let _up = desk.up();
    write_model(&desk, "start", Game::Xiangqi, Family::Sighted, 32, 0.0);
    desk.run("match alphabeta:depth=1 random --games 320 --seed 1 --pgn games.pgn").ok();
    let settings = "--set learning_rate=1e-2 --set batch_games=16 --set value_warmup_steps=0 --set lambda=1 --set value_weight=1";
    let trained = desk.json(&format!("ppo m --from ./start --data games.pgn {settings} --threads 1"));
    assert_eq!(trained["model"], "m@20");
    let shown = desk.json("models show m");
    assert_eq!([&shown["recipe"]["lambda"], &shown["recipe"]["discount"]], [1.0, 0.99]);
    assert_eq!(shown["parent"]["hash"], desk.json("models show ./start")["hash"]);
    assert!(shown["data"][0]["hash"].is_string(), "{shown}");
    desk.run(&format!("ppo longer --from ./start --data games.pgn {settings} --steps 60 --threads 1")).ok();
    assert_stronger(&desk, "./start", "longer");

    desk.run("ppo m --resume").fails(2, "can only be resumed with it");
    assert_eq!(desk.json("ppo m --resume --data games.pgn --steps 22 --threads 1")["model"], "m@22");
    desk.run("match greedy random --games 4 --seed 2 --pgn other.pgn").ok();
    desk.run("ppo m --resume --data other.pgn --steps 23").fails(1, "--accept-changed-data");
    assert_eq!(
        desk.json("ppo m --resume --data other.pgn --steps 23 --accept-changed-data")["model"],
        "m@23"
    );
    desk.run("train games.pgn --name m --resume").fails(1, "not of a supervised run");
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let desk = Desk::new();
    let _up = desk.up();
    write_model(&desk, "start", Game::Xiangqi, Family::Sighted, 16, 0.0);
    desk.run("ppo m").fails(2, "--from");
    desk.run("ppo m --resume").fails(2, "give --from");
    for (words, code, cause) in [
        ("--game chess", 2, "plays xiangqi"),
        ("--set kl_wieght=1", 1, "did you mean `kl_weight`"),
        ("--set temperature=0", 1, "temperature is 0"),
        ("--set batch_games=0", 1, "batch_games is 0"),
        ("--set opponents=['nobody']", 1, "unknown player"),
        ("--set opponents=['model:nobody']", 1, "the opponent \"model:nobody\""),
    ] {
        desk.run(&format!("ppo m --from ./start {words}")).fails(code, cause);
    }
    // None of those has taken the name.
    assert_eq!(desk.json("models")["models"].as_array().unwrap().len(), 0);

    let alone = Desk::new();
    let words = format!("ppo m --from {} --set opponents=['engine:absent']", desk.path("start").display());
    alone.run(&words).fails(1, "engine:absent");
}
