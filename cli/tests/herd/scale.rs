//! One orchestrator and a crowd of simulated workers, each with a connection of its own. They speak the real
//! protocol at a real worker's pace, and report real games that were played beforehand. `make scale` runs
//! the large crowd, and measures what a GPU's commits, many jobs and a huge match cost.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use herd_jobs::{Job, JobSpec, JobState};
use herd_proto::{
    Client, ClientError, Feed, rpc,
    wire::{GamesRequest, Item, Items, JobId, PlayedGame, Poll, Worker},
};
use tokio::task::JoinSet;

use crate::{
    harness::{Desk, Farm, TOKEN},
    puppet::Puppet,
};

const MATCH: &str = "match random random --max-plies 100 --seed 1";
const HEARTBEAT: Duration = Duration::from_secs(2);
const LEASE_ITEMS: u64 = 16;

struct Crowd {
    address: String,
    pairs: Vec<Vec<PlayedGame>>,
    pairs_a_beat: f64,
    /// Of each poll that brought a lease, in seconds.
    latencies: Mutex<Vec<f64>>,
}

impl Crowd {
    async fn work(self: Arc<Crowd>, number: usize) {
        tokio::time::sleep(HEARTBEAT.mul_f64(rand::random_range(0.0..3.0))).await;
        let client = Client::new(&self.address, TOKEN).unwrap().with_patience(Duration::from_secs(60));
        let mut puppet = Puppet::join(&client, &format!("simulated-{number}")).await;
        let (mut held, mut owed) = (VecDeque::<(u64, u64)>::new(), rand::random::<f64>());
        let mut beats = tokio::time::interval(HEARTBEAT);
        beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            beats.tick().await;
            let mut leases: Vec<u64> = held.iter().map(|&(lease, _)| lease).collect();
            leases.dedup();
            let appetite = if held.len() as f64 <= 2.0 * self.pairs_a_beat {
                LEASE_ITEMS.max(4 * self.pairs_a_beat as u64)
            } else {
                0
            };
            let worker = Worker { device: "simulated".into(), threads: 1, ..Worker::default() };
            let poll = Poll {
                worker: Some(worker),
                leases,
                appetites: [("job".into(), appetite)].into(),
                ..Poll::default()
            };
            let asked = Instant::now();
            let orders = puppet.send(poll).await;
            held.retain(|(lease, _)| !orders.revoked.contains(lease));
            if let Some(lease) = orders.lease {
                self.latencies.lock().unwrap().push(asked.elapsed().as_secs_f64());
                held.extend((lease.first_item..lease.end_item).map(|item| (lease.id, item)));
            }
            owed += self.pairs_a_beat;
            let played = |(lease, index)| Item {
                index,
                lease,
                games: self.pairs[index as usize % self.pairs.len()].clone(),
                ..Item::default()
            };
            let items: Vec<Item> = held.drain(..held.len().min(owed as usize)).map(played).collect();
            owed = owed.fract();
            if !items.is_empty() {
                rpc!(client, commit, Items { job: "job".into(), items, ..Items::default() }).await.unwrap();
            }
        }
    }
}

struct Reading {
    games: u64,
    at: Instant,
    workers: f64,
    redis_bytes: f64,
    orchestrator_megabytes: u64,
}

fn read(farm: &Farm, games: u64) -> Reading {
    let info = farm.desk.redis_says("memory stats");
    let dataset = info.lines().skip_while(|&line| line != "dataset.bytes").nth(1).unwrap();
    Reading {
        games,
        at: Instant::now(),
        workers: farm.metric("herd_workers"),
        redis_bytes: dataset.parse().unwrap(),
        orchestrator_megabytes: farm.orchestrator.resident_bytes() >> 20,
    }
}

/// Has a real worker play 2,000 games, and returns them in pairs.
async fn real_pairs(farm: &Farm, client: &Client, command: &str) -> Vec<Vec<PlayedGame>> {
    let real = farm.worker("");
    farm.desk.run(&format!("{command} --games 2000 --id real")).ok();
    real.signal("TERM");
    real.finish().ok();
    let played =
        rpc!(client, read_games, GamesRequest { id: "real".into(), from_item: 0, to_item: u64::MAX });
    let played: Vec<Items> = played.await.unwrap().try_collect().await.unwrap();
    played.into_iter().flat_map(|some| some.items).map(|item| item.games).collect()
}

