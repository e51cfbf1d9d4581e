//! Loops: what the gate lets through, and what a loop survives.

use std::{fs::File, process::Command};

use herd_checkpoint::{Checkpoint, Config, Origin, Preset};
use herd_client::Publisher;
use herd_jobs::{Round, RoundVerdict, Run, Standing};
use herd_proto::{Client, Message};
use serde_json::Value;

use crate::{
    dashboard::page,
    harness::{Desk, Farm, Process, TOKEN, eventually},
};

const SMALL: &str = "[recipe]\nshape = { width = 32, layers = 1, heads = 1, feed_forward_width = 32 }\nlearning_rate = 0.01\n";
const RATING: &str =
    "[rate]\nanchors = ['random']\ngames = 20\nmax_plies = 160\n[gate]\nsprt = [0, 100]\ngames = 200\n";
const BRIEF_RATING: &str = "[rate]\nanchors = []\nmax_plies = 10\n[gate]\ngames = 2\n";

/// The registry's entry for this name.
fn listed(desk: &Desk, name: &str) -> Value {
    desk.json("models")["models"]
        .as_array()
        .unwrap()
        .iter()
        .find(|model| model["name"] == name)
        .unwrap()
        .clone()
}

fn steps(desk: &Desk, name: &str) -> Vec<u64> {
    listed(desk, name)["checkpoints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kept| kept["step"].as_u64().unwrap())
        .collect()
}

/// With `games.pgn` and `small.toml`, and a cluster that stays up.
fn desk_with_games() -> (Desk, Process) {
    let desk = Desk::new();
    let up = desk.up();
    desk.write("small.toml", SMALL.replace("[recipe]", ""));
    desk.run("selfplay greedy --games 10 --max-plies 40 --seed 1 --out games.pgn").ok();
    (desk, up)
}

fn column(history: &Value, key: &str) -> Vec<String> {
    history["rounds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|round| round[key].as_str().unwrap().to_owned())
        .collect()
}

fn wait_for_round(running: &Process, round: usize) {
    eventually("the round ends", || running.stderr().contains(&format!("round {round}: ")).then_some(()));
}

fn at_step(checkpoint: &Checkpoint, step: u64) -> Checkpoint {
    let config = Config { origin: Origin { step, ..Origin::default() }, ..checkpoint.config().clone() };
    Checkpoint::new(config, checkpoint.values().to_vec()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_passed_gate_moves_best_and_rating_outlives_the_orchestrator() {
    let mut farm = Farm::new(Desk::new());
    let worker = farm.worker("");
    farm.desk.write("small.toml", SMALL.replace("[recipe]", ""));
    farm.desk.run("match alphabeta:depth=2 greedy --games 400 --max-plies 80 --seed 1 --pgn games.pgn").ok();
    farm.desk
        .run("train games.pgn --name teacher --config small.toml --steps 150 --checkpoints 1 --threads 1")
        .ok();
    farm.desk.run("models export teacher strong").ok();
    let strong = Checkpoint::load(&farm.desk.path("strong")).unwrap();
    let weak = Checkpoint::initial(Config { probe: None, ..strong.config().clone() }, 1);

    farm.desk.write("loop.toml", format!("name = 'm'\n{RATING}[keep]\ncheckpoints = 1\nrounds = 1\n"));
    let running = farm.desk.start("loop loop.toml --json");
    eventually("the loop is set", || {
        (farm.desk.redis_says("smembers herd:loops").trim() == "m").then_some(())
    });
    let publisher = Publisher::claim(&Client::new(&farm.address, TOKEN).unwrap(), "m").await.unwrap();
    let publish = async |checkpoint, step| {
        publisher.publish(&at_step(checkpoint, step), vec!["best".into()]).await.unwrap()
    };

    // With no worker, the first round lasts while three more checkpoints come and the orchestrator is killed.
    drop(worker);
    publish(&weak, 1).await;
    farm.desk.wait_for_job("loop.m.1.1");
    for (checkpoint, step) in [(&weak, 2), (&weak, 3), (&strong, 4)] {
        publish(checkpoint, step).await;
    }
    farm.desk.run("predict m@best --moves h2e2").fails(1, "no tag");
    farm.desk.run("models tag m@4 best").fails(1, "only a passed gate");
    farm.restart_orchestrator();
    let _worker = farm.worker("");
    wait_for_round(&running, 2);
    publish(&weak, 5).await;
    wait_for_round(&running, 3);
    publish(&strong, 6).await;
    wait_for_round(&running, 4);

    running.signal("INT");
    let history = running.finish().json();
    assert_eq!(column(&history, "model"), ["m@1", "m@4", "m@5", "m@6"]);
    assert_eq!(column(&history, "verdict")[..3], ["first", "promoted", "refused"]);
    assert_ne!(column(&history, "verdict")[3], "promoted", "the same weights again");
    assert_eq!(history["best"], "m@4");
    let against_random = &history["rounds"][1]["anchors"][0];
    assert_eq!(
        ["wins", "draws", "losses"].map(|key| against_random[key].as_u64().unwrap()).iter().sum::<u64>(),
        20
    );
    assert!(farm.get("/metrics").contains(r#"herd_loop_elo{model="m",anchor="random"}"#));

    let kept = || farm.desk.json("models")["models"][0]["checkpoints"].as_array().unwrap().len();
    eventually("only the best and the latest are kept", || (kept() == 2).then_some(()));
    assert!(farm.desk.job("loop.m.3.gate").is_null() && !farm.desk.job("loop.m.4.gate").is_null());
    farm.desk.run("models tag m@6 best").ok();
}

#[test]
fn a_loop_trains_on_a_sliding_window_and_goes_on_after_it_is_killed() {
    let desk = Desk::new();
    let feed = "[feed]\nplayer = 'greedy'\ngames = 10\nwindow = 20\n";
    let plan = |steps: u64, checkpoints: u32| {
        let training = format!("[train]\nsteps = {steps}\ncheckpoints = {checkpoints}\nthreads = 1\n");
        let settings = format!("\u{feff}name = 'm'\n{training}{SMALL}{feed}{RATING}");
        desk.write("loop.toml", settings.replace("games = 200", "games = 10").replace('\n', "\r\n"));
    };
    // Training does not wait for games, so it gets a budget that outlasts them on any machine.
    plan(200_000, 10_000);
    let killed = desk.start("loop loop.toml");
    eventually("it has published", || killed.stderr().contains("published m@40").then_some(()));
    drop(killed);

    let resumed = desk.start("loop loop.toml");
    eventually("it trains again, and the first batch has left the window", || {
        let has_slid = !desk.home.join("feeds/m/00000001.pgn.zst").exists();
        (has_slid && resumed.stderr().contains("published m@")).then_some(())
    });
    resumed.signal("INT");
    resumed.finish().fails(130, "resuming m from step");
    let steps = steps(&desk, "m").last().unwrap() + 20;
    plan(steps, 1);
    let history = desk.json("loop loop.toml");
    assert_eq!(column(&history, "verdict")[0], "first");
    assert_eq!(column(&history, "model").last().unwrap(), &format!("m@{steps}"));
    let files = std::fs::read_dir(desk.home.join("feeds/m")).unwrap().flatten().map(|file| file.path());
    let batches: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "zst")).collect();
    assert!((2..=4).contains(&batches.len()), "{batches:?}");
    assert_eq!(desk.json("loop loop.toml"), history, "a finished loop has nothing to add");
}

#[test]
fn a_mistake_in_the_file_is_named_before_anything_is_trained() {
    let desk = Desk::new();
    let _up = desk.up();
    for (settings, code, cause) in [
        ("[gate]\ngmes = 10", 1, "did you mean `games`"),
        ("[gate]\ngames = 11", 1, "in pairs"),
        ("[gate]\nsprt = [5, 0]", 1, "[gate]"),
        ("[rate]\nanchors = ['randon']", 1, "randon"),
        ("[rate]\nanchors = ['model:nobody']", 1, "no model named nobody"),
        ("[rate]\nsettings = 'lookahed=1'", 2, "lookahed"),
        ("[train]\nminuts = 1", 1, "did you mean `minutes`"),
        ("[train]\nminutes = 1", 1, "nothing to train on"),
        ("[train]\ndata = 'x'\n[recipe]\nlerning_rate = 1", 1, "learning_rate"),
        (
            "[train]\nsteps = 9\n[feed]\nplayer = 'model:m@best'\ngames = 1\nwindow = 1",
            1,
            "yet to be trained",
        ),
        (
            "[train]\nsteps = 9\ndata = 'x'\n[feed]\nplayer = 'model:m@bset'\ngames = 1\nwindow = 1",
            1,
            "makes only m@best and m@latest",
        ),
        (
            "[train]\nsteps = 9\ndata = 'x'\n[feed]\nplayer = 'model:nobody'\ngames = 1\nwindow = 1",
            1,
            "feed.player: there is no model named nobody",
        ),
    ] {
        desk.write("loop.toml", format!("name = 'm'\n{settings}"));
        desk.run("loop loop.toml").fails(code, cause);
    }
    assert_eq!(desk.json("models")["models"], serde_json::json!([]));
}

#[test]
fn ppo_can_be_the_trainer_and_rounds_keep_their_distance() {
    let (desk, _up) = desk_with_games();
    desk.run("train games.pgn --name start --config small.toml --steps 2 --threads 1").ok();
    let rating =
        "[rate]\nanchors = ['model:start']\ngames = 4\nmax_plies = 20\nevery = 3600\n[gate]\ngames = 4\n";
    let training = "[train]\nfrom = 'start'\nsteps = 40\nthreads = 1\n[ppo]\nmax_plies = 20\n";
    desk.write("loop.toml", format!("name = 'm'\nrules = 'pikafish'\n{training}{rating}"));
    let history = desk.json("loop loop.toml");
    let rated = column(&history, "model");
    assert!(rated.len() <= 2 && rated.last().unwrap() == "m@40", "{rated:?}");
    assert_eq!(history["rounds"][0]["anchors"][0]["opponent"], "model:start");
    assert_eq!(desk.json("report loop.m.1.1")["rules"], "pikafish");
    assert_eq!(history["best"], "m@0", "four games cannot pass the gate");
}

#[test]
fn a_default_limit_deletes_no_checkpoint_that_was_made_without_it() {
    let (desk, _up) = desk_with_games();
    desk.run("train games.pgn --name m --config small.toml --checkpoints 24 --steps 24 --threads 1").ok();
    let trained = Vec::from_iter(1..=24);
    desk.write("loop.toml", format!("name = 'm'\n{BRIEF_RATING}"));
    let watching = desk.start("loop loop.toml");
    wait_for_round(&watching, 1);
    watching.signal("INT");
    watching.finish();
    assert_eq!(steps(&desk, "m"), trained);

    // A loop that takes the run over prunes what it adds, but for a checkpoint that is being rated.
    let training = "[train]\ndata = 'games.pgn'\nsteps = 48\ncheckpoints = 48\nthreads = 1\n";
    desk.write("loop.toml", format!("name = 'm'\n{training}{BRIEF_RATING}"));
    desk.run("loop loop.toml").ok();
    let kept = steps(&desk, "m");
    assert!(kept.starts_with(&trained) && (44..=45).contains(&kept.len()), "{kept:?}");

    desk.write("loop.toml", format!("name = 'n'\n{training}keep = 30\n{SMALL}{BRIEF_RATING}"));
    desk.run("loop loop.toml").ok();
    let kept = steps(&desk, "n");
    assert!(kept.ends_with(&Vec::from_iter(19..=48)) && kept.len() <= 32, "{kept:?}");

    let ppo = "ppo p --from m --threads 1 --set batch_games=2 --set max_plies=12 --checkpoints 100";
    desk.run(&format!("{ppo} --steps 10 --keep 100")).ok();
    desk.run(&format!("{ppo} --steps 11 --resume")).ok();
    assert_eq!(steps(&desk, "p"), Vec::from_iter(0..=11));
}

#[test]
fn a_loop_waits_for_the_first_games_of_its_own_model() {
    let (desk, _up) = desk_with_games();
    let run = |name: &str, checkpoints: u32| {
        let training =
            format!("[train]\ndata = 'games.pgn'\nsteps = 2\ncheckpoints = {checkpoints}\nthreads = 1\n");
        let feed = format!("[feed]\nplayer = 'model:{name}@best,temperature=1'\ngames = 3\nwindow = 3\n");
        desk.write("loop.toml", format!("name = '{name}'\n{training}{feed}{SMALL}{BRIEF_RATING}"));
        desk.run("loop loop.toml")
    };
    run("m", 2).ok();
    desk.run("models export m last").ok();
    assert_eq!(
        Vec::from_iter(
            Checkpoint::load(&desk.path("last"))
                .unwrap()
                .config()
                .origin
                .data
                .iter()
                .map(|source| source.name())
        ),
        ["games.pgn", "00000001.pgn.zst"]
    );
    run("n", 1).fails(1, "learnt from none of its games");
}

#[test]
fn a_checkpoint_that_is_worse_than_its_parent_does_not_become_best() {
    let (desk, _up) = desk_with_games();
    desk.run("match alphabeta:depth=1 greedy --games 200 --max-plies 80 --seed 1 --pgn good.pgn").ok();
    desk.run("train good.pgn --name parent --config small.toml --steps 100 --checkpoints 1 --threads 1").ok();

    // These learning rates wreck it.
    let training = "[train]\nfrom = 'parent'\ndata = 'games.pgn'\nsteps = 4\ncheckpoints = 1\nthreads = 1\n";
    desk.write("loop.toml", format!("name = 'm'\n{training}[recipe]\nlearning_rate = 3\n{RATING}"));
    let history = desk.json("loop loop.toml");
    assert_eq!(column(&history, "verdict").last().unwrap(), "refused");
    assert_eq!(history["best"], "m@0");
    let opinion =
        |model: &str| desk.json(&format!("predict {model}"))["probabilities"].as_object().unwrap().clone();
    assert_eq!(opinion("m@best"), opinion("parent"));

    let wrecking = "--set learning_rate=3 --set batch_games=8 --set value_warmup_steps=0 --steps 4";
    desk.run(&format!("ppo p --from parent {wrecking} --checkpoints 1 --threads 1")).ok();
    assert_eq!(listed(&desk, "p")["tags"]["best"], 0);
    // One that plays the same moves scores exactly half, which is enough.
    desk.run("ppo q --from parent --set learning_rate=1e-9 --set batch_games=1 --steps 1 --threads 1").ok();
    assert_eq!(listed(&desk, "q")["tags"]["best"], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_history_too_long_for_one_message_is_read_whole_and_then_only_its_news() {
    const ROUNDS: u64 = 600;
    let farm = Farm::new(Desk::new());
    let client = Client::new(&farm.address, TOKEN).unwrap();
    let config = Config::new(herd_rules::Game::Xiangqi, Preset::ALL[0].family, Preset::ALL[0].shape).unwrap();
    let candidate = herd_client::upload_checkpoint(&client, &Checkpoint::initial(config, 1)).await.unwrap();
    let mut commands = Vec::new();
    for number in 1..=ROUNDS {
        let gate = Some(Standing { job: "x".repeat(30_000), ..Standing::default() });
        let round = Round {
            number,
            candidate: candidate.clone(),
            best: None,
            verdict: RoundVerdict::Refused,
            gate,
            anchors: Vec::new(),
            started_ms: 0,
        }
        .encode();
        commands.extend(
            format!("*3\r\n$5\r\nRPUSH\r\n$19\r\nherd:model:m:rounds\r\n${}\r\n", round.len()).bytes(),
        );
        commands.extend(round.iter().chain(b"\r\n"));
    }
    farm.desk.write("commands", commands);
    let mut pipe = Command::new("redis-cli");
    pipe.arg("-s").arg(farm.desk.path("redis.sock")).arg("--pipe");
    assert!(pipe.stdin(File::open(farm.desk.path("commands")).unwrap()).output().unwrap().status.success());

    farm.desk.write("loop.toml", "name = 'm'");
    let running = farm.desk.start("loop loop.toml --json");
    eventually("it has read them", || {
        ["round 600: ", "error"].iter().any(|end| running.stderr().contains(end)).then_some(())
    });
    running.signal("INT");
    assert_eq!(column(&running.finish().json(), "verdict").len() as u64, ROUNDS);
    assert!(page(&farm, "/models/m").contains("0 promoted of 600 rated"));

    let mut run = Run::default();
    client.update_run("m", &mut run).await.unwrap();
    assert!(run.rounds.iter().map(|round| round.number).eq(1..=ROUNDS));
    run.rounds[0].started_ms = 1;
    client.update_run("m", &mut run).await.unwrap();
    assert_eq!((run.rounds.len() as u64, run.rounds[0].started_ms), (ROUNDS, 1), "nothing is fetched again");
    farm.desk.redis_says("ltrim herd:model:m:rounds 0 9");
    client.update_run("m", &mut run).await.unwrap();
    assert_eq!((run.rounds.len(), run.rounds[0].started_ms), (10, 0), "unless Redis has lost some");
}
