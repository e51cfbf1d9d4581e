//! A model's match through one fault after another, against the same match left in peace, while a loop trains and
//! rates another model. `make chaos` runs the long one.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use herd_jobs::{JobState, Run};
use herd_proto::{Client, rpc, wire::GamesRequest};
use rand::{SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use tokio::runtime::Runtime;

use crate::{
    dashboard::untrained,
    harness::{Desk, Process, TOKEN, eventually, spare_address},
    hosted_redis::HostedRedis,
    proxy::{self, Links},
};

/// Longer than a worker may be silent.
const FREEZE: Duration = Duration::from_secs(17);
const WORKERS: usize = 3;
/// The share of the match over which the faults are spread.
const STORM: f64 = 0.8;
/// It trains until it is stopped, and publishes about once a second.
const LOOP: &str = "name = 'looped'
[train]
minutes = 100
checkpoints = 6000
threads = 1
[recipe]
shape = { width = 32, layers = 1, heads = 1, feed_forward_width = 32 }
[feed]
player = 'greedy'
games = 10
window = 20
[rate]
anchors = ['random']
games = 10
max_plies = 40
[gate]
sprt = [0, 100]
games = 10
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    StopWorker,
    FreezeWorker,
    KillOrchestrator,
    KillBothOrchestrators,
    KillRedis,
    FailOverRedis,
    KillEverything,
    CutLinks,
    CutRedisLinks,
    SilenceRedisLinks,
    DelayLinks,
    LoseAnswers,
    LoseRedisAnswers,
    RepeatCommits,
}

const FAULTS: [Fault; 16] = [
    Fault::KillWorker,
    Fault::KillWorker,
    Fault::StopWorker,
    Fault::FreezeWorker,
    Fault::KillOrchestrator,
    Fault::KillBothOrchestrators,
    Fault::KillRedis,
    Fault::FailOverRedis,
    Fault::KillEverything,
    Fault::CutLinks,
    Fault::CutRedisLinks,
    Fault::SilenceRedisLinks,
    Fault::DelayLinks,
    Fault::LoseAnswers,
    Fault::LoseRedisAnswers,
    Fault::RepeatCommits,
];

/// Two orchestrators and their workers, with every link running through a proxy.
struct Herd {
    workers: Vec<Process>,
    frozen: Vec<(Instant, Process)>,
    orchestrators: [Option<Process>; 2],
    redis: HostedRedis,
    addresses: [SocketAddr; 2],
    links: Arc<Links>,
    client: Client,
    runtime: Runtime,
    desk: Desk,
}

impl Herd {
    fn start() -> Herd {
        let (runtime, mut desk) = (Runtime::new().unwrap(), Desk::new());
        let addresses = [spare_address(), spare_address()];
        let (front, links) = runtime.block_on(proxy::start(addresses.into()));
        let redis = HostedRedis::start(&desk, &runtime);
        // On a GPU, rounding depends on the batch.
        desk.variables.push(("HERD_DEVICE", "cpu".into()));
        desk.variables.extend([("HERD_TOKEN", TOKEN.into()), ("HERD_CLUSTER", front.to_string())]);
        let client = runtime.block_on(async { Client::new(&front.to_string(), TOKEN).unwrap() });
        let mut herd = Herd {
            workers: Vec::new(),
            frozen: Vec::new(),
            orchestrators: [None, None],
            redis,
            addresses,
            links,
            client: client.with_patience(Duration::from_secs(120)),
            runtime,
            desk,
        };
        herd.start_servers();
        herd
    }

    fn start_servers(&mut self) {
        self.redis.restart_if_down(&self.desk);
        for (orchestrator, address) in self.orchestrators.iter_mut().zip(self.addresses) {
            let words =
                format!("orchestrator --redis {} --store store --listen {address} --json", self.redis.url);
            orchestrator.get_or_insert_with(|| {
                let mut started = self.desk.start(&words);
                started.first_json();
                started
            });
        }
    }