/// Reads the cluster at each tenth of the games.
async fn stampede(workers: usize, games: u64, games_a_second: f64) -> Vec<Reading> {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let farm = Farm::new(Desk::new());
    let client = Client::new(&farm.address, TOKEN).unwrap();
    let crowd = Arc::new(Crowd {
        address: farm.address.clone(),
        pairs: real_pairs(&farm, &client, MATCH).await,
        pairs_a_beat: games_a_second / 2.0 / workers as f64 * HEARTBEAT.as_secs_f64(),
        latencies: Mutex::default(),
    });

    let mut simulated: JoinSet<()> = (0..workers).map(|number| crowd.clone().work(number)).collect();
    let deadline = Instant::now() + Duration::from_secs(600);
    let mut wait = async || {
        assert!(simulated.try_join_next().is_none(), "a worker has failed");
        assert!(Instant::now() < deadline, "the crowd is getting nowhere");
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    while farm.metric("herd_workers") < workers as f64 {
        wait().await;
    }
    farm.desk.run(&format!("{MATCH} --games {games} --id job --detach")).ok();
    let mut readings = Vec::new();
    while readings.len() < 10 {
        wait().await;
        let done = 2 * rpc!(client, get_job, JobId { id: "job".into() }).await.unwrap().items_done;
        if done >= games * (readings.len() as u64 + 1) / 10 {
            readings.push(read(&farm, done));
        }
    }
    assert_eq!(farm.metric("herd_workers_expired_total"), 0.0);
    farm.wait_until_counted(2000 + games);
    drop(simulated);

    let report = farm.desk.json("report job");
    assert_eq!(report["games"], games);
    let mut latencies = crowd.latencies.lock().unwrap().clone();
    latencies.sort_by(f64::total_cmp);
    let [median, high, highest] =
        [0.5, 0.99, 1.0].map(|share| 1e3 * latencies[((latencies.len() - 1) as f64 * share) as usize]);
    let plies = report["plies"].as_f64().unwrap() / games as f64;
    assert!(plies >= 80.0);
    println!("{plies:.0} plies a game");
    println!("lease latency: median {median:.1} ms, 99% {high:.1} ms, longest {highest:.1} ms");
    readings
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_from_a_crowd_each_count_once() {
    assert!(stampede(200, 20_000, 10_000.0).await.iter().all(|reading| reading.workers == 200.0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes: `make scale` runs it"]
async fn ten_thousand_workers_play_a_million_games() {
    let offered = std::env::var("GAMES_A_SECOND").map_or(15_000.0, |rate| rate.parse().unwrap());
    let readings = stampede(10_000, 1_000_000, offered).await;
    let (first, last) = (&readings[0], &readings[9]);
    println!("games\tseconds\tworkers\tRedis MB\torchestrator MB");
    for Reading { games, at, workers, redis_bytes, orchestrator_megabytes } in &readings {
        let seconds = (*at - first.at).as_secs_f64();
        println!("{games}\t{seconds:.1}\t{workers}\t{:.1}\t{orchestrator_megabytes}", redis_bytes / 1e6);
    }
    let games = (last.games - first.games) as f64;
    // Before the last reading, when the leases are gone.
    let bytes = (readings[8].redis_bytes - first.redis_bytes) / (readings[8].games - first.games) as f64;
    println!(
        "{:.0} games/s of {offered} offered; Redis grew by {bytes:.1} bytes a game",
        games / (last.at - first.at).as_secs_f64()
    );
    // Each connection's buffers fill over the first two minutes, however many games there are.
    assert!(last.orchestrator_megabytes < 1500);
    assert!(bytes <= 4.0 && readings.iter().all(|reading| reading.workers == 10_000.0));
}

fn redis_cpu_seconds(farm: &Farm) -> f64 {
    let info = farm.desk.redis_says("info cpu");
    let seconds =
        |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
    seconds("used_cpu_sys:").unwrap() + seconds("used_cpu_user:").unwrap()
}

/// This counts polls, syncing, settling and a command that follows the match too.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "measures time: `make scale` runs it"]
async fn with_commits_of_a_gpu_s_size_a_game_costs_redis_a_tenth_of_a_microsecond() {
    const SHORT_MATCH: &str = "match random random --max-plies 40 --seed 1";
    const GAMES: u64 = 2_000_000;
    /// A worker that plays 31,000 games a second commits this many at a time.
    const COMMIT_PAIRS: usize = 6200;
    const PAIRS_IN_FLIGHT: usize = 4096;
    const IDLE: Duration = Duration::from_secs(8);
    let farm = Farm::new(Desk::new());
    let client = Client::new(&farm.address, TOKEN).unwrap();
    let pairs = real_pairs(&farm, &client, SHORT_MATCH).await;
    let mut puppet = Puppet::join(&client, "simulated-gpu").await;
    let following = farm.desk.start(&format!("{SHORT_MATCH} --games {GAMES} --id job --json"));
    farm.desk.wait_for_job("job");

    // Probes and timers cost the same however many games there are.
    let before_idling = redis_cpu_seconds(&farm);
    tokio::time::sleep(IDLE).await;
    let before = redis_cpu_seconds(&farm);
    let idle_share = (before - before_idling) / IDLE.as_secs_f64();
    let started = Instant::now();
    // Each has the time at which it ends, its lease and its index.
    let mut held: Vec<(u64, u64, u64)> = Vec::new();
    loop {
        // As a worker does, it polls when it runs low, and once more after each lease.
        let polls = if held.len() < COMMIT_PAIRS + PAIRS_IN_FLIGHT { 2 } else { 0 };
        for _ in 0..polls {
            let leases = Vec::from_iter(BTreeSet::from_iter(held.iter().map(|&(_, lease, _)| lease)));
            let wanted = if held.len() < COMMIT_PAIRS + PAIRS_IN_FLIGHT { COMMIT_PAIRS * 5 / 4 } else { 0 };
            let appetites = [("job".into(), wanted as u64)].into();
            let Some(lease) = puppet.send(Poll { leases, appetites, ..Poll::default() }).await.lease else {
                break;
            };
            let end = |index: u64| index + rand::random_range(0..2 * PAIRS_IN_FLIGHT as u64);
            held.extend((lease.first_item..lease.end_item).map(|index| (end(index), lease.id, index)));
        }
        if held.is_empty() {
            break;
        }
        held.sort();
        let played = |(_, lease, index): (u64, u64, u64)| Item {
            index,
            lease,
            games: pairs[index as usize % pairs.len()].clone(),
            ..Item::default()
        };
        let items = held.drain(..held.len().min(COMMIT_PAIRS)).map(played).collect();
        rpc!(client, commit, Items { job: "job".into(), items, ..Items::default() }).await.unwrap();
    }
    assert_eq!(following.finish().ok().json()["games"], GAMES);
    let seconds = redis_cpu_seconds(&farm) - before;
    let microseconds = (seconds - idle_share * started.elapsed().as_secs_f64()) * 1e6 / GAMES as f64;
    println!("idle, Redis takes {:.2}% of a core", 100.0 * idle_share);
    println!("with that, a game costs it {:.3} µs", seconds * 1e6 / GAMES as f64);
    println!("beyond that, {microseconds:.3} µs, in commits of {} games", 2 * COMMIT_PAIRS);
    assert!(microseconds <= 0.1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "measures time: `make scale` runs it"]
async fn after_ten_thousand_jobs_an_embedded_command_takes_a_tenth_of_a_second() {
    const AT_ONCE: usize = 20;
    let mut desk = Desk::new();
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    let median_seconds = || {
        let time = |_| {
            let started = Instant::now();
            let mut command = Command::new(env!("CARGO_BIN_EXE_herd"));
            command.arg("models").env("HERD_HOME", &desk.home).envs(desk.variables.clone());
            assert!(command.current_dir(desk.path("")).output().unwrap().status.success());
            started.elapsed().as_secs_f64()
        };
        let mut times: [f64; 9] = std::array::from_fn(time);
        times.sort_by(f64::total_cmp);
        times[4]
    };
    let new = median_seconds();

    let mut up = desk.start("up --json");
    let client = &Client::new(up.first_json()["cluster"].as_str().unwrap(), TOKEN).unwrap();
    let random = herd_jobs::Player::from(herd_arena::PlayerSpec::Random);
    let spec = &JobSpec::new(Job::plain_match([random.clone(), random]), None, Default::default(), 2);
    let play = |number: usize| async move {
        // A command's request is about this long.
        let job = client.submit(&format!("job-{number}"), spec, &"r".repeat(200)).await?;
        let mut feed = Feed::new(client, &job, 0, false);
        while feed.next().await?.is_some_and(|progress| progress.job.state != JobState::Done) {}
        Ok::<_, ClientError>(())
    };
    futures::stream::iter((0..10_000).map(Ok)).try_for_each_concurrent(AT_ONCE, play).await.unwrap();
    up.signal("TERM");
    up.finish();
    let used = median_seconds();
    let redis_bytes = desk.json("du")["redis_bytes"].as_f64().unwrap();
    println!("`herd models` takes {new:.3} s in a new home, and {used:.3} s after 10,000 jobs");
    println!("Redis then has {:.1} MB", redis_bytes / 1e6);
    assert!(used <= 0.1);
}

#[test]
#[ignore = "takes minutes: `make scale` runs it"]
fn a_match_of_forty_million_games_stays_under_100_megabytes() {
    let games = std::env::var("GAMES").map_or(40_000_000, |games| games.parse::<u64>().unwrap());
    let desk = Desk::new();
    let playing = desk.start(&format!("match random random --games {games} --max-plies 8 --json"));
    let command = PathBuf::from(format!("/proc/{}", playing.id()));
    let peak_bytes = |process: &Path| {
        let status = fs::read_to_string(process.join("status")).ok()?;
        let kilobytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        Some((status.split_whitespace().nth(1)?.to_owned(), kilobytes << 10))
    };
    let mut peaks = BTreeMap::new();
    // A process that has ended has no memory.
    while let Some(peak) = peak_bytes(&command) {
        peaks.insert(command.clone(), peak);
        peaks.extend(
            desk.processes().into_iter().filter_map(|other| Some((other.clone(), peak_bytes(&other)?))),
        );
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(playing.finish().ok().json()["games"], games);
    for (process, (name, bytes)) in &peaks {
        let part = if *process == command { "the command" } else { "its cluster" };
        println!("{name} ({part}): {:.0} MB at most", *bytes as f64 / 1e6);
    }
    assert!(peaks.values().all(|&(_, bytes)| bytes < 100_000_000));
}
