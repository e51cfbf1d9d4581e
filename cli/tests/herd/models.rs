use herd_checkpoint::{Checkpoint, Config, Origin, Precision, Preset, Shape};
use herd_client::Publisher;
use herd_jobs::BlobHash;
use herd_model::{Device, Model};
use herd_proto::Client;
use herd_rules::{Game, Referee};
use serde_json::json;

use crate::{
    dashboard::page,
    harness::{Desk, Farm, TOKEN, eventually},
};

pub const SMALL: &str = "learning_rate = 5e-3\nprecision = 'f32'\n[shape]\nwidth = 32\nlayers = 1\nheads = 2\nfeed_forward_width = 32\ncontext = 32\n";

/// A desk with `small.toml`, and `games.pgn` by a player that always takes what it can.
pub fn studio() -> Desk {
    let desk = Desk::new();
    desk.write("small.toml", SMALL);
    desk.run("selfplay alphabeta:depth=1 --games 300 --max-plies 70 --seed 1 --out games.pgn").ok();
    desk
}

fn untrained(step: u64) -> Checkpoint {
    let shape =
        Shape { width: 32, layers: 1, heads: 2, feed_forward_width: 32, context: 32, ..Preset::ALL[0].shape };
    let config = Config::new(Game::Xiangqi, Preset::ALL[0].family, shape).unwrap();
    Checkpoint::initial(Config { origin: Origin { step, ..Origin::default() }, ..config }, step)
}

