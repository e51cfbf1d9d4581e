//! The embedded cluster's `redis-server`.

use std::{
    convert::Infallible,
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{EmbeddedError, Lock, RunFolder, redis_log, room};
use crate::{Caller, Error, Result};

const POLL: Duration = Duration::from_millis(1);
const RESTART_PAUSE: Duration = Duration::from_millis(200);
const ALLOCATION_INTERVAL: Duration = Duration::from_secs(1);
/// Redis replays this much of its log in a few milliseconds. A snapshot loads many times as fast.
const MOST_REPLAYED_BYTES: u64 = 256 << 10;

/// It must stay on one thread, because Redis is killed when the thread that started it ends.
pub struct Redis<'a> {
    run: &'a RunFolder,
    socket: PathBuf,
    _socket_folder: TempDir,
    process: Child,
}

impl<'a> Redis<'a> {
    /// Returns once it has loaded its data.
    pub async fn start(run: &'a RunFolder) -> Result<Redis<'a>> {
        // Not in the home folder, whose path may be too long for a socket. `/tmp` may be on the disk that is full.
        let folder_in = |parent| tempfile::Builder::new().prefix("herd-").tempdir_in(parent);
        let socket_folder = folder_in("/tmp").or_else(|_| folder_in("/dev/shm"))?;
        let socket = socket_folder.path().join("redis.sock");
        let process = start_server(run, &socket).await?;
        Ok(Redis { run, socket, _socket_folder: socket_folder, process })
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    /// Starts it again whenever it exits, as soon as it has room to write.
    pub async fn keep_running(&mut self) -> Result<Infallible> {
        let home = &self.run.home;
        loop {
            room::allocate_log_ahead(home);
            let Ok(status) = timeout(ALLOCATION_INTERVAL, self.process.wait()).await else { continue };
            tracing::warn!("redis-server has stopped ({}), and last said: {}", status?, last_message(home));
            sleep(RESTART_PAUSE).await;
            while room::require_for_redis(home).is_err() {
                sleep(RESTART_PAUSE).await;
            }
            self.process = start_server(self.run, &self.socket).await?;
        }
    }

    /// Has Redis replace a long log with a snapshot, so that it starts quickly the next time. If that fails, Redis
    /// keeps the log.
    pub async fn shorten_log(&self) -> redis::RedisResult<()> {
        let mut connection = redis::Client::open(self.url())?.get_multiplexed_async_connection().await?;
        // Redis 6 forgets at each start how much of its log is a snapshot, so that is noted here.
        let note = self.run.path.join("snapshot-bytes");
        let noted_bytes = fs::read_to_string(&note).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut is_asked = false;
        loop {
            let info: redis::InfoDict =
                redis::cmd("INFO").arg("persistence").query_async(&mut connection).await?;
            let number = |name: &str| info.get::<u64>(name).unwrap_or_default();
            let snapshot_bytes = number("aof_base_size");
            let is_short = number("aof_current_size") < snapshot_bytes.min(noted_bytes) + MOST_REPLAYED_BYTES;
            if number("aof_rewrite_in_progress") == 1 {
                sleep(POLL).await;
            } else if is_asked {
                return Ok(fs::write(note, snapshot_bytes.to_string())?);
            } else if is_short || room::require(&self.run.home).is_err() {
                return Ok(());
            } else {
                // Redis notices that the snapshot is written only at a tick of its clock.
                redis::cmd("CONFIG").arg(&["SET", "hz", "500"]).exec_async(&mut connection).await?;
                redis::cmd("BGREWRITEAOF").exec_async(&mut connection).await?;
                is_asked = true;
            }
        }
    }

    pub async fn stop(mut self) {
        // Every write has been synced, so Redis has nothing to finish.
        let _ = self.process.kill().await;
    }
}

/// One of Redis's programs: that on the `PATH`, or else the copy that comes with the Python package.
pub fn redis_program(name: &str) -> std::process::Command {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    if let Ok(herd) = env::current_exe() {
        path.push(":");
        path.push(herd.with_file_name("../lib/herd/redis/bin"));
    }
    let mut command = std::process::Command::new(name);
    command.env("PATH", path);
    command
}

fn messages_path(home: &Path) -> PathBuf {
    redis_log::folder(home).join("redis.log")
}

fn last_message(home: &Path) -> String {
    let messages = fs::read(messages_path(home)).unwrap_or_default();
    String::from_utf8_lossy(&messages).lines().last().unwrap_or_default().to_owned()
}

async fn start_server(run: &RunFolder, socket: &Path) -> Result<Child> {
    let mut process = spawn(run, socket)?;
    while !has_loaded(socket).await.unwrap_or(false) {
        if let Some(status) = process.try_wait()? {
            let message = last_message(&run.home);
            if message.contains("reading the append only file") {
                return Err(EmbeddedError::DamagedLog(redis_log::folder(&run.home)).into());
            }
            return Err(EmbeddedError::RedisStopped { status, message }.into());
        }
        sleep(POLL).await;
    }
    Ok(process)
}

async fn has_loaded(socket: &Path) -> io::Result<bool> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_all(b"PING\r\n").await?;
    Ok(stream.read_u8().await? == b'+')
}

#[allow(unsafe_code)]
fn spawn(run: &RunFolder, socket: &Path) -> Result<Child> {
    let folder = redis_log::folder(&run.home);
    fs::create_dir_all(&folder)?;
    let mut command = Command::from(redis_program("redis-server"));
    command.args(["--port", "0", "--save", "", "--appendonly", "yes", "--appendfsync", "always"]);
    // A job's hash is then one block of bytes in a snapshot, which loads as it stands.
    command.args(["--hash-max-ziplist-value", "4096", "--rdbcompression", "no"]);
    command.args(["--unixsocketperm", "700", "--unixsocket"]).arg(socket).current_dir(&folder);
    command
        .stdin(run.hold(Lock::Redis)?)
        .stdout(fs::File::create(messages_path(&run.home))?)
        .stderr(Stdio::inherit());
    // SAFETY: `prctl` allocates nothing and takes no lock, so it may run between fork and exec.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    Ok(command.spawn().map_err(EmbeddedError::NoRedis)?)
}

/// Has Redis load the home's data, which is the only sure test of it. Says what it found.
pub async fn check_data(home: &Path, may_repair: bool, caller: &Caller) -> Result<String> {
    let run = RunFolder::of(home)?;
    let _door = run.hold(Lock::Door)?;
    let Some(_host) = run.try_hold(Lock::Host)? else { return Ok("the running cluster has it".into()) };
    if redis_log::newest(home).is_none() {
        return Ok("there is none yet".into());
    }
    run.trim_log(caller)?;
    let (redis, found) = match Redis::start(&run).await {
        Err(Error::Embedded(EmbeddedError::DamagedLog(_))) if may_repair => {
            let repaired = redis_log::repair(home)?;
            (Redis::start(&run).await?, repaired)
        }
        started => (started?, "Redis loads it".into()),
    };
    redis.stop().await;
    Ok(found)
}
