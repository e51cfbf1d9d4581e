use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    time::{Duration, Instant},
};

use herd_records::Record;
use serde_json::Value;
use tempfile::TempDir;

pub const TOKEN: &str = "a-test-token";
/// Only there so that a fault fails a test and does not hang it.
const DEADLINE: Duration = Duration::from_secs(180);

pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stderr: tempfile::NamedTempFile,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn ok(self) -> Finished {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Finished {
        assert!(self.code == Some(code) && self.stderr.contains(cause), "{:?}: {}", self.code, self.stderr);
        self
    }
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Process { child, stderr }
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status().unwrap().success()
        );
    }

    /// Returns once it has gone, and its sockets with it.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let kilobytes = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<u64>().unwrap() << 10
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn first_json(&mut self) -> Value {
        let mut line = String::new();
        BufReader::new(self.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("{}", self.stderr()))
    }

    pub fn finish(mut self) -> Finished {
        let mut pipe = self.child.stdout.take().unwrap();
        let reading = std::thread::spawn(move || {
            let mut stdout = String::new();
            pipe.read_to_string(&mut stdout).map(|_| stdout).unwrap()
        });
        let code = eventually("the process ends", || self.child.try_wait().unwrap()).code();
        Finished { code, stdout: reading.join().unwrap(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A folder to work in, with a home of its own.
pub struct Desk {
    folder: TempDir,
    pub home: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

impl Desk {
    /// Installed engines are hidden, since proving them would slow every start.
    pub fn new() -> Desk {
        let mut desk = Desk::with_engines();
        desk.write("no-engines.toml", "stockfish.enabled = false\nfairy-stockfish.enabled = false\n");
        desk.variables.push(("HERD_ENGINES", "no-engines.toml".into()));
        desk
    }

    pub fn with_engines() -> Desk {
        let folder = tempfile::tempdir().unwrap();
        Desk { home: folder.path().canonicalize().unwrap().join("home"), folder, variables: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Unpacks an archive of `tests/stored` into the folder.
    pub fn unpack(&self, name: &str) {
        let archive = format!("{}/tests/stored/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
        Process::start(Command::new("tar").args(["-xzf", &archive]).current_dir(self.path(""))).finish().ok();
    }

    pub fn games(&self, name: &str) -> Vec<Record> {
        herd_records::read(&[self.path(name)], None).map(Result::unwrap).collect()
    }

    /// Words are split at spaces, and `~` stands for a space within one.
    pub fn start(&self, words: &str) -> Process {
        self.start_as(Command::new(env!("CARGO_BIN_EXE_herd")), words)
    }

    /// `command` ends in the program, or in a wrapper and the program.
    pub fn start_as(&self, mut command: Command, words: &str) -> Process {
        std::env::vars()
            .filter(|(name, _)| name.starts_with("HERD_"))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command
            .args(words.split_whitespace().map(|word| word.replace('~', " ")))
            .current_dir(self.folder.path());
        Process::start(command.env("HERD_HOME", &self.home).envs(self.variables.iter().cloned()))
    }

    pub fn run(&self, words: &str) -> Finished {
        self.start(words).finish()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).ok().json()
    }

    /// Keeps the embedded cluster up.
    pub fn up(&self) -> Process {
        let mut up = self.start("up --json");
        up.first_json();
        up
    }

    pub fn job(&self, id: &str) -> Value {
        let listed = self.run(&format!("jobs {id} --json"));
        if listed.code == Some(0) { listed.json()["jobs"][0].clone() } else { Value::Null }
    }

    pub fn wait_for_job(&self, id: &str) {
        eventually("the job is there", || self.job(id)["state"].as_str().map(drop));
    }

    /// Starts a match that plays only what [`Desk::allow`] lets it. No worker may be connected yet.
    pub fn start_held(&self, words: &str, id: &str) -> Process {
        let client = self.start(&format!("{words} --id {id}"));
        self.wait_for_job(id);
        self.allow(id, 0);
        client
    }

    /// Sets the limit that holds rollouts back on a match, which then cannot end early on any machine.
    pub fn allow(&self, id: &str, games: u64) {
        self.redis_says(&format!("hset herd:job:{id} allowed {}", games / 2));
        self.redis_says("publish herd:changes items");
    }

    /// Asks the one that [`start_redis`] has started.
    pub fn redis_says(&self, command: &str) -> String {
        let mut client = Command::new("redis-cli");
        client.arg("-s").arg(self.path("redis.sock")).args(command.split(' '));
        Process::start(&mut client).finish().ok().stdout
    }

    /// Spares a resumed run the ten seconds in which the claim of one that was killed would lapse.
    pub fn end_claim(&self, name: &str) {
        self.redis_says(&format!("del herd:model:{name}:live"));
    }

    /// Returns how many games the job has by then.
    pub fn wait_for_games(&self, id: &str, games: u64) -> u64 {
        eventually("the job has games", || {
            self.job(id)["games_finished"].as_u64().filter(|&found| found >= games)
        })
    }

    /// The live processes that belong to this home: its host names it, and its Redis works in it.
    pub fn processes(&self) -> Vec<PathBuf> {
        let belongs = |process: &PathBuf| {
            let words = fs::read(process.join("cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&words).contains(self.home.to_str().unwrap())
                || fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(&self.home))
        };
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(belongs).collect()
    }
}

/// Redis and an orchestrator as processes of their own, with no worker yet.
pub struct Farm {
    pub orchestrator: Process,
    pub redis: Process,
    pub address: String,
    pub http: String,
    pub desk: Desk,
}

/// Below the ports that the system hands out, and never given twice, so that it stays free during a restart.
pub fn spare_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(10_000..30_000)));
    let bind =
        || TcpListener::bind(("127.0.0.1", NEXT.fetch_add(1, Ordering::Relaxed))).ok()?.local_addr().ok();
    eventually("a port is free", bind)
}

/// With its status line and headers.
pub fn get(url: &str) -> String {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

pub fn start_redis(desk: &Desk, settings: &str) -> Process {
    let _ = fs::remove_file(desk.path("redis.sock"));
    let words = format!(
        "--port 0 --unixsocket redis.sock --appendonly yes --appendfsync always --logfile redis.log {settings}"
    );
    let redis = Process::start(
        Command::new("redis-server").args(words.split_whitespace()).current_dir(desk.path("")),
    );
    eventually("Redis has loaded its data", || {
        let (mut socket, mut answer) = (UnixStream::connect(desk.path("redis.sock")).ok()?, String::new());
        socket.write_all(b"PING\r\n").ok()?;
        BufReader::new(socket).read_line(&mut answer).ok()?;
        (!answer.starts_with("-LOADING")).then_some(())
    });
    redis
}

pub fn orchestrator_words(desk: &Desk, listen: &str) -> String {
    format!(
        "orchestrator --redis unix://{} --store store --listen {listen} --http 127.0.0.1:0 --json",
        desk.path("redis.sock").display()
    )
}

impl Farm {
    pub fn new(mut desk: Desk) -> Farm {
        desk.variables.push(("HERD_TOKEN", TOKEN.into()));
        let redis = start_redis(&desk, "");
        let mut orchestrator = desk.start(&orchestrator_words(&desk, &spare_address().to_string()));
        let listening = orchestrator.first_json();
        let [address, http] = ["cluster", "http"].map(|key| listening[key].as_str().unwrap().to_owned());
        desk.variables.push(("HERD_CLUSTER", address.clone()));
        Farm { orchestrator, redis, address, http, desk }
    }

    /// Returns once the worker has proved its engines and is listed.
    pub fn worker(&self, settings: &str) -> Process {
        let worker = self.desk.start(&format!("worker --threads 1 {settings}"));
        let id = eventually("the worker names itself", || {
            Some(worker.stderr().split_once("worker ")?.1.split_once(' ')?.0.to_owned())
        });
        let is_ready = |listed: &Value| listed["id"] == id && listed["proving_engines"] == false;
        eventually("the worker is listed", || {
            self.desk.json("workers")["workers"].as_array().unwrap().iter().any(is_ready).then_some(())
        });
        worker
    }

    /// For workers that have been told to stop, and must not have to be found silent.
    pub fn wait_until_deserted(&self) {
        eventually("no worker is listed", || {
            self.desk.json("workers")["workers"].get(0).is_none().then_some(())
        });
        assert!(!self.orchestrator.stderr().contains("gone silent"));
    }

    /// With SIGKILL, and at the same address.
    pub fn restart_orchestrator(&mut self) {
        self.orchestrator.kill();
        self.orchestrator =
            self.desk.start(&orchestrator_words(&self.desk, self.address.trim_start_matches("http://")));
        self.http = self.orchestrator.first_json()["http"].as_str().unwrap().to_owned();
    }

    pub fn get(&self, path: &str) -> String {
        get(&format!("{}{path}", self.http))
    }

    /// One with no labels; 0 until it is there.
    pub fn metric(&self, name: &str) -> f64 {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
        self.get("/metrics").lines().find_map(value).unwrap_or(0.0)
    }

    /// Games are counted just after they are stored, so their job may be seen to end first.
    pub fn wait_until_counted(&self, games: u64) {
        let counted = || Some(self.metric("herd_games_total") as u64).filter(|&counted| counted >= games);
        assert_eq!(eventually("the games are counted", counted), games);
    }
}

pub fn moves_of(games: &[Record]) -> Vec<&[herd_rules::Move]> {
    games.iter().map(|game| game.moves.as_slice()).collect()
}

/// Real games that lie beside the checkout. A test that reads them is ignored unless `cfg(shared_data)` holds.
pub fn shared_data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name)
}