#[test]
fn a_trained_model_is_published_scored_and_beats_random() {
    let mut desk = studio();
    // On a GPU, rounding depends on the batch.
    desk.variables.push(("HERD_DEVICE", "cpu".into()));
    let _up = desk.up();
    desk.write("bad.pgn", "[Event \"fine\"]\n1. H2-E2 *\n\n[Event \"not\"]\n1. A0-A5 *\n");
    let run = desk.run("train games.pgn games.pgn bad.pgn --name m --config small.toml --steps 120 --checkpoints 3 --threads 2 --json").ok();
    assert!(
        ["bad.pgn:5", "601 games read, 1 skipped (1 illegal move), 300 duplicates"]
            .iter()
            .all(|part| run.stderr.contains(part)),
        "{}",
        run.stderr
    );
    let trained = run.json();
    assert_eq!((&trained["model"], &trained["steps"]), (&"m@120".into(), &120.into()));
    let listed = &desk.json("models")["models"][0];
    assert_eq!(
        (listed["checkpoints"].as_array().unwrap().len(), &listed["tags"]["latest"]),
        (3, &120.into())
    );

    desk.run("selfplay alphabeta:depth=1 --games 60 --max-plies 70 --seed 2 --out other.pgn").ok();
    let [early, late] = ["m@40", "m@best"].map(|model| desk.json(&format!("score {model} other.pgn")));
    assert_eq!(late["positions"], desk.games("other.pgn").iter().map(|game| game.moves.len()).sum::<usize>());
    assert!(
        late["accuracy"].as_f64().unwrap() > 0.2
            && late["perplexity"].as_f64() < early["perplexity"].as_f64(),
        "{early} {late}"
    );
    let result = desk.json("match model:m random --games 200 --seed 1");
    assert!(
        result["score"].as_f64().unwrap() > 0.7 && result["players"][0]["model_hash"] == trained["hash"],
        "{result}"
    );

    // A folder, a name, a step, a hash and a tag all mean the same weights.
    desk.run("models export m out").ok();
    desk.run("models export m@40 out").fails(1, "exists");
    assert_eq!(desk.json("models import out --name copy")["hash"], trained["hash"]);
    desk.run("models tag m@120 good").ok();
    let predicted = desk.json("predict m --moves h2e2~h9g7");
    for same in ["./out", "out", "copy", "m@good", &format!("m@{}", &trained["hash"].as_str().unwrap()[..10])]
    {
        assert_eq!(desk.json(&format!("predict {same} --moves h2e2~h9g7")), predicted);
    }
    let probabilities = predicted["probabilities"].as_object().unwrap();
    assert!(
        probabilities.len() == 35
            && (probabilities.values().map(|p| p.as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9
    );
    assert_eq!(
        desk.json("match model:./out random --games 200 --seed 1 --cache-mb 0")["pentanomial"],
        result["pentanomial"]
    );

    desk.run("train games.pgn --name m --steps 1").fails(1, "never overwritten");
    desk.run("predict m@41").fails(1, "no tag, step or hash");
    desk.run("match model:m random --games 2 --game chess").fails(2, "plays xiangqi, not chess");
}

#[tokio::test(flavor = "multi_thread")]
async fn self_play_follows_a_tag_between_games_and_keeps_the_last_good_model() {
    let farm = Farm::new(Desk::new());
    let (desk, worker, client) =
        (&farm.desk, farm.worker("--device cpu"), Client::new(&farm.address, TOKEN).unwrap());
    let publisher = Publisher::claim(&client, "m").await.unwrap();
    publisher.publish(&untrained(1), vec![]).await.unwrap();
    desk.run(
        "selfplay model:m@latest,precision=f32 --games 1000000 --max-plies 40 --seed 1 --detach --id play",
    )
    .ok();
    desk.wait_for_games("play", 1);

    worker.signal("STOP");
    let damaged = publisher.publish(&untrained(2), vec![]).await.unwrap();
    desk.write(&format!("store/blobs/{}", damaged.hash), "damaged");
    worker.signal("CONT");
    eventually("the damage is noticed", || worker.stderr().contains("last good one").then_some(()));
    publisher.publish(&untrained(3), vec![]).await.unwrap();
    eventually("it is loaded", || worker.stderr().contains("loaded m@3").then_some(()));
    desk.wait_for_games("play", desk.wait_for_games("play", 1) + 3000);
    desk.run("jobs cancel play").ok();
    let report = desk.json("report play --pgn play.pgn");

    // Every move after the opening is the one that the checkpoint named in the game would make.
    let games = desk.games("play.pgn");
    assert_eq!((&report["games_finished"], &report["precisions"]), (&games.len().into(), &["f32"].into()));
    let mut sessions = [1, 3].map(|step| {
        (step, Model::load(&untrained(step), Device::cpu(), Precision::F32).unwrap().session().unwrap(), 0)
    });
    for game in &games {
        let named = |step: &u64| {
            game.tag("Red") == Some(&format!("model:m@{step},precision=f32"))
                && game.tag("Red") == game.tag("Black")
        };
        let (_, session, played) = sessions.iter_mut().find(|(step, ..)| named(step)).unwrap();
        let (mut referee, mut sequence) =
            (Referee::new(game.start.clone()), session.begin(&game.start).unwrap());
        for &next in &game.moves {
            if referee.moves().len() >= 8 {
                let allowed = referee.without_forfeits(referee.legal_moves());
                let question = session.ask(&mut sequence, referee.moves(), &allowed);
                session.step().unwrap();
                assert_eq!(allowed[herd_arena::most_probable(session.answer(question).logits)], next);
            }
            referee.play_unchecked(next);
        }
        session.end(sequence);
        *played += 1;
    }
    assert!(sessions.iter().all(|&(.., played)| played > 0));
    desk.run("match model:m@2 random --games 2").fails(1, "damaged");
}

#[test]
fn the_demo_runs_twice() {
    let desk = Desk::new();
    for name in ["demo-1", "demo-2"] {
        let shown = desk.json("demo --minutes 0.002 --games 10");
        assert_eq!((&shown["model"], &shown["rounds"][0]["verdict"]), (&name.into(), &"first".into()));
        assert_eq!(shown["self_play"]["model"], format!("{name}-self-play"));
    }
}

const GAMES: &str = "h2e2 h9g7 h0g2 i9h9 1-0\nc3c4 g6g5 b0c2 h9g7 0-1\nb2e2 b9c7 b0c2 a9b9 1-0\n";
const TRAIN: &str = "--config small.toml --set validation=0 --threads 1 --devices cpu";

fn farm_with_games() -> Farm {
    let farm = Farm::new(Desk::new());
    farm.desk.write("small.toml", SMALL);
    farm.desk.write("games.txt", GAMES);
    farm
}

#[test]
fn a_checkpoint_records_its_recipe_parent_data_and_seed() {
    let farm = farm_with_games();
    let desk = &farm.desk;
    let base = desk.json(&format!("train games.txt --name base --steps 2 --checkpoints 1 --seed 5 {TRAIN}"));
    let shown = desk.json("models show base");
    assert_eq!(shown["data"], json!([{ "name": "games.txt", "hash": BlobHash::of(GAMES.as_bytes()) }]));
    assert_eq!([&shown["hash"], &shown["seed"], &shown["parent"]], [&base["hash"], &json!(5), &json!(null)]);
    assert_eq!(shown["herd_version"], herd_jobs::VERSION);
    let recipe = &shown["recipe"];
    assert_eq!([&recipe["learning_rate"], &recipe["weight_decay"]], [5e-3, 0.1]);
    assert_eq!([&recipe["steps"], &recipe["shape"]["width"]], [2, 32]);

    // The parent is still known after the run has been resumed without it.
    std::fs::create_dir(desk.path("more")).unwrap();
    desk.write("more/a.txt", GAMES);
    desk.run(&format!("train more --name tuned --from base --steps 1 --seed 5 --set clip=0.5 {TRAIN}")).ok();
    desk.run("train more --name tuned --resume --steps 2 --threads 1 --devices cpu").ok();
    let tuned = desk.json("models show tuned");
    assert_eq!(tuned["parent"], json!({ "model": "base@2", "hash": base["hash"] }));
    let listing = format!("{}\n", BlobHash::of(GAMES.as_bytes()));
    assert_eq!(tuned["data"], json!([{ "name": "more", "hash": BlobHash::of(listing.as_bytes()) }]));

    let differences = &desk.json("models diff base tuned")["differences"];
    let keys: Vec<&String> = differences.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["hash", "data.1.name", "data.1.hash", "recipe.clip", "parent.model", "parent.hash"]);
    assert_eq!(differences["recipe.clip"], json!([1.0, 0.5]));

    desk.run("models export tuned out").ok();
    assert_eq!(desk.json("models show ./out")["recipe"], tuned["recipe"]);
    assert!(desk.run("models diff tuned ./out").ok().stdout.contains("the same checkpoint"));
    let shown = page(&farm, "/models/tuned?step=1");
    for part in ["What made tuned@1", "<dt>parent.model</dt><dd>base@2</dd>", "<dt>clip</dt><dd>0.5</dd>"] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_moves_to_another_cluster_with_its_tags_curves_and_state() {
    let [old, new] = [farm_with_games(), farm_with_games()];
    let run_on =
        async |farm: &Farm, name: &str| Client::new(&farm.address, TOKEN).unwrap().run(name).await.unwrap();
    old.desk.run(&format!("train games.txt --name m --steps 6 --checkpoints 3 {TRAIN}")).ok();
    old.desk.run("models tag m@2 early").ok();
    let folder = new.desk.path("moved");
    let export = format!("models export m {} --whole", folder.display());
    old.desk.run(&export).ok();
    old.desk.run(&export).fails(2, "is not empty");

    let checkpoint = std::fs::read(folder.join("step-4")).unwrap();
    new.desk.write("moved/step-4", &checkpoint[1..]);
    new.desk.run("models import moved --name m").fails(1, "step-4 is damaged");
    assert_eq!(new.desk.json("models")["models"], json!([]));
    new.desk.write("moved/step-4", checkpoint);
    new.desk.run("models import moved --name m").ok();
    new.desk.run("models import moved --name m").fails(1, "never overwritten");

    // This is what an import leaves if it is cut short after its first checkpoint.
    let publisher = Publisher::claim(&Client::new(&new.address, TOKEN).unwrap(), "cut").await.unwrap();
    let first = Checkpoint::from_bundle(&std::fs::read(folder.join("step-2")).unwrap()).unwrap();
    publisher.publish(&first, vec!["early".into()]).await.unwrap();
    publisher.release().await;
    assert_eq!(new.desk.json("models import moved --name cut")["model"], "cut@6");

    let before = run_on(&old, "m").await;
    assert!(before.state.is_some() && !before.samples.is_empty() && before.model.tags["early"] == 2);
    assert_eq!(run_on(&new, "m").await.model, before.model);
    for after in [run_on(&new, "m").await, run_on(&new, "cut").await] {
        assert_eq!(
            (&after.samples, after.state, &after.model.tags),
            (&before.samples, before.state, &before.model.tags)
        );
    }
    let resume = "train games.txt --name m --resume --steps 9 --threads 1 --devices cpu";
    assert_eq!(new.desk.json(resume)["hash"], old.desk.json(resume)["hash"]);
}

#[test]
fn a_match_gives_the_legal_rate_that_scoring_its_games_gives() {
    let mut desk = studio();
    desk.variables.push(("HERD_DEVICE", "cpu".into()));
    let _up = desk.up();
    desk.run("train games.pgn --name blind --preset chess-llama-tiny --config small.toml --steps 40 --checkpoints 1 --set only_mates=false").ok();
    untrained(1).save(&desk.path("sighted")).unwrap();
    let blind = "model:blind,temperature=1,precision=f32";
    // With a book of no moves, the model chooses every move that is scored.
    desk.write("start.fen", herd_rules::Position::fen(&herd_rules::Board::start(Game::Xiangqi)));
    let terms = "--games 20 --max-plies 12 --seed 1 --openings start.fen";
    let own = desk.json(&format!("match {blind} {blind} {terms} --pgn own.pgn"));
    let scored = desk.json("score blind own.pgn")["legal_rate"].as_f64().unwrap();
    let mean =
        [0, 1].map(|player| own["players"][player]["legal_rate"].as_f64().unwrap()).iter().sum::<f64>() / 2.0;
    assert!(0.0 < scored && scored < 1.0 && (mean - scored).abs() < 0.01, "{mean} and {scored}");
    assert_eq!(own["legal_rate"], own["players"][0]["legal_rate"]);

    let mixed = desk.json(&format!("match model:./sighted {blind},lookahead=1 {terms}"));
    assert!(mixed["legal_rate"].is_null() && mixed["players"][1]["legal_rate"].is_f64(), "{mixed}");
}
