//! Room: running out of it, and getting it back.

use std::{fs, process::Command};

use herd_client::Publisher;
use herd_proto::Client;

use crate::harness::{Desk, Farm, Process, TOKEN, eventually, orchestrator_words, start_redis};

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_cluster_frees_a_replaced_state_by_itself() {
    let mut desk = Desk::new();
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    let mut up = desk.start("up --json");
    let client = Client::new(up.first_json()["cluster"].as_str().unwrap(), TOKEN).unwrap();
    let publisher = Publisher::claim(&client, "m").await.unwrap();
    for (step, state) in [(1, "old"), (2, "new")] {
        publisher.save_state(step, state.into()).await.unwrap();
    }
    let blobs = || fs::read_dir(desk.home.join("store/blobs")).unwrap().count();
    eventually("the old state is deleted", || (blobs() == 1).then_some(()));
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

#[test]
fn a_full_redis_can_be_joined_by_a_new_orchestrator() {
    let mut farm = Farm::new(Desk::new());
    farm.desk.run("match engine:none random --games 2 --detach --id spare").ok();
    farm.desk.redis_says("config set maxmemory 1");
    farm.restart_orchestrator();
    farm.desk.run("jobs cancel spare").ok();
    farm.desk.run("jobs delete spare").ok();
    farm.desk.redis_says("config set maxmemory 0");
    let _worker = farm.worker("");
    assert_eq!(farm.desk.json("match greedy random --games 4")["games"], 4);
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
