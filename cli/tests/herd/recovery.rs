//! The embedded cluster after a kill, a full disk and a power cut.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::PathBuf,
    process::Command,
};

use crate::harness::{Desk, Finished, Process, eventually};

/// Kills the one process of this home whose command line has `word`, and returns once it has gone.
pub fn kill(desk: &Desk, word: &str) {
    let has_word = |process: &PathBuf| {
        String::from_utf8_lossy(&fs::read(process.join("cmdline")).unwrap_or_default()).contains(word)
    };
    let process = eventually(word, || desk.processes().into_iter().find(has_word));
    Process::start(Command::new("kill").arg("-KILL").arg(process.file_name().unwrap())).finish().ok();
    eventually("it has gone", || (!has_word(&process)).then_some(()));
}

#[test]
fn a_match_goes_on_when_its_redis_or_its_host_is_killed() {
    let desk = Desk::new();
    let running = desk.start("match random random --games 10000000 --id long --threads 1 --json");
    eventually("it has submitted", || running.stderr().contains("job long").then_some(()));
    let mut games = desk.wait_for_games("long", 2);
    for victim in ["redis.sock", "embedded-host"] {
        kill(&desk, victim);
        games = desk.wait_for_games("long", desk.wait_for_games("long", games) + 2);
    }
    running.signal("INT");
    assert_eq!(running.finish().fails(130, "not finished").json()["state"], "cancelled");
    assert!(desk.processes().is_empty());
}

#[test]
fn commands_give_up_on_a_host_that_keeps_dying() {
    let desk = Desk::new();
    let up = desk.up();
    for life in 1..=3 {
        eventually("the host is up", || {
            let log = fs::read_to_string(desk.home.join("run/cluster.log")).unwrap();
            (log.matches("INFO worker").count() == life).then_some(())
        });
        kill(&desk, "embedded-host");
    }
    up.finish().fails(1, "keeps stopping");
    eventually("nothing is left", || desk.processes().is_empty().then_some(()));
}

/// A home on a small file system of its own, in namespaces that last as long as `holder`.
struct SmallHome {
    holder: Process,
    desk: Desk,
}

impl SmallHome {
    const BYTES: usize = 24 << 20;

    fn new() -> SmallHome {
        let desk = Desk::new();
        let mount = format!("mkdir home && mount -t tmpfs -o size={} tmpfs home", SmallHome::BYTES);
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c"]).current_dir(desk.path(""));
        let mut holder = Process::start(command.arg(format!("{mount} && echo {{}} && exec sleep 600")));
        holder.first_json();
        SmallHome { holder, desk }
    }

    fn inside(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--mount", "--wd", "--preserve-credentials"]);
        command.arg(format!("--target={}", self.holder.id())).arg(program);
        command
    }

    fn start(&self, words: &str) -> Process {
        self.desk.start_as(self.inside(env!("CARGO_BIN_EXE_herd")), words)
    }

    fn run(&self, words: &str) -> Finished {
        self.start(words).finish()
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/cwd/home/{name}", self.holder.id())
    }