    /// Starts whatever is missing, as Kubernetes would, and wakes the workers that have slept long enough.
    fn heal(&mut self) {
        self.start_servers();
        for (_, sleeper) in self.frozen.extract_if(.., |(since, _)| since.elapsed() > FREEZE) {
            sleeper.signal("CONT");
            self.workers.push(sleeper);
        }
        while self.workers.len() < WORKERS {
            self.workers.push(self.desk.start("worker --threads 1"));
        }
    }

    /// Dropping a process kills it with SIGKILL. The oldest worker is the likeliest to hold leases.
    fn inflict(&mut self, fault: Fault, turn: usize, done: u64) {
        match fault {
            Fault::KillWorker => drop(self.workers.remove(0)),
            Fault::StopWorker => {
                self.workers[0].signal("TERM");
                self.workers.remove(0).finish();
            }
            Fault::FreezeWorker => {
                self.workers[0].signal("STOP");
                self.frozen.push((Instant::now(), self.workers.remove(0)));
            }
            Fault::KillOrchestrator => self.orchestrators[turn % 2] = None,
            Fault::KillBothOrchestrators => self.orchestrators = [None, None],
            Fault::KillRedis => self.redis.primary = None,
            Fault::FailOverRedis => {
                self.redis.promote_a_replica(&self.desk);
                self.redis.point_at_primary();
            }
            Fault::KillEverything => {
                (self.redis.primary, self.orchestrators, self.workers) = Default::default()
            }
            Fault::CutLinks => self.links.cut.notify_waiters(),
            Fault::CutRedisLinks => self.redis.links.cut.notify_waiters(),
            Fault::SilenceRedisLinks => self.redis.links.silence.notify_waiters(),
            Fault::DelayLinks => self.links.delay_ms.store(150, Relaxed),
            Fault::LoseAnswers => self.links.loses_answers.store(true, Relaxed),
            Fault::LoseRedisAnswers => self.redis.links.loses_answers.store(true, Relaxed),
            Fault::RepeatCommits => self.repeat_commits(done / 2),
        }
        if matches!(fault, Fault::DelayLinks | Fault::LoseAnswers | Fault::LoseRedisAnswers) {
            sleep(Duration::from_millis(600));
        }
        self.links.delay_ms.store(0, Relaxed);
        [&self.links, &self.redis.links].iter().for_each(|links| links.loses_answers.store(false, Relaxed));
    }

    /// Sends the latest counted items again under their own leases, as they were and with their games swapped.
    fn repeat_commits(&self, items_done: u64) {
        let request =
            GamesRequest { id: "hurt".into(), from_item: items_done.saturating_sub(200), to_item: u64::MAX };
        self.runtime.block_on(async {
            let mut counted = rpc!(self.client, read_games, request).await.unwrap();
            while let Ok(Some(mut items)) = counted.message().await {
                rpc!(self.client, commit, items.clone()).await.unwrap();
                items.items.iter_mut().for_each(|item| item.games.reverse());
                rpc!(self.client, commit, items).await.unwrap();
            }
        });
    }

    fn games_done(&self) -> u64 {
        let job = self.runtime.block_on(self.client.job("hurt")).unwrap();
        assert!(job.state != JobState::Failed, "{}", job.message());
        2 * job.items_done
    }

    /// Returns once the loop has rated a checkpoint that it had not published before this call.
    fn wait_for_a_new_round(&self, training: &Process) {
        let run = || {
            let mut run = Run::default();
            self.runtime.block_on(self.client.update_run("looped", &mut run)).ok().map(|()| run)
        };
        let newest = run().and_then(|run| Some(run.model.checkpoints.last()?.step));
        eventually("the loop rates a new checkpoint", || {
            assert!(!training.stderr().contains("error:"), "{}", training.stderr());
            (Some(run()?.ended_rounds().last()?.candidate.step) > newest).then_some(())
        });
    }

