//! Room: running out of it, and getting it back.

use std::{fs, process::Command};

use herd_client::Publisher;
use herd_proto::{
    Client, rpc,
    wire::{Claim, ModelInfo, Publication},
};

use crate::harness::{Desk, Farm, Process, TOKEN, eventually, orchestrator_words, start_redis};

fn files(farm: &Farm, folder: &str) -> usize {
    fs::read_dir(farm.desk.path(folder)).map_or(0, Iterator::count)
}

/// Publishes blobs that are not real checkpoints, as steps 1 to `steps` of `m`.
async fn publish(client: &Client, steps: std::ops::RangeInclusive<u64>, keep: u32) {
    rpc!(client, claim_name, Claim { name: "m".into(), writer: "test".into(), ..Claim::default() })
        .await
        .unwrap();
    for step in steps {
        let hash = client.upload(format!("weights {step}").into()).await.unwrap();
        let model = ModelInfo {
            name: "m".into(),
            step,
            hash: hash.to_string(),
            game: "xiangqi".into(),
            ..ModelInfo::default()
        };
        rpc!(client, publish, Publication { model: Some(model), writer: "test".into(), tags: vec![], keep })
            .await
            .unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_and_collection_give_space_back_and_spare_what_is_needed() {
    let farm = Farm::new(Desk::new());
    let (desk, client) = (&farm.desk, Client::new(&farm.address, TOKEN).unwrap());
    publish(&client, 1..=4, 0).await;
    desk.run("models tag m@1 keeper").ok();
    desk.run("match model:m@2 random --games 2 --detach --id unfinished").ok();
    desk.run("jobs cancel unfinished").ok();
    publish(&client, 5..=6, 1).await;
    let steps = || -> Vec<u64> {
        let listed = desk.json("models")["models"][0]["checkpoints"].as_array().unwrap().clone();
        listed.iter().map(|checkpoint| checkpoint["step"].as_u64().unwrap()).collect()
    };
    assert_eq!(steps(), [1, 2, 6]);

    let _worker = farm.worker("");
    desk.run("match random random --games 20 --id kept").ok();
    desk.run("match random random --games 20 --id deleted").ok();
    desk.run("jobs delete deleted").ok();
    assert_eq!(files(&farm, "store/games/deleted"), 0);
    let on_its_way = client.upload("not named yet".into()).await.unwrap();
    desk.write(&format!("store/games/kept/{on_its_way}"), "a commit that came too late");
    desk.write("store/blobs/notes.txt", "not Herd's");

    desk.run("gc").ok();
    assert_eq!(
        files(&farm, "store/blobs"),
        5,
        "the pruned checkpoints go, and the rest are within their grace"
    );
    assert_eq!(desk.json("gc --grace 0")["objects"], 2);
    assert_eq!(files(&farm, "store/blobs"), 4);
    assert_eq!(desk.run("report kept --csv").ok().stdout.lines().count(), 21);
    desk.run("jobs delete unfinished").ok();
    publish(&client, 7..=7, 1).await;
    desk.run("gc --grace 0").ok();
    assert_eq!((steps(), files(&farm, "store/blobs")), (vec![1, 7], 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_state_stays_for_a_backup_of_redis_unless_the_cluster_is_embedded() {
    let keeps_replaced_state = async |desk: &Desk, address: &str| {
        let client = Client::new(address, TOKEN).unwrap();
        let publisher = Publisher::claim(&client, "m").await.unwrap();
        for (step, state) in [(1, "old"), (2, "new")] {
            publisher.save_state(step, state.into()).await.unwrap();
        }
        desk.run("gc").ok();
        client.download(herd_jobs::BlobHash::of(b"old")).await.is_ok()
    };
    let farm = Farm::new(Desk::new());
    assert!(keeps_replaced_state(&farm.desk, &farm.address).await);
    assert_eq!(farm.desk.json("gc --grace 0")["objects"], 1);

    let mut desk = Desk::new();
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    let mut up = desk.start("up --json");
    assert!(!keeps_replaced_state(&desk, up.first_json()["cluster"].as_str().unwrap()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pruned_checkpoint_goes_by_itself_unless_it_has_been_uploaded_again() {
    let farm = Farm::new(Desk::new());
    let client = Client::new(&farm.address, TOKEN).unwrap();
    publish(&client, 1..=2, 1).await;
    let again = client.upload("weights 1".into()).await.unwrap();
    publish(&client, 3..=3, 1).await;
    eventually("the second is deleted", || (files(&farm, "store/blobs") < 3).then_some(()));
    assert_eq!(client.download(again).await.unwrap(), b"weights 1");
    assert_eq!(files(&farm, "store/blobs"), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_has_lost_its_data_does_not_take_the_store_with_it() {
    let farm = Farm::new(Desk::new());
    publish(&Client::new(&farm.address, TOKEN).unwrap(), 1..=2, 0).await;
    farm.desk.redis_says("flushall");
    farm.desk.run("gc --grace 0").fails(1, "another Redis");
    assert_eq!(files(&farm, "store/blobs"), 2);
}

const MATCH: &str = "match alphabeta:depth=1 random --games 400 --max-plies 40 --seed 3";

/// The match is held up until `make_room`, and then ends with the games of one that was not.
fn waits_for_room(desk: &Desk, cause: &str, fill: impl FnOnce(), make_room: impl FnOnce()) {
    let client = desk.start(&format!("{MATCH} --id hurt --csv hurt.csv"));
    desk.wait_for_job("hurt");
    fill();
    let _worker = desk.start("worker --threads 1");
    eventually("the client hears why", || client.stderr().contains(cause).then_some(()));
    make_room();
    client.finish().ok();
    desk.run(&format!("{MATCH} --id calm --csv calm.csv")).ok();
    assert!(desk.read("hurt.csv").replace("hurt,", "calm,") == desk.read("calm.csv"));
}

#[test]
fn a_full_redis_says_so_lets_jobs_be_deleted_and_loses_nothing() {
    let farm = Farm::new(Desk::new());
    farm.desk.run("match engine:none random --games 2 --detach --id spare").ok();
    let make_room = || {
        farm.desk.run("jobs cancel spare").ok();
        farm.desk.run("jobs delete spare").ok();
        farm.desk.redis_says("config set maxmemory 0");
    };
    waits_for_room(
        &farm.desk,
        "Redis is full",
        || drop(farm.desk.redis_says("config set maxmemory 1")),
        make_room,
    );
}

/// The orchestrator gets a small file system of its own, in namespaces that end with it.
#[test]
#[ignore = "needs user namespaces: `make services-test` runs it"]
fn a_full_disk_says_so_and_loses_nothing() {
    let private = ["--user", "--map-root-user", "--mount"];
    let mut desk = Desk::new();
    let _redis = start_redis(&desk, "");
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    let (script, mut command) =
        ("mkdir store && mount -t tmpfs -o size=16m tmpfs store && exec \"$@\"", Command::new("unshare"));
    command.args(private).args(["sh", "-c", script, "sh", env!("CARGO_BIN_EXE_herd")]);
    let mut orchestrator = desk.start_as(command, &orchestrator_words(&desk, "127.0.0.1:0"));
    let address = orchestrator.first_json()["cluster"].as_str().unwrap().to_owned();
    desk.variables.push(("HERD_CLUSTER", address));
    let filler = format!("/proc/{}/cwd/store/filler", orchestrator.id());
    let fill = || {
        assert_eq!(fs::write(&filler, vec![1; 16 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull)
    };
    waits_for_room(&desk, "disk is full", fill, || fs::remove_file(&filler).unwrap());
}

/// `stored/` is the home folder of the first release, killed in the middle of the job `half`.
#[test]
fn a_home_of_the_first_release_opens_whole() {
    let desk = Desk::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/home-1.tar.gz");
    Process::start(Command::new("tar").args(["-xzf", archive]).current_dir(desk.path(""))).finish().ok();
    let _up = desk.up();
    assert_eq!(desk.json("gc --grace 0")["objects"], 0);
    assert!(desk.run("report whole --csv").ok().stdout == desk.read("whole.csv"));
    assert_eq!(desk.json("match model:old@keeper random --games 2 --max-plies 20")["games"], 2);
    desk.run("train whole.csv --name old").fails(1, "exists");

    assert_eq!(desk.job("half")["state"], "paused");
    desk.run("jobs resume half").ok();
    assert_eq!(desk.json("jobs wait half")["rules"], "pikafish");
    assert!(desk.run("report half --csv").ok().stdout == desk.read("half.csv"));
}
