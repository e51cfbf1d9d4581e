use std::{
    fmt::Debug,
    fs,
    io::{BufRead, BufReader},
    ops::Deref,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, UNIX_EPOCH},
};

use futures::{StreamExt, TryStreamExt};
use herd_jobs::{
    Annotations, BlobHash, Item, Items, Job, JobSpec, JobState, JobStatus, Lease, Loop, ModelInfo, Orders,
    PlayedGame, Player, Poll, TrainingState, Worker,
};
use herd_orchestrator::{Clock, Error, Orchestrator};
use herd_rules::{Ending, Game, Move, Rules, Side, Verdict};
use herd_stats::Sprt;
use tempfile::TempDir;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

/// Every name is written by this.
pub const WRITER: &str = "writer";

/// An orchestrator that does nothing by itself: tests call its periodic tasks.
pub struct Cluster {
    pub orchestrator: Orchestrator,
    clock: Clock,
    redis: Child,
    url: String,
    folder: TempDir,
}

impl Deref for Cluster {
    type Target = Orchestrator;

    fn deref(&self) -> &Orchestrator {
        &self.orchestrator
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.redis.kill();
        let _ = self.redis.wait();
    }
}

async fn connect(url: &str, folder: &TempDir, clock: &Clock) -> Orchestrator {
    let store = format!("{}/store", folder.path().display());
    Orchestrator::connect(url, &store, clock.clone(), CancellationToken::new()).await.unwrap()
}

impl Cluster {
    pub async fn start() -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--save", "", "--unixsocket", "redis.sock"]).current_dir(&folder);
        let mut redis = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(redis.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().to_lowercase().contains("ready to accept")));
        let url = format!("unix://{}/redis.sock", folder.path().display());
        let clock = Clock::manual(UNIX_EPOCH.elapsed().unwrap());
        Cluster { orchestrator: connect(&url, &folder, &clock).await, clock, redis, url, folder }
    }

    /// Another orchestrator on the same Redis and store.
    pub async fn replica(&self) -> Orchestrator {
        connect(&self.url, &self.folder, &self.clock).await
    }

    /// Moves the clock on.
    pub async fn pass(&self, seconds: u64) {
        self.clock.sleep(Duration::from_secs(seconds)).await
    }

    pub fn connection(&self) -> redis::Connection {
        redis::Client::open(self.url.as_str()).unwrap().get_connection().unwrap()
    }

    pub fn redis<T: redis::FromRedisValue>(&self, command: &str) -> T {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.connection()).unwrap()
    }

    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.redis("keys *");
        keys.sort();
        keys
    }

    pub fn path(&self, object: &str) -> PathBuf {
        self.folder.path().join("store").join(object)
    }

    /// Every file in the store but its `owner`.
    pub fn files(&self) -> Vec<PathBuf> {
        fn under(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| under(&entry.unwrap().path())).collect(),
                Err(_) => vec![path.into()],
            }
        }
        under(&self.path("")).into_iter().filter(|file| !file.ends_with("owner")).collect()
    }

    pub async fn try_upload(&self, text: &str) -> Result<BlobHash, Error> {
        let hash = BlobHash::of(text.as_bytes());
        self.blobs.upload(hash, futures::stream::iter([Ok(text.to_owned().into())])).await.and(Ok(hash))
    }

    pub async fn upload(&self, text: &str) -> BlobHash {
        self.try_upload(text).await.unwrap()
    }

    pub async fn has(&self, text: &str) -> bool {
        let Ok(pieces) = self.blobs.download(BlobHash::of(text.as_bytes())).await else { return false };
        pieces.try_collect::<Vec<_>>().await.unwrap().concat() == text.as_bytes()
    }

    /// Takes the name over if need be, and leaves it claimed.
    pub async fn try_publish(&self, name: &str, step: u64, weights: &str) -> Result<ModelInfo, Error> {
        self.registry.claim(name, WRITER, true).await?;
        let model = checkpoint(name, step, self.try_upload(weights).await?);
        self.registry.publish(&model, WRITER, &[]).await.and(Ok(model))
    }

    /// The weights of each checkpoint are the text `NAME@STEP`. The name is released afterwards.
    pub async fn publish(&self, name: &str, steps: impl IntoIterator<Item = u64>) {
        for step in steps {
            self.try_publish(name, step, &format!("{name}@{step}")).await.unwrap();
        }
        self.registry.release(name, WRITER).await.unwrap();
    }

    pub async fn save_state(&self, name: &str, text: &str) {
        let state = TrainingState { hash: self.upload(text).await, step: 1 };
        self.registry.save_state(name, WRITER, state).await.unwrap();
    }

    pub async fn steps(&self, name: &str) -> Vec<u64> {
        self.registry.model(name).await.unwrap().checkpoints.iter().map(|model| model.step).collect()
    }

    /// A model plays the checkpoint that its spec names now.
    pub async fn player(&self, spec: &str) -> Player {
        let model = match spec.strip_prefix("model:") {
            Some(model) => Some(self.registry.resolve(&model.into()).await.unwrap()),
            None => None,
        };
        Player { spec: spec.parse().unwrap(), model, follows_tag: false }
    }

    /// A match against `random`, whose games have at most one move.
    pub async fn match_of(&self, player: &str, pairs: u64) -> JobSpec {
        short(Job::plain_match([self.player(player).await, self.player("random").await]), 2 * pairs)
    }

    pub async fn submit(&self, id: &str, player: &str, pairs: u64) -> JobStatus {
        self.scheduler.submit(id, self.match_of(player, pairs).await, "").await.unwrap()
    }

    pub async fn job(&self, id: &str) -> JobStatus {
        self.scheduler.job(id).await.unwrap()
    }

    pub async fn stop(&self, id: &str, state: JobState) {
        self.scheduler.stop(&self.job(id).await, state, "").await.unwrap()
    }

    /// Returns how many items the job has counted by then.
    pub async fn commit(&self, lease: &Lease, index: u64, games: [PlayedGame; 2]) -> u64 {
        self.scheduler.commit(items(lease, [(index, games)])).await.unwrap();
        self.job(&lease.job.id).await.items_done
    }

    /// Plays out every running job. The first player wins most pairs, or else loses them.
    pub async fn play_all(&self, first_wins: bool) {
        let mut worker = self.worker("player");
        while let Some(lease) = worker.lease(&[], 1000).await {
            let pair =
                |index: u64| (index, if index % 4 == 3 { drawn("h2e2") } else { decisive(first_wins) });
            self.scheduler.commit(items(&lease, (lease.first_item..lease.end_item).map(pair))).await.unwrap();
        }
        worker.close().await;
    }

    pub async fn games(&self, id: &str) -> Vec<Item> {
        let (sender, receiver) = mpsc::channel(100);
        let items = ReceiverStream::new(receiver).map(|message: Items| message.items).concat();
        let (read, items) = tokio::join!(self.scheduler.read_games(id, 0..u64::MAX, sender), items);
        read.map(|()| items).unwrap()
    }

    pub async fn loop_of(&self, name: &str, anchor: &str) -> Loop {
        Loop {
            name: name.into(),
            active: true,
            anchors: vec![self.player(anchor).await],
            anchor_pairs: 4,
            gate: Some(sprt()),
            gate_pairs: 200,
            max_plies: 1,
            ..Loop::default()
        }
    }

    pub fn worker(&self, id: &str) -> ScriptedWorker {
        let (polls, incoming) = mpsc::channel(1);
        let (outgoing, orders) = mpsc::channel(1);
        let scheduler = self.scheduler.clone();
        let serving = tokio::spawn(async move {
            scheduler.serve_worker(ReceiverStream::new(incoming).map(Ok), outgoing).await
        });
        let status = Worker { id: id.into(), ..Worker::default() };
        ScriptedWorker { status, leaving: false, cluster: self.orchestrator.clone(), polls, orders, serving }
    }
}