    /// Stops the loop, checks its history and its checkpoints, and returns how many rounds it had.
    fn check_loop(&self, training: Process) -> usize {
        self.wait_for_a_new_round(&training);
        training.signal("INT");
        let history = training.finish().fails(130, "published").json();
        let rounds = history["rounds"].as_array().unwrap();
        for (round, number) in rounds.iter().zip(1..) {
            let anchor = &round["anchors"][0];
            let games: u64 =
                ["wins", "draws", "losses"].map(|key| anchor[key].as_u64().unwrap()).iter().sum();
            assert!(round["round"] == number && games == 10 && round["gate"]["failure"].is_null(), "{round}");
        }
        let crowned =
            rounds.iter().rfind(|round| round["verdict"] == "first" || round["verdict"] == "promoted");
        assert_eq!(history["best"], crowned.unwrap()["model"]);
        self.runtime.block_on(async {
            let run = self.client.run("looped").await.unwrap();
            for checkpoint in run.model.checkpoints {
                self.client.download(checkpoint.hash).await.unwrap();
            }
        });
        rounds.len()
    }
}

fn weather(games: u64, faults: usize, seed: u64) {
    let (mut herd, mut rng) = (Herd::start(), Xoshiro256PlusPlus::seed_from_u64(seed));
    untrained(1).save(&herd.desk.path("weights")).unwrap();
    let words = format!(
        "match model:./weights,temperature=1 alphabeta:depth=1 --games {games} --max-plies 80 --seed {seed}"
    );
    let client = herd.desk.start_held(&format!("{words} --json"), "hurt");
    // Play runs only this far ahead of the faults, so that each of them finds games left to play.
    let lead = ((1.0 - STORM) * games as f64) as u64;
    herd.desk.allow("hurt", lead);
    herd.heal();
    herd.desk.wait_for_games("hurt", 2);
    herd.desk.write("loop.toml", LOOP);
    let training = cfg!(feature = "training").then(|| herd.desk.start("loop loop.toml --json"));
    training.iter().for_each(|training| herd.wait_for_a_new_round(training));

    let (mut inflicted, mut order, mut done) = (BTreeMap::<Fault, usize>::new(), FAULTS, 0);
    for turn in 0..faults {
        if turn % FAULTS.len() == 0 {
            order.shuffle(&mut rng);
        }
        let due = (STORM * games as f64 * turn as f64 / faults as f64) as u64;
        herd.heal();
        herd.desk.allow("hurt", due + lead);
        done = eventually("the match goes on", || {
            herd.heal();
            let now = herd.games_done();
            assert!(now >= done, "{done} games were acknowledged, and only {now} are left");
            (now >= due).then_some(now)
        });
        let fault = order[turn % FAULTS.len()];
        herd.inflict(fault, turn, done);
        *inflicted.entry(fault).or_default() += 1;
    }
    // The match waits for the last sleepers, so that each wakes with stale leases of a job that still runs.
    herd.workers.clear();
    herd.frozen.iter().for_each(|(since, _)| sleep(FREEZE.saturating_sub(since.elapsed())));
    herd.heal();
    assert!(herd.frozen.is_empty() && herd.games_done() < games);
    let rounds = training.map_or(0, |training| herd.check_loop(training));
    herd.desk.allow("hurt", games);
    while done < games {
        done = eventually("the match goes on", || {
            herd.heal();
            Some(herd.games_done()).filter(|&now| now > done)
        });
    }
    let result = client.finish().ok().json();
    assert_eq!((&result["games"], &result["games_finished"]), (&games.into(), &games.into()));

    let calm = herd.desk.start(&format!("{words} --id calm"));
    (1..=10).for_each(|tenth| _ = herd.desk.wait_for_games("calm", games * tenth / 10));
    calm.finish().ok();
    let rows = |job: &str| {
        herd.desk.run(&format!("report {job} --csv")).ok().stdout.replace(&format!("\n{job},"), "\n")
    };
    let hurt = rows("hurt");
    assert_eq!(hurt.lines().count() as u64, games + 1);
    assert!(hurt == rows("calm"), "the games differ from those of a run with no faults");
    println!("seed {seed}: all {games} games are those of a calm run, and {rounds} rounds are whole");
    println!("after {faults} faults: {inflicted:?}");
}

#[test]
fn a_match_and_a_loop_come_through_every_kind_of_fault_with_the_games_of_a_calm_one() {
    weather(1000, FAULTS.len(), 1);
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn a_long_match_and_a_loop_come_through_each_fault_ten_times() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    weather(20_000, 10 * FAULTS.len(), seed);
}