    fn fill(&self, filler: &str) {
        let mut filler = File::options().create(true).append(true).open(self.path(filler)).unwrap();
        assert_eq!(filler.write_all(&vec![1; SmallHome::BYTES]).unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

#[test]
#[ignore = "needs user namespaces: `make services-test` runs it"]
fn a_full_home_says_so_and_lets_jobs_be_deleted() {
    let home = SmallHome::new();
    for id in ["first", "second"] {
        home.run(&format!("match random random --games 20 --id {id}")).ok();
    }
    home.fill("filler");
    assert!(home.run("doctor").fails(1, "").stdout.contains("is full"));
    for words in ["jobs delete first", "gc"] {
        home.run(words).ok();
        home.fill("filler");
    }

    let waiting = home.start("match random random --games 4000 --max-plies 100 --json");
    eventually("it says why it waits", || waiting.stderr().contains("is full").then_some(()));
    home.run("jobs delete second").ok();
    fs::remove_file(home.path("filler")).unwrap();
    assert_eq!(waiting.finish().ok().json()["games"], 4000);

    fs::remove_file(home.path("run/reserve")).unwrap();
    home.fill("filler");
    home.run("jobs").fails(1, "is full, and Herd's reserve is used up");
}

#[test]
#[ignore = "needs user namespaces: `make services-test` runs it"]
fn a_full_home_that_cannot_be_migrated_yet_loses_nothing() {
    let home = SmallHome::new();
    let old = Desk::new();
    old.unpack("home-2");
    // With a disk of its own, the store gets none of the room that the cluster frees to start in.
    fs::create_dir(home.path("store")).unwrap();
    let mount = format!("-t tmpfs -o size={} tmpfs home/store", SmallHome::BYTES);
    home.desk.start_as(home.inside("mount"), &mount).finish().ok();
    Process::start(Command::new("cp").arg("-R").arg(old.home.join(".")).arg(home.path(""))).finish().ok();
    home.fill("store/filler");
    let jobs: serde_json::Value = serde_json::from_str(&old.read("expected/jobs.json")).unwrap();
    let jobs = jobs["jobs"].as_array().unwrap();
    assert_eq!(home.run("jobs --json").ok().json()["jobs"].as_array().unwrap().len(), jobs.len());
    let log = fs::read_to_string(home.path("run/cluster.log")).unwrap();
    assert!(log.contains("disk is full"), "{log}");
    home.run("gc --grace 0").ok();

    fs::remove_file(home.path("store/filler")).unwrap();
    for id in jobs.iter().map(|job| job["job"].as_str().unwrap()) {
        assert_eq!(
            home.run(&format!("report {id} --csv")).ok().stdout,
            old.read(&format!("expected/{id}.csv"))
        );
    }
}

/// Runs a match, and then adds these bytes to Redis's log.
fn play_and_append(desk: &Desk, id: &str, bytes: &[u8]) {
    desk.run(&format!("match random random --games 2 --id {id}")).ok();
    let logs = ["redis/appendonlydir/appendonly.aof.1.incr.aof", "redis/appendonly.aof"];
    let log = logs.iter().find_map(|log| File::options().append(true).open(desk.home.join(log)).ok());
    log.unwrap().write_all(bytes).unwrap();
}

#[test]
fn a_log_that_ends_in_zeros_is_mended_with_nothing_lost() {
    let desk = Desk::new();
    let cut_short = ["", "*", "*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$9000\r\nhalf"];
    for (number, command) in cut_short.into_iter().enumerate() {
        play_and_append(&desk, &format!("job{number}"), &[command.as_bytes(), &[0; 5000]].concat());
        let listed = desk.run("jobs --json").fails(0, "zeros, as after a power cut").json();
        assert_eq!(listed["jobs"].as_array().unwrap().len(), number + 1);
    }
}

#[test]
fn a_damaged_log_is_named_and_doctor_repairs_it_only_when_asked() {
    let desk = Desk::new();
    play_and_append(&desk, "kept", b"not a command\r\n");
    desk.run("jobs").fails(1, "herd doctor --repair");
    assert!(desk.run("doctor").fails(1, "").stdout.contains("is damaged"));
    let repaired = desk.run("doctor --repair").ok().stdout;
    let copy = repaired.split_once("dropped the last 15 of").unwrap().1.split_once("of which ").unwrap().1;
    assert!(fs::read(copy.split_once(" is a copy").unwrap().0).unwrap().ends_with(b"not a command\r\n"));
    assert_eq!(desk.job("kept")["state"], "done");
}

#[test]
fn a_long_log_raises_no_warning_while_it_loads_and_is_short_afterwards() {
    let desk = Desk::new();
    play_and_append(&desk, "any", &b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\nb\r\n".repeat(200_000));
    desk.run("jobs").ok();
    let log = fs::read_to_string(desk.home.join("run/cluster.log")).unwrap();
    assert!(!log.contains("WARN"), "{log}");
    assert!(herd_client::housekeeping::size_on_disk(&desk.home.join("redis")) < 100_000);
    assert_eq!(desk.json("report any")["games"], 2);
}

#[test]
fn gc_deletes_what_a_killed_write_has_left() {
    let desk = Desk::new();
    desk.run("match random random --games 2 --id kept").ok();
    fs::create_dir_all(desk.home.join("store/blobs")).unwrap();
    let hash = "a".repeat(64);
    for name in [format!("blobs/{hash}#1"), format!("games/kept/{hash}#2"), "blobs/notes#1".into()] {
        fs::write(desk.home.join("store").join(name), "half").unwrap();
    }
    assert_eq!(desk.json("gc")["objects"], 0, "they may still be being written");
    assert_eq!(desk.json("gc --grace 0"), serde_json::json!({ "objects": 2, "bytes": 8 }));
    assert!(desk.home.join("store/blobs/notes#1").exists());
}