/// A worker's stream, with no worker behind it.
pub struct ScriptedWorker {
    pub status: Worker,
    pub leaving: bool,
    cluster: Orchestrator,
    polls: mpsc::Sender<Poll>,
    orders: mpsc::Receiver<Orders>,
    serving: JoinHandle<Result<(), Error>>,
}

impl ScriptedWorker {
    /// Lists the leases that it holds, and wants this many items of every job. Returns those it has lost too.
    pub async fn poll(&mut self, held: &[u64], wanted: u64) -> (Option<Lease>, Vec<u64>) {
        let jobs = self.cluster.scheduler.jobs().await.unwrap();
        let poll = Poll {
            worker: self.status.clone(),
            leases: held.into(),
            wanted_items: jobs.into_iter().map(|job| (job.id, wanted)).collect(),
            follows: Vec::new(),
            leaving: self.leaving,
        };
        self.polls.send(poll).await.unwrap();
        loop {
            if let Orders::Polled { lease, revoked, .. } = self.orders.recv().await.unwrap() {
                return (lease, revoked);
            }
        }
    }

    pub async fn lease(&mut self, held: &[u64], wanted: u64) -> Option<Lease> {
        self.poll(held, wanted).await.0
    }

    /// Unless the worker has said that it is leaving, this is what a crash looks like.
    pub async fn close(mut self) {
        drop(self.polls);
        while self.orders.recv().await.is_some() {}
        self.serving.await.unwrap().unwrap();
    }
}

pub fn short(job: Job, games: u64) -> JobSpec {
    JobSpec { max_plies: 1, ..JobSpec::new(job, None, Rules::default(), games) }
}

pub fn sprt() -> Sprt {
    Sprt::new(0.0, 100.0, 0.05, 0.05, "logistic".parse().unwrap()).unwrap()
}

pub fn checkpoint(name: &str, step: u64, hash: BlobHash) -> ModelInfo {
    ModelInfo {
        name: name.into(),
        step,
        hash,
        game: Some(Game::Xiangqi),
        family: "sighted".into(),
        parameters: 1,
        validation_loss: None,
        expendable: false,
    }
}

pub fn game(moves: &[&str], verdict: Verdict) -> PlayedGame {
    PlayedGame {
        fen: None,
        moves: moves.iter().map(|text| Move::parse(Game::Xiangqi, text).unwrap()).collect(),
        opening_plies: 0,
        verdict,
        followed: None,
        illegal_move: None,
        thinking: Default::default(),
        annotations: Annotations::None,
    }
}

/// A pair of games that are drawn after this move.
pub fn drawn(first_move: &str) -> [PlayedGame; 2] {
    [(); 2].map(|()| game(&[first_move], Verdict::draw(Ending::MaxPlies)))
}

/// A pair in which one player forfeits both games.
pub fn decisive(first_wins: bool) -> [PlayedGame; 2] {
    let red_wins = game(&["h2e2"], Verdict::loss_for(Side::Second, Ending::IllegalMove));
    let black_wins = game(&[], Verdict::loss_for(Side::First, Ending::IllegalMove));
    if first_wins { [red_wins, black_wins] } else { [black_wins, red_wins] }
}

pub fn items(lease: &Lease, pairs: impl IntoIterator<Item = (u64, [PlayedGame; 2])>) -> Items {
    let items = pairs.into_iter().map(|(index, games)| Item {
        index,
        lease: lease.id,
        games: games.into(),
        worker: String::new(),
    });
    Items { job: lease.job.id.clone(), items: items.collect(), precisions: Vec::new() }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}
